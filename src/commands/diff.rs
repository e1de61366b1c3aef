//! `diff`: what merging would change on the clusters.

use git2::Oid;
use serde_json::Value;

use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::compile::load::project::Project;
use crate::compile::{BuildOptions, Compiler};
use crate::host::git::repository::Git;
use crate::host::workspace::{Workspace, followed_remote, is_published_elsewhere, published_folder};
use crate::host::world::Host;
use crate::language::Target;
use crate::publish::baseline::BaselineFinder;
use crate::publish::since_base::ChangesSinceBase;
use crate::review::findings::Review;
use crate::review::fleet::compile_and_review;
use crate::review::report::{markdown, terminal};
use crate::review::unused_accepts::report_unused_accepts;
use crate::store::history::{Baselines, Purpose};

/// One review for each controller that was compared.
pub struct Diff {
    /// The revision that was compared with.
    pub base: String,
    pub reviews: Vec<Review>,
}

impl Diff {
    pub fn has_open_hazards(&self) -> bool {
        self.reviews.iter().any(|review| review.open_hazards().next().is_some())
    }

    /// Returns the report for a terminal, with colours.
    pub fn to_text(&self) -> String {
        self.reviews.iter().map(terminal::to_text).collect()
    }

    /// Returns the report as Markdown, truncated to fit a pull request comment.
    pub fn to_markdown(&self) -> String {
        markdown::to_markdown(&self.reviews)
    }

    pub fn to_json(&self) -> Value {
        crate::review::report::json::to_json(&self.reviews)
    }
}

/// Compares the output at the revision `base` with what the sources compile to now.
pub fn diff(workspace: &Workspace, options: &BuildOptions, base: Option<&str>, report: &mut Report) -> Result<Diff> {
    let host = workspace.host(options.chart_dir.as_deref());
    let project = workspace.load_with(&host, report)?;
    let git = Git::discover(&workspace.root)?;
    let git = Git::require(git.as_ref())?;
    let folder = published_folder(&project, Some(git));
    let finder = BaselineFinder::new(&host, git, &project);
    let (last, other) = finder.base_commits();
    let (base, base_commit) = match base {
        Some(base) => (base.to_owned(), Some(git.resolve(base)?)),
        None => default_base(&finder, git, &project)?,
    };
    let at_base = finder.require_as_of(None, base_commit, options)?;
    let baselines = finder.with_accepted(Baselines {
        purpose: Purpose::Review,
        followed: finder.newer_than(&at_base, base_commit)?.into_iter().chain(at_base).collect(),
        committed: Vec::from_iter(finder.in_commit(last)?),
        merged: finder.in_commit(other)?,
        ..Baselines::default()
    })?;
    if baselines.followed.is_empty() && baselines.committed.is_empty() && is_published_elsewhere(&project, git) {
        return Diagnostic::unverified(format!("`{base}` has no output, and the clusters follow another repository"))
            .hint(format!(
                "fetch the branch {} of that repository, and pass `--base FETCH_HEAD`",
                project.settings.branch
            ))
            .into();
    }
    let compilers = compilers_in_use(&host, &project, options, &baselines)?;
    let mut changes = Vec::new();
    for compiler in &compilers {
        changes.push(match baselines.followed.first() {
            Some(base) if project.clusters.len() > 1 => {
                ChangesSinceBase::find(&host, git, base, &compiler.target_folder())?
            }
            _ => None,
        });
    }
    let compilers = compilers.into_iter().zip(&changes).map(|(compiler, changes)| compiler.skipping(changes.as_ref()));
    let compilers = Vec::from_iter(compilers);
    let mut reviews = Vec::new();
    for compiler in &compilers {
        reviews.push(compile_and_review(compiler, folder, report)?.1);
    }
    if finder.is_deployed(&compilers[0].history.followed) {
        report_unused_accepts(&Vec::from_iter(compilers.iter().zip(&reviews)), report);
    }
    Ok(Diff { base, reviews })
}

fn compilers_in_use<'a>(
    host: &'a Host,
    project: &'a Project,
    options: &'a BuildOptions,
    baselines: &Baselines,
) -> Result<Vec<Compiler<'a>>> {
    let settings = &project.settings;
    let mut compilers = Vec::new();
    for target in Target::ALL {
        let compiler = Compiler::new(host, project, options, target, baselines)?;
        let is_named = settings.target == target && settings.node.get("target").is_some();
        let is_in_use = is_named || compiler.history.replaced.has_anything_in(&compiler.target_folder())?;
        if options.target.map_or(is_in_use, |chosen| chosen == target) {
            compilers.push(compiler);
        }
    }
    if compilers.is_empty() {
        compilers.push(Compiler::new(host, project, options, settings.target, baselines)?);
    }
    Ok(compilers)
}

/// Returns the name and the tip of the branch that the clusters follow. Before that branch exists, returns HEAD.
fn default_base(finder: &BaselineFinder, git: &Git, project: &Project) -> Result<(String, Option<Oid>)> {
    let branch = &project.settings.branch;
    if let Some(remote) = followed_remote(project, git)
        && let Some(tip) = git.tip_fetched_from(&remote, branch)
    {
        return Ok((format!("{remote}/{branch}"), Some(tip)));
    }
    Ok(match finder.tip_of(branch)? {
        Some(tip) => (branch.clone(), Some(tip)),
        None => ("HEAD".into(), git.head()),
    })
}
