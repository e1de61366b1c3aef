//! Writes files that the user then owns, such as those from `aicr init`.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::output::create_parent;
use crate::base::diagnostic::{Context, Diagnostic, Result};
use crate::base::words::join;

/// File contents by relative path.
pub type NewFiles = BTreeMap<String, String>;

/// Fails if any of the files exists.
pub fn require_absent(root: &Path, files: &NewFiles) -> Result<()> {
    let existing: Vec<_> = files.keys().filter(|path| root.join(path).symlink_metadata().is_ok()).collect();
    if existing.is_empty() {
        return Ok(());
    }
    Diagnostic::error(format!("nothing was written, because these files exist already: {}", join(existing)))
        .hint("move the files away, or choose another name or folder")
        .into()
}

/// Writes all of the files, or none if any exists.
pub fn create_files(root: &Path, files: &NewFiles) -> Result<()> {
    require_absent(root, files)?;
    for (path, text) in files {
        write_file(&root.join(path), text)?;
    }
    Ok(())
}

pub fn write_file(path: &Path, text: &str) -> Result<()> {
    create_parent(path).and_then(|()| fs::write(path, text)).context(|| format!("cannot write {}", path.display()))
}

/// Copies a file, or the content of a folder without its Git data.
pub fn copy_into(from: &Path, to: &Path) -> Result<()> {
    let failure = || format!("cannot copy {}", from.display());
    for entry in walkdir::WalkDir::new(from).into_iter().filter_entry(|entry| entry.file_name() != ".git") {
        let path = entry.context(failure)?.into_path();
        if path.is_file() {
            let inner = path.strip_prefix(from).unwrap_or(&path);
            let copy = if path == from { to.to_owned() } else { to.join(inner) };
            create_parent(&copy).and_then(|()| fs::copy(&path, &copy)).context(failure)?;
        }
    }
    Ok(())
}
