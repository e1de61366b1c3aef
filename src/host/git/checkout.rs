//! Finds sources that Git has and that were never checked out. They must not read as removed.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::error::GitError;
use super::repository::Git;
use super::status::repository_around;
use crate::base::diagnostic::Result;
use crate::base::memo::Memo;

/// Reads each repository's index once.
#[derive(Default)]
pub struct Checkouts(Memo<PathBuf, Result<Arc<Vec<Entry>>>>);

/// An entry of an index that is no plain file in the work tree.
struct Entry {
    /// From the top.
    path: String,
    is_skipped: bool,
    is_submodule: bool,
}

impl Checkouts {
    /// Fails if Git has files at a path that were never checked out. A file that someone deleted is no such file.
    pub fn require(&self, path: &Path) -> Result<()> {
        let mut pending = vec![path.to_owned()];
        let mut seen = BTreeSet::new();
        while let Some(path) = pending.pop() {
            if seen.insert(path.canonicalize().unwrap_or(path.clone()))
                && let Some(git) = repository_around(&path)?
            {
                pending.extend(self.require_own_files(&git)?);
            }
        }
        Ok(())
    }

    /// Returns the submodules and linked folders under `git.prefix`, which need the same check.
    fn require_own_files(&self, git: &Git) -> Result<Vec<PathBuf>> {
        let entries = self.0.get(git.top().to_owned(), || unusual_entries(git).map(Arc::new))?;
        let prefix = Path::new(&git.prefix);
        let mut inner = Vec::new();
        for Entry { path, is_skipped, is_submodule } in entries.iter() {
            let is_inside = Path::new(path).starts_with(prefix);
            let is_around = *is_submodule && prefix.starts_with(path);
            if !is_inside && !is_around {
                continue;
            }
            let on_disk = git.top().join(path);
            if *is_skipped && !on_disk.exists() {
                return Err(GitError::NotCheckedOut(path.into()).into());
            }
            if *is_submodule && !fs::read_dir(&on_disk).is_ok_and(|mut entries| entries.next().is_some()) {
                return Err(GitError::EmptySubmodule(path.into()).into());
            }
            if is_inside && on_disk.is_dir() {
                inner.push(on_disk);
            }
        }
        Ok(inner)
    }
}

fn unusual_entries(git: &Git) -> Result<Vec<Entry>> {
    const SUBMODULE: &str = "160000";
    const SYMBOLIC_LINK: &str = "120000";
    let mut entries = Vec::new();
    for record in git.list_files(&["-t", "--stage"], "")? {
        // As in `H 100644 BLOB 0<tab>PATH`, with `S` for a file that a sparse checkout skips.
        let Some((fields, path)) = record.split_once('\t') else { continue };
        let (is_skipped, mode) = (fields.starts_with('S'), fields.split(' ').nth(1).unwrap_or_default());
        if is_skipped || [SUBMODULE, SYMBOLIC_LINK].contains(&mode) {
            entries.push(Entry { path: path.to_owned(), is_skipped, is_submodule: mode == SUBMODULE });
        }
    }
    Ok(entries)
}
