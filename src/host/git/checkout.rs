//! Detects tracked sources that are not checked out, so that they are not mistaken for removed sources.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::error::GitError;
use super::repository::Git;
use super::status::enclosing_repository;
use crate::base::diagnostic::Result;
use crate::base::memo::Memo;

/// Reads each repository's index once.
#[derive(Default)]
pub struct Checkouts(Memo<PathBuf, Result<Arc<Vec<Entry>>>>);

/// An index entry that may not be a regular file in the work tree.
struct Entry {
    /// Relative to the repository root.
    path: String,
    kind: EntryKind,
    /// Whether a sparse checkout leaves the entry out.
    is_skipped: bool,
    is_assumed_unchanged: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum EntryKind {
    File,
    Link,
    Submodule,
}

impl Entry {
    fn require_checked_out(&self, on_disk: &Path) -> Result<()> {
        let path = self.path.clone();
        let is_missing = on_disk.symlink_metadata().is_err();
        let error = match self.kind {
            _ if is_missing && self.is_skipped => GitError::NotCheckedOut(path),
            _ if is_missing && self.is_assumed_unchanged => GitError::AssumedUnchanged(path),
            EntryKind::Submodule if !on_disk.join(".git").exists() => GitError::EmptySubmodule(path),
            EntryKind::Link if holds_only_a_path(on_disk) => GitError::LinkAsFile(path),
            _ => return Ok(()),
        };
        Err(error.into())
    }
}

/// Whether a file looks like a symlink checked out with `core.symlinks=false`, which contains only the link's path.
fn holds_only_a_path(file: &Path) -> bool {
    let leads_somewhere = |text: String| !text.contains('\n') && file.with_file_name(text).exists();
    !file.is_symlink() && fs::read_to_string(file).is_ok_and(leads_somewhere)
}

impl Checkouts {
    /// Fails if tracked files under a path were never checked out. A file that the user deleted is not an error.
    pub fn require(&self, path: &Path) -> Result<()> {
        let mut pending = vec![path.to_owned()];
        let mut seen = BTreeSet::new();
        while let Some(path) = pending.pop() {
            if seen.insert(path.canonicalize().unwrap_or(path.clone()))
                && let Some(git) = enclosing_repository(&path)?
            {
                pending.extend(self.require_own_files(&git)?);
            }
        }
        Ok(())
    }

    /// Checks the entries under `git.prefix`. Returns the submodules and symlinked folders, which need the same check.
    fn require_own_files(&self, git: &Git) -> Result<Vec<PathBuf>> {
        let entries = self.0.get(git.top().to_owned(), || unusual_entries(git).map(Arc::new))?;
        let prefix = Path::new(&git.prefix);
        let mut inner = Vec::new();
        for entry in entries.iter() {
            let is_inside = Path::new(&entry.path).starts_with(prefix);
            let is_around = entry.kind != EntryKind::File && prefix.starts_with(&entry.path);
            if !is_inside && !is_around {
                continue;
            }
            let on_disk = git.top().join(&entry.path);
            entry.require_checked_out(&on_disk)?;
            if is_inside && on_disk.is_dir() {
                inner.push(on_disk);
            }
        }
        Ok(inner)
    }
}

fn unusual_entries(git: &Git) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for record in git.list_files(&["-v", "--stage"], "")? {
        // The format is `H 100644 BLOB 0<tab>PATH`. `S` means skip-worktree, and lower case means assume-unchanged.
        let Some((fields, path)) = record.split_once('\t') else { continue };
        let kind = match fields.split(' ').nth(1) {
            Some("160000") => EntryKind::Submodule,
            Some("120000") => EntryKind::Link,
            _ => EntryKind::File,
        };
        let (is_skipped, is_assumed_unchanged) = (fields.starts_with(['S', 's']), fields.starts_with('h'));
        if kind != EntryKind::File || is_skipped || is_assumed_unchanged {
            entries.push(Entry { path: path.to_owned(), kind, is_skipped, is_assumed_unchanged });
        }
    }
    Ok(entries)
}
