//! Writes output to the work tree, and commits or pushes it on the checked-out branch.

use std::path::Path;

use git2::Oid;

use super::baseline::BaselineFinder;
use super::publisher::{Publisher, compilation};
use super::request::{Compilation, PublishAction};
use super::safeguards::refuse_ignored_output;
use crate::base::diagnostic::{Report, Result};
use crate::base::paths::slashed;
use crate::compile::load::project::Project;
use crate::host::git::commit::{MadeCommit, NewCommit};
use crate::host::git::remote::Remote;
use crate::host::git::repository::{Git, Position, snapshot};
use crate::host::workspace::is_published_elsewhere;
use crate::store::history::Baselines;

/// The result of committing one controller's output on the checked-out branch.
pub struct OnHead {
    commit: Option<MadeCommit>,
    pub result: Compilation,
}

/// The remote branch that a push goes to.
#[derive(Clone, Copy)]
pub struct Push<'a> {
    remote: &'a Remote<'a>,
    tip: Option<Oid>,
    /// Whether this is the first controller to be committed for the push.
    is_first_target: bool,
}

impl Publisher<'_> {
    pub fn in_work_tree(&self, git: Option<&Git>, report: &mut Report) -> Result<Compilation> {
        let host = self.host();
        let project = self.workspace.load_with(&host, report)?;
        let mut baselines = Baselines { is_outside_git: git.is_none(), ..Baselines::default() };
        let mut is_for_git = false;
        if let Some(git) = git {
            let finder = BaselineFinder::new(&host, git, &project);
            let (last, other) = finder.base_commits();
            baselines.committed = finder.as_of(last, self.options)?;
            baselines.merged = finder.in_commit(other)?;
            baselines = finder.with_accepted(baselines)?;
            // A fork may be named differently from `repository`, so committed output overrides the name check.
            let is_elsewhere = is_published_elsewhere(&project, git) && finder.in_commit(last)?.is_none();
            is_for_git = !is_elsewhere && !goes_on_another_branch(git, &project, &baselines);
        }
        let output = self.compile(&host, &project, git, &baselines, report)?;
        let changes = self.update_work_tree(&output, report)?;
        if is_for_git && let Some(git) = git {
            refuse_ignored_output(git, &output.compiled, &|path| self.is_output(&output, path))?;
            if self.publishing.action == PublishAction::Write && git.is_merging() {
                git.stage(&|path| self.is_output(&output, path))?;
            }
        }
        Ok(compilation(&output, &changes, None))
    }

    /// Commits the output of all controllers and pushes once. If the push fails, the commits are undone, so that the
    /// next attempt can start from the remote's new tip.
    pub fn push_current_branch(&self, git: &Git, report: &mut Report) -> Result<Vec<Compilation>> {
        git.require_no_operation()?;
        let checked_out = git.current_branch();
        let branch = match &checked_out {
            Some(branch) => branch.clone(),
            None => self.workspace.load(report)?.settings.branch.clone(),
        };
        let remote = Remote { git, name: self.publishing.remote, branch: &branch };
        let undo_commits = |done: Vec<OnHead>| {
            for commit in done.iter().rev().filter_map(|each| each.commit.as_ref()) {
                git.undo_commit(commit)?;
            }
            Ok(())
        };
        let prepare = |tip| {
            git.require_position(&Position { branch: checked_out.clone(), commit: git.head() })?;
            remote.catch_up(tip)?;
            let (mut newest, mut done) = (git.head(), Vec::new());
            let committed = self.for_each_target(|publisher| {
                git.require_position(&Position { branch: checked_out.clone(), commit: newest })?;
                let push = Push { remote: &remote, tip, is_first_target: done.is_empty() };
                let on_head = publisher.commit_on_head(git, Some(push), report)?;
                newest = on_head.commit.as_ref().map(|commit| commit.id).or(newest);
                let other_targets = on_head.result.other_targets.clone();
                done.push(on_head);
                Ok(other_targets)
            });
            if let Err(errors) = committed {
                undo_commits(done)?;
                return Err(errors);
            }
            Ok((newest, done))
        };
        Ok(remote.publish(prepare, undo_commits)?.into_iter().map(|each| each.result).collect())
    }

    pub fn commit_on_head(&self, git: &Git, push: Option<Push>, report: &mut Report) -> Result<OnHead> {
        git.require_no_operation()?;
        let before = git.position();
        let host = self.host();
        let project = self.workspace.load_with(&host, report)?;
        let finder = BaselineFinder::new(&host, git, &project);
        let committed = finder.require_as_of(None, before.commit, self.options)?;
        let mut baselines =
            Baselines { committed, merged: finder.in_commit(finder.base_commits().1)?, ..Baselines::default() };
        if let Some(push) = push {
            let deployed = deployed_commit(&finder, push, before.commit)?;
            baselines.followed = finder.as_of(deployed, self.options)?;
            if let Some(newer) = finder.newer_than(&baselines.followed, deployed)? {
                baselines.followed.insert(0, newer);
            }
            baselines.merged = finder.in_commit(deployed)?.or(baselines.merged);
            baselines = finder.with_accepted(baselines)?;
            if push.is_first_target
                && let Some(deployed) = deployed
            {
                self.check_unpushed_output(&host, &project, git, &baselines, [deployed, push.tip.unwrap_or(deployed)])?;
            }
        } else {
            baselines.followed.extend(finder.newer_than(&baselines.committed, before.commit)?);
            baselines = finder.with_accepted(baselines)?;
        }
        let output = self.compile(&host, &project, Some(git), &baselines, report)?;
        git.require_plain_folder(&output.compiled.folder)?;
        let to_commit = self.changes_to(snapshot(before.commit, &git.prefix), &output, report)?;

        git.require_position(&before)?;
        // Hooks and filters look at the work tree.
        let changes = self.update_work_tree(&output, report)?;
        refuse_ignored_output(git, &output.compiled, &|path| self.is_output(&output, path))?;
        let runs_hooks = self.publishing.runs_hooks;
        let message = self.message(git, before.commit, &output, &to_commit);
        let new = NewCommit { folder: &git.prefix, changes: &to_commit, message: &message, runs_hooks };
        // Reset any output that an earlier run staged, or the user's next commit would bring it back.
        let is_output = |path: &str| {
            Path::new(path).strip_prefix(&git.prefix).is_ok_and(|inner| self.is_output(&output, &slashed(inner)))
        };
        let commit = self.committing(&to_commit, || git.commit_on(&before, &new, &is_output))?;
        let result = compilation(&output, &changes, commit.as_ref().map(|commit| commit.id));
        Ok(OnHead { commit, result })
    }
}

/// Whether the output is published on another branch, which makes the work tree's output only a preview.
fn goes_on_another_branch(git: &Git, project: &Project, baselines: &Baselines) -> bool {
    let branch = &project.settings.branch;
    let is_yet_to_start = git.local_tip(branch).or(git.fetched_tip(branch)).is_none()
        && project.settings.node.get("branch").is_some()
        && git.current_branch().as_ref() != Some(branch);
    baselines.committed.first().map_or(is_yet_to_start, |location| location.is_on_output_branch)
}

/// Returns the newest commit of the remote's deployed branch that `head` includes. Later commits are not deployed.
fn deployed_commit(finder: &BaselineFinder, Push { remote, tip, .. }: Push, head: Option<Oid>) -> Result<Option<Oid>> {
    for branch in finder.branches()? {
        let followed = if branch == remote.branch { tip } else { Remote { branch, ..*remote }.fetch()? };
        if let Some(shared) = head.zip(followed).and_then(|(head, followed)| remote.git.merge_base(head, followed)) {
            return Ok(Some(shared));
        }
    }
    Ok(tip)
}
