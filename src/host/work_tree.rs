//! Reads previous output from the work tree.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::files::stored_text;
use crate::base::diagnostic::{Context, Result};
use crate::base::parallel::FILES_FOR_ONE_CORE;
use crate::base::paths::slashed;
use crate::store::{Files, Text};

pub fn read(root: &Path, path: &str) -> Result<Option<String>> {
    const NO_FILE: [ErrorKind; 3] = [ErrorKind::NotFound, ErrorKind::NotADirectory, ErrorKind::IsADirectory];
    match fs::read(root.join(path)) {
        Err(error) if NO_FILE.contains(&error.kind()) => Ok(None),
        other => Ok(Some(stored_text(other.context(|| format!("cannot read {path}"))?))),
    }
}

pub fn names(root: &Path, folder: &str) -> Result<Vec<String>> {
    let entries = match fs::read_dir(root.join(folder)) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return Ok(Vec::new()),
        other => other.context(|| format!("cannot list {folder}"))?,
    };
    let mut names: Vec<String> = entries.flatten().map(|entry| entry.file_name().to_string_lossy().into()).collect();
    names.sort();
    Ok(names)
}

pub fn read_all(root: &Path, folder: &str) -> Result<BTreeMap<String, String>> {
    let mut files = BTreeMap::new();
    let top = root.join(folder);
    if !top.is_dir() {
        return Ok(files);
    }
    for entry in walkdir::WalkDir::new(&top).min_depth(1) {
        let entry = entry.context(|| format!("cannot list {folder}"))?;
        let path = entry.path();
        if entry.file_type().is_file() {
            let bytes = fs::read(path).context(|| format!("cannot read {}", path.display()))?;
            files.insert(slashed(path.strip_prefix(&top).unwrap_or(path)), stored_text(bytes));
        }
    }
    Ok(files)
}

/// Whether a folder has exactly these files, byte for byte. Each thread holds only one file in memory.
pub fn has_exactly(folder: &Path, files: &Files) -> bool {
    let mut found = Vec::new();
    for entry in walkdir::WalkDir::new(folder).min_depth(1) {
        let Ok(entry) = entry else { return false };
        let name = slashed(entry.path().strip_prefix(folder).unwrap_or(entry.path()));
        match files.get(&name) {
            _ if entry.file_type().is_dir() => {}
            Some(text) if entry.file_type().is_file() => found.push((entry.into_path(), text)),
            _ => return false,
        }
    }
    let is_same = |(path, text): &(PathBuf, &Text)| fs::read(path).is_ok_and(|bytes| text.is(bytes));
    found.len() == files.len() && found.par_iter().with_min_len(FILES_FOR_ONE_CORE).all(is_same)
}
