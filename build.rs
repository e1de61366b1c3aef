//! Fingerprints the source and the catalog, so that the cache never serves what another build wrote, and
//! rebuilds the binary when a file of the built-in catalog is added or removed.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{fs, io};

fn fingerprint(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if path.is_file() {
        fs::read(path)?.hash(hasher);
        return Ok(());
    }
    let mut entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    entries.sort();
    for entry in &entries {
        fingerprint(entry, hasher)?;
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    for input in ["src", "recipes", "overlays", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={input}");
        fingerprint(Path::new(input), &mut hasher)?;
    }
    println!("cargo::rustc-env=AICR_BUILD={:016x}", hasher.finish());
    Ok(())
}
