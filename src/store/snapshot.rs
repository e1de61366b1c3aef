//! Reads stored files from the work tree or from a commit. Paths start at the project's root.

use std::collections::BTreeMap;

use super::files::Files;
use super::lock::{LOCK_FILE, Lock};
use super::output::target_folder;
use crate::base::diagnostic::Result;
use crate::base::digest::Digest;
use crate::language::Target;

/// One state of the project's folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Snapshot {
    WorkTree,
    /// `folder` is the project's folder, relative to the repository.
    Commit {
        id: String,
        folder: String,
    },
    /// A branch without commits.
    Empty,
}

/// Access to the files of any snapshot. Text has Unix line endings, whatever `core.autocrlf` has done.
pub trait StoredFiles: Sync {
    fn stored_file(&self, snapshot: &Snapshot, path: &str) -> Result<Option<String>>;

    /// Returns the names in a folder, sorted.
    fn stored_names(&self, snapshot: &Snapshot, folder: &str) -> Result<Vec<String>>;

    /// Returns the text of every file under a folder, by its path in that folder.
    fn stored_files(&self, snapshot: &Snapshot, folder: &str) -> Result<BTreeMap<String, String>>;

    /// Returns the hash of every file under a folder.
    fn stored_digests(&self, snapshot: &Snapshot, folder: &str) -> Result<BTreeMap<String, Digest>> {
        Ok(digests_of(self.stored_files(snapshot, folder)?))
    }

    /// Returns a string that is equal for two folders only if their files are.
    fn folder_id(&self, snapshot: &Snapshot, folder: &str) -> Result<String> {
        Ok(Digest::of_unsorted(&self.stored_digests(snapshot, folder)?).full().to_owned())
    }

    /// Checks quickly that a folder has these files and no others. `false` means only that a full comparison is needed.
    fn is_known_to_match(&self, _snapshot: &Snapshot, _folder: &str, _files: &Files) -> bool {
        false
    }
}

pub fn digests_of(files: BTreeMap<String, String>) -> BTreeMap<String, Digest> {
    files.into_iter().map(|(path, text)| (path, Digest::of([text]))).collect()
}

/// The files of one snapshot.
#[derive(Clone)]
pub struct Store<'a> {
    pub world: &'a dyn StoredFiles,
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

    pub fn digests(&self, folder: &str) -> Result<BTreeMap<String, Digest>> {
        self.world.stored_digests(&self.snapshot, folder)
    }

    pub fn folder_id(&self, folder: &str) -> Result<String> {
        self.world.folder_id(&self.snapshot, folder)
    }

    pub fn has_anything_in(&self, folder: &str) -> Result<bool> {
        Ok(!self.names(folder)?.is_empty())
    }

    /// Returns the controllers that have output under the folder `out`.
    pub fn targets_in(&self, out: &str) -> Result<Vec<Target>> {
        let mut targets = Vec::new();
        for target in Target::ALL {
            if self.has_anything_in(&target_folder(out, target))? {
                targets.push(target);
            }
        }
        Ok(targets)
    }

    pub fn lock(&self) -> Result<Lock> {
        Ok(self.lock_if_any()?.unwrap_or_default())
    }

    pub fn lock_if_any(&self) -> Result<Option<Lock>> {
        self.read(LOCK_FILE)?.as_deref().map(Lock::parse).transpose()
    }
}
