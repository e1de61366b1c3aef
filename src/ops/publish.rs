//! `compile`: brings the work tree, a branch or a remote in line with the sources.

use std::collections::BTreeSet;
use std::path::Path;

use git2::Oid;

use super::earlier::Finder;
use super::run::Run;
use super::safeguards::{main_tips, refuse_ignored_output, refuse_older_sources, refuse_uncommitted_sources};
use super::workspace::{BuildOptions, Workspace, is_published_elsewhere, published_folder, targets_in_use};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::paths::slashed;
use crate::base::progress::{Progress, during};
use crate::change::baseline::Home;
use crate::change::files::FileChanges;
use crate::change::fleet::Compiled;
use crate::change::history::{Purpose, Situation};
use crate::change::report::commit::{Provenance, SourceCommit, commit_message};
use crate::change::report::refusal::refuse_open_hazards;
use crate::change::store::Store;
use crate::compile::load::project::Project;
use crate::compile::world::snapshot::Snapshot;
use crate::host::git::commit::NewCommit;
use crate::host::git::error::GitError;
use crate::host::git::remote::Remote;
use crate::host::git::repository::{Git, Position, snapshot};
use crate::host::interrupt;
use crate::host::output::{lock_project, write_changes};
use crate::host::world::Host;
use crate::inventory::{HEADER, LOCK_FILE, Lock, target_folder};
use crate::language::Target;

/// Where compiled output goes.
pub struct Publishing<'a> {
    pub action: PublishAction,
    /// A branch to use in place of the work tree.
    pub branch: Option<&'a str>,
    /// A remote's name, or an address.
    pub remote: &'a str,
    /// Whether Git's commit hooks run.
    pub runs_hooks: bool,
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
    /// If no target was chosen, the others that have output. Each needs a run of its own.
    pub other_targets: Vec<Target>,
}

pub struct ChangedFile {
    pub path: String,
    pub is_deleted: bool,
}

/// Compiles the project and stores the output. If a hazard is open it fails, having changed nothing.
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
    if publishing.action == PublishAction::Push {
        (workspace.progress)(Progress::HandedToGit("fetching, and then pushing"));
    }
    match (publishing.branch, publishing.action) {
        (Some(branch), _) => publisher.on_branch(Git::require(git)?, branch, report),
        (None, PublishAction::Check | PublishAction::Write) => publisher.in_work_tree(git, report),
        (None, PublishAction::Commit) => Ok(publisher.commit_on_head(Git::require(git)?, None, report)?.result),
        (None, PublishAction::Push) => publisher.push_current_branch(Git::require(git)?, report),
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
    other_targets: Vec<Target>,
}

/// What became of the branch that is checked out.
struct OnHead {
    before: Position,
    commit: Option<Oid>,
    result: Compilation,
}

/// The commit that is compiled, and the branch that its output goes to.
struct Tips<'a> {
    source: Option<Oid>,
    branch: &'a str,
    tip: Option<Oid>,
}

/// The remote's branch that a push goes to, and its tip.
type PushTarget<'a> = (&'a Remote<'a>, Option<Oid>);

impl Publisher<'_> {
    fn host(&self) -> Host<'_> {
        self.workspace.host(self.options.chart_dir.as_deref())
    }

    fn in_work_tree(&self, git: Option<&Git>, report: &mut Report) -> Result<Compilation> {
        let host = self.host();
        let project = self.workspace.load_with(&host, report)?;
        let mut situation = Situation::default();
        if let Some(git) = git {
            let finder = Finder::new(&host, git, &project);
            let (last, other) = finder.sides();
            situation.committed.extend(finder.as_of(last)?);
            situation.merged = finder.in_commit(other)?;
        }
        let output = self.compile(&host, &project, git, &situation, report)?;
        let changes = self.update_work_tree(&output, report)?;
        if let Some(git) = git.filter(|git| !self.is_only_a_preview(git, &project, &situation)) {
            refuse_ignored_output(git, &output.compiled, &|path| self.is_output(&output, path))?;
            if self.publishing.action == PublishAction::Write && git.is_merging() {
                git.stage(&|path| self.is_output(&output, path))?;
            }
        }
        Ok(compilation(&output, &changes, None))
    }

    /// Whether the work tree's output is not meant for Git, since it is published on another branch or repository.
    fn is_only_a_preview(&self, git: &Git, project: &Project, situation: &Situation) -> bool {
        let branch = &project.settings.branch;
        let is_yet_to_start = git.local_tip(branch).or(git.fetched_tip(branch)).is_none()
            && project.settings.node.get("branch").is_some()
            && git.current_branch().as_ref() != Some(branch);
        is_published_elsewhere(project, git)
            || situation.committed.first().map_or(is_yet_to_start, |home| home.is_apart)
    }

    /// A push that fails takes its commit back, so that the next attempt can start from the remote's new tip.
    fn push_current_branch(&self, git: &Git, report: &mut Report) -> Result<Compilation> {
        git.require_no_operation()?;
        let checked_out = git.current_branch();
        let branch = match &checked_out {
            Some(branch) => branch.clone(),
            None => self.workspace.load(report)?.settings.branch.clone(),
        };
        let remote = Remote { git, name: self.publishing.remote, branch: &branch };
        let prepare = |tip| {
            git.require_position(&Position { branch: checked_out.clone(), commit: git.head() })?;
            remote.catch_up(tip)?;
            let done = self.commit_on_head(git, Some((&remote, tip)), report)?;
            Ok((done.commit.or(done.before.commit), done))
        };
        let abandon = |done: OnHead| done.commit.map_or(Ok(()), |commit| git.take_back(&done.before, commit));
        Ok(remote.publish(prepare, abandon)?.result)
    }

    fn commit_on_head(&self, git: &Git, push: Option<PushTarget>, report: &mut Report) -> Result<OnHead> {
        git.require_no_operation()?;
        let before = git.position();
        let host = self.host();
        let project = self.workspace.load_with(&host, report)?;
        let finder = Finder::new(&host, git, &project);
        let committed = Vec::from_iter(finder.require_as_of(before.commit)?);
        let mut situation =
            Situation { committed, merged: finder.in_commit(finder.sides().1)?, ..Situation::default() };
        if let Some(push) = push {
            let deployed_commit = deployed_commit(&finder, push, before.commit)?;
            let deployed = finder.in_commit(deployed_commit)?;
            situation.followed.extend(deployed.clone());
            situation.merged = deployed.or(situation.merged);
            if let Some((deployed, head)) = deployed_commit.zip(before.commit) {
                let unpushed = git.paths_between(&deployed.to_string(), &head.to_string())?;
                self.judge_other_output(&host, &project, git, &situation, &unpushed)?;
            }
        }
        let output = self.compile(&host, &project, Some(git), &situation, report)?;
        let to_commit = self.changes_to(snapshot(before.commit, &git.prefix), &output, report)?;

        git.require_position(&before)?;
        // Hooks and filters look at the work tree.
        let changes = self.update_work_tree(&output, report)?;
        refuse_ignored_output(git, &output.compiled, &|path| self.is_output(&output, path))?;
        let message = self.message(git, before.commit, &output, &to_commit);
        let new = self.new_commit(&git.prefix, &to_commit, &message);
        // What an earlier run staged must not outlive this one, or the user's next commit would undo it.
        let is_output = |path: &str| {
            Path::new(path).strip_prefix(&git.prefix).is_ok_and(|inner| self.is_output(&output, &slashed(inner)))
        };
        let commit = self.committing(&to_commit, || git.commit_on(&before, &new, &is_output))?;
        Ok(OnHead { before, commit, result: compilation(&output, &changes, commit) })
    }

    /// Unpushed commits go too, and may change clusters or a target that this run leaves out.
    fn judge_other_output(
        &self,
        host: &Host,
        project: &Project,
        git: &Git,
        situation: &Situation,
        unpushed: &BTreeSet<String>,
    ) -> Result<()> {
        let own_target = self.targets(host, project, situation)[0];
        let everything = BuildOptions { clusters: Vec::new(), ..self.options.clone() };
        for target in
            Target::ALL.into_iter().filter(|target| *target != own_target || !self.options.clusters.is_empty())
        {
            let folder = Path::new(&git.prefix).join(target_folder(&project.settings.out, target));
            if git.top().join(&folder).exists() && unpushed.iter().any(|path| Path::new(path).starts_with(&folder)) {
                let run = Run::new(host, project, &everything, target, situation);
                refuse_open_hazards(
                    &run.compile(published_folder(project, Some(git)), &mut Report::default())?.0.review,
                )?;
            }
        }
        Ok(())
    }

    /// Whether a path of the project is for this run to write or delete, and is no file of the user's.
    fn is_output(&self, output: &NewOutput, path: &str) -> bool {
        let is_generated = || match std::fs::read(self.workspace.root.join(path)) {
            Ok(bytes) => bytes.starts_with(HEADER.trim_end().as_bytes()) || output.compiled.has_file(path),
            Err(_) => true,
        };
        path == LOCK_FILE || (output.compiled.replaces(path) && is_generated())
    }

    fn on_branch(&self, git: &Git, branch: &str, report: &mut Report) -> Result<Compilation> {
        let Publishing { action, remote, .. } = *self.publishing;
        Git::require_valid_branch(branch)?;
        let source = git.head();
        let host = self.host();
        let project = self.workspace.load_with(&host, report)?;
        warn_if_not_followed(&project, branch, report);
        // A branch of another repository has nothing to do with the local one of the same name.
        let is_of_this_repository = remote == "origin" || action != PublishAction::Push;
        let may_move_local = is_of_this_repository && !git.is_checked_out(branch);
        let local = git.local_tip(branch);
        let mut commit_on = |tip| self.commit_on_tip(&host, git, &project, Tips { source, branch, tip }, report);

        let (commit, result) = if action == PublishAction::Push {
            let prepare = |tip| commit_on(tip).map(|(commit, result)| (commit, (commit, result)));
            Remote { git, name: remote, branch }.publish(prepare, |_| Ok(()))?
        } else if may_move_local || action == PublishAction::Check {
            commit_on(Finder::new(&host, git, &project).tip_of(branch)?)?
        } else {
            return Err(GitError::CheckedOut(branch.to_owned()).into());
        };
        if let Some(commit) = commit
            && may_move_local
            && !git.is_checked_out(branch)
            && local.is_none_or(|local| git.contains(commit, local))
        {
            git.move_reference(&format!("refs/heads/{branch}"), local, Some(commit))?;
        }
        Ok(result)
    }

    fn commit_on_tip(
        &self,
        host: &Host,
        git: &Git,
        project: &Project,
        Tips { source, branch, tip }: Tips,
        report: &mut Report,
    ) -> Result<(Option<Oid>, Compilation)> {
        let folder = published_folder(project, Some(git));
        let replaced = snapshot(tip, folder);
        let mut finder = Finder::new(host, git, project);
        finder.known_tip = Some((branch, tip));
        finder.remote = Some(self.publishing.remote).filter(|_| self.publishing.action == PublishAction::Push);
        let committed = homes_for_branch(&finder, source, tip)?;
        let mut situation = Situation { committed, purpose: Purpose::Branch(replaced.clone()), ..Situation::default() };
        if project.settings.branch != branch && self.publishing.remote == "origin" {
            situation.followed.extend(finder.in_commit(finder.tip_of(&project.settings.branch)?)?);
        }
        let output = self.compile(host, project, Some(git), &situation, report)?;
        let changes = self.changes_to(replaced, &output, report)?;
        if self.publishing.action == PublishAction::Check || changes.is_empty() {
            return Ok((None, compilation(&output, &changes, None)));
        }
        if let Some(tip) = tip {
            refuse_older_sources(git, tip, &main_tips(git, finder.remote)?, &output.compiled, &changes)?;
        }
        self.announce_overwrites(&changes);
        let message = self.message(git, source, &output, &changes);
        let commit =
            self.committing(&changes, || git.commit_aside(tip, &self.new_commit(folder, &changes, &message)))?;
        Ok((commit, compilation(&output, &changes, commit)))
    }

    fn compile(
        &self,
        host: &Host,
        project: &Project,
        git: Option<&Git>,
        situation: &Situation,
        report: &mut Report,
    ) -> Result<NewOutput> {
        let mut targets = self.targets(host, project, situation);
        let run = Run::new(host, project, self.options, targets.remove(0), situation);
        let (compiled, lock) = run.compile(published_folder(project, git), report)?;
        refuse_open_hazards(&compiled.review)?;
        if self.publishing.action == PublishAction::Push {
            refuse_uncommitted_sources(Git::require(git)?, &host.sources_read())?;
        }
        Ok(NewOutput { compiled, lock, out: project.settings.out.clone(), other_targets: targets })
    }

    /// Never empty.
    fn targets(&self, host: &Host, project: &Project, situation: &Situation) -> Vec<Target> {
        if let Some(target) = self.options.target {
            return vec![target];
        }
        let (on_disk, committed) = (&[Home::work_tree(&project.settings.out)][..], &situation.committed[..]);
        let homes = if self.publishing.branch.is_some() { [committed, on_disk] } else { [on_disk, committed] };
        targets_in_use(host, project, &homes.concat())
    }

    fn message(&self, git: &Git, source: Option<Oid>, output: &NewOutput, changes: &FileChanges) -> String {
        let compiled = &output.compiled;
        let provenance = Provenance {
            target: compiled.review.target,
            clusters: if compiled.is_complete { Vec::new() } else { compiled.outputs.keys().cloned().collect() },
            source: source.and_then(|id| Some(SourceCommit { id: id.to_string(), time: git.time_of(id)? })),
        };
        commit_message(&compiled.review, changes, &self.options.overrides, &provenance)
    }

    fn new_commit<'c>(&self, folder: &'c str, changes: &'c FileChanges, message: &'c str) -> NewCommit<'c> {
        NewCommit { folder, changes, message, runs_hooks: self.publishing.runs_hooks }
    }

    fn committing<T>(&self, changes: &FileChanges, commit: impl FnOnce() -> T) -> T {
        const MANY_FILES: usize = 2000;
        if changes.files().nth(MANY_FILES).is_some() {
            (self.workspace.progress)(Progress::HandedToGit("committing"));
        }
        interrupt::after(commit)
    }

    fn changes_to(&self, snapshot: Snapshot, output: &NewOutput, report: &mut Report) -> Result<FileChanges> {
        let store = Store { world: &self.workspace.host(None), snapshot };
        during(self.workspace.progress, "comparing files", || {
            FileChanges::find(&store, &output.compiled, &output.lock, report)
        })
    }

    fn update_work_tree(&self, output: &NewOutput, report: &mut Report) -> Result<FileChanges> {
        let changes = self.changes_to(Snapshot::WorkTree, output, report)?;
        if self.publishing.action != PublishAction::Check {
            self.announce_overwrites(&changes);
            during(self.workspace.progress, "writing files", || {
                write_changes(&self.workspace.root, &output.out, &changes)
            })?;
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
        other_targets: output.other_targets.clone(),
    }
}

/// The newest commit of the remote's followed branch that `head` includes. Later ones, pushed or not, are not deployed.
fn deployed_commit(finder: &Finder, (remote, tip): PushTarget, head: Option<Oid>) -> Result<Option<Oid>> {
    for branch in finder.branches()? {
        let followed = if branch == remote.branch { tip } else { Remote { branch, ..*remote }.fetch()? };
        if let Some(shared) = head.zip(followed).and_then(|(head, followed)| remote.git.merge_base(head, followed)) {
            return Ok(Some(shared));
        }
    }
    Ok(tip)
}

/// A cluster that a branch lacks may have been deployed from wherever output went before.
fn homes_for_branch(finder: &Finder, source: Option<Oid>, tip: Option<Oid>) -> Result<Vec<Home>> {
    match finder.in_commit(tip)? {
        Some(on_branch) => Ok([on_branch].into_iter().chain(finder.in_commit(source)?).collect()),
        None => Ok(Vec::from_iter(finder.require_as_of(source)?)),
    }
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
