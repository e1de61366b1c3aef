//! `diff`: what merging would change on the clusters.

use serde_json::Value;

use super::earlier::Finder;
use super::run::Run;
use super::workspace::{BuildOptions, Workspace, is_published_elsewhere, published_folder};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::change::history::{Purpose, Situation};
use crate::change::report::{markdown, terminal};
use crate::change::review::Review;
use crate::host::git::repository::Git;
use crate::inventory::target_folder;
use crate::language::Target;

/// A review for each target that was compared.
pub struct Diff {
    pub reviews: Vec<Review>,
}

impl Diff {
    pub fn has_open_hazards(&self) -> bool {
        self.reviews.iter().any(|review| review.open_hazards().next().is_some())
    }

    /// For a terminal, with colours.
    pub fn to_text(&self) -> String {
        self.reviews.iter().map(terminal::to_text).collect()
    }

    /// Cut to fit a comment on a pull request.
    pub fn to_markdown(&self) -> String {
        markdown::to_markdown(&self.reviews)
    }

    pub fn to_json(&self) -> Value {
        crate::change::report::json::to_json(&self.reviews)
    }
}

/// Compares the output at the revision `base` with what the sources compile to now.
pub fn diff(workspace: &Workspace, options: &BuildOptions, base: &str, report: &mut Report) -> Result<Diff> {
    let host = workspace.host(options.chart_dir.as_deref());
    let project = workspace.load_with(&host, report)?;
    let git = Git::discover(&workspace.root)?;
    let git = Git::require(git.as_ref())?;
    let folder = published_folder(&project, Some(git));
    let finder = Finder::new(&host, git, &project);
    let (last, other) = finder.sides();
    let base_commit = Some(git.resolve(base)?);
    let at_base = finder.require_as_of(None, base_commit, options)?;
    let situation = Situation {
        purpose: Purpose::Review,
        followed: finder.newer_than(&at_base, base_commit)?.into_iter().chain(at_base).collect(),
        committed: Vec::from_iter(finder.in_commit(last)?),
        merged: finder.in_commit(other)?,
    };
    if situation.followed.is_empty() && situation.committed.is_empty() && is_published_elsewhere(&project, git) {
        return Diagnostic::unverified(format!("`{base}` has no output, and the clusters follow another repository"))
            .hint(format!("fetch its branch {}, and pass `--base FETCH_HEAD`", project.settings.branch))
            .into();
    }
    let run_for = |target| Run::new(&host, &project, options, target, &situation);

    let mut runs = Vec::new();
    if options.target.is_none() {
        for target in Target::ALL {
            runs.push(run_for(target));
        }
        runs.retain(is_in_use);
    }
    if runs.is_empty() {
        runs.push(run_for(options.target.unwrap_or(project.settings.target)));
    }
    let mut reviews = Vec::new();
    for run in runs {
        let (compiled, _) = run.compile(folder, report)?;
        reviews.push(compiled.review);
    }
    Ok(Diff { reviews })
}

/// Whether the run's target has output, or is named in the settings.
fn is_in_use(run: &Run) -> bool {
    let settings = &run.project.settings;
    let is_named = settings.target == run.target && settings.node.get("target").is_some();
    is_named || run.replaced().has_anything_in(&target_folder(&settings.out, run.target))
}
