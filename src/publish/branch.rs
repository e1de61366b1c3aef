//! Publishes output to a branch that is not checked out, in this or another repository.

use git2::Oid;

use super::baseline::BaselineFinder;
use super::publisher::{Publisher, compilation};
use super::request::{Compilation, PublishAction, Publishing};
use super::safeguards::{main_tips, refuse_older_sources};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::compile::load::project::Project;
use crate::host::git::commit::NewCommit;
use crate::host::git::error::GitError;
use crate::host::git::remote::Remote;
use crate::host::git::repository::{Git, snapshot};
use crate::host::workspace::published_folder;
use crate::host::world::Host;
use crate::store::baseline::OutputLocation;
use crate::store::history::{Baselines, Purpose};

impl Publisher<'_> {
    pub fn on_branch(&self, git: &Git, branch: &str, report: &mut Report) -> Result<Compilation> {
        let Publishing { action, remote, .. } = *self.publishing;
        Git::require_valid_branch(branch)?;
        let source = git.head();
        let host = self.host();
        let project = self.workspace.load_with(&host, report)?;
        warn_if_not_followed(&project, branch, report);
        let may_move_local = self.stays_in_this_repository(git) && !git.is_checked_out(branch);
        let local = git.local_tip(branch);
        let mut commit_on = |tip| self.commit_on_tip(&host, git, &project, source, (branch, tip), report);

        let (commit, result) = if action == PublishAction::Push {
            let prepare = |tip| commit_on(tip).map(|(commit, result)| (commit, (commit, result)));
            Remote { git, name: remote, branch }.publish(prepare, |_| Ok(()))?
        } else if may_move_local || action == PublishAction::Check {
            let tip = BaselineFinder::new(&host, git, &project).tip_of(branch)?;
            if action == PublishAction::Commit && tip.zip(local).is_some_and(|(tip, local)| !git.contains(tip, local)) {
                return Err(GitError::Diverged(branch.to_owned()).into());
            }
            commit_on(tip)?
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

    /// Whether the output goes to this repository. A branch of another repository is unrelated to the local branch.
    fn stays_in_this_repository(&self, git: &Git) -> bool {
        self.publishing.action != PublishAction::Push || git.origin().as_deref() == Some(self.publishing.remote)
    }

    fn commit_on_tip(
        &self,
        host: &Host,
        git: &Git,
        project: &Project,
        source: Option<Oid>,
        (branch, tip): (&str, Option<Oid>),
        report: &mut Report,
    ) -> Result<(Option<Oid>, Compilation)> {
        let folder = published_folder(project, Some(git));
        let replaced = snapshot(tip, folder);
        let mut finder = BaselineFinder::new(host, git, project);
        finder.known_tip = Some((branch, tip));
        if self.publishing.action == PublishAction::Push {
            finder.remote = Some(self.publishing.remote);
        }
        // Treat the branch as output-only, even if it also has sources.
        let on_branch = finder.in_commit(tip)?.map(|location| OutputLocation { is_on_output_branch: true, ..location });
        let committed = finder.require_as_of(on_branch, source, self.options)?;
        let mut baselines = Baselines { committed, purpose: Purpose::Branch(replaced.clone()), ..Baselines::default() };
        if project.settings.branch == branch {
            baselines.followed.extend(finder.newer_than(&baselines.committed, source)?);
        } else if self.stays_in_this_repository(git) {
            baselines.followed.extend(finder.in_commit(finder.tip_of(&project.settings.branch)?)?);
        }
        let output = self.compile(host, project, Some(git), &finder.with_accepted(baselines)?, report)?;
        let changes = self.changes_to(replaced, &output, report)?;
        if self.publishing.action == PublishAction::Check || changes.is_empty() {
            return Ok((None, compilation(&output, &changes, None)));
        }
        if let Some(tip) = tip {
            refuse_older_sources(git, (tip, folder), &main_tips(git, finder.remote)?, &output.compiled, &changes)?;
        }
        self.announce_overwrites(&changes);
        let message = self.message(git, source, &output, &changes);
        let new = NewCommit { folder, changes: &changes, message: &message, runs_hooks: self.publishing.runs_hooks };
        let commit = self.committing(&changes, || git.commit_on_parent(tip, &new))?;
        Ok((commit, compilation(&output, &changes, commit)))
    }
}

fn warn_if_not_followed(project: &Project, branch: &str, report: &mut Report) {
    let followed = &project.settings.branch;
    if followed != branch {
        let message = format!("the output goes to `{branch}`, but tells the controller to follow `{followed}`");
        let hint = format!("unless you merge `{branch}` into `{followed}`, set `branch: {branch}` in aicr.yaml");
        report.push(Diagnostic::warning(message).at(project.settings.node.place(&["branch"])).hint(hint));
    }
}
