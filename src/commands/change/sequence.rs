//! The steps of every change to the sources: edit, review, and then store the change or undo it.

use std::path::PathBuf;

use serde::Serialize;

use super::draft::Draft;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::commands::diff::{Diff, diff};
use crate::commands::survey::{Survey, survey, unrendered};
use crate::compile::BuildOptions;
use crate::compile::load::project::Project;
use crate::host::git::remote::Remote;
use crate::host::git::repository::Git;
use crate::host::workspace::Workspace;
use crate::publish::baseline::BaselineFinder;
use crate::publish::safeguards::refuse_uncommitted_sources;
use crate::publish::{self, Compilation, PublishAction, Publishing};
use crate::review::report::commit::accept_trailers;
use crate::review::report::refusal::refuse_open_hazards;

/// A request to change the sources. With [`PublishAction::Check`], the change is only reviewed.
pub struct SourceChange<'a> {
    pub workspace: &'a Workspace<'a>,
    pub options: &'a BuildOptions,
    pub publishing: &'a Publishing<'a>,
    /// Called with each controller's output once that is stored.
    pub on_compiled: &'a dyn Fn(&Compilation),
}

/// A change that has been reviewed. Dropping it undoes its edits.
pub struct Reviewed<'a> {
    request: &'a SourceChange<'a>,
    draft: Draft<'a>,
    message: String,
    /// Whether the output is on another branch, and no branch was given to publish to.
    is_published_later: bool,
    pub diff: Diff,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stored {
    /// The commit that has the edited sources.
    pub source_commit: Option<String>,
    /// Whether the output was compiled and stored too.
    pub is_compiled: bool,
}

impl<'a> SourceChange<'a> {
    fn commits(&self) -> bool {
        matches!(self.publishing.action, PublishAction::Commit | PublishAction::Push)
    }

    /// Before a push, takes in what others have pushed, so that the change is made to what the clusters have.
    /// Returns the draft, and the paths that the project reads. Those are `None` if the project has errors.
    pub(super) fn start(&self, report: &mut Report) -> Result<(Draft<'a>, Option<Vec<PathBuf>>)> {
        let git = Git::discover(&self.workspace.root)?;
        let checked = Git::require(git.as_ref())?;
        checked.require_no_operation()?;
        if self.publishing.action == PublishAction::Push {
            let branch = self.source_branch(checked)?;
            let remote = Remote { git: checked, name: self.publishing.remote, branch: &branch };
            remote.catch_up(remote.fetch()?)?;
        } else if let Some(branch) = checked.current_branch()
            && checked.head().zip(checked.fetched_tip(&branch)).is_some_and(|(head, tip)| !checked.contains(head, tip))
        {
            let warning = Diagnostic::warning(format!("the remote's {branch} has commits that this branch lacks"));
            report.push(warning.hint("run `git pull` first; `--push` would start from those commits"));
        }
        let (host, ignored) = (self.workspace.host(None), &mut Report::default());
        let resolved = self
            .workspace
            .load_with(&host, ignored)
            .and_then(|project| unrendered(&host, &project, self.options, ignored));
        let sources = host.sources_read();
        if self.commits() {
            refuse_uncommitted_sources(checked, &sources)?;
        }
        let paths = resolved.ok().map(|_| sources.into_iter().map(|(path, _)| path).collect());
        Ok((Draft::new(&self.workspace.root, git)?, paths))
    }

    fn source_branch(&self, git: &Git) -> Result<String> {
        git.current_branch()
            .ok_or_else(|| Diagnostic::error("no branch is checked out").hint("run `git switch BRANCH`").into())
    }

    pub(super) fn load(&self) -> Result<Project> {
        self.workspace.load(&mut Report::default())
    }

    /// Surveys the sources as they are now.
    pub(super) fn survey(&self) -> Result<Survey> {
        let host = self.workspace.host(self.options.chart_dir.as_deref());
        survey(&host, &self.workspace.load_with(&host, &mut Report::default())?, self.options, &mut Report::default())
    }

    /// `message` is the commit message. It ends with an empty line, or with a trailer.
    pub(super) fn review(&'a self, draft: Draft<'a>, message: String, report: &mut Report) -> Result<Reviewed<'a>> {
        let (project, host, git) = (self.load()?, self.workspace.host(None), &draft.git);
        let finder = BaselineFinder::new(&host, git, &project);
        let is_beside_sources = finder.in_commit(git.head())?.is_some();
        let is_elsewhere = !is_beside_sources && finder.in_commit(finder.tip_of(&project.settings.branch)?)?.is_some();
        let diff = diff(self.workspace, self.options, is_beside_sources.then_some("HEAD"), report)?;
        let is_published_later = is_elsewhere && self.publishing.branch.is_none();
        Ok(Reviewed { request: self, message, is_published_later, diff, draft })
    }
}

impl Reviewed<'_> {
    pub fn edited_files(&self) -> Vec<String> {
        self.draft.files()
    }

    /// Keeps the edits, and commits or pushes them with their output if that was asked for. An open hazard undoes them.
    pub fn store(self, writes_output: bool) -> Result<Stored> {
        let Self { request, mut draft, message, is_published_later, diff } = self;
        let SourceChange { workspace, options, publishing, on_compiled } = *request;
        let mut errors = Report::default();
        for review in &diff.reviews {
            errors.keep(refuse_open_hazards(review));
        }
        errors.checkpoint()?;
        let mut stored = Stored::default();
        // With nothing to edit, an earlier run may still have left its commit unpushed.
        let has_edits = !draft.files().is_empty();
        if publishing.action == PublishAction::Check || !(has_edits || request.commits()) {
            return Ok(stored);
        }
        if request.commits() && has_edits {
            draft.commit(&(message + &accept_trailers(&options.accepted, &diff.reviews)), publishing.runs_hooks)?;
            stored.source_commit = draft.git.head().map(|commit| commit.to_string());
        }
        draft.keep();
        if publishing.action == PublishAction::Push && (is_published_later || publishing.branch.is_some()) {
            let (git, branch) = (&draft.git, request.source_branch(&draft.git)?);
            let remote = Remote { git, name: publishing.remote, branch: &branch };
            remote.publish(|tip| remote.catch_up(tip).map(|()| (git.head(), ())), |()| Ok(()))?;
        }
        stored.is_compiled = !is_published_later && (writes_output || request.commits());
        if stored.is_compiled {
            // The review has reported the warnings.
            let compiled =
                publish::compile(workspace, options, publishing, &mut Report::default(), &mut |each| on_compiled(each));
            let hint = "the sources are changed; when this is fixed, finish with `aicr compile` and the same flags";
            compiled.map_err(|errors| errors.map(|error| error.hint(hint)))?;
        }
        Ok(stored)
    }
}
