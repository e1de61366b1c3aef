//! The repository's `recipes/` and `overlays/`, built into the binary.

use std::path::Path;
use std::sync::Arc;

use include_dir::{Dir, DirEntry, File, include_dir};

use crate::base::diagnostic::{Context, Result};
use crate::base::digest::Digest;
use crate::base::paths::slashed;
use crate::base::source::{Location, SourceFile};

static FOLDERS: [(&str, Dir); 2] = [
    ("recipes", include_dir!("$CARGO_MANIFEST_DIR/recipes")),
    ("overlays", include_dir!("$CARGO_MANIFEST_DIR/overlays")),
];

pub const PREFIX: &str = "catalog:";

/// Every file of the catalog, in path order.
pub fn files() -> Vec<Arc<SourceFile>> {
    let mut found = Vec::new();
    for (folder, dir) in &FOLDERS {
        collect(folder, dir, &mut found);
    }
    found
}

fn collect(folder: &str, dir: &Dir, found: &mut Vec<Arc<SourceFile>>) {
    for entry in dir.entries() {
        match entry {
            DirEntry::Dir(dir) => collect(folder, dir, found),
            DirEntry::File(file) => found.extend(source_file(folder, file)),
        }
    }
}

/// The file at a path such as `recipes/cert-manager/cert-manager.yaml`.
pub fn file(path: &str) -> Result<Arc<SourceFile>> {
    let found = FOLDERS.iter().find_map(|(folder, dir)| {
        let inner = Path::new(path).strip_prefix(folder).ok()?;
        source_file(folder, dir.get_file(inner)?)
    });
    found.context(|| format!("the catalog has no file {path}"))
}

fn source_file(folder: &str, file: &File) -> Option<Arc<SourceFile>> {
    let name = format!("{PREFIX}{folder}/{}", slashed(file.path()));
    Some(SourceFile::new(name, file.contents_utf8()?, Location::Catalog))
}

/// The name and hash under which `aicr.lock` records a catalog document or file.
pub type CatalogEntry = (String, Digest);

/// Returns a file's entry in `aicr.lock`, if it comes from the catalog.
pub fn entry_for(file: &SourceFile) -> Option<CatalogEntry> {
    let path = file.name.strip_prefix(PREFIX)?;
    Some((path.to_owned(), Digest::of([&file.text])))
}
