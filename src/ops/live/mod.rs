//! The edge towards a running cluster: checks a removal, and carries one out.

pub mod api;
pub mod leftovers;
pub mod preflight;
pub mod stored;
pub mod teardown;

use std::collections::BTreeMap;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::inventory::{ComponentRecord, Inventory};
use crate::language::ComponentName;

/// What is to be removed: a whole stack, or one component of it.
pub struct Selection<'a> {
    pub inventory: &'a Inventory,
    pub components: BTreeMap<&'a ComponentName, &'a ComponentRecord>,
    pub is_whole: bool,
}

impl<'a> Selection<'a> {
    /// Components that have left the recipe count too: the cluster may still run them.
    pub fn new(inventory: &'a Inventory, component: Option<&str>) -> Result<Self> {
        let all = || inventory.components.iter().chain(&inventory.removed);
        let components: BTreeMap<_, _> =
            all().filter(|(name, _)| component.is_none_or(|chosen| name.as_str() == chosen)).collect();
        match component {
            Some(name) if components.is_empty() => {
                Diagnostic::unknown("component", name, all().map(|(name, _)| name)).into()
            }
            _ => Ok(Self { inventory, components, is_whole: component.is_none() }),
        }
    }
}
