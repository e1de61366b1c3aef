//! Writes changes to the work tree. Each folder is built aside and swapped in with one rename,
//! so a failed or killed run leaves every cluster's output whole.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::{Changes, FolderChange};
use crate::base::diagnostic::{Context, Result};
use crate::base::paths::slashed;
use crate::compile::load::project::SETTINGS_FILE;
use crate::inventory::{INVENTORY_FILE, LOCK_FILE, Text};

const STAGING: &str = ".aicr-staging";

/// Makes other compiles of this project wait until the value is dropped.
pub fn take_turn(root: &Path) -> Result<Option<File>> {
    // Without a project there is nothing to protect, and `load` says what is wrong.
    let Ok(file) = File::open(root.join(SETTINGS_FILE)) else { return Ok(None) };
    match file.lock() {
        Err(error) if error.kind() == io::ErrorKind::Unsupported => Ok(None),
        other => other.map(|()| Some(file)).context(|| format!("cannot lock {SETTINGS_FILE}")),
    }
}

pub fn apply(root: &Path, out: &str, changes: &Changes) -> Result<()> {
    let staging = root.join(out).join(STAGING);
    let clean = || match fs::remove_dir_all(&staging) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => Ok(()),
    };
    let result =
        clean().and_then(|()| if changes.is_empty() { Ok(()) } else { stage_and_swap(root, &staging, changes) });
    result.and(clean()).context(|| format!("cannot write {out}"))
}

fn stage_and_swap(root: &Path, staging: &Path, changes: &Changes) -> io::Result<()> {
    fs::create_dir_all(staging)?;
    fs::write(staging.join(".gitignore"), "*\n")?;
    let folders: Vec<_> =
        changes.folders().enumerate().map(|(index, change)| (change, staging.join(index.to_string()))).collect();
    folders.par_iter().try_for_each(|(change, staged)| stage(&root.join(&change.folder), staged, change))?;
    if let Some(lock) = &changes.lock {
        write(&staging.join(LOCK_FILE), lock)?;
        fs::rename(staging.join(LOCK_FILE), root.join(LOCK_FILE))?;
    }
    folders.iter().try_for_each(|(change, staged)| swap(&root.join(&change.folder), staged, change))
}

fn write(path: &Path, text: &Text) -> io::Result<()> {
    let mut file = File::create_new(path)?;
    text.parts().iter().try_for_each(|part| file.write_all(part.as_bytes()))
}

/// Builds a folder's next state. What stays is linked, so that it keeps its inode and times.
fn stage(live: &Path, staged: &Path, change: &FolderChange) -> io::Result<()> {
    let mut made = PathBuf::new();
    let mut place = |path: &Path| {
        let target = staged.join(path);
        if let Some(parent) = target.parent().filter(|parent| *parent != made) {
            fs::create_dir_all(parent)?;
            made = parent.to_owned();
        }
        io::Result::Ok(target)
    };
    for (path, text) in &change.writes {
        write(&place(Path::new(path))?, text)?;
    }
    for entry in walkdir::WalkDir::new(live).min_depth(1).into_iter().filter(|_| live.is_dir()) {
        let entry = entry?;
        let path = entry.path().strip_prefix(live).unwrap_or(entry.path());
        let name = slashed(path);
        if !entry.file_type().is_dir()
            && !change.writes.contains_key(&name)
            && change.deletes.binary_search(&name).is_err()
        {
            let target = place(path)?;
            fs::hard_link(entry.path(), &target).or_else(|_| fs::copy(entry.path(), &target).map(drop))?;
        }
    }
    Ok(())
}

fn swap(live: &Path, staged: &Path, change: &FolderChange) -> io::Result<()> {
    if !live.exists() {
        live.parent().map_or(Ok(()), fs::create_dir_all)?;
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

/// For file systems that cannot swap folders, such as NFS and the layers of a container image.
/// The inventory goes last, so an interrupted run shows up in `--check`.
fn replace_file_by_file(live: &Path, staged: &Path, change: &FolderChange) -> io::Result<()> {
    let (inventory, others): (Vec<_>, Vec<_>) = change.writes.keys().partition(|path| *path == INVENTORY_FILE);
    for path in &change.deletes {
        fs::remove_file(live.join(path))?;
        let _ = live
            .join(path)
            .ancestors()
            .skip(1)
            .take_while(|folder| folder.starts_with(live))
            .try_for_each(fs::remove_dir);
    }
    others.into_iter().chain(inventory).try_for_each(|path| {
        live.join(path).parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::rename(staged.join(path), live.join(path))
    })
}
