//! Keeps two compiles of one project from running at once.

use std::fs::File;
use std::path::Path;

use super::git::command::HOLDS_LOCK;
use super::git::repository::Git;
use crate::base::digest::Digest;

/// Blocks other compiles of this project until the returned file is dropped. Returns `None` where the file system is
/// read-only or has no locks.
///
/// The lock has a file of its own. NFS locks only a file that is open for writing, and Windows blocks reads of it.
pub fn lock_project(root: &Path, git: Option<&Git>) -> Option<File> {
    if std::env::var_os(HOLDS_LOCK).is_some() {
        return None;
    }
    let (folder, project) = match git {
        Some(git) => (git.private_folder().to_owned(), Digest::of([&git.prefix])),
        None => (std::env::temp_dir(), Digest::of([root.canonicalize().ok()?.as_os_str().as_encoded_bytes()])),
    };
    let file = File::options()
        .create(true)
        .append(true)
        .open(folder.join(format!("lock-of-aicr-{}", project.short())))
        .ok()?;
    file.lock().ok()?;
    Some(file)
}
