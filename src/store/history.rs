//! Chooses the earlier output that a run compares with, builds on and replaces. Only [`History::choose`] decides this.

use super::baseline::{Baseline, OutputLocation, Stored};
use super::snapshot::{Snapshot, Store, StoredFiles};
use super::{Inventory, Lock, SHARED, inventory_path, target_folder};
use crate::base::diagnostic::Result;
use crate::base::paths::join_path;
use crate::language::{Layout, Target};

/// The purpose of a run, and the locations of earlier output. Outside a Git repository there are no locations.
#[derive(Default)]
pub struct Baselines {
    pub purpose: Purpose,
    /// The output that the clusters are synced to, if that may differ from `committed`.
    pub followed: Vec<OutputLocation>,
    /// The output that the new output builds on.
    pub committed: Vec<OutputLocation>,
    /// Output that `committed` should already include. A merge or a revert may have lost its removals.
    pub merged: Option<OutputLocation>,
    /// The hazards that are accepted in the messages of commits that are not deployed yet.
    pub accepted: Vec<String>,
    pub is_outside_git: bool,
}

#[derive(Default)]
pub enum Purpose {
    #[default]
    WorkTree,
    /// Compiling onto this tip of a branch that is not checked out.
    Branch(Snapshot),
    /// Showing what merging the work tree into `followed` would do.
    Review,
}

pub struct History<'a> {
    /// The output that the clusters are synced to. Changes and hazards are found by comparing with it.
    pub followed: Baseline<'a>,
    /// The output from which the new output inherits pending removals, AppProject permissions and the layout.
    pub inherited: Baseline<'a>,
    /// The output that supplies any removals that `inherited` has lost.
    pub merged: Baseline<'a>,
    /// The snapshot whose files the new output replaces.
    pub replaced: Store<'a>,
    /// The snapshot that has the sources. The pins in its lock override the pins in `replaced`.
    pub sources: Store<'a>,
    /// The committed output of the other controller.
    other_target: Baseline<'a>,
    pub accepted: Vec<String>,
    pub is_outside_git: bool,
}

impl<'a> History<'a> {
    pub fn choose(world: &'a dyn StoredFiles, baselines: &Baselines, out: &str, target: Target) -> Result<Self> {
        let Baselines { purpose, followed, committed, merged, accepted, is_outside_git } = baselines;
        let other = if target == Target::ArgoCd { Target::Flux } else { Target::ArgoCd };
        let other_target = Baseline::new(world, committed.iter().chain(followed), other);
        let store = |snapshot: &Snapshot| Store { world, snapshot: snapshot.clone() };
        let baseline =
            |locations: &[&[OutputLocation]]| Baseline::new(world, locations.iter().copied().flatten(), target);
        // Clusters run committed output, so the work tree counts only for a cluster that was never committed.
        let on_disk = &[OutputLocation::work_tree(out)];
        let (work_tree, lost) = (&Snapshot::WorkTree, merged.as_slice());
        let (followed, inherited, replaced) = match purpose {
            Purpose::WorkTree => {
                (baseline(&[followed, committed, lost, on_disk]), baseline(&[committed, lost, on_disk]), work_tree)
            }
            Purpose::Branch(tip) => (baseline(&[followed, committed]), baseline(&[committed]), tip),
            // The new output must be what `compile` would write.
            Purpose::Review => match followed.first() {
                Some(base)
                    if base.is_on_output_branch
                        || (committed.is_empty() && store(work_tree).targets_in(out)?.is_empty()) =>
                {
                    (baseline(&[followed]), baseline(&[followed]), &base.snapshot)
                }
                _ => (baseline(&[followed]), baseline(&[committed, lost, on_disk, followed]), work_tree),
            },
        };
        let merged = Baseline::new(world, merged, target);
        Ok(Self {
            followed,
            inherited,
            merged,
            replaced: store(replaced),
            sources: store(work_tree),
            other_target,
            accepted: accepted.clone(),
            is_outside_git: *is_outside_git,
        })
    }

    /// Returns the pins that the new output must match.
    pub fn lock(&self) -> Result<Lock> {
        let mut lock = self.sources.lock()?;
        lock.keep_pins_of(&self.replaced.lock()?);
        Ok(lock)
    }

    /// Whether a cluster has deployed output for either controller.
    pub fn is_deployed(&self, cluster: &str) -> Result<bool> {
        for place in &self.followed.places {
            for target in Target::ALL {
                if place.store.read(&inventory_path(&target_folder(&place.location.out, target), cluster))?.is_some() {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Whether the work tree or the replaced snapshot has any file in a folder.
    pub fn has_anything_in(&self, folder: &str) -> Result<bool> {
        Ok(self.sources.has_anything_in(folder)? || self.replaced.has_anything_in(folder)?)
    }

    /// Returns the layout for a new cluster. A project that has shared output keeps sharing.
    pub fn default_layout(&self) -> Result<Layout> {
        for place in &self.inherited.places {
            if place.store.has_anything_in(&join_path(&place.folder, SHARED))? {
                return Ok(Layout::Shared);
            }
        }
        Ok(Layout::Own)
    }

    /// Reads one cluster's inventory from each baseline.
    pub fn of_cluster(&self, name: &str) -> Result<ClusterHistory<'_>> {
        let inherited = self.inherited.find(name, None)?;
        let merged = self.merged.find(name, inherited.as_ref())?;
        let merged = merged.filter(|merged| inherited.as_ref().is_some_and(|inherited| inherited.text != merged.text));
        let other_target = if inherited.is_none() { self.other_target.find(name, None)? } else { None };
        let other_target = other_target.map(|stored| stored.inventory()).transpose()?;
        Ok(ClusterHistory { followed: self.followed.find(name, inherited.as_ref())?, inherited, merged, other_target })
    }
}

/// One cluster's inventory in each baseline of the [`History`].
pub struct ClusterHistory<'a> {
    pub followed: Option<Stored<'a>>,
    pub inherited: Option<Stored<'a>>,
    /// `None` if it equals the inherited inventory.
    pub merged: Option<Stored<'a>>,
    /// The inventory for the other controller, if there is none for this controller.
    pub other_target: Option<Inventory>,
}

impl ClusterHistory<'_> {
    pub fn is_committed(&self) -> bool {
        self.inherited.as_ref().is_some_and(|stored| stored.place.store.snapshot != Snapshot::WorkTree)
    }

    /// Returns the inherited inventory, with the removals that a merge or a revert has lost.
    pub fn previous_inventory(&self) -> Result<Option<Inventory>> {
        let Some(inherited) = &self.inherited else { return Ok(None) };
        let inventory = inherited.inventory()?;
        Ok(Some(match &self.merged {
            Some(merged) => inventory.with_lost_removals(&merged.inventory()?),
            None => inventory,
        }))
    }
}

#[cfg(test)]
mod tests {

    use std::collections::BTreeMap;

    use super::*;
    use crate::base::words::join;
    use crate::testing::memory::MemoryWorld;
    use crate::testing::objects::CONFIG_MAP;
    use crate::testing::sandbox::{Sandbox, committed_output};

    /// The stored output of a cluster whose only component has this name.
    fn output_with(component: &str) -> BTreeMap<String, String> {
        Sandbox::new().manifests(component, CONFIG_MAP).output()
    }

    fn commit(name: &str) -> Vec<OutputLocation> {
        vec![committed_output(name)]
    }

    /// A world in which each snapshot's cluster has a component that is named after that snapshot.
    fn world(has_work_tree: bool) -> MemoryWorld {
        let commits = ["head", "base"].map(|name| (name.to_owned(), output_with(name)));
        MemoryWorld {
            work_tree: if has_work_tree { output_with("disk") } else { BTreeMap::new() },
            commits: commits.into(),
        }
    }

    /// Returns where the followed and the inherited output come from, and the snapshot that is replaced.
    fn parts(world: &MemoryWorld, baselines: &Baselines) -> ([String; 2], Snapshot) {
        let history = History::choose(world, baselines, "out", Target::ArgoCd).unwrap();
        let source = |baseline: &Baseline| {
            join(baseline.find("c", None).unwrap().unwrap().inventory().unwrap().components.keys())
        };
        ([source(&history.followed), source(&history.inherited)], history.replaced.snapshot)
    }

    #[test]
    fn a_compile_uses_the_last_commit_or_else_the_work_tree() {
        for (committed, source) in [(commit("head"), "head"), (Vec::new(), "disk")] {
            let (sources, replaced) = parts(&world(true), &Baselines { committed, ..Baselines::default() });
            assert_eq!((sources, replaced), ([source; 2].map(String::from), Snapshot::WorkTree));
        }
    }

    #[test]
    fn a_branch_uses_only_its_tip() {
        let tip = committed_output("base").snapshot;
        let baselines =
            Baselines { purpose: Purpose::Branch(tip.clone()), committed: commit("base"), ..Baselines::default() };
        assert_eq!(parts(&world(true), &baselines), (["base"; 2].map(String::from), tip));
    }

    #[test]
    fn a_review_is_compared_with_the_base_and_inherits_what_compile_would() {
        let review = |committed| Baselines {
            purpose: Purpose::Review,
            followed: commit("base"),
            committed,
            ..Baselines::default()
        };
        let (sources, replaced) = parts(&world(true), &review(commit("head")));
        assert_eq!((sources, replaced), (["base", "head"].map(String::from), Snapshot::WorkTree));
        let (sources, replaced) = parts(&world(false), &review(Vec::new()));
        assert_eq!((sources, replaced), (["base"; 2].map(String::from), committed_output("base").snapshot));
    }
}
