//! Reads earlier output from Git's trees, without a checkout.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use git2::{ObjectType, Oid, Repository};

use crate::base::diagnostic::Result;
use crate::base::memo::Memo;
use crate::base::paths::join_path;
use crate::host::files::stored_text;

pub struct GitTrees {
    repository: Mutex<Repository>,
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
        Ok(Self { repository: Mutex::new(Repository::discover(root)?), listings: Memo::default() })
    }

    pub fn read(&self, tree: &str, path: &str) -> Result<Option<String>> {
        match self.find(tree, path)? {
            Some(TreeEntry::File(id)) => Ok(Some(self.text_of(id)?)),
            _ => Ok(None),
        }
    }

    pub fn names(&self, tree: &str, folder: &str) -> Result<Vec<String>> {
        Ok(self.listing(self.find(tree, folder)?)?.keys().cloned().collect())
    }

    pub fn read_all(&self, tree: &str, folder: &str) -> Result<BTreeMap<String, String>> {
        let mut files = BTreeMap::new();
        self.collect(self.find(tree, folder)?, "", &mut files)?;
        Ok(files)
    }

    fn repository(&self) -> MutexGuard<'_, Repository> {
        self.repository.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What is in a folder; nothing for anything else.
    fn listing(&self, folder: Option<TreeEntry>) -> Result<Arc<Listing>> {
        let Some(TreeEntry::Folder(id)) = folder else { return Ok(Arc::default()) };
        self.listings.get(id, || {
            let mut listing = Listing::new();
            for entry in &self.repository().find_tree(id)? {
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

    fn find(&self, tree: &str, path: &str) -> Result<Option<TreeEntry>> {
        let mut entry = Some(TreeEntry::Folder(tree.parse()?));
        for name in path.split('/').filter(|name| !name.is_empty()) {
            entry = self.listing(entry)?.get(name).copied();
        }
        Ok(entry)
    }

    fn text_of(&self, file: Oid) -> Result<String> {
        let bytes = self.repository().find_blob(file)?.content().to_vec();
        Ok(stored_text(bytes))
    }

    fn collect(&self, folder: Option<TreeEntry>, path: &str, files: &mut BTreeMap<String, String>) -> Result<()> {
        for (name, entry) in self.listing(folder)?.iter() {
            let inner = join_path(path, name);
            if let TreeEntry::File(id) = entry {
                files.insert(inner, self.text_of(*id)?);
            } else {
                self.collect(Some(*entry), &inner, files)?;
            }
        }
        Ok(())
    }
}
