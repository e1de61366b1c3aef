//! `left-behind.yaml`, which records the objects that have left Git but stay on the cluster. No controller reads it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::baseline::OutputFolder;
use super::inventory::Inventory;
use crate::base::diagnostic::{Context, Result};
use crate::base::json::is_default;
use crate::base::yaml;
use crate::language::CrdSummary;

pub const LEFT_BEHIND_FILE: &str = "left-behind.yaml";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct LeftBehind {
    /// By the CRD's name.
    #[serde(skip_serializing_if = "is_default")]
    pub crds: BTreeMap<String, CrdSummary>,
    /// The other objects that have immutable fields, by the name of the file that they had.
    #[serde(skip_serializing_if = "is_default")]
    pub objects: BTreeMap<String, Value>,
}

impl LeftBehind {
    pub fn extend(&mut self, other: Self) {
        self.crds.extend(other.crds);
        self.objects.extend(other.objects);
    }

    /// Reads the file that belongs to a stored inventory.
    pub fn read(place: &OutputFolder, inventory: &Inventory) -> Result<Self> {
        let path = format!("{}/{}/{LEFT_BEHIND_FILE}", place.folder, inventory.cluster);
        let text = if inventory.files.contains_key(LEFT_BEHIND_FILE) { place.store.read(&path)? } else { None };
        let Some(text) = text else { return Ok(Self::default()) };
        serde_json::from_value(yaml::read_value(&path, &text)?).context(|| format!("cannot read {path}"))
    }
}
