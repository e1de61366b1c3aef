//! Output as it is stored: in the work tree, or in a commit. Paths start at the project's root.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use git2::{ObjectType, Oid, Repository, TreeEntry};

use crate::base::diagnostic::{Context, Result};
use crate::base::memo::Memo;
use crate::base::paths::{join_path, slashed};
use crate::inventory::{INVENTORY_FILE, Inventory};

pub enum Store {
    Disk(PathBuf),
    Git(GitFolder),
}

impl Store {
    /// The folder `prefix` of a commit; with no commit, an empty store.
    pub fn commit(repository: &Repository, commit: Option<Oid>, prefix: &str) -> Result<Self> {
        let root = commit.map(|commit| repository.find_commit(commit).map(|commit| commit.tree_id())).transpose()?;
        let repository = Mutex::new(Repository::open(repository.path())?);
        let mut folder = GitFolder { repository, root, listings: Memo::default() };
        folder.root = if let Some(Entry::Folder(id)) = folder.find(prefix)? { Some(id) } else { None };
        Ok(Self::Git(folder))
    }

    /// A file's text with Unix line ends, whatever `core.autocrlf` has done to it.
    pub fn read(&self, path: &str) -> Result<Option<String>> {
        let bytes = match self {
            Self::Disk(root) => match fs::read(root.join(path)) {
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::IsADirectory
                    ) =>
                {
                    None
                }
                other => Some(other.context(|| format!("cannot read {path}"))?),
            },
            Self::Git(git) => match git.find(path)? {
                Some(Entry::File(id)) => Some(git.bytes(id)?),
                _ => None,
            },
        };
        Ok(bytes.map(decode))
    }

    /// The names in a folder.
    pub fn names(&self, folder: &str) -> Result<Vec<String>> {
        let mut names: Vec<String> = match self {
            Self::Disk(root) => fs::read_dir(root.join(folder))
                .into_iter()
                .flatten()
                .flatten()
                .map(|entry| entry.file_name().to_string_lossy().into())
                .collect(),
            Self::Git(git) => git.listing(git.find(folder)?)?.keys().cloned().collect(),
        };
        names.sort();
        Ok(names)
    }

    /// Every file under a folder, by its path in that folder, with its text.
    pub fn files(&self, folder: &str) -> Result<Vec<(String, String)>> {
        let mut files = Vec::new();
        match self {
            Self::Disk(root) => {
                let top = root.join(folder);
                for entry in walkdir::WalkDir::new(&top).min_depth(1).into_iter().filter(|_| top.is_dir()) {
                    let entry = entry.context(|| format!("cannot list {folder}"))?;
                    if entry.file_type().is_file() {
                        let bytes =
                            fs::read(entry.path()).context(|| format!("cannot read {}", entry.path().display()))?;
                        files.push((slashed(entry.path().strip_prefix(&top).unwrap_or(entry.path())), decode(bytes)));
                    }
                }
            }
            Self::Git(git) => git.collect(git.find(folder)?, "", &mut files)?,
        }
        Ok(files)
    }

    pub fn inventory(&self, cluster_folder: &str) -> Result<Option<Inventory>> {
        let path = join_path(cluster_folder, INVENTORY_FILE);
        self.read(&path)?.map(|text| Inventory::parse(&path, &text)).transpose()
    }
}

fn decode(bytes: Vec<u8>) -> String {
    let text = String::from_utf8(bytes).unwrap_or_else(|invalid| String::from_utf8_lossy(invalid.as_bytes()).into());
    if text.contains('\r') { text.replace("\r\n", "\n") } else { text }
}

/// A folder of a commit.
pub struct GitFolder {
    repository: Mutex<Repository>,
    /// `None` if the commit does not have it.
    root: Option<Oid>,
    /// libgit2 would read a fleet's large tree anew for every path through it.
    listings: Memo<Oid, Result<Arc<Listing>>>,
}

type Listing = BTreeMap<String, Entry>;

#[derive(Clone, Copy)]
enum Entry {
    File(Oid),
    Folder(Oid),
}

impl GitFolder {
    fn repository(&self) -> MutexGuard<'_, Repository> {
        self.repository.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What is in a folder; nothing for anything else.
    fn listing(&self, entry: Option<Entry>) -> Result<Arc<Listing>> {
        let Some(Entry::Folder(id)) = entry else { return Ok(Arc::default()) };
        self.listings.get(id, || {
            let entry = |entry: TreeEntry| {
                let name = String::from_utf8_lossy(entry.name_bytes()).into();
                match entry.kind()? {
                    ObjectType::Blob => Some((name, Entry::File(entry.id()))),
                    ObjectType::Tree => Some((name, Entry::Folder(entry.id()))),
                    _ => None,
                }
            };
            Ok(Arc::new(self.repository().find_tree(id)?.iter().filter_map(entry).collect()))
        })
    }

    fn find(&self, path: &str) -> Result<Option<Entry>> {
        let mut names = path.split('/').filter(|name| !name.is_empty());
        names.try_fold(self.root.map(Entry::Folder), |parent, name| Ok(self.listing(parent)?.get(name).copied()))
    }

    fn bytes(&self, id: Oid) -> Result<Vec<u8>> {
        Ok(self.repository().find_blob(id)?.content().to_vec())
    }

    fn collect(&self, entry: Option<Entry>, folder: &str, files: &mut Vec<(String, String)>) -> Result<()> {
        for (name, entry) in self.listing(entry)?.iter() {
            match entry {
                Entry::File(id) => files.push((join_path(folder, name), decode(self.bytes(*id)?))),
                Entry::Folder(_) => self.collect(Some(*entry), &join_path(folder, name), files)?,
            }
        }
        Ok(())
    }
}
