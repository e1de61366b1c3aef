//! Finds each cluster's deployed output. If `out` or `branch` has changed, also looks in the previous location. Newer
//! output takes precedence over output that a move left behind.

use std::collections::BTreeSet;

use git2::Oid;

use super::finder::{Finder, Placement};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::paths::join_path;
use crate::base::yaml;
use crate::compile::BuildOptions;
use crate::compile::load::files::{DOCUMENT_FOLDERS, is_yaml};
use crate::compile::load::project::{Loaded, SETTINGS_FILE};
use crate::host::git::error::GitError;
use crate::host::git::remote::Remote;
use crate::host::git::repository::{Git, snapshot};
use crate::language::{Cluster, Target, default_branch};
use crate::review::report::commit::Provenance;
use crate::store::baseline::Home;
use crate::store::snapshot::{Snapshot, Store};
use crate::store::{inventory_path, target_folder};

/// A cluster and controller to compile that have no output in the locations found so far.
type Missing<'a> = (&'a Loaded<Cluster>, Target);

struct Search {
    homes: Vec<Home>,
    /// Whether a cluster looks new only because the available history ends.
    needs_more_history: bool,
}

impl Finder<'_> {
    /// Returns the output locations for a source commit. A cluster's baseline is the first location that has it.
    pub fn as_of(&self, sources: Option<Oid>, options: &BuildOptions) -> Result<Vec<Home>> {
        let Some(sources) = sources else { return Ok(Vec::new()) };
        Ok(self.search(None, sources, options)?.homes)
    }

    /// Like [`Self::as_of`], for a run that publishes or reviews. Starts from `first` if it is given. A shallow clone
    /// fetches its full history before a cluster is treated as new.
    pub fn require_as_of(
        &self,
        first: Option<Home>,
        sources: Option<Oid>,
        options: &BuildOptions,
    ) -> Result<Vec<Home>> {
        let Some(sources) = sources else { return Ok(Vec::from_iter(first)) };
        let first = if first.is_some() { first } else { self.instead_of_leftover_output(sources)? };
        let search = self.search(first.clone(), sources, options)?;
        if !search.needs_more_history || !self.git.is_shallow() {
            return Ok(search.homes);
        }
        let Some(origin) = self.git.origin() else {
            return Err(GitError::CannotUnshallow { stderr: "the clone has no remote".into() }.into());
        };
        (Remote { git: self.git, name: &origin, branch: "" }).deepen()?;
        let deeper = Git::discover(&self.git.top().join(&self.git.prefix))?;
        let mut finder = Finder::new(self.world, Git::require(deeper.as_ref())?, self.project);
        (finder.known_tip, finder.remote) = (self.known_tip, self.remote);
        Ok(finder.search(first, sources, options)?.homes)
    }

    fn search(&self, first: Option<Home>, sources: Oid, options: &BuildOptions) -> Result<Search> {
        let first = if first.is_some() { first } else { self.nearest(sources)? };
        let Some(first) = first else {
            return Ok(Search { homes: Vec::new(), needs_more_history: self.has_project(sources)? });
        };
        let mut homes = vec![first];
        let mut missing = self.missing_from(&homes, options)?;
        self.add_deleted_by_hand(&mut homes, &mut missing)?;
        let needs_more_history = self.add_former_homes(&mut homes, missing, sources)?;
        Ok(Search { homes, needs_more_history })
    }

    /// Returns the nearest output: in the commit, or else on a current or previous `branch`, or else in the last commit
    /// before the output was deleted. Clusters keep running deleted output.
    fn nearest(&self, sources: Oid) -> Result<Option<Home>> {
        if let Some(home) = self.in_commit(Some(sources))? {
            return Ok(Some(home));
        }
        for branch in self.branches()? {
            let Some(tip) = self.tip_of(branch)?.filter(|tip| !self.git.contains(*tip, sources)) else { continue };
            let is_apart = self.git.merge_base(tip, sources).is_none();
            for each in if is_apart { self.versions(tip, &[])? } else { vec![tip] } {
                if let Some(home) = self.in_commit(Some(each))? {
                    return Ok(Some(home));
                }
            }
        }
        for earlier in self.versions(sources, &[])?.into_iter().skip(1) {
            if let Some(home) = self.in_commit(Some(earlier))? {
                return Ok(if self.has_one_of_our_clusters(&home)? { Some(home) } else { None });
            }
            if !self.has_project(earlier)? {
                break;
            }
        }
        Ok(None)
    }

    /// If a commit has leftover output but its aicr.yaml names an output-only branch, returns that branch's output.
    fn instead_of_leftover_output(&self, sources: Oid) -> Result<Option<Home>> {
        match self.stored_placement(sources, &self.current.folder)? {
            Some(placement) if self.in_commit(Some(sources))?.is_some() => self.on_output_branch(&placement),
            _ => Ok(None),
        }
    }

    /// Returns the output on the settings' `branch`, if it is published there from sources on another branch.
    fn on_output_branch(&self, placement: &Placement) -> Result<Option<Home>> {
        let branch = &placement.branch;
        if *branch == default_branch() || self.git.current_branch().as_ref() == Some(branch) {
            return Ok(None);
        }
        let Some(tip) = self.tip_of(branch)? else { return Ok(None) };
        let Some(home) = self.home(tip, placement)? else { return Ok(None) };
        // A branch that was created from the source branch still has old sources, so check the commit trailers too.
        let is_published_there =
            || self.last_publication(&home).is_some_and(|each| each.branch.as_ref() == Some(branch));
        if !home.is_apart && !is_published_there() {
            return Ok(None);
        }
        Ok(Some(Home { is_apart: true, ..home }))
    }

    /// Returns the output for these settings: on their output-only branch, or else in the commit `sources`.
    fn placed(&self, placement: &Placement, sources: Oid) -> Result<Option<Home>> {
        match self.on_output_branch(placement)? {
            Some(home) => Ok(Some(home)),
            None => self.home(sources, placement),
        }
    }

    /// Returns output that is newer than the first of `homes`, as when a project moves back to an old location. It is
    /// used only to find hazards, so that compiled output never depends on how much history a clone has.
    pub fn newer_than(&self, homes: &[Home], sources: Option<Oid>) -> Result<Option<Home>> {
        let git = self.git;
        let (Some(home), Some(sources)) = (homes.first(), sources) else { return Ok(None) };
        let Some((commit, out)) = self.commit_and_path(home) else { return Ok(None) };
        let last_source = || git.merge_base(git.parse_id(&self.last_publication(home)?.source?.id).ok()?, sources);
        let published_from = if home.is_apart { last_source() } else { None };
        for earlier in git.versions(sources, [join_path(&self.current.folder, SETTINGS_FILE)])? {
            let is_written_since = match published_from {
                Some(source) => git.contains(source, earlier),
                None => !home.is_apart && git.content_at(earlier, &out) != git.content_at(commit, &out),
            };
            if is_written_since {
                break;
            }
            let Some(placement) = self.stored_placement(earlier, &self.current.folder)? else { break };
            if placement != self.current
                && let Some(other) = self.placed(&placement, sources)?
                && self.commit_and_path(&other) != Some((commit, out.clone()))
            {
                if home.is_apart && published_from.is_none() {
                    return Err(ask_which_is_deployed(&self.current, &placement).into());
                }
                return Ok(Some(other));
            }
        }
        Ok(None)
    }

    /// Returns one commit for each version of aicr.yaml and of some clusters' documents and inventories, in any
    /// location that the project has had. With no cluster, any change to the output counts.
    fn versions(&self, commit: Oid, clusters: &[Missing]) -> Result<Vec<Oid>> {
        let mut paths = BTreeSet::new();
        let own = self.stored_placement(commit, &self.current.folder)?;
        for Placement { folder, path, out, .. } in self.placements()?.chain(&own) {
            paths.insert(join_path(folder, SETTINGS_FILE));
            if clusters.is_empty() {
                paths.extend([folder].into_iter().chain(path).map(|folder| join_path(folder, out)));
            }
            for (cluster, target) in clusters {
                paths.insert(join_path(folder, &cluster.node.span.source.name));
                paths.insert(join_path(folder, &inventory_path(&target_folder(out, *target), cluster.name.as_str())));
            }
        }
        self.git.versions(commit, paths)
    }

    fn missing_from(&self, homes: &[Home], options: &BuildOptions) -> Result<Vec<Missing<'_>>> {
        let settings = &self.project.settings;
        let mut targets = BTreeSet::from_iter(options.target);
        if targets.is_empty() {
            targets.extend(settings.node.get("target").map(|_| settings.target));
            for Home { snapshot, out, .. } in homes.iter().cloned().chain([Home::work_tree(&settings.out)]) {
                targets.extend(Store { world: self.world, snapshot }.targets_in(&out)?);
            }
        }
        let mut missing = Vec::new();
        for (name, cluster) in &self.project.clusters {
            if options.clusters.is_empty() || options.clusters.iter().any(|each| each == name.as_str()) {
                missing.extend(targets.iter().map(|target| (cluster.as_ref(), *target)));
            }
        }
        for home in homes {
            self.remove_found(home, &mut missing)?;
        }
        Ok(missing)
    }

    /// Removes from `missing` the clusters that a location has, and returns whether there were any.
    fn remove_found(&self, home: &Home, missing: &mut Vec<Missing>) -> Result<bool> {
        let before = missing.len();
        for target in Target::ALL {
            let names = self.clusters_in(home, target)?;
            missing.retain(|(cluster, wanted)| *wanted != target || !names.contains(cluster.name.as_str()));
        }
        Ok(missing.len() < before)
    }

    /// Adds clusters that were deleted by hand from an output-only branch, where only aicr may remove a cluster.
    fn add_deleted_by_hand(&self, homes: &mut Vec<Home>, missing: &mut Vec<Missing>) -> Result<()> {
        let first = homes[0].clone();
        let Snapshot::Commit { id, folder } = &first.snapshot else { return Ok(()) };
        if !first.is_apart {
            return Ok(());
        }
        for commit in self.git.history(self.git.parse_id(id)?) {
            let home = Home { snapshot: snapshot(Some(commit), folder), ..first.clone() };
            if self.remove_found(&home, missing)? {
                homes.push(home);
            }
            if missing.is_empty() || self.provenance_of(commit).is_some() {
                break;
            }
        }
        Ok(())
    }

    /// Searches the history for each missing cluster's output, but only while the sources define the cluster: an older
    /// cluster of the same name is unrelated. Returns whether a missing cluster is still defined in the oldest commit.
    fn add_former_homes(&self, homes: &mut Vec<Home>, mut missing: Vec<Missing>, sources: Oid) -> Result<bool> {
        if missing.is_empty() {
            return Ok(false);
        }
        // If a cluster runs under another controller, its output for this controller was deleted on purpose.
        let mut deployed = BTreeSet::new();
        for target in Target::ALL {
            deployed.extend(self.clusters_in(&homes[0], target)?);
        }
        let mut last = self.current.clone();
        for commit in self.versions(sources, &missing)? {
            if missing.is_empty() {
                break;
            }
            let Some(placement) = self.placement_in(commit, &last.folder)? else { return Ok(false) };
            let defined = defined_clusters(&self.store(Some(commit), &placement.folder), &missing)?;
            missing.retain(|(cluster, _)| defined.contains(cluster.name.as_str()));
            if placement != last
                && let Some(home) = self.placed(&placement, sources)?
                && self.remove_found(&home, &mut missing)?
            {
                homes.push(home);
            }
            let mut undeployed = missing.clone();
            undeployed.retain(|(cluster, _)| !deployed.contains(cluster.name.as_str()));
            if !undeployed.is_empty()
                && let Some(home) = self.home(commit, &placement)?
                && self.remove_found(&home, &mut undeployed)?
            {
                self.remove_found(&home, &mut missing)?;
                homes.push(home);
            }
            last = placement;
        }
        Ok(!missing.is_empty())
    }

    /// Returns a location's commit, and the path of `out` in that commit.
    fn commit_and_path(&self, home: &Home) -> Option<(Oid, String)> {
        let Snapshot::Commit { id, folder } = &home.snapshot else { return None };
        Some((self.git.parse_id(id).ok()?, join_path(folder, &home.out)))
    }

    /// Returns the trailers of the last aicr commit that changed a location.
    fn last_publication(&self, home: &Home) -> Option<Provenance> {
        let (commit, out) = self.commit_and_path(home)?;
        let mut changes = self.git.history(commit).filter(|each| self.git.changes(*each, &out));
        changes.find_map(|each| self.provenance_of(each))
    }

    fn provenance_of(&self, commit: Oid) -> Option<Provenance> {
        Provenance::in_message(&self.git.message(commit)?)
    }
}

/// Returns the names of the Clusters in a commit. Reads every document only if a wanted cluster is not in the file
/// that holds it today, since that file may have been renamed.
fn defined_clusters(store: &Store, wanted: &[Missing]) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for file in BTreeSet::from_iter(wanted.iter().map(|(cluster, _)| &cluster.node.span.source.name)) {
        names.extend(clusters_defined_in(&store.read(file)?.unwrap_or_default()));
    }
    if !wanted.iter().all(|(cluster, _)| names.contains(cluster.name.as_str())) {
        for folder in DOCUMENT_FOLDERS {
            for (_, text) in store.files(folder)?.iter().filter(|(path, _)| is_yaml(path)) {
                if wanted.iter().any(|(cluster, _)| text.contains(cluster.name.as_str())) {
                    names.extend(clusters_defined_in(text));
                }
            }
        }
    }
    Ok(names)
}

fn clusters_defined_in(file: &str) -> Vec<String> {
    let clusters = yaml::documents_in(file).into_iter().filter(|document| document["kind"] == "Cluster");
    clusters.map(|document| document["name"].to_string().trim_matches('"').to_owned()).collect()
}

fn ask_which_is_deployed(current: &Placement, former: &Placement) -> Diagnostic {
    let [current, former] = [current, former].map(|each| format!("{}/ on the branch {}", each.out, each.branch));
    Diagnostic::unverified(format!(
        "cannot tell which output is deployed: {current}, or {former}\n\
         this clone does not have the commit that the first was compiled from, or aicr did not commit it"
    ))
    .hint("in a shallow clone, run `git fetch --unshallow`")
    .hint("otherwise delete the output that is no longer deployed, commit, and run the command again")
}
