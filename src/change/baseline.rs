//! Finds a cluster's earlier output.

use std::collections::BTreeSet;

use indexmap::IndexSet;

use super::store::Store;
use crate::base::diagnostic::Result;
use crate::base::paths::inner_path;
use crate::base::yaml;
use crate::compile::load::project::SETTINGS_FILE;
use crate::inventory::{Inventory, inventory_path, target_folder};
use crate::language::{Target, default_out};

/// Where earlier output is looked for. For each cluster, the first place that has it counts.
#[derive(Clone)]
pub struct Baseline<'a> {
    /// The store that counts first.
    pub store: Store<'a>,
    places: Vec<Place<'a>>,
}

/// A target's folder in a store.
#[derive(Clone)]
pub struct Place<'a> {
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
    /// The output under `out`, or else under the folder that the store's own settings name.
    pub fn new(store: Store<'a>, out: &str, target: Target) -> Result<Self> {
        let mut outs = IndexSet::from([out.to_owned()]);
        outs.extend(stored_out(&store)?);
        let places =
            outs.iter().map(|out| Place { store: store.clone(), folder: target_folder(out, target) }).collect();
        Ok(Self { store, places })
    }

    /// Takes the clusters that this one lacks from another.
    pub fn or_else(mut self, fallback: Self) -> Self {
        self.places.extend(fallback.places);
        self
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

    /// The names in the target's folder, in any of the places.
    pub fn names(&self) -> Result<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        for place in &self.places {
            names.extend(place.store.names(&place.folder)?);
        }
        Ok(names)
    }
}

/// The `out` in a store's settings, if it has any that can be read.
fn stored_out(store: &Store) -> Result<Option<String>> {
    let Some(text) = store.read(SETTINGS_FILE)? else { return Ok(None) };
    let Ok(settings) = yaml::read_value(SETTINGS_FILE, &text) else { return Ok(None) };
    Ok(inner_path(settings["out"].as_str().unwrap_or(&default_out())))
}
