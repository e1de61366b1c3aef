//! Checkouts of other Git repositories, at a tag or a commit. They are cached as archives.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use tempfile::TempDir;

use super::bare::Bare;
use crate::base::diagnostic::{Context, Diagnostic, Result};
use crate::base::digest::Digest;
use crate::base::memo::Memo;
use crate::base::paths::{GIT_PREFIX, rest_after};
use crate::compile::world::kustomize::is_commit;
use crate::host::cache::{Cache, Section};
use crate::host::files::private_folder;
use crate::host::vendored::pack_name;
use crate::language::GitSource;
use crate::store::LOCK_FILE;

/// The checkouts are deleted when this value is dropped.
#[derive(Default)]
pub struct OtherRepositories {
    commits: Memo<GitSource, Result<String>>,
    /// By the path that stands for the repository's root.
    folders: Mutex<BTreeMap<String, TempDir>>,
}

impl OtherRepositories {
    /// See [`ProjectFiles::check_out`](crate::compile::world::ProjectFiles::check_out).
    /// `vendored` is the folder that may have the pinned commit's pack.
    pub fn check_out(
        &self,
        cache: &Cache,
        vendored: &Path,
        source: &GitSource,
        pinned: Option<&str>,
    ) -> Result<String> {
        let key = |commit: &str| Digest::of(["git ", commit]);
        let commit = self.commits.get(source.clone(), || {
            let known = pinned.or(Some(source.reference.as_str()).filter(|reference| is_commit(reference)));
            let cached =
                known.and_then(|commit| Some((commit.to_owned(), cache.get_bytes(Section::Archives, &key(commit))?)));
            let pack =
                known.map(|commit| (commit, vendored.join(pack_name(commit)))).filter(|(_, path)| path.is_file());
            let (commit, archive) = match (cached, pack) {
                (Some(cached), _) => cached,
                (None, Some((commit, path))) => Bare::of_pack(&path, commit)?.archive(source)?,
                (None, None) => Bare::fetch(source)?.archive(source)?,
            };
            cache.put_bytes(Section::Archives, &key(&commit), &archive);
            let folder = unpack(&archive).context(|| format!("cannot unpack {}", source.lock_key()))?;
            self.folders
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .extend(source.path_of("").map(|root| (root, folder)));
            Ok(commit)
        })?;
        if let Some(pinned) = pinned.filter(|pinned| *pinned != commit) {
            let message =
                format!("the tag {} has moved: {LOCK_FILE} pins {pinned}, and it is now {commit}", source.lock_key());
            let hint =
                "review the changes with `aicr diff --update-lock`, and accept them with `aicr compile --update-lock`";
            return Diagnostic::error(message).hint(hint).into();
        }
        Ok(commit)
    }

    /// Returns where a path is on disk. Any path that is not in another repository is relative to `project`.
    pub fn on_disk(&self, project: &Path, path: &str) -> PathBuf {
        self.locate(path).map_or_else(|| project.join(path), |(_, folder, inner)| folder.join(inner))
    }

    /// For a path in another repository, returns the path that stands for its root, its checkout, and the path in it.
    pub fn locate<'a>(&self, path: &'a str) -> Option<(String, PathBuf, &'a str)> {
        path.strip_prefix(GIT_PREFIX)?;
        let folders = self.folders.lock().unwrap_or_else(PoisonError::into_inner);
        folders.iter().rev().find_map(|(root, folder)| {
            Some((root.clone(), folder.path().to_owned(), rest_after(path, root)?.trim_start_matches('/')))
        })
    }
}

fn unpack(archive: &[u8]) -> std::io::Result<TempDir> {
    let folder = private_folder()?;
    let archive = lz4_flex::block::decompress_size_prepended(archive)
        .map_err(|cause| std::io::Error::other(cause.to_string()))?;
    tar::Archive::new(&archive[..]).unpack(folder.path())?;
    remove_links_that_leave(&folder.path().canonicalize()?)?;
    Ok(folder)
}

/// Such a link could copy a file of this machine into the output.
fn remove_links_that_leave(folder: &Path) -> std::io::Result<()> {
    for entry in walkdir::WalkDir::new(folder) {
        let entry = entry?;
        if entry.path_is_symlink() && !entry.path().canonicalize().is_ok_and(|real| real.starts_with(folder)) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
