//! Reads previous output from commits, with Git filters applied as in a checkout.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use git2::{AttrCheckFlags, ObjectType, Oid};

use super::commit::TempIndex;
use super::error::GitError;
use super::repository::Git;
use super::temp_checkout::{ATTRIBUTES, failure};
use crate::base::diagnostic::{Context, Result};
use crate::base::digest::Digest;
use crate::base::memo::Memo;
use crate::base::paths::{join_path, slashed};
use crate::host::files::{private_folder, stored_text};
use crate::host::output::create_parent;

/// A reader for the files in a repository's commits. Paths are relative to the repository root.
pub struct GitTrees {
    git: Mutex<Git>,
    has_filters: bool,
    /// Cached, because libgit2 would parse a fleet's large tree again for every path lookup.
    listings: Memo<Oid, Result<Arc<Listing>>>,
    /// Cached, because the clusters of a fleet have most of their files in common.
    digests: Memo<Oid, Result<Digest>>,
}

type Listing = BTreeMap<String, TreeEntry>;

#[derive(Clone, Copy)]
enum TreeEntry {
    File(Oid),
    Folder(Oid),
}

impl GitTrees {
    /// Opens the repository that contains `root`.
    pub fn open(root: &Path) -> Result<Self> {
        let git = Git::discover(root)?.ok_or(GitError::NoRepository)?;
        let has_filters = git.repository.config()?.entries(Some("^filter\\."))?.next().is_some();
        // libgit2 would look for attributes in the index too, and cannot read a split or sparse one.
        git.repository.set_index(&mut git2::Index::new()?)?;
        Ok(Self { git: Mutex::new(git), has_filters, listings: Memo::default(), digests: Memo::of_last(8192) })
    }

    pub fn read(&self, commit: &str, path: &str) -> Result<Option<String>> {
        match self.find(commit, path)? {
            Some(TreeEntry::File(id)) => Ok(Some(self.file_text(id, (commit, path), None)?)),
            _ => Ok(None),
        }
    }

    pub fn names(&self, commit: &str, folder: &str) -> Result<Vec<String>> {
        Ok(self.listing(self.find(commit, folder)?)?.keys().cloned().collect())
    }

    pub fn read_all(&self, commit: &str, folder: &str) -> Result<BTreeMap<String, String>> {
        self.map_files(commit, folder, |_, read| read())
    }

    pub fn digests(&self, commit: &str, folder: &str) -> Result<BTreeMap<String, Digest>> {
        self.map_files(commit, folder, |id, read| self.digests.get(id, || Ok(Digest::of([read()?]))))
    }

    /// Returns the ID of a folder's tree, or an empty string if there is no such folder.
    pub fn folder_id(&self, commit: &str, folder: &str) -> Result<String> {
        let Some(TreeEntry::Folder(tree)) = self.find(commit, folder)? else { return Ok(String::new()) };
        Ok(tree.to_string())
    }

    /// Calls `convert` for each file under a folder, with the file's ID and a function that reads it.
    fn map_files<T>(
        &self,
        commit: &str,
        folder: &str,
        convert: impl Fn(Oid, &dyn Fn() -> Result<String>) -> Result<T>,
    ) -> Result<BTreeMap<String, T>> {
        let mut files = BTreeMap::new();
        let Some(TreeEntry::Folder(tree)) = self.find(commit, folder)? else { return Ok(files) };
        let mut pending = vec![(String::new(), tree)];
        while let Some((path, inner_tree)) = pending.pop() {
            for (name, entry) in self.listing(Some(TreeEntry::Folder(inner_tree)))?.iter() {
                let inner = join_path(&path, name);
                match entry {
                    TreeEntry::Folder(id) => pending.push((inner, *id)),
                    TreeEntry::File(id) => {
                        let read = || self.file_text(*id, (commit, &join_path(folder, &inner)), Some(tree));
                        files.insert(inner.clone(), convert(*id, &read)?);
                    }
                }
            }
        }
        Ok(files)
    }

    fn git(&self) -> MutexGuard<'_, Git> {
        self.git.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns a folder's entries. Returns no entries for a file or a missing path.
    fn listing(&self, folder: Option<TreeEntry>) -> Result<Arc<Listing>> {
        let Some(TreeEntry::Folder(id)) = folder else { return Ok(Arc::default()) };
        self.listings.get(id, || {
            let git = self.git();
            if git.repository.find_tree(id).is_err() {
                // In a partial clone, this fetches the tree.
                git.command(&["cat-file", "-t", &id.to_string()]).text()?;
            }
            let mut listing = Listing::new();
            for entry in &git.repository.find_tree(id)? {
                let found = match entry.kind() {
                    Some(ObjectType::Blob) => TreeEntry::File(entry.id()),
                    Some(ObjectType::Tree) => TreeEntry::Folder(entry.id()),
                    _ => continue,
                };
                listing.insert(String::from_utf8_lossy(entry.name_bytes()).into(), found);
            }
            Ok(Arc::new(listing))
        })
    }

    fn find(&self, commit: &str, path: &str) -> Result<Option<TreeEntry>> {
        let id = self.git().parse_id(commit)?;
        let mut entry = Some(TreeEntry::Folder(self.git().repository.find_commit(id)?.tree_id()));
        for name in path.split('/').filter(|name| !name.is_empty()) {
            entry = self.listing(entry)?.get(name).copied();
        }
        Ok(entry)
    }

    /// Returns a file's filtered contents. In a partial clone, all of `prefetch` is fetched along with the file.
    fn file_text(&self, file: Oid, (commit, path): (&str, &str), prefetch: Option<Oid>) -> Result<String> {
        let stored = self.blob(file, prefetch)?;
        let has_filter_now = || -> Result<bool> {
            let flags = AttrCheckFlags::FILE_THEN_INDEX;
            Ok(self.git().repository.get_attr_bytes(Path::new(path), "filter", flags)?.is_some())
        };
        let is_yaml = || str::from_utf8(&stored).is_ok_and(|text| text.contains(": "));
        if !self.has_filters || path.ends_with(ATTRIBUTES) || (is_yaml() && !has_filter_now()?) {
            return Ok(stored_text(stored));
        }
        // Use the .gitattributes files of the file's own commit.
        let checkout = private_folder().context(failure)?;
        for folder in Path::new(path).ancestors().skip(1) {
            if let Some(text) = self.read(commit, &slashed(&folder.join(ATTRIBUTES)))? {
                let copy = checkout.path().join(folder).join(ATTRIBUTES);
                create_parent(&copy).and_then(|()| std::fs::write(&copy, text)).context(failure)?;
            }
        }
        let arguments = ["cat-file", "--filters", &format!("--path={path}"), &file.to_string()];
        Ok(stored_text(TempIndex::new(&self.git(), checkout.path())?.command(&arguments).bytes()?))
    }

    fn blob(&self, file: Oid, prefetch: Option<Oid>) -> Result<Vec<u8>> {
        let git = self.git();
        if let Ok(blob) = git.repository.find_blob(file) {
            return Ok(blob.content().to_vec());
        }
        if let Some(tree) = prefetch {
            // In a partial clone, this fetches all of the tree's files in one request.
            git.command(&["diff", "--shortstat", &git.empty_tree()?, &tree.to_string()]).text()?;
        }
        git.command(&["cat-file", "blob", &file.to_string()]).bytes()
    }
}
