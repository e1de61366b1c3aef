//! Which earlier output plays which part in a run. [`History::choose`] is the only place that decides.

use super::baseline::Baseline;
use super::store::Store;
use crate::base::diagnostic::Result;
use crate::compile::world::World;
use crate::compile::world::snapshot::Snapshot;
use crate::inventory::{Lock, target_folder};
use crate::language::Target;

/// What a run does, with the commits that it has to go by.
pub enum Situation {
    /// Compiling into the work tree. Outside a Git repository there is no `last_commit`.
    WorkTree { last_commit: Option<Snapshot> },
    /// Compiling onto a branch that is not checked out.
    Branch { tip: Snapshot },
    /// Showing what merging the work tree into `base` would do.
    Review { base: Snapshot, last_commit: Snapshot },
}

pub struct History<'a> {
    /// What the clusters follow. Changes and hazards are judged against it.
    pub followed: Baseline<'a>,
    /// What hands pending removals, permissions and the layout on to the new output.
    pub inherited: Baseline<'a>,
    /// What the new output replaces.
    pub replaced: Store<'a>,
    /// Where the sources are. The pins in its lock count before those in `replaced`.
    sources: Store<'a>,
}

impl<'a> History<'a> {
    pub fn choose(world: &'a dyn World, situation: &Situation, out: &str, target: Target) -> Result<Self> {
        let store = |snapshot: &Snapshot| Store { world, snapshot: snapshot.clone() };
        let baseline = |snapshot: &Snapshot| Baseline::new(store(snapshot), out, target);
        let work_tree = &Snapshot::WorkTree;
        let (followed, inherited, replaced) = match situation {
            Situation::WorkTree { last_commit: None } => (baseline(work_tree)?, baseline(work_tree)?, work_tree),
            Situation::WorkTree { last_commit: Some(last_commit) } => {
                // Clusters run what is committed, so the work tree counts only for one that never was.
                let committed = baseline(last_commit)?.or_else(baseline(work_tree)?);
                (committed.clone(), committed, work_tree)
            }
            Situation::Branch { tip } => (baseline(tip)?, baseline(tip)?, tip),
            Situation::Review { base, last_commit } => {
                // The new output must be what `compile` would write here.
                let inherited = baseline(last_commit)?.or_else(baseline(work_tree)?).or_else(baseline(base)?);
                let is_on_a_branch_of_its_own =
                    !has_output(&store(work_tree), out) && !has_output(&store(last_commit), out);
                (baseline(base)?, inherited, if is_on_a_branch_of_its_own { base } else { work_tree })
            }
        };
        Ok(Self { followed, inherited, replaced: store(replaced), sources: store(work_tree) })
    }

    /// The pins that the new output is held to.
    pub fn lock(&self) -> Result<Lock> {
        let mut lock = Lock::default();
        lock.keep_pins_of(&self.sources.lock()?);
        lock.keep_pins_of(&self.replaced.lock()?);
        Ok(lock)
    }

    /// Whether the work tree, or what is replaced, has anything in a folder.
    pub fn has_anything_in(&self, folder: &str) -> bool {
        self.sources.has_anything_in(folder) || self.replaced.has_anything_in(folder)
    }
}

fn has_output(store: &Store, out: &str) -> bool {
    Target::ALL.into_iter().any(|target| store.has_anything_in(&target_folder(out, target)))
}

#[cfg(test)]
mod tests {

    use std::collections::BTreeMap;

    use super::*;
    use crate::base::words::join;
    use crate::testing::memory::MemoryWorld;
    use crate::testing::objects::CONFIG_MAP;
    use crate::testing::sandbox::Sandbox;

    /// The stored output of a cluster whose only component has this name.
    fn output_with(component: &str) -> BTreeMap<String, String> {
        Sandbox::new().manifests(component, CONFIG_MAP).output()
    }

    fn commit(name: &str) -> Snapshot {
        Snapshot::GitTree(name.into())
    }

    /// A world in which each snapshot's cluster has a component that is named after that snapshot.
    fn world(has_work_tree: bool) -> MemoryWorld {
        let commits = ["head", "base"].map(|name| (name.to_owned(), output_with(name)));
        MemoryWorld {
            work_tree: if has_work_tree { output_with("disk") } else { BTreeMap::new() },
            commits: commits.into(),
        }
    }

    /// Where the followed and the inherited output come from, and what is replaced.
    fn parts(world: &MemoryWorld, situation: &Situation) -> ([String; 2], Snapshot) {
        let history = History::choose(world, situation, "out", Target::ArgoCd).unwrap();
        let source = |baseline: &Baseline| join(baseline.find("c", None).unwrap().unwrap().inventory.components.keys());
        ([source(&history.followed), source(&history.inherited)], history.replaced.snapshot)
    }

    #[test]
    fn a_compile_goes_by_the_last_commit_and_else_by_the_work_tree() {
        for (last_commit, source) in [(Some(commit("head")), "head"), (Some(Snapshot::Empty), "disk"), (None, "disk")] {
            let (sources, replaced) = parts(&world(true), &Situation::WorkTree { last_commit });
            assert_eq!((sources, replaced), ([source; 2].map(String::from), Snapshot::WorkTree));
        }
    }

    #[test]
    fn a_branch_goes_by_its_tip_alone() {
        let (sources, replaced) = parts(&world(true), &Situation::Branch { tip: commit("base") });
        assert_eq!((sources, replaced), (["base"; 2].map(String::from), commit("base")));
    }

    #[test]
    fn a_review_is_judged_against_the_base_and_inherits_what_compile_would() {
        let review = |last_commit| Situation::Review { base: commit("base"), last_commit };
        let (sources, replaced) = parts(&world(true), &review(commit("head")));
        assert_eq!((sources, replaced), (["base", "head"].map(String::from), Snapshot::WorkTree));
        let (sources, replaced) = parts(&world(false), &review(Snapshot::Empty));
        assert_eq!((sources, replaced), (["base"; 2].map(String::from), commit("base")));
    }
}
