//! Finds a cluster's earlier output.

use std::collections::BTreeSet;

use super::store::Store;
use crate::base::diagnostic::Result;
use crate::compile::world::World;
use crate::compile::world::snapshot::Snapshot;
use crate::inventory::{Inventory, inventory_path, target_folder};
use crate::language::Target;

/// Where a project's output is, or was.
#[derive(Clone)]
pub struct Home {
    pub snapshot: Snapshot,
    /// What `out` was there.
    pub out: String,
    /// Whether it is on a branch of its own, without the sources.
    pub is_apart: bool,
}

impl Home {
    pub fn work_tree(out: &str) -> Self {
        Self { snapshot: Snapshot::WorkTree, out: out.to_owned(), is_apart: false }
    }
}

/// Where earlier output is looked for. For each cluster, the first place that has it counts.
pub struct Baseline<'a> {
    pub places: Vec<Place<'a>>,
}

/// A target's folder in a store.
pub struct Place<'a> {
    pub home: Home,
    pub store: Store<'a>,
    pub folder: String,
}

/// One cluster's earlier output.
pub struct Stored<'a> {
    pub place: &'a Place<'a>,
    pub inventory: Inventory,
    text: String,
}

impl<'a> Baseline<'a> {
    pub fn new<'h>(world: &'a dyn World, homes: impl IntoIterator<Item = &'h Home>, target: Target) -> Self {
        let place = |home: &Home| Place {
            store: Store { world, snapshot: home.snapshot.clone() },
            folder: target_folder(&home.out, target),
            home: home.clone(),
        };
        Self { places: homes.into_iter().map(place).collect() }
    }

    /// `known` is the cluster's output in another baseline; if this is the same, it is not parsed again.
    pub fn find(&self, cluster: &str, known: Option<&Stored>) -> Result<Option<Stored<'_>>> {
        for place in &self.places {
            let path = inventory_path(&place.folder, cluster);
            let Some(text) = place.store.read(&path)? else { continue };
            let inventory = match known {
                Some(known) if known.text == text => known.inventory.clone(),
                _ => Inventory::parse(&path, &text)?,
            };
            return Ok(Some(Stored { place, inventory, text }));
        }
        Ok(None)
    }

    /// The names in the target's folder, in the first place and in the work tree. Other places may be long out of use.
    pub fn names(&self) -> Result<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        for (index, place) in self.places.iter().enumerate() {
            if index == 0 || place.home.snapshot == Snapshot::WorkTree {
                names.extend(place.store.names(&place.folder)?);
            }
        }
        Ok(names)
    }
}
