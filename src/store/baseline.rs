//! Finds a cluster's earlier output.

use std::collections::BTreeSet;

use super::snapshot::{Snapshot, Store, StoredFiles};
use super::{Inventory, inventory_path, target_folder};
use crate::base::diagnostic::Result;
use crate::language::Target;

/// A location where a project's output is, or was.
#[derive(Clone)]
pub struct OutputLocation {
    pub snapshot: Snapshot,
    /// The value of the `out` setting at that location.
    pub out: String,
    /// Whether the output is on its own branch, without the sources.
    pub is_on_output_branch: bool,
}

impl OutputLocation {
    pub fn work_tree(out: &str) -> Self {
        Self { snapshot: Snapshot::WorkTree, out: out.to_owned(), is_on_output_branch: false }
    }
}

/// The locations to search for earlier output. For each cluster, the first location that has its output wins.
pub struct Baseline<'a> {
    pub places: Vec<OutputFolder<'a>>,
}

/// One controller's output folder in a snapshot.
pub struct OutputFolder<'a> {
    pub location: OutputLocation,
    pub store: Store<'a>,
    pub folder: String,
}

/// One cluster's earlier output.
pub struct Stored<'a> {
    pub place: &'a OutputFolder<'a>,
    /// The content of the cluster's `inventory.yaml`.
    pub text: String,
    path: String,
}

impl Stored<'_> {
    /// Returns the cluster's folder.
    pub fn folder(&self) -> &str {
        self.path.rsplit_once('/').map_or("", |(folder, _)| folder)
    }

    pub fn inventory(&self) -> Result<Inventory> {
        Inventory::parse(&self.path, &self.text)
    }
}

impl<'a> Baseline<'a> {
    pub fn new<'h>(
        world: &'a dyn StoredFiles,
        locations: impl IntoIterator<Item = &'h OutputLocation>,
        target: Target,
    ) -> Self {
        let place = |location: &OutputLocation| OutputFolder {
            store: Store { world, snapshot: location.snapshot.clone() },
            folder: target_folder(&location.out, target),
            location: location.clone(),
        };
        Self { places: locations.into_iter().map(place).collect() }
    }

    /// Returns a cluster's output. `known` is its output in another baseline, and is reused if it is the same file.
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

    /// Returns the output folder's entries in the first location and in the work tree. Other locations may be stale.
    pub fn names(&self) -> Result<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        for (index, place) in self.places.iter().enumerate() {
            if index == 0 || place.location.snapshot == Snapshot::WorkTree {
                names.extend(place.store.names(&place.folder)?);
            }
        }
        Ok(names)
    }
}
