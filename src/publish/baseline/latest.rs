//! Finds each cluster's deployed output. If `out` or `branch` has changed, also looks in the previous location. Newer
//! output takes precedence over output that a move left behind.

use std::collections::BTreeSet;

use git2::Oid;

use super::finder::{BaselineFinder, OutputSettings};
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
use crate::store::baseline::OutputLocation;
use crate::store::snapshot::{Snapshot, Store};
use crate::store::{inventory_path, target_folder};

/// A cluster and controller to compile that have no output in the locations found so far.
type Missing<'a> = (&'a Loaded<Cluster>, Target);

struct Search {
    locations: Vec<OutputLocation>,
    /// Whether a cluster looks new only because the available history ends.
    needs_more_history: bool,
}

impl BaselineFinder<'_> {
    /// Returns the output locations for a source commit. A cluster's baseline is the first location that has it.
    pub fn as_of(&self, sources: Option<Oid>, options: &BuildOptions) -> Result<Vec<OutputLocation>> {
        let Some(sources) = sources else { return Ok(Vec::new()) };
        Ok(self.search(None, sources, options)?.locations)
    }

    /// Like [`Self::as_of`], for a run that publishes or reviews. Starts from `first` if it is given. A shallow clone
    /// fetches its full history before a cluster is treated as new.
    pub fn require_as_of(
        &self,
        first: Option<OutputLocation>,
        sources: Option<Oid>,
        options: &BuildOptions,
    ) -> Result<Vec<OutputLocation>> {
        let Some(sources) = sources else { return Ok(Vec::from_iter(first)) };
        let first = if first.is_some() { first } else { self.instead_of_leftover_output(sources)? };
        let search = self.search(first.clone(), sources, options)?;
        if !search.needs_more_history || !self.git.is_shallow() {
            return Ok(search.locations);
        }
        let Some(origin) = self.git.origin() else {
            return Err(GitError::CannotUnshallow { stderr: "the clone has no remote".into() }.into());
        };
        (Remote { git: self.git, name: &origin, branch: "" }).deepen()?;
        let deeper = Git::discover(&self.git.top().join(&self.git.prefix))?;
        let mut finder = BaselineFinder::new(self.world, Git::require(deeper.as_ref())?, self.project);
        (finder.known_tip, finder.remote) = (self.known_tip, self.remote);
        Ok(finder.search(first, sources, options)?.locations)
    }

    fn search(&self, first: Option<OutputLocation>, sources: Oid, options: &BuildOptions) -> Result<Search> {
        let first = if first.is_some() { first } else { self.nearest(sources)? };
        let Some(first) = first else {
            return Ok(Search { locations: Vec::new(), needs_more_history: self.has_project(sources)? });
        };
        let mut locations = vec![first];
        let mut missing = self.missing_from(&locations, options)?;
        self.add_deleted_by_hand(&mut locations, &mut missing)?;
        let needs_more_history = self.add_former_locations(&mut locations, missing, sources)?;
        Ok(Search { locations, needs_more_history })
    }

    /// Returns the nearest output: in the commit, or else on a current or previous `branch`, or else in the last commit
    /// before the output was deleted. Clusters keep running deleted output.
    fn nearest(&self, sources: Oid) -> Result<Option<OutputLocation>> {
        if let Some(location) = self.in_commit(Some(sources))? {
            return Ok(Some(location));
        }
        for branch in self.branches()? {
            let Some(tip) = self.tip_of(branch)?.filter(|tip| !self.git.contains(*tip, sources)) else { continue };
            let is_on_output_branch = self.git.merge_base(tip, sources).is_none();
            for each in if is_on_output_branch { self.versions(tip, &[])? } else { vec![tip] } {
                if let Some(location) = self.in_commit(Some(each))? {
                    return Ok(Some(location));
                }
            }
        }
        let versions = self.versions(sources, &[])?;
        for (later, earlier) in versions.iter().copied().zip(versions.iter().copied().skip(1)) {
            if let Some(location) = self.in_commit(Some(earlier))? {
                // Only the removal of a project's last cluster leaves no output, and that removal was reviewed.
                let is_deployed = self.has_one_of_our_clusters(&location)? || self.defines_a_cluster(later)?;
                return Ok(if is_deployed { Some(location) } else { None });
            }
            if !self.has_project(earlier)? {
                break;
            }
        }
        Ok(None)
    }

    fn defines_a_cluster(&self, commit: Oid) -> Result<bool> {
        for folder in DOCUMENT_FOLDERS {
            let files = self.store(Some(commit), &self.current.folder).files(folder)?;
            if files.iter().any(|(path, text)| is_yaml(path) && !clusters_defined_in(text).is_empty()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// If a commit has leftover output but its aicr.yaml names an output-only branch, returns that branch's output.
    fn instead_of_leftover_output(&self, sources: Oid) -> Result<Option<OutputLocation>> {
        match self.stored_settings(sources, &self.current.folder)? {
            Some(output_settings) if self.in_commit(Some(sources))?.is_some() => {
                self.on_output_branch(&output_settings)
            }
            _ => Ok(None),
        }
    }

    /// Returns the output on the settings' `branch`, if it is published there from sources on another branch.
    fn on_output_branch(&self, output_settings: &OutputSettings) -> Result<Option<OutputLocation>> {
        let branch = &output_settings.branch;
        if *branch == default_branch() || self.git.current_branch().as_ref() == Some(branch) {
            return Ok(None);
        }
        let Some(tip) = self.tip_of(branch)? else { return Ok(None) };
        let Some(location) = self.location(tip, output_settings)? else { return Ok(None) };
        // A branch that was created from the source branch still has old sources, so check the commit trailers too.
        let is_published_there =
            || self.last_publication(&location).is_some_and(|each| each.branch.as_ref() == Some(branch));
        if !location.is_on_output_branch && !is_published_there() {
            return Ok(None);
        }
        Ok(Some(OutputLocation { is_on_output_branch: true, ..location }))
    }

    /// Returns the output for these settings: on their output-only branch, or else in the commit `sources`.
    fn output_for(&self, output_settings: &OutputSettings, sources: Oid) -> Result<Option<OutputLocation>> {
        match self.on_output_branch(output_settings)? {
            Some(location) => Ok(Some(location)),
            None => self.location(sources, output_settings),
        }
    }

    /// Returns output that is newer than the first of `locations`, as when a project moves back to an old location. It is
    /// used only to find hazards, so that compiled output never depends on how much history a clone has.
    pub fn newer_than(&self, locations: &[OutputLocation], sources: Option<Oid>) -> Result<Option<OutputLocation>> {
        let git = self.git;
        let (Some(location), Some(sources)) = (locations.first(), sources) else { return Ok(None) };
        let Some((commit, out)) = self.commit_and_path(location) else { return Ok(None) };
        let last_source = || git.merge_base(git.parse_id(&self.last_publication(location)?.source?.id).ok()?, sources);
        let published_from = if location.is_on_output_branch { last_source() } else { None };
        for earlier in git.versions(sources, [join_path(&self.current.folder, SETTINGS_FILE)])? {
            let is_written_since = match published_from {
                Some(source) => git.contains(source, earlier),
                None => !location.is_on_output_branch && git.content_at(earlier, &out) != git.content_at(commit, &out),
            };
            if is_written_since {
                break;
            }
            let Some(output_settings) = self.stored_settings(earlier, &self.current.folder)? else { break };
            if output_settings != self.current
                && let Some(other) = self.output_for(&output_settings, sources)?
                && self.commit_and_path(&other) != Some((commit, out.clone()))
            {
                if location.is_on_output_branch && published_from.is_none() {
                    return Err(ask_which_is_deployed(&self.current, &output_settings).into());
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
        let own = self.stored_settings(commit, &self.current.folder)?;
        for OutputSettings { folder, path, out, .. } in self.all_output_settings()?.chain(&own) {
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

    fn missing_from(&self, locations: &[OutputLocation], options: &BuildOptions) -> Result<Vec<Missing<'_>>> {
        let settings = &self.project.settings;
        let mut targets = BTreeSet::from_iter(options.target);
        if targets.is_empty() {
            targets.extend(settings.node.get("target").map(|_| settings.target));
            for OutputLocation { snapshot, out, .. } in
                locations.iter().cloned().chain([OutputLocation::work_tree(&settings.out)])
            {
                targets.extend(Store { world: self.world, snapshot }.targets_in(&out)?);
            }
        }
        let mut missing = Vec::new();
        for (name, cluster) in &self.project.clusters {
            if options.clusters.is_empty() || options.clusters.iter().any(|each| each == name.as_str()) {
                missing.extend(targets.iter().map(|target| (cluster.as_ref(), *target)));
            }
        }
        for location in locations {
            self.remove_found(location, &mut missing)?;
        }
        Ok(missing)
    }

    /// Removes from `missing` the clusters that a location has, and returns whether there were any.
    fn remove_found(&self, location: &OutputLocation, missing: &mut Vec<Missing>) -> Result<bool> {
        let before = missing.len();
        for target in Target::ALL {
            let names = self.clusters_in(location, target)?;
            missing.retain(|(cluster, wanted)| *wanted != target || !names.contains(cluster.name.as_str()));
        }
        Ok(missing.len() < before)
    }

    /// Adds clusters that were deleted by hand from an output-only branch, where only aicr may remove a cluster.
    fn add_deleted_by_hand(&self, locations: &mut Vec<OutputLocation>, missing: &mut Vec<Missing>) -> Result<()> {
        let first = locations[0].clone();
        let Snapshot::Commit { id, folder } = &first.snapshot else { return Ok(()) };
        if !first.is_on_output_branch {
            return Ok(());
        }
        for commit in self.git.history(self.git.parse_id(id)?) {
            let location = OutputLocation { snapshot: snapshot(Some(commit), folder), ..first.clone() };
            if self.remove_found(&location, missing)? {
                locations.push(location);
            }
            if missing.is_empty() || self.provenance_of(commit).is_some() {
                break;
            }
        }
        Ok(())
    }

    /// Searches the history for each missing cluster's output, but only while the sources define the cluster: an older
    /// cluster of the same name is unrelated. Returns whether a missing cluster is still defined in the oldest commit.
    fn add_former_locations(
        &self,
        locations: &mut Vec<OutputLocation>,
        mut missing: Vec<Missing>,
        sources: Oid,
    ) -> Result<bool> {
        if missing.is_empty() {
            return Ok(false);
        }
        // If a cluster runs under another controller, its output for this controller was deleted on purpose.
        let mut deployed = BTreeSet::new();
        for target in Target::ALL {
            deployed.extend(self.clusters_in(&locations[0], target)?);
        }
        let mut last = self.current.clone();
        for commit in self.versions(sources, &missing)? {
            if missing.is_empty() {
                break;
            }
            let Some(output_settings) = self.settings_in(commit, &last.folder)? else { return Ok(false) };
            let defined = defined_clusters(&self.store(Some(commit), &output_settings.folder), &missing)?;
            missing.retain(|(cluster, _)| defined.contains(cluster.name.as_str()));
            if output_settings != last
                && let Some(location) = self.output_for(&output_settings, sources)?
                && self.remove_found(&location, &mut missing)?
            {
                locations.push(location);
            }
            let mut undeployed = missing.clone();
            undeployed.retain(|(cluster, _)| !deployed.contains(cluster.name.as_str()));
            if !undeployed.is_empty()
                && let Some(location) = self.location(commit, &output_settings)?
                && self.remove_found(&location, &mut undeployed)?
            {
                self.remove_found(&location, &mut missing)?;
                locations.push(location);
            }
            last = output_settings;
        }
        Ok(!missing.is_empty())
    }

    /// Returns a location's commit, and the path of `out` in that commit.
    fn commit_and_path(&self, location: &OutputLocation) -> Option<(Oid, String)> {
        let Snapshot::Commit { id, folder } = &location.snapshot else { return None };
        Some((self.git.parse_id(id).ok()?, join_path(folder, &location.out)))
    }

    /// Returns the trailers of the last aicr commit that changed a location.
    fn last_publication(&self, location: &OutputLocation) -> Option<Provenance> {
        let (commit, out) = self.commit_and_path(location)?;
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

fn ask_which_is_deployed(current: &OutputSettings, former: &OutputSettings) -> Diagnostic {
    let [current, former] = [current, former].map(|each| format!("{}/ on the branch {}", each.out, each.branch));
    Diagnostic::unverified(format!(
        "cannot tell which output is deployed: {current}, or {former}\n\
         this clone does not have the commit that the first was compiled from, or aicr did not commit it"
    ))
    .hint("in a shallow clone, run `git fetch --unshallow`")
    .hint("otherwise delete the output that is no longer deployed, commit, and run the command again")
}
