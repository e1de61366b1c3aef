//! Finds a cluster's earlier output.

use std::collections::BTreeSet;

use super::snapshot::{Snapshot, Store, StoredFiles};
use super::{Inventory, inventory_path, target_folder};
use crate::base::diagnostic::Result;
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
    /// That of its inventory.
    pub text: String,
    path: String,
}

impl Stored<'_> {
    pub fn inventory(&self) -> Result<Inventory> {
        Inventory::parse(&self.path, &self.text)
    }
}

impl<'a> Baseline<'a> {
    pub fn new<'h>(world: &'a dyn StoredFiles, homes: impl IntoIterator<Item = &'h Home>, target: Target) -> Self {
        let place = |home: &Home| Place {
            store: Store { world, snapshot: home.snapshot.clone() },
            folder: target_folder(&home.out, target),
            home: home.clone(),
        };
        Self { places: homes.into_iter().map(place).collect() }
    }

    /// `known` is the cluster's output in another baseline. If this is in the same place, it is not read again.
    pub fn find(&self, cluster: &str, known: Option<&Stored>) -> Result<Option<Stored<'_>>> {
        for place in &self.places {
            let path = inventory_path(&place.folder, cluster);
            let same = known.filter(|known| known.path == path && known.place.store.snapshot == place.store.snapshot);
            let text = match same {
                Some(known) => Some(known.text.clone()),
                None => place.store.read(&path)?,
            };
            if let Some(text) = text {
                return Ok(Some(Stored { place, text, path }));
            }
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
