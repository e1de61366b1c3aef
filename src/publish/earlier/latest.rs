//! Which of those places the clusters follow. Output that a move left behind gives way to newer, and a
//! cluster that has not moved yet is found where it was.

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

/// A cluster that is to be compiled for a target, and has no output in the homes found so far.
type Missing<'a> = (&'a Loaded<Cluster>, Target);

/// For each cluster, the first home that has it counts.
struct Search {
    homes: Vec<Home>,
    /// Whether a cluster passes for new only because the history ends.
    needs_more_history: bool,
}

impl Finder<'_> {
    /// The output that goes with a commit of sources. For each cluster, the first home that has it counts.
    pub fn as_of(&self, sources: Option<Oid>, options: &BuildOptions) -> Result<Vec<Home>> {
        let Some(sources) = sources else { return Ok(Vec::new()) };
        Ok(self.search(None, sources, options)?.homes)
    }

    /// The same for a run that publishes or reviews, starting from `first` if that is known. Before a
    /// cluster passes for new, a shallow clone fetches the rest of its history.
    pub fn require_as_of(
        &self,
        first: Option<Home>,
        sources: Option<Oid>,
        options: &BuildOptions,
    ) -> Result<Vec<Home>> {
        let Some(sources) = sources else { return Ok(Vec::from_iter(first)) };
        let first = if first.is_some() { first } else { self.in_place_of_what_is_left_over(sources)? };
        let search = self.search(first.clone(), sources, options)?;
        if !search.needs_more_history || !self.git.is_shallow() {
            return Ok(search.homes);
        }
        let Some(origin) = self.git.origin() else {
            return Err(GitError::HistoryOutOfReach { complaint: "the clone has no remote".into() }.into());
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
        self.add_what_was_deleted_by_hand(&mut homes, &mut missing)?;
        let needs_more_history = self.add_former_homes(&mut homes, missing, sources)?;
        Ok(Search { homes, needs_more_history })
    }

    /// Any output: in the commit, on a branch that the settings name or have named, or else in the last
    /// commit before it was deleted, which the clusters go on running.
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

    /// If a commit has output and its settings name a branch for output alone, what is on that branch.
    fn in_place_of_what_is_left_over(&self, sources: Oid) -> Result<Option<Home>> {
        match self.stored_placement(sources, &self.current.folder)? {
            Some(placement) if self.in_commit(Some(sources))?.is_some() => self.on_branch_of_its_own(&placement),
            _ => Ok(None),
        }
    }

    /// The output on a placement's branch, if it is published there from sources that are on another.
    fn on_branch_of_its_own(&self, placement: &Placement) -> Result<Option<Home>> {
        let branch = &placement.branch;
        if *branch == default_branch() || self.git.current_branch().as_ref() == Some(branch) {
            return Ok(None);
        }
        let Some(tip) = self.tip_of(branch)? else { return Ok(None) };
        let Some(home) = self.home(tip, placement)? else { return Ok(None) };
        // A branch that was cut from the sources' has their files, as they were then.
        let is_published_there =
            || self.last_publication(&home).is_some_and(|each| each.branch.as_ref() == Some(branch));
        if !home.is_apart && !is_published_there() {
            return Ok(None);
        }
        Ok(Some(Home { is_apart: true, ..home }))
    }

    /// The output that the sources have where a placement puts it.
    fn placed(&self, placement: &Placement, sources: Oid) -> Result<Option<Home>> {
        match self.on_branch_of_its_own(placement)? {
            Some(home) => Ok(Some(home)),
            None => self.home(sources, placement),
        }
    }

    /// The output of settings that have held since the first of some homes was last written, as when a project
    /// moves back there. It is for judging hazards only, so that no output depends on how much history a clone has.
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
        for Placement { folder, path, out, .. } in self.placements()? {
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
            self.take_found(home, &mut missing)?;
        }
        Ok(missing)
    }

    /// Removes from `missing` the clusters that a location has, and returns whether there were any.
    fn take_found(&self, home: &Home, missing: &mut Vec<Missing>) -> Result<bool> {
        let before = missing.len();
        for target in Target::ALL {
            let names = self.clusters_in(home, target)?;
            missing.retain(|(cluster, wanted)| *wanted != target || !names.contains(cluster.name.as_str()));
        }
        Ok(missing.len() < before)
    }

    /// On a branch for output alone, only a commit of ours ends a cluster.
    fn add_what_was_deleted_by_hand(&self, homes: &mut Vec<Home>, missing: &mut Vec<Missing>) -> Result<()> {
        let first = homes[0].clone();
        let Snapshot::Commit { id, folder } = &first.snapshot else { return Ok(()) };
        if !first.is_apart {
            return Ok(());
        }
        for commit in self.git.history(self.git.parse_id(id)?) {
            let home = Home { snapshot: snapshot(Some(commit), folder), ..first.clone() };
            if self.take_found(&home, missing)? {
                homes.push(home);
            }
            if missing.is_empty() || self.provenance_of(commit).is_some() {
                break;
            }
        }
        Ok(())
    }

    /// Goes back for as long as the sources have had each missing cluster: an earlier one of that name was
    /// another. Says whether one was still there in the oldest commit.
    fn add_former_homes(&self, homes: &mut Vec<Home>, mut missing: Vec<Missing>, sources: Oid) -> Result<bool> {
        if missing.is_empty() {
            return Ok(false);
        }
        // A cluster that runs under another target has had this target's output deleted on purpose.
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
                && self.take_found(&home, &mut missing)?
            {
                homes.push(home);
            }
            let mut undeployed = missing.clone();
            undeployed.retain(|(cluster, _)| !deployed.contains(cluster.name.as_str()));
            if !undeployed.is_empty()
                && let Some(home) = self.home(commit, &placement)?
                && self.take_found(&home, &mut undeployed)?
            {
                self.take_found(&home, &mut missing)?;
                homes.push(home);
            }
            last = placement;
        }
        Ok(!missing.is_empty())
    }

    fn clusters_in(&self, home: &Home, target: Target) -> Result<BTreeSet<String>> {
        let store = Store { world: self.world, snapshot: home.snapshot.clone() };
        Ok(store.names(&target_folder(&home.out, target))?.into_iter().collect())
    }

    /// Its commit, and the path of `out` there.
    fn commit_and_path(&self, home: &Home) -> Option<(Oid, String)> {
        let Snapshot::Commit { id, folder } = &home.snapshot else { return None };
        Some((self.git.parse_id(id).ok()?, join_path(folder, &home.out)))
    }

    /// What the last commit of ours that changed a home says of itself.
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
         the first was compiled from a commit that this clone does not have, so either may be newer"
    ))
    .hint("in a shallow clone, run `git fetch --unshallow`")
    .hint("otherwise delete the output that is no longer deployed, commit, and run the command again")
}
