//! `compile`: brings the work tree, a branch or a remote in line with the sources.

use std::collections::BTreeSet;

use git2::Oid;

use super::run::Run;
use super::workspace::{BuildOptions, Workspace, published_folder};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::change::files::FileChanges;
use crate::change::fleet::Compiled;
use crate::change::history::Situation;
use crate::change::report::commit::{SourceCommit, commit_message};
use crate::change::report::refusal::refuse_open_hazards;
use crate::change::store::Store;
use crate::compile::load::project::Project;
use crate::compile::world::snapshot::Snapshot;
use crate::host::git::error::GitError;
use crate::host::git::remote::Remote;
use crate::host::git::repository::Git;
use crate::host::output::{lock_project, write_changes};
use crate::inventory::{LOCK_FILE, Lock};
use crate::language::Target;

/// Where compiled output goes.
pub struct Publishing<'a> {
    pub action: PublishAction,
    /// A branch to use in place of the work tree.
    pub branch: Option<&'a str>,
    /// A remote's name, or an address.
    pub remote: &'a str,
    /// Hears of each file that was edited by hand, before it is overwritten.
    pub on_overwrite: &'a dyn Fn(&str),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PublishAction {
    /// Only finds the differences.
    Check,
    Write,
    Commit,
    Push,
}

/// How the work tree or the branch differed from the sources.
pub struct Compilation {
    pub target: Target,
    /// The target's folder. Like the other paths, it starts at the project's root.
    pub folder: String,
    pub cluster_count: usize,
    pub changed_files: Vec<ChangedFile>,
    pub hand_edits: Vec<String>,
    /// The folders of the clusters that had no output before.
    pub new_clusters: Vec<String>,
    /// The commit that was made, if any.
    pub commit: Option<String>,
}

pub struct ChangedFile {
    pub path: String,
    pub is_deleted: bool,
}

/// Compiles the project and stores the output. Fails, having changed nothing, if a hazard is open.
pub fn compile(
    workspace: &Workspace,
    options: &BuildOptions,
    publishing: &Publishing,
    report: &mut Report,
) -> Result<Compilation> {
    let _lock = lock_project(&workspace.root)?;
    let git = Git::discover(&workspace.root)?;
    let git = git.as_ref();
    let publisher = Publisher { workspace, options, publishing };
    match (publishing.branch, publishing.action) {
        (Some(branch), _) => publisher.on_branch(Git::require(git)?, branch, report),
        (None, PublishAction::Check | PublishAction::Write) => publisher.in_work_tree(git, report),
        (None, PublishAction::Commit | PublishAction::Push) => publisher.on_current_branch(Git::require(git)?, report),
    }
}

struct Publisher<'a> {
    workspace: &'a Workspace<'a>,
    options: &'a BuildOptions,
    publishing: &'a Publishing<'a>,
}

/// Output without open hazards, which is not stored yet.
struct NewOutput {
    compiled: Compiled,
    lock: Lock,
    /// The project's `out`.
    out: String,
}

/// A commit that no reference points to yet, and what is in it.
struct NewCommit {
    id: Oid,
    paths: BTreeSet<String>,
}

impl Publisher<'_> {
    fn in_work_tree(&self, git: Option<&Git>, report: &mut Report) -> Result<Compilation> {
        let situation = Situation::WorkTree { last_commit: git.map(Git::last_commit).transpose()? };
        let output = self.compile(&self.workspace.load(report)?, git, &situation, report)?;
        let changes = self.update_work_tree(&output, report)?;
        Ok(compilation(&output, &changes, None))
    }

    /// The work tree changes only once the commit has been made, and pushed if that was asked for.
    fn on_current_branch(&self, git: &Git, report: &mut Report) -> Result<Compilation> {
        git.require_no_operation()?;
        let (output, commit) = if self.publishing.action == PublishAction::Push {
            self.push_current_branch(git, report)?
        } else {
            self.commit_on_head(git, report)?
        };
        let changes = self.update_work_tree(&output, report)?;

        // What an earlier run staged must not outlive this one, or the user's next commit would undo it.
        let mut paths = commit.as_ref().map(|commit| commit.paths.clone()).unwrap_or_default();
        paths.extend(
            git.staged_output()?.into_iter().filter(|path| path == LOCK_FILE || output.compiled.replaces(path)),
        );
        // The index goes first, so that a run that is killed in between leaves nothing staged for undoing.
        git.stage(&paths)?;
        if let Some(commit) = &commit {
            git.move_head(commit.id)?;
        }
        Ok(compilation(&output, &changes, commit.map(|commit| commit.id)))
    }

    fn push_current_branch(&self, git: &Git, report: &mut Report) -> Result<(NewOutput, Option<NewCommit>)> {
        let branch = match git.current_branch() {
            Some(branch) => branch,
            None => self.workspace.load(report)?.settings.branch.clone(),
        };
        let remote = Remote { git, name: self.publishing.remote, branch: &branch };
        remote.publish(|tip| {
            remote.catch_up(tip)?;
            let (output, commit) = self.commit_on_head(git, report)?;
            let to_push = commit.as_ref().map(|commit| commit.id).or(git.head());
            Ok((to_push, (output, commit)))
        })
    }

    fn commit_on_head(&self, git: &Git, report: &mut Report) -> Result<(NewOutput, Option<NewCommit>)> {
        let last_commit = git.last_commit()?;
        let situation = Situation::WorkTree { last_commit: Some(last_commit.clone()) };
        let output = self.compile(&self.workspace.load(report)?, Some(git), &situation, report)?;
        let changes = self.changes_to(last_commit, &output, report)?;
        let commit = write_commit(git, git.head(), &git.prefix, &output, &changes)?;
        Ok((output, commit))
    }

    fn on_branch(&self, git: &Git, branch: &str, report: &mut Report) -> Result<Compilation> {
        let Publishing { action, remote, .. } = *self.publishing;
        Git::require_valid_branch(branch)?;
        let project = self.workspace.load(report)?;
        warn_if_not_followed(&project, branch, report);
        // A branch of another repository has nothing to do with the local one of the same name.
        let is_of_this_repository = remote == "origin" || action != PublishAction::Push;
        let may_move_local = is_of_this_repository && !git.is_checked_out(branch);
        let local = git.tip(&format!("refs/heads/{branch}"));

        let (commit, result) = if action == PublishAction::Push {
            Remote { git, name: remote, branch }.publish(|tip| {
                let (commit, result) = self.commit_on_tip(git, &project, tip, report)?;
                Ok((commit, (commit, result)))
            })?
        } else if may_move_local || action == PublishAction::Check {
            let fetched = git.tip(&format!("refs/remotes/{remote}/{branch}"));
            let tip = fetched.filter(|fetched| is_fast_forward(git, local, *fetched)).or(local);
            self.commit_on_tip(git, &project, tip, report)?
        } else {
            return Err(GitError::CheckedOut(branch.to_owned()).into());
        };
        if let Some(commit) = commit
            && may_move_local
            && is_fast_forward(git, local, commit)
        {
            git.advance(branch, local, commit)?;
        }
        Ok(result)
    }

    fn commit_on_tip(
        &self,
        git: &Git,
        project: &Project,
        tip: Option<Oid>,
        report: &mut Report,
    ) -> Result<(Option<Oid>, Compilation)> {
        let folder = published_folder(project, Some(git));
        let snapshot = git.snapshot(tip, folder)?;
        let output = self.compile(project, Some(git), &Situation::Branch { tip: snapshot.clone() }, report)?;
        let changes = self.changes_to(snapshot, &output, report)?;
        if self.publishing.action == PublishAction::Check {
            return Ok((None, compilation(&output, &changes, None)));
        }
        if let Some(tip) = tip
            && output.compiled.is_complete
            && !changes.is_empty()
        {
            refuse_older_sources(git, tip)?;
        }
        self.announce_overwrites(&changes);
        let commit = write_commit(git, tip, folder, &output, &changes)?.map(|commit| commit.id);
        Ok((commit, compilation(&output, &changes, commit)))
    }

    fn compile(
        &self,
        project: &Project,
        git: Option<&Git>,
        situation: &Situation,
        report: &mut Report,
    ) -> Result<NewOutput> {
        let host = self.workspace.host(self.options.chart_dir.as_deref());
        let target = self.options.target.unwrap_or(project.settings.target);
        let run = Run::new(&host, project, self.options, target, situation)?;
        let (compiled, lock) = run.compile(published_folder(project, git), report)?;
        refuse_open_hazards(&compiled.review)?;
        Ok(NewOutput { compiled, lock, out: project.settings.out.clone() })
    }

    fn changes_to(&self, snapshot: Snapshot, output: &NewOutput, report: &mut Report) -> Result<FileChanges> {
        let store = Store { world: &self.workspace.host(None), snapshot };
        FileChanges::find(&store, &output.compiled, &output.lock, report)
    }

    fn update_work_tree(&self, output: &NewOutput, report: &mut Report) -> Result<FileChanges> {
        let changes = self.changes_to(Snapshot::WorkTree, output, report)?;
        if self.publishing.action != PublishAction::Check {
            self.announce_overwrites(&changes);
            write_changes(&self.workspace.root, &output.out, &changes)?;
        }
        Ok(changes)
    }

    fn announce_overwrites(&self, changes: &FileChanges) {
        for path in changes.hand_edits() {
            (self.publishing.on_overwrite)(&path);
        }
    }
}

fn compilation(output: &NewOutput, changes: &FileChanges, commit: Option<Oid>) -> Compilation {
    Compilation {
        target: output.compiled.review.target,
        folder: output.compiled.folder.clone(),
        cluster_count: output.compiled.outputs.len(),
        changed_files: changes.files().map(|(path, text)| ChangedFile { path, is_deleted: text.is_none() }).collect(),
        hand_edits: changes.hand_edits(),
        new_clusters: changes
            .clusters
            .iter()
            .filter(|change| change.is_new)
            .map(|change| change.folder.clone())
            .collect(),
        commit: commit.map(|commit| commit.to_string()),
    }
}

/// A commit of `changes` in `folder`, unless there are none.
fn write_commit(
    git: &Git,
    parent: Option<Oid>,
    folder: &str,
    output: &NewOutput,
    changes: &FileChanges,
) -> Result<Option<NewCommit>> {
    if changes.is_empty() {
        return Ok(None);
    }
    let source = git.head().and_then(|head| Some(SourceCommit { id: head.to_string(), time: git.time_of(head)? }));
    let message = commit_message(&output.compiled.review, changes, source.as_ref());
    let id = git.write_commit(parent, folder, changes, &message)?;
    Ok(Some(NewCommit { id, paths: changes.files().map(|(path, _)| path).collect() }))
}

fn is_fast_forward(git: &Git, from: Option<Oid>, to: Oid) -> bool {
    from.is_none_or(|from| git.contains(to, from))
}

fn warn_if_not_followed(project: &Project, branch: &str, report: &mut Report) {
    let followed = &project.settings.branch;
    if followed != branch {
        report.push(
            Diagnostic::warning(format!(
                "the output goes to `{branch}`, and tells the controller to follow `{followed}`"
            ))
            .at(project.settings.node.place(&["branch"]))
            .hint("that is right only if one is merged into the other"),
        );
    }
}

/// A slow job must not undo what a later one has published.
fn refuse_older_sources(git: &Git, tip: Oid) -> Result<()> {
    let Some(published) = git.message(tip).as_deref().and_then(SourceCommit::in_message) else { return Ok(()) };
    let (Ok(theirs), Some(ours)) = (published.id.parse::<Oid>(), git.head()) else { return Ok(()) };
    let is_later = match git.time_of(theirs) {
        Some(_) => theirs != ours && git.contains(theirs, ours),
        // A stale or shallow clone has never seen the later commit, and has only its date to go by.
        None => git.time_of(ours).is_some_and(|our_time| published.time > our_time),
    };
    if is_later {
        return Diagnostic::error(format!("the branch holds output of a later commit, {theirs}"))
            .hint("publish from the newest commit; to go back, revert the change to the sources")
            .into();
    }
    Ok(())
}
