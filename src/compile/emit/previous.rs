//! The output that a cluster's new output builds on.

use crate::store::Inventory;
use crate::store::baseline::{OutputFolder, Stored};
use crate::store::history::ClusterHistory;

/// A cluster's previous output.
#[derive(Clone, Copy)]
pub struct Previous<'a> {
    pub inventory: &'a Inventory,
    /// Output that was never committed was never installed.
    pub is_committed: bool,
    /// Where the files are stored.
    pub place: Option<&'a OutputFolder<'a>>,
    /// Output that a merge or a revert may have lost parts of.
    pub merged: Option<&'a Stored<'a>>,
}

impl<'a> Previous<'a> {
    pub fn of(history: &'a ClusterHistory<'a>, inventory: &'a Option<Inventory>) -> Option<Self> {
        let place = history.inherited.as_ref().map(|stored| stored.place);
        Some(Self {
            inventory: inventory.as_ref()?,
            is_committed: history.is_committed(),
            place,
            merged: history.merged.as_ref(),
        })
    }
}
