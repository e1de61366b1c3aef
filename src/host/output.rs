//! Writes output to the work tree. Each folder is built in a staging folder and swapped in with one rename, so a failed
//! or killed run never leaves a cluster half written. After Ctrl-C, the output is either all old or all new.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::interrupt;
use crate::base::diagnostic::{Context, Result};
use crate::base::parallel::FILES_FOR_ONE_CORE;
use crate::base::paths::slashed;
use crate::store::changes::{FileChanges, FolderChange};
use crate::store::{INVENTORY_FILE, LOCK_FILE, Text};

const STAGING: &str = ".aicr-staging";

pub fn write_changes(root: &Path, out: &str, changes: &FileChanges) -> Result<()> {
    let failure = || format!("cannot write {out}");
    let staging = root.join(out).join(STAGING);
    // A killed run may have left its staging folder behind.
    ignore_missing(fs::remove_dir_all(&staging)).context(failure)?;
    if changes.is_empty() {
        return Ok(());
    }
    interrupt::after(|| {
        let written = stage_and_swap(root, &staging, changes);
        let cleaned = ignore_missing(fs::remove_dir_all(&staging));
        written.and(cleaned).context(failure)
    })
}

fn ignore_missing(removal: io::Result<()>) -> io::Result<()> {
    match removal {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

fn stage_and_swap(root: &Path, staging: &Path, changes: &FileChanges) -> io::Result<()> {
    fs::create_dir_all(staging)?;
    fs::write(staging.join(".gitignore"), "*\n")?;
    let folders: Vec<_> =
        changes.folders().enumerate().map(|(index, change)| (change, staging.join(index.to_string()))).collect();
    folders.par_iter().try_for_each(|(change, staged)| stage(&root.join(&change.folder), staged, change))?;
    if let Some(lock) = &changes.lock {
        write(&staging.join(LOCK_FILE), lock)?;
        fs::rename(staging.join(LOCK_FILE), root.join(LOCK_FILE))?;
    }
    for (change, staged) in &folders {
        swap(&root.join(&change.folder), staged, change)?;
    }
    Ok(())
}

fn write(path: &Path, text: &Text) -> io::Result<()> {
    let mut file = File::create_new(path)?;
    file.write_all(text.head().as_bytes())?;
    file.write_all(text.body().as_bytes())
}

/// Builds a folder's new contents in `staged`. Unchanged files are hard-linked, to keep their inodes and timestamps.
fn stage(live: &Path, staged: &Path, change: &FolderChange) -> io::Result<()> {
    if interrupt::is_pending() {
        return Err(io::ErrorKind::Interrupted.into());
    }
    let mut last_parent = PathBuf::new();
    let mut prepare_path = |path: &Path| {
        let target = staged.join(path);
        if let Some(parent) = target.parent().filter(|parent| *parent != last_parent) {
            fs::create_dir_all(parent)?;
            last_parent = parent.to_owned();
        }
        io::Result::Ok(target)
    };
    let mut writes = Vec::new();
    for (path, text) in &change.writes {
        writes.push((prepare_path(Path::new(path))?, text));
    }
    writes.par_iter().with_min_len(FILES_FOR_ONE_CORE).try_for_each(|(path, text)| write(path, text))?;
    if !live.is_dir() {
        return Ok(());
    }
    for entry in walkdir::WalkDir::new(live).min_depth(1) {
        let entry = entry?;
        let inner = entry.path().strip_prefix(live).unwrap_or(entry.path());
        let name = slashed(inner);
        if entry.file_type().is_dir() || change.writes.contains_key(&name) || change.deletes.contains(&name) {
            continue;
        }
        let target = prepare_path(inner)?;
        if fs::hard_link(entry.path(), &target).is_err() {
            fs::copy(entry.path(), &target)?;
        }
    }
    Ok(())
}

pub fn create_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

fn swap(live: &Path, staged: &Path, change: &FolderChange) -> io::Result<()> {
    if !live.exists() {
        create_parent(live)?;
        return fs::rename(staged, live);
    }
    let swapped = if staged.exists() { exchange(staged, live) } else { fs::rename(live, staged) };
    swapped.or_else(|_| replace_file_by_file(live, staged, change))
}

#[cfg(any(target_os = "linux", target_os = "macos"))]
fn exchange(first: &Path, second: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    Ok(renameat_with(CWD, first, CWD, second, RenameFlags::EXCHANGE)?)
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn exchange(_: &Path, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Deletes a file if it exists, and then any empty parent folders up to and including `top`.
pub fn remove_with_empty_folders(file: &Path, top: &Path) -> io::Result<()> {
    ignore_missing(fs::remove_file(file))?;
    for folder in file.ancestors().skip(1).take_while(|folder| folder.starts_with(top)) {
        let was_empty = fs::remove_dir(folder).is_ok();
        if !was_empty {
            break;
        }
    }
    Ok(())
}

/// The fallback for file systems that cannot swap folders, such as NFS and overlayfs. The inventory is written last, so
/// that `--check` detects an interrupted run.
fn replace_file_by_file(live: &Path, staged: &Path, change: &FolderChange) -> io::Result<()> {
    let (inventory, others): (Vec<_>, Vec<_>) = change.writes.keys().partition(|path| *path == INVENTORY_FILE);
    for path in &change.deletes {
        remove_with_empty_folders(&live.join(path), live)?;
    }
    for path in others.into_iter().chain(inventory) {
        create_parent(&live.join(path))?;
        fs::rename(staged.join(path), live.join(path))?;
    }
    Ok(())
}
