//! Output as it is stored: in the work tree, or in a commit. Paths start at the project's root.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use git2::{ErrorCode, ObjectType, Oid, Repository};

use crate::diagnostic::{Context, Result};
use crate::emit::{INVENTORY_FILE, Inventory};
use crate::source::slashed;

pub enum Store {
    Disk(PathBuf),
    Git {
        repository: Mutex<Repository>,
        /// The project's tree, if the commit has one.
        tree: Option<Oid>,
    },
}

/// Joins two parts of a path in Git, either of which may be empty.
pub fn join_path(folder: &str, name: &str) -> String {
    [folder, name].into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/")
}

impl Store {
    /// The folder `prefix` of a commit; with no commit, an empty store.
    pub fn commit(repository: &Repository, commit: Option<Oid>, prefix: &str) -> Result<Self> {
        let root = commit.map(|commit| repository.find_commit(commit).map(|commit| commit.tree_id())).transpose()?;
        let tree = find(repository, root, prefix)?.map(|(id, _)| id);
        Ok(Self::Git { repository: Mutex::new(Repository::open(repository.path())?), tree })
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
            Self::Git { repository, tree } => {
                let repository = repository.lock().unwrap_or_else(PoisonError::into_inner);
                let blob = find(&repository, *tree, path)?.filter(|(_, kind)| *kind == Some(ObjectType::Blob));
                blob.map(|(id, _)| repository.find_blob(id).map(|blob| blob.content().to_vec())).transpose()?
            }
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
            Self::Git { repository, tree } => {
                let repository = repository.lock().unwrap_or_else(PoisonError::into_inner);
                let Some((id, Some(ObjectType::Tree))) = find(&repository, *tree, folder)? else {
                    return Ok(Vec::new());
                };
                repository
                    .find_tree(id)?
                    .iter()
                    .map(|entry| String::from_utf8_lossy(entry.name_bytes()).into())
                    .collect()
            }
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
            Self::Git { repository, tree } => {
                let repository = repository.lock().unwrap_or_else(PoisonError::into_inner);
                if let Some((id, Some(ObjectType::Tree))) = find(&repository, *tree, folder)? {
                    collect(&repository, id, "", &mut files)?;
                }
            }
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

fn find(repository: &Repository, tree: Option<Oid>, path: &str) -> Result<Option<(Oid, Option<ObjectType>)>> {
    let Some(tree) = tree else { return Ok(None) };
    if path.is_empty() {
        return Ok(Some((tree, Some(ObjectType::Tree))));
    }
    match repository.find_tree(tree)?.get_path(Path::new(path)) {
        Ok(entry) => Ok(Some((entry.id(), entry.kind()))),
        Err(error) if error.code() == ErrorCode::NotFound => Ok(None),
        Err(error) => Err(error.into()),
    }
}

fn collect(repository: &Repository, tree: Oid, folder: &str, files: &mut Vec<(String, String)>) -> Result<()> {
    for entry in &repository.find_tree(tree)? {
        let path = join_path(folder, &String::from_utf8_lossy(entry.name_bytes()));
        match entry.kind() {
            Some(ObjectType::Tree) => collect(repository, entry.id(), &path, files)?,
            Some(ObjectType::Blob) => files.push((path, decode(repository.find_blob(entry.id())?.content().to_vec()))),
            _ => {}
        }
    }
    Ok(())
}
