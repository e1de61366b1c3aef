//! Reads and lists source files, and creates temporary folders.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use crate::base::diagnostic::{Context, Diagnostic, Result};
use crate::base::paths::slashed;
use crate::base::source::{Location, MAX_FILE_BYTES, SourceFile};

/// Reads a UTF-8 file. Diagnostics refer to it as `name`.
pub fn read_source(path: &Path, name: &str) -> Result<Arc<SourceFile>> {
    let mut bytes = Vec::new();
    fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .context(|| format!("cannot read {name}"))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        let error = Diagnostic::error(format!("{name} is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20));
        return error.hint("split it into several files").into();
    }
    match String::from_utf8(bytes) {
        Ok(text) if text.starts_with("version https://git-lfs.github.com/spec/") => {
            Diagnostic::error(format!("{name} is a Git LFS pointer file")).hint("run `git lfs pull`").into()
        }
        Ok(text) => Ok(SourceFile::new(name, &text, Location::Disk)),
        Err(cause) => {
            Diagnostic::error(format!("{name} is not UTF-8 text")).caused_by(cause).hint("save it as UTF-8").into()
        }
    }
}

/// See [`ProjectFiles::list_files`](crate::compile::world::ProjectFiles::list_files).
pub fn list_files(root: &Path, folder: &str, skips: &dyn Fn(&str) -> bool) -> Vec<Result<String>> {
    let top = root.join(folder);
    // A dangling symlink is reported by the walk below.
    if !top.exists() && !top.is_symlink() {
        return Vec::new();
    }
    let path_of = |entry: &walkdir::DirEntry| slashed(entry.path().strip_prefix(root).unwrap_or(entry.path()));
    let is_left_out = |entry: &walkdir::DirEntry| {
        let is_hidden = entry.depth() > 0 && entry.file_name().to_string_lossy().starts_with('.');
        is_hidden || (entry.file_type().is_dir() && skips(&path_of(entry)))
    };
    let walk = walkdir::WalkDir::new(&top).follow_links(true).sort_by_file_name();
    let mut paths = Vec::new();
    for entry in walk.into_iter().filter_entry(|entry| !is_left_out(entry)) {
        match entry.context(|| format!("cannot list {}", top.display())) {
            Ok(entry) if entry.file_type().is_file() => paths.push(Ok(path_of(&entry))),
            Ok(_) => {}
            Err(errors) => paths.push(Err(errors)),
        }
    }
    paths
}

/// Decodes an output file, undoing any line ending conversion by `core.autocrlf`.
pub fn stored_text(bytes: Vec<u8>) -> String {
    let text = String::from_utf8(bytes).unwrap_or_else(|invalid| String::from_utf8_lossy(invalid.as_bytes()).into());
    if text.contains('\r') { text.replace("\r\n", "\n") } else { text }
}

/// Creates a temporary folder that other users cannot read, even if a killed run leaves it behind.
pub fn private_folder() -> std::io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("aicr-").tempdir()
}
