//! Loads the project from disk, and works out which controllers and Git remote it uses.

use std::path::{Path, PathBuf};

use super::cache::Cache;
use super::git::repository::Git;
use super::world::Host;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::progress::{OnProgress, during};
use crate::compile::load::project::{Project, SETTINGS_FILE};
use crate::compile::{load, load_project};
use crate::language::{Settings, Target};
use crate::store::baseline::OutputLocation;
use crate::store::snapshot::{Store, StoredFiles};

/// The project's folder and the cache, which every command needs.
pub struct Workspace<'a> {
    pub root: PathBuf,
    pub cache: Cache,
    /// Called when a slow step starts and ends.
    pub progress: OnProgress<'a>,
}

impl Workspace<'_> {
    pub(crate) fn host<'h>(&'h self, chart_dir: Option<&'h Path>) -> Host<'h> {
        Host::new(&self.root, &self.cache, chart_dir, self.progress)
    }

    /// Returns the name that was given, or else the name of the project's only cluster.
    pub fn cluster_name(&self, name: Option<&str>) -> Result<String> {
        match name {
            Some(name) => Ok(name.to_owned()),
            // The command loads the project again, and reports its warnings then.
            None => self.load(&mut Report::default())?.only_cluster().map(ToString::to_string),
        }
    }

    pub(crate) fn has_project(&self) -> bool {
        self.root.join(SETTINGS_FILE).exists()
    }

    pub(crate) fn load(&self, report: &mut Report) -> Result<Project> {
        self.load_with(&self.host(None), report)
    }

    pub(crate) fn load_with(&self, host: &Host, report: &mut Report) -> Result<Project> {
        self.require_project()?;
        during(self.progress, "reading the project", || load_project(host, report))
    }

    /// Loads only aicr.yaml, so it works even if other documents are invalid.
    pub(crate) fn load_settings(&self, report: &mut Report) -> Result<Settings> {
        self.require_project()?;
        Ok(load::settings_only(&self.host(None), report)?.data)
    }

    fn require_project(&self) -> Result<()> {
        if self.has_project() {
            return Ok(());
        }
        let error = Diagnostic::error(format!("there is no {SETTINGS_FILE} in {}", self.root.display()));
        let absolute = std::path::absolute(&self.root).unwrap_or_default();
        match absolute.ancestors().find(|folder| folder.join(SETTINGS_FILE).exists()) {
            Some(folder) => error.hint(format!("a parent folder has one; pass `-C {}`", folder.display())).into(),
            None => error.hint("start a project with `aicr init`, or pass the project's folder with `-C DIR`").into(),
        }
    }
}

/// Returns the `target` in aicr.yaml, or else the controllers in the first location with output, or else the default.
pub fn targets_in_use(world: &dyn StoredFiles, project: &Project, locations: &[OutputLocation]) -> Result<Vec<Target>> {
    let settings = &project.settings;
    if settings.node.get("target").is_none() {
        for location in locations {
            let targets = Store { world, snapshot: location.snapshot.clone() }.targets_in(&location.out)?;
            if !targets.is_empty() {
                return Ok(targets);
            }
        }
    }
    Ok(vec![settings.target])
}

/// Returns the project's folder in the repository that the controller reads.
pub fn published_folder<'a>(project: &'a Project, git: Option<&'a Git>) -> &'a str {
    project.settings.path.as_deref().or(git.map(|git| git.prefix.as_str())).unwrap_or_default()
}

/// Returns the remote whose URL ends in the same owner and name as `repository` in aicr.yaml, or else the origin.
pub fn followed_remote(project: &Project, git: &Git) -> Option<String> {
    let wanted = last_parts(&project.settings.repository, 2);
    let mut remotes = git.origin().into_iter().chain(git.remotes());
    remotes.find(|remote| git.url_of(remote).is_some_and(|each| last_parts(&each, 2) == wanted)).or(git.origin())
}

/// Whether the controller reads a repository other than the origin. Only the last URL segment is compared, because a
/// repository has several URLs, and mirrors are on other hosts.
pub fn is_published_elsewhere(project: &Project, git: &Git) -> bool {
    let Some(url) = git.origin_url() else { return false };
    let is_hosted = url.contains(':') && !url.starts_with("file:");
    is_hosted && last_parts(&url, 1) != last_parts(&project.settings.repository, 1)
}

/// Returns the last segments of a Git URL, which are the same in each of a repository's URLs.
pub fn last_parts(url: &str, count: usize) -> Vec<String> {
    let path = url.trim_end_matches('/').trim_end_matches(".git");
    path.rsplit(['/', ':']).take(count).map(str::to_lowercase).collect()
}
