//! Reads earlier output from Git's trees, as a checkout would have it.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use git2::{AttrCheckFlags, ObjectType, Oid};

use super::aside::{ATTRIBUTES, failure};
use super::commit::Draft;
use super::error::GitError;
use super::repository::Git;
use crate::base::diagnostic::{Context, Result};
use crate::base::memo::Memo;
use crate::base::paths::{join_path, slashed};
use crate::host::files::{private_folder, stored_text};
use crate::host::output::create_parent;

/// Paths start at the repository's top.
pub struct GitTrees {
    git: Mutex<Git>,
    has_filters: bool,
    /// libgit2 would read a fleet's large tree anew for every path through it.
    listings: Memo<Oid, Result<Arc<Listing>>>,
}

type Listing = BTreeMap<String, TreeEntry>;

#[derive(Clone, Copy)]
enum TreeEntry {
    File(Oid),
    Folder(Oid),
}

impl GitTrees {
    /// Those of the repository that `root` is in.
    pub fn open(root: &Path) -> Result<Self> {
        let git = Git::discover(root)?.ok_or(GitError::NoRepository)?;
        let has_filters = git.repository.config()?.entries(Some("^filter\\."))?.next().is_some();
        // libgit2 would look for attributes in the index too, and cannot read a split or sparse one.
        git.repository.set_index(&mut git2::Index::new()?)?;
        Ok(Self { git: Mutex::new(git), has_filters, listings: Memo::default() })
    }

    pub fn read(&self, commit: &str, path: &str) -> Result<Option<String>> {
        match self.find(commit, path)? {
            Some(TreeEntry::File(id)) => Ok(Some(self.text_of(id, (commit, path), None)?)),
            _ => Ok(None),
        }
    }

    pub fn names(&self, commit: &str, folder: &str) -> Result<Vec<String>> {
        Ok(self.listing(self.find(commit, folder)?)?.keys().cloned().collect())
    }

    pub fn read_all(&self, commit: &str, folder: &str) -> Result<BTreeMap<String, String>> {
        let mut files = BTreeMap::new();
        let Some(TreeEntry::Folder(tree)) = self.find(commit, folder)? else { return Ok(files) };
        let mut pending = vec![(String::new(), tree)];
        while let Some((path, inner_tree)) = pending.pop() {
            for (name, entry) in self.listing(Some(TreeEntry::Folder(inner_tree)))?.iter() {
                let inner = join_path(&path, name);
                match entry {
                    TreeEntry::Folder(id) => pending.push((inner, *id)),
                    TreeEntry::File(id) => {
                        let text = self.text_of(*id, (commit, &join_path(folder, &inner)), Some(tree))?;
                        files.insert(inner, text);
                    }
                }
            }
        }
        Ok(files)
    }

    fn git(&self) -> MutexGuard<'_, Git> {
        self.git.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What is in a folder; nothing for anything else.
    fn listing(&self, folder: Option<TreeEntry>) -> Result<Arc<Listing>> {
        let Some(TreeEntry::Folder(id)) = folder else { return Ok(Arc::default()) };
        self.listings.get(id, || {
            let git = self.git();
            if git.repository.find_tree(id).is_err() {
                // In a partial clone, this fetches it.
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

    /// `wanted_tree` is a tree around the file of which all files will be read.
    fn text_of(&self, file: Oid, (commit, path): (&str, &str), wanted_tree: Option<Oid>) -> Result<String> {
        let stored = self.blob(file, wanted_tree)?;
        let has_filter_now = || -> Result<bool> {
            let flags = AttrCheckFlags::FILE_THEN_INDEX;
            Ok(self.git().repository.get_attr_bytes(Path::new(path), "filter", flags)?.is_some())
        };
        let is_yaml = || str::from_utf8(&stored).is_ok_and(|text| text.contains(": "));
        if !self.has_filters || path.ends_with(ATTRIBUTES) || (is_yaml() && !has_filter_now()?) {
            return Ok(stored_text(stored));
        }
        // The attributes that count are those of its own commit.
        let checkout = private_folder().context(failure)?;
        for folder in Path::new(path).ancestors().skip(1) {
            if let Some(text) = self.read(commit, &slashed(&folder.join(ATTRIBUTES)))? {
                let copy = checkout.path().join(folder).join(ATTRIBUTES);
                create_parent(&copy).and_then(|()| std::fs::write(&copy, text)).context(failure)?;
            }
        }
        let arguments = ["cat-file", "--filters", &format!("--path={path}"), &file.to_string()];
        Ok(stored_text(Draft::new(&self.git(), checkout.path())?.command(&arguments).bytes()?))
    }

    fn blob(&self, file: Oid, wanted_tree: Option<Oid>) -> Result<Vec<u8>> {
        let git = self.git();
        if let Ok(blob) = git.repository.find_blob(file) {
            return Ok(blob.content().to_vec());
        }
        if let Some(tree) = wanted_tree {
            // In a partial clone, this fetches all of the tree's files in one request.
            git.command(&["diff", "--shortstat", &git.empty_tree()?, &tree.to_string()]).text()?;
        }
        git.command(&["cat-file", "blob", &file.to_string()]).bytes()
    }
}
