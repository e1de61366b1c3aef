//! The jobs that need the whole pipeline: compiling into a work tree, a branch or a remote, and comparing.

use std::collections::BTreeSet;
use std::path::PathBuf;

use git2::Oid;

use super::publish::git::Git;
use super::publish::message::{self, SourceCommit};
use super::publish::remote::Remote;
use super::publish::{self, Changes, disk};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::paths::join_path;
use crate::change::baseline::Baseline;
use crate::change::fleet::{self, Compiled};
use crate::change::report::refusal::refuse_open_hazards;
use crate::change::review::Review;
use crate::compile::build::{Build, Builder};
use crate::compile::emit::emitter::EmitOptions;
use crate::compile::load;
use crate::compile::load::project::{Project, SETTINGS_FILE};
use crate::compile::resolve::overrides::Overrides;
use crate::host::cache::Cache;
use crate::host::helm::Progress;
use crate::host::store::Store;
use crate::host::world::Host;
use crate::inventory::{LOCK_FILE, Lock, target_folder};
use crate::language::Target;

/// A project, and the choices that shape what it compiles to.
pub struct Session<'a> {
    pub root: PathBuf,
    pub cache: &'a Cache,
    pub progress: &'a (dyn Fn(Progress) + Sync),
    pub chart_dir: Option<PathBuf>,
    pub overrides: Overrides,
    /// With none, all.
    pub clusters: Vec<String>,
    pub target: Option<Target>,
    pub updates_lock: bool,
    pub is_tidying: bool,
}

/// Where compiled output goes.
pub struct Destination {
    pub action: Action,
    /// A branch to use in place of the work tree.
    pub branch: Option<String>,
    pub remote: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Check,
    Write,
    Commit,
    Push,
}

pub struct Outcome {
    pub compiled: Compiled,
    /// How the work tree or the branch differed.
    pub changes: Changes,
    pub commit: Option<Oid>,
}

/// Output that is ready to be stored.
struct Draft {
    target: Target,
    out: String,
    compiled: Compiled,
    lock: Lock,
}

impl Session<'_> {
    pub fn host(&self) -> Host<'_> {
        Host::new(&self.root, self.cache, self.chart_dir.as_deref(), self.progress)
    }

    pub fn load(&self, report: &mut Report) -> Result<Project> {
        if !self.root.join(SETTINGS_FILE).exists() {
            return self.no_project().into();
        }
        load::load(&self.host(), report)
    }

    fn no_project(&self) -> Diagnostic {
        let error = Diagnostic::error(format!("there is no {SETTINGS_FILE} in {}", self.root.display()));
        let absolute = std::path::absolute(&self.root).unwrap_or_default();
        match absolute.ancestors().find(|folder| folder.join(SETTINGS_FILE).exists()) {
            Some(folder) => error.hint(format!("pass `-C {}`", folder.display())),
            None => error.hint("start a project with `aicr init`, or name one with `-C DIR`"),
        }
    }

    /// Builds, held to the pins in `stores`' locks; returns the lock to store with the output.
    pub fn build(
        &self,
        project: &Project,
        target: Target,
        stores: &[&Store],
        report: &mut Report,
    ) -> Result<(Build, Lock)> {
        if project.clusters.is_empty()
            && stores.iter().all(|store| {
                store.names(&target_folder(&project.settings.out, target)).is_ok_and(|names| names.is_empty())
            })
        {
            return Diagnostic::error("the project has no cluster")
                .hint("add a `kind: Cluster` document under recipes/")
                .into();
        }
        let mut locked = Lock::default();
        for store in stores {
            locked.keep_pins_of(&Lock::parse(store.read(LOCK_FILE)?.as_deref())?);
        }
        let binding = if self.updates_lock { Lock::default() } else { locked.clone() };
        let builder = Builder { world: &self.host(), project, target, overrides: &self.overrides, locked: &binding };
        let build = builder.build(&self.clusters, report)?;
        let mut lock = build.pins.clone();
        if !build.is_complete {
            lock.keep_pins_of(&locked);
        }
        Ok((build, lock))
    }

    fn site<'p>(&self, project: &'p Project, target: Target, git: Option<&Git>) -> EmitOptions<'p> {
        EmitOptions {
            project,
            target,
            path: join_path(published_prefix(project, git), &target_folder(&project.settings.out, target)),
            is_tidying: self.is_tidying,
        }
    }

    /// Compiles on top of `history`, for output that goes to `current`, and refuses open hazards.
    fn draft(
        &self,
        project: &Project,
        git: Option<&Git>,
        history: &[&Store],
        current: &Store,
        report: &mut Report,
    ) -> Result<Draft> {
        let target = self.target.unwrap_or(project.settings.target);
        let (build, lock) = self.build(project, target, &[&Store::Disk(self.root.clone()), current], report)?;
        let compiled = fleet::compile(
            &self.site(project, target, git),
            &build,
            &Baseline::new(project, target, history)?,
            None,
            current,
            report,
        )?;
        refuse_open_hazards(&compiled.review)?;
        Ok(Draft { target, out: project.settings.out.clone(), compiled, lock })
    }

    /// `announce` hears of the changes before any is made.
    pub fn compile(
        &self,
        destination: &Destination,
        announce: &dyn Fn(&Changes),
        report: &mut Report,
    ) -> Result<Outcome> {
        let _turn = disk::take_turn(&self.root)?;
        let git = Git::discover(&self.root)?;
        match &destination.branch {
            Some(branch) => self.on_branch(Git::require(git.as_ref())?, branch, destination, announce, report),
            None => self.in_work_tree(git.as_ref(), destination, announce, report),
        }
    }

    fn in_work_tree(
        &self,
        git: Option<&Git>,
        destination: &Destination,
        announce: &dyn Fn(&Changes),
        report: &mut Report,
    ) -> Result<Outcome> {
        let work_tree = Store::Disk(self.root.clone());
        let committing = match destination.action {
            Action::Commit | Action::Push => Some(Git::require(git)?),
            Action::Check | Action::Write => None,
        };
        committing.map_or(Ok(()), Git::require_calm)?;
        // What is committed is what clusters run, so that is the baseline wherever it exists.
        let prepare = |report: &mut Report| {
            let committed = git.map(|git| git.store(git.head(), &git.prefix)).transpose()?;
            let history: Vec<_> = committed.iter().chain([&work_tree]).collect();
            let draft = self.draft(&self.load(report)?, git, &history, &work_tree, report)?;
            let commit = match committing.zip(committed.as_ref()) {
                Some((git, committed)) => draft.commit(
                    git,
                    git.head(),
                    &git.prefix,
                    &publish::changes(committed, &draft.compiled, &draft.lock, report)?,
                )?,
                None => None,
            };
            Result::Ok((draft, commit))
        };
        let (draft, commit) = match committing.filter(|_| destination.action == Action::Push) {
            None => prepare(report)?,
            Some(git) => {
                let branch = git
                    .current_branch()
                    .map_or_else(|| self.load(report).map(|project| project.settings.branch.clone()), Ok)?;
                let remote = Remote { git, name: &destination.remote, branch: &branch };
                remote.publish(|tip| {
                    remote.catch_up(tip)?;
                    let (draft, commit) = prepare(report)?;
                    Ok((commit.as_ref().map(|(commit, _)| *commit).or(git.head()), (draft, commit)))
                })?
            }
        };
        let changes = publish::changes(&work_tree, &draft.compiled, &draft.lock, report)?;
        announce(&changes);
        if destination.action != Action::Check {
            disk::apply(&self.root, &draft.out, &changes)?;
        }
        if let Some(git) = committing {
            // What an earlier run staged must not outlive this one, or the user's next commit would undo it.
            let staged =
                git.staged_output()?.into_iter().filter(|path| path == LOCK_FILE || draft.compiled.replaces(path));

            // The index goes first, so that a run that is killed in between leaves nothing staged for undoing.
            git.stage(&commit.iter().flat_map(|(_, paths)| paths.clone()).chain(staged).collect())?;
            commit.as_ref().map_or(Ok(()), |(commit, _)| git.move_head(*commit))?;
        }
        Ok(Outcome { compiled: draft.compiled, changes, commit: commit.map(|(commit, _)| commit) })
    }

    fn on_branch(
        &self,
        git: &Git,
        branch: &str,
        destination: &Destination,
        announce: &dyn Fn(&Changes),
        report: &mut Report,
    ) -> Result<Outcome> {
        if !git2::Reference::is_valid_name(&format!("refs/heads/{branch}")) {
            return Diagnostic::error(format!("`{branch}` is not a valid branch name"))
                .hint("see `git check-ref-format`")
                .into();
        }
        let project = self.load(report)?;
        if project.settings.branch != branch {
            let warning = Diagnostic::warning(format!(
                "the output goes to `{branch}`, and tells the controller to follow `{}`",
                project.settings.branch
            ));
            report.push(
                warning
                    .at(project.settings.node.place(&["branch"]))
                    .hint("that is right only if one is merged into the other"),
            );
        }
        let prefix = published_prefix(&project, Some(git));
        let mut prepare = |tip: Option<Oid>| {
            let store = git.store(tip, prefix)?;
            let draft = self.draft(&project, Some(git), &[&store], &store, report)?;
            let changes = publish::changes(&store, &draft.compiled, &draft.lock, report)?;
            if destination.action == Action::Check {
                return Ok(Outcome { compiled: draft.compiled, changes, commit: None });
            }
            refuse_older_sources(git, tip.filter(|_| draft.compiled.is_complete && !changes.is_empty()))?;
            announce(&changes);
            let commit = draft.commit(git, tip, prefix, &changes)?.map(|(commit, _)| commit);
            Ok(Outcome { compiled: draft.compiled, changes, commit })
        };
        // A branch of another repository has nothing to do with the local one of the same name.
        let is_ours = destination.remote == "origin" || destination.action != Action::Push;
        let is_movable = is_ours && !git.is_checked_out(branch);
        let local = git.tip(&format!("refs/heads/{branch}"));
        let outcome = if destination.action == Action::Push {
            Remote { git, name: &destination.remote, branch }
                .publish(|tip| prepare(tip).map(|outcome| (outcome.commit, outcome)))?
        } else if is_movable || destination.action == Action::Check {
            let tracked = git.tip(&format!("refs/remotes/{}/{branch}", destination.remote));
            prepare(tracked.filter(|tracked| local.is_none_or(|local| git.contains(*tracked, local))).or(local))?
        } else {
            return Diagnostic::error(format!("the branch {branch} is checked out"))
                .hint("leave out `--branch` to commit where it is checked out")
                .into();
        };
        if let Some(commit) =
            outcome.commit.filter(|commit| is_movable && local.is_none_or(|local| git.contains(*commit, local)))
        {
            git.advance(branch, local, commit)?;
        }
        Ok(outcome)
    }

    /// Compares the output at a revision with what the sources compile to now, for each target that has any.
    pub fn diff(&self, revision: &str, report: &mut Report) -> Result<Vec<Review>> {
        let project = self.load(report)?;
        let git = Git::discover(&self.root)?;
        let git = Git::require(git.as_ref())?;
        let base = git.store(Some(git.resolve(revision)?), published_prefix(&project, Some(git)))?;
        let (committed, work_tree) = (git.store(git.head(), &git.prefix)?, Store::Disk(self.root.clone()));
        let has_output = |store: &Store, target| {
            store.names(&target_folder(&project.settings.out, target)).is_ok_and(|names| !names.is_empty())
        };
        // Output that is kept on a branch of its own is not in the work tree.
        let is_apart =
            !Target::ALL.into_iter().any(|target| has_output(&work_tree, target) || has_output(&committed, target));
        let current = if is_apart { &base } else { &work_tree };
        let is_in_use = |target| {
            has_output(current, target)
                || (project.settings.target == target && project.settings.node.get("target").is_some())
        };
        let mut targets: Vec<_> = Target::ALL
            .into_iter()
            .filter(|target| self.target.map_or(is_in_use(*target), |chosen| chosen == *target))
            .collect();
        if targets.is_empty() {
            targets.push(project.settings.target);
        }
        let review = |target| {
            let (build, _) = self.build(&project, target, &[&work_tree, current], report)?;
            let history = Baseline::new(&project, target, &[&committed, &work_tree, &base])?;
            let base = Baseline::new(&project, target, &[&base])?;
            let compiled = fleet::compile(
                &self.site(&project, target, Some(git)),
                &build,
                &history,
                Some(&base),
                current,
                report,
            )?;
            Ok(compiled.review)
        };
        targets.into_iter().map(review).collect()
    }
}

impl Draft {
    /// A commit of `changes` with the paths in it, unless there are none.
    fn commit(
        &self,
        git: &Git,
        parent: Option<Oid>,
        prefix: &str,
        changes: &Changes,
    ) -> Result<Option<(Oid, BTreeSet<String>)>> {
        if changes.is_empty() {
            return Ok(None);
        }
        let text =
            message::write(self.target, changes, &self.compiled.review, git.head().and_then(|head| git.source(head)));
        Ok(Some((git.write_commit(parent, prefix, changes, &text)?, changes.files().map(|(path, _)| path).collect())))
    }
}

/// The project's folder in the repository that the controller reads.
pub(crate) fn published_prefix<'a>(project: &'a Project, git: Option<&'a Git>) -> &'a str {
    project.settings.path.as_deref().or(git.map(|git| git.prefix.as_str())).unwrap_or_default()
}

/// A slow job must not undo what a later one has published.
fn refuse_older_sources(git: &Git, tip: Option<Oid>) -> Result<()> {
    let published = tip.and_then(|tip| SourceCommit::of_output(&git.message(tip)?));
    // A stale or shallow clone has never seen the later commit, and has only its date to go by.
    let is_later = |(published, ours): &(SourceCommit, SourceCommit)| match git.source(published.id) {
        Some(_) => published.id != ours.id && git.contains(published.id, ours.id),
        None => published.time > ours.time,
    };
    match published.zip(git.head().and_then(|head| git.source(head))).filter(is_later) {
        Some((published, _)) => {
            Diagnostic::error(format!("the branch holds output of a later commit, {}", published.id))
                .hint("publish from the newest commit; to go back, revert the change to the sources")
                .into()
        }
        None => Ok(()),
    }
}
