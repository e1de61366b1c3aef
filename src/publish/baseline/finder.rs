//! Finds every output location that aicr.yaml has ever configured, and the output that a commit has there.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use git2::Oid;
use indexmap::IndexSet;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::paths::{inner_path, join_path};
use crate::base::yaml;
use crate::compile::load::project::{Project, SETTINGS_FILE};
use crate::host::git::remote::Remote;
use crate::host::git::repository::{Git, snapshot};
use crate::host::workspace::followed_remote;
use crate::language::{Target, default_branch, default_out};
use crate::store::baseline::{Baseline, OutputLocation};
use crate::store::snapshot::{Snapshot, Store, StoredFiles};
use crate::store::{INVENTORY_FILE, target_folder};

/// The output settings in one version of aicr.yaml.
#[derive(Clone, PartialEq)]
pub(super) struct OutputSettings {
    /// The project's folder in its own repository.
    pub folder: String,
    pub path: Option<String>,
    pub out: String,
    pub branch: String,
}

pub struct BaselineFinder<'a> {
    pub(super) world: &'a dyn StoredFiles,
    pub(super) git: &'a Git,
    pub(super) project: &'a Project,
    pub(super) current: OutputSettings,
    former: OnceCell<Result<Vec<OutputSettings>>>,
    /// A branch and its tip, if the caller has already fetched it.
    pub known_tip: Option<(&'a str, Option<Oid>)>,
    /// The remote that is being pushed to. Other branches are then fetched from it too.
    pub remote: Option<&'a str>,
}

impl<'a> BaselineFinder<'a> {
    pub fn new(world: &'a dyn StoredFiles, git: &'a Git, project: &'a Project) -> Self {
        let settings = &project.settings;
        let current = OutputSettings {
            folder: git.prefix.clone(),
            path: settings.path.clone(),
            out: settings.out.clone(),
            branch: settings.branch.clone(),
        };
        Self { world, git, project, current, former: OnceCell::new(), known_tip: None, remote: None }
    }

    /// Returns the commit that a work tree compile builds on, and a second commit whose pending removals it must keep.
    /// During a merge these are the two parents, starting with the parent that has more of the deployed branch.
    pub fn base_commits(&self) -> (Option<Oid>, Option<Oid>) {
        let (git, branch) = (self.git, &self.current.branch);
        let Some(head) = git.head() else { return (None, None) };
        let followed = git.fetched_tip(branch).or(git.local_tip(branch));
        let fork_of = |commit| git.merge_base(commit, followed?);
        let Some(theirs) = git.merge_head() else { return (Some(head), fork_of(head).filter(|fork| *fork != head)) };
        match (fork_of(head), fork_of(theirs)) {
            (Some(our_fork), Some(their_fork)) if !git.contains(our_fork, their_fork) => (Some(theirs), Some(head)),
            _ => (Some(head), Some(theirs)),
        }
    }

    /// Returns the location of the output in one commit, under current or previous output settings.
    pub fn in_commit(&self, commit: Option<Oid>) -> Result<Option<OutputLocation>> {
        let Some(commit) = commit else { return Ok(None) };
        if let Some(location) = self.location(commit, &self.current)? {
            return Ok(Some(location));
        }
        let own = self.stored_settings(commit, &self.current.folder)?;
        for output_settings in own.iter().chain(self.former_settings()?) {
            if let Some(location) = self.location(commit, output_settings)? {
                return Ok(Some(location));
            }
        }
        Ok(None)
    }

    /// Whether a baseline is the output at the tip of the branch that the clusters follow, as far as this clone knows.
    pub fn is_deployed(&self, baseline: &Baseline) -> bool {
        let (git, branch) = (self.git, &self.current.branch);
        let Some(OutputLocation { snapshot: Snapshot::Commit { id, folder }, out, .. }) =
            baseline.places.first().map(|place| &place.location)
        else {
            return false;
        };
        let content = |commit: Option<Oid>| git.content_at(commit?, &join_path(folder, out));
        let deployed = content(git.fetched_tip(branch).or(git.local_tip(branch)));
        deployed.is_some() && deployed == content(git.parse_id(id).ok())
    }

    /// Returns the `branch` in aicr.yaml, and then its previous values.
    pub fn branches(&self) -> Result<IndexSet<&str>> {
        Ok(self.all_output_settings()?.map(|output_settings| output_settings.branch.as_str()).collect())
    }

    /// Returns a branch's newest known tip. Fetches only for a push, or if this clone would not know of the branch.
    pub fn tip_of(&self, branch: &str) -> Result<Option<Oid>> {
        let git = self.git;
        if let Some((_, tip)) = self.known_tip.filter(|(name, _)| *name == branch) {
            return Ok(tip);
        }
        if let Some(name) = self.remote
            && let Some(tip) = (Remote { git, name, branch }).fetch()?
        {
            return Ok(Some(tip));
        }
        let Some(remote) = followed_remote(self.project, git) else { return Ok(git.local_tip(branch)) };
        match (git.local_tip(branch), git.tip_fetched_from(&remote, branch).or(git.fetched_tip(branch))) {
            (None, None) if git.has_only_some_branches(&remote) => Remote { git, name: &remote, branch }.fetch(),
            (Some(local), Some(fetched)) if git.contains(local, fetched) => Ok(Some(local)),
            (local, fetched) => Ok(fetched.or(local)),
        }
    }

    pub(super) fn store(&self, commit: Option<Oid>, folder: &str) -> Store<'a> {
        Store { world: self.world, snapshot: snapshot(commit, folder) }
    }

    pub(super) fn location(&self, commit: Oid, output_settings: &OutputSettings) -> Result<Option<OutputLocation>> {
        for folder in [&output_settings.folder].into_iter().chain(&output_settings.path) {
            let store = self.store(Some(commit), folder);
            if !store.targets_in(&output_settings.out)?.is_empty() {
                let is_on_output_branch = !store.names("")?.iter().any(|name| name == SETTINGS_FILE);
                let location =
                    OutputLocation { snapshot: store.snapshot, out: output_settings.out.clone(), is_on_output_branch };
                // Another project may now use a location that this project has left.
                let is_in_our_folder = !is_on_output_branch && *folder == self.current.folder;
                if *output_settings == self.current || is_in_our_folder || self.has_one_of_our_clusters(&location)? {
                    return Ok(Some(location));
                }
            }
        }
        Ok(None)
    }

    pub(super) fn has_one_of_our_clusters(&self, location: &OutputLocation) -> Result<bool> {
        Ok(!self.clusters_in(location, Target::ArgoCd)?.is_empty()
            || !self.clusters_in(location, Target::Flux)?.is_empty())
    }

    /// Returns the project's clusters that have an inventory in a location.
    pub(super) fn clusters_in(&self, location: &OutputLocation, target: Target) -> Result<BTreeSet<&'a str>> {
        let (store, folder) =
            (Store { world: self.world, snapshot: location.snapshot.clone() }, target_folder(&location.out, target));
        let mut found = BTreeSet::new();
        for name in store.names(&folder)? {
            if let Some((cluster, _)) = self.project.clusters.get_key_value(name.as_str())
                && store.names(&join_path(&folder, &name))?.iter().any(|file| file == INVENTORY_FILE)
            {
                found.insert(cluster.as_str());
            }
        }
        Ok(found)
    }

    pub(super) fn has_project(&self, commit: Oid) -> Result<bool> {
        for output_settings in self.all_output_settings()? {
            if self.store(Some(commit), &output_settings.folder).names("")?.iter().any(|name| name == SETTINGS_FILE) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Returns the current output settings, and then the previous ones.
    pub(super) fn all_output_settings(&self) -> Result<impl Iterator<Item = &OutputSettings>> {
        Ok([&self.current].into_iter().chain(self.former_settings()?))
    }

    /// Returns the previous output settings in HEAD's history, newest first. Reads one commit per version of aicr.yaml.
    fn former_settings(&self) -> Result<&[OutputSettings]> {
        let find = || {
            let mut all_output_settings = Vec::new();
            let mut pending = Vec::from_iter(self.git.head());
            let (mut folder, mut listed_folder) = (self.current.folder.clone(), None);
            while let Some(commit) = pending.pop() {
                let Some(output_settings) = self.settings_in(commit, &folder)? else { break };
                folder = output_settings.folder.clone();
                if listed_folder.as_ref() != Some(&folder) {
                    let versions = self.git.versions(commit, [join_path(&folder, SETTINGS_FILE)])?;
                    pending = versions.into_iter().skip(1).rev().collect();
                    listed_folder = Some(folder.clone());
                }
                if output_settings != self.current && !all_output_settings.contains(&output_settings) {
                    all_output_settings.push(output_settings);
                }
            }
            Ok(all_output_settings)
        };
        self.former.get_or_init(find).as_deref().map_err(Clone::clone)
    }

    /// Returns a commit's output settings. `folder` is the project's folder in the next newer commit.
    pub(super) fn settings_in(&self, commit: Oid, folder: &str) -> Result<Option<OutputSettings>> {
        match self.stored_settings(commit, folder)? {
            Some(output_settings) => Ok(Some(output_settings)),
            None => self.moved_from(commit),
        }
    }

    pub(super) fn stored_settings(&self, commit: Oid, folder: &str) -> Result<Option<OutputSettings>> {
        let Some(text) = self.store(Some(commit), folder).read(SETTINGS_FILE)? else { return Ok(None) };
        let Ok(settings) = yaml::read_value(SETTINGS_FILE, &text) else {
            // Settings that cannot be read were never compiled, so they add no location.
            return Ok(Some(OutputSettings { folder: folder.to_owned(), ..self.current.clone() }));
        };
        let field = |name: &str| settings[name].as_str();
        Ok(Some(OutputSettings {
            folder: folder.to_owned(),
            path: field("path").and_then(inner_path),
            out: field("out").and_then(inner_path).filter(|out| !out.is_empty()).unwrap_or_else(default_out),
            branch: field("branch").map_or_else(default_branch, str::to_owned),
        }))
    }

    /// Returns this project's output settings in a commit from before its folder was moved.
    fn moved_from(&self, commit: Oid) -> Result<Option<OutputSettings>> {
        let mut candidates = Vec::new();
        for folder in self.git.folders_with(commit, SETTINGS_FILE)? {
            if !self.git.still_has(&join_path(&folder, SETTINGS_FILE))?
                && let Some(output_settings) = self.stored_settings(commit, &folder)?
            {
                let tip = self.git.fetched_tip(&output_settings.branch).or(self.git.local_tip(&output_settings.branch));
                let known = self.known_tip.and_then(|(_, tip)| tip);
                for each in [Some(commit), tip, known].into_iter().flatten() {
                    if self.location(each, &output_settings)?.is_some() {
                        candidates.push(output_settings);
                        break;
                    }
                }
            }
        }
        if let [first, second, ..] = &candidates[..] {
            let (first, second) = (&first.folder, &second.folder);
            let message = format!("cannot tell whether this project was moved from `{first}` or `{second}`");
            let hint = "move one project at a time, and compile and commit each before the next";
            return Diagnostic::error(message).hint(hint).into();
        }
        Ok(candidates.pop())
    }
}
