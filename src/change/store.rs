//! Earlier output in one snapshot. Paths start at the project's root.

use std::collections::BTreeMap;

use crate::base::diagnostic::Result;
use crate::compile::world::World;
use crate::compile::world::snapshot::Snapshot;
use crate::inventory::{LOCK_FILE, Lock};

#[derive(Clone)]
pub struct Store<'a> {
    pub world: &'a dyn World,
    pub snapshot: Snapshot,
}

impl Store<'_> {
    pub fn read(&self, path: &str) -> Result<Option<String>> {
        self.world.stored_file(&self.snapshot, path)
    }

    pub fn names(&self, folder: &str) -> Result<Vec<String>> {
        self.world.stored_names(&self.snapshot, folder)
    }

    pub fn files(&self, folder: &str) -> Result<BTreeMap<String, String>> {
        self.world.stored_files(&self.snapshot, folder)
    }

    pub fn has_anything_in(&self, folder: &str) -> bool {
        self.names(folder).is_ok_and(|names| !names.is_empty())
    }

    pub fn lock(&self) -> Result<Lock> {
        Lock::parse(self.read(LOCK_FILE)?.as_deref())
    }
}
