//! The repository's `recipes/` and `overlays/`, built into the binary.

use std::path::Path;
use std::sync::Arc;

use include_dir::{Dir, DirEntry, File, include_dir};

use crate::base::diagnostic::{Context, Result};
use crate::base::paths::slashed;
use crate::base::source::{Home, Source};

static FOLDERS: [(&str, Dir); 2] = [
    ("recipes", include_dir!("$CARGO_MANIFEST_DIR/recipes")),
    ("overlays", include_dir!("$CARGO_MANIFEST_DIR/overlays")),
];

/// Every file of the catalog, in path order.
pub fn files() -> Vec<Arc<Source>> {
    fn visit(folder: &str, dir: &Dir, found: &mut Vec<Arc<Source>>) {
        for entry in dir.entries() {
            match entry {
                DirEntry::Dir(dir) => visit(folder, dir, found),
                DirEntry::File(file) => found.extend(source(folder, file)),
            }
        }
    }
    let mut found = Vec::new();
    for (folder, dir) in &FOLDERS {
        visit(folder, dir, &mut found);
    }
    found
}

/// The file at a path such as `recipes/cert-manager/component.yaml`.
pub fn file(path: &Path) -> Result<Arc<Source>> {
    FOLDERS
        .iter()
        .find_map(|(folder, dir)| source(folder, dir.get_file(path.strip_prefix(folder).ok()?)?))
        .context(|| format!("the catalog has no file {}", slashed(path)))
}

fn source(folder: &str, file: &File) -> Option<Arc<Source>> {
    let path = Path::new(folder).join(file.path());
    let name = format!("catalog:{}", slashed(&path));
    Some(Source::new(name, file.contents_utf8()?, Home::Catalog(path)))
}
