//! The earlier output that new output builds on, or is compared with.

use std::collections::BTreeSet;

use indexmap::IndexSet;

use crate::base::diagnostic::Result;
use crate::base::paths::inner_path;
use crate::base::yaml;
use crate::compile::load::project::{Project, SETTINGS_FILE};
use crate::host::store::Store;
use crate::inventory::{INVENTORY_FILE, Inventory};
use crate::language::{Target, default_out};

/// For each cluster, the first of these places that has it.
pub struct Baseline<'a>(Vec<Place<'a>>);

/// A target's folder in a store.
pub struct Place<'a> {
    pub store: &'a Store,
    pub folder: String,
}

/// One cluster's earlier output.
pub struct Stored<'a> {
    pub place: &'a Place<'a>,
    pub inventory: Inventory,
    text: String,
}

impl<'a> Baseline<'a> {
    /// Each store is searched under the project's `out`, and under the one that its own settings name.
    pub fn new(project: &Project, target: Target, stores: &[&'a Store]) -> Result<Self> {
        let mut places = Vec::new();
        for store in stores {
            let settings = store.read(SETTINGS_FILE)?.and_then(|text| yaml::read_value(SETTINGS_FILE, &text).ok());
            let earlier = settings.and_then(|settings| inner_path(settings["out"].as_str().unwrap_or(&default_out())));
            let folders: IndexSet<_> = [project.settings.out.clone()].into_iter().chain(earlier).collect();
            places.extend(folders.into_iter().map(|out| Place { store, folder: format!("{out}/{target}") }));
        }
        Ok(Self(places))
    }

    /// `known` is the cluster's output in another baseline; if this is the same, it is not parsed again.
    pub fn find(&self, cluster: &str, known: Option<&Stored>) -> Result<Option<Stored<'_>>> {
        for place in &self.0 {
            let path = format!("{}/{cluster}/{INVENTORY_FILE}", place.folder);
            let Some(text) = place.store.read(&path)? else { continue };
            let same = known.filter(|known| known.text == text).map(|known| Ok(known.inventory.clone()));
            return Ok(Some(Stored {
                place,
                inventory: same.unwrap_or_else(|| Inventory::parse(&path, &text))?,
                text,
            }));
        }
        Ok(None)
    }

    /// The names in the target's folder, in any of the places.
    pub fn names(&self) -> Result<BTreeSet<String>> {
        let names: Vec<_> = self.0.iter().map(|place| place.store.names(&place.folder)).collect::<Result<_>>()?;
        Ok(names.into_iter().flatten().collect())
    }

    /// Whether the store that comes first has a file.
    pub fn has(&self, path: &str) -> Result<bool> {
        self.0.first().map_or(Ok(false), |place| Ok(place.store.read(path)?.is_some()))
    }
}
