//! A content-addressed store of chart archives and renders. It only ever saves time: an entry
//! that is missing, damaged or unwritable is made again.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::diagnostic::{Context, Result};
use crate::base::digest::Digest;

/// Starts the name of an entry that is still being written.
const UNFINISHED: &str = ".aicr-unfinished-";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    /// Chart archives, by their SHA-256.
    Archives,
    /// What a call of Helm printed, as a hash, by everything that goes into the call.
    Renders,
    /// Parsed objects, by the hash of the text they were read from; and Kustomize's output, by its inputs.
    Objects,
    /// A program's version, by its binary; charts' outlines; and which resources have passed which schema.
    Notes,
}

impl Section {
    pub const ALL: [Self; 4] = [Self::Archives, Self::Renders, Self::Objects, Self::Notes];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

pub struct CacheUsage {
    pub section: String,
    pub entries: usize,
    pub bytes: u64,
}

/// A folder of chart archives and renders, which any number of runs may share.
pub struct Cache {
    root: PathBuf,
}

impl Cache {
    pub fn new(root: PathBuf) -> Self {
        Self { root }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    fn path(&self, section: Section, key: &Digest) -> PathBuf {
        // An archive is the same to every build; all else depends on the code that made it.
        let build = if section == Section::Archives { "" } else { concat!("-", env!("AICR_BUILD")) };
        self.root.join(section.name()).join(format!("{}{build}", key.full()))
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, section: Section, key: &Digest) -> Option<T> {
        postcard::from_bytes(&read_checked(&self.path(section, key))?).ok()
    }

    pub(crate) fn put(&self, section: Section, key: &Digest, entry: &impl Serialize) {
        let Ok(mut bytes) = postcard::to_stdvec(entry) else { return };
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        let _ = self.write(section, key, &bytes);
    }

    /// The rename makes an entry appear whole to a concurrent run. Entries are private to
    /// the user, as temporary files are, because a render can hold Secrets.
    fn write(&self, section: Section, key: &Digest, bytes: &[u8]) -> io::Result<()> {
        let folder = self.root.join(section.name());
        fs::create_dir_all(&folder)?;
        let mut file = tempfile::NamedTempFile::with_prefix_in(UNFINISHED, folder)?;
        file.write_all(bytes)?;
        file.persist(self.path(section, key))?;
        Ok(())
    }

    /// The folder may be one that holds other things, even under a section's name.
    fn entries(&self, section: Section) -> Vec<PathBuf> {
        let files = fs::read_dir(self.root.join(section.name())).into_iter().flatten().flatten();
        files.map(|file| file.path()).filter(|path| is_entry(path)).collect()
    }

    /// What each section holds.
    pub fn usage(&self) -> Vec<CacheUsage> {
        let mut usage = Vec::new();
        for section in Section::ALL {
            let sizes: Vec<u64> =
                self.entries(section).iter().filter_map(|path| Some(path.metadata().ok()?.len())).collect();
            usage.push(CacheUsage { section: section.name(), entries: sizes.len(), bytes: sizes.iter().sum() });
        }
        usage
    }

    /// Removes our entries, and nothing else.
    pub fn clear(&self) -> Result<()> {
        for path in Section::ALL.into_iter().flat_map(|section| self.entries(section)) {
            fs::remove_file(&path).context(|| format!("cannot remove {}", path.display()))?;
        }
        Ok(())
    }
}

/// A file's data, if the checksum at its end is right.
fn read_checked(path: &Path) -> Option<Vec<u8>> {
    let mut bytes = fs::read(path).ok()?;
    let checksum = bytes.split_off(bytes.len().checked_sub(size_of::<u32>())?);
    (checksum == crc32fast::hash(&bytes).to_le_bytes()).then_some(bytes)
}

fn is_entry(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    match name.split_once('-') {
        _ if name.starts_with(UNFINISHED) => true,
        Some((key, build)) => {
            Digest::parse(key).is_some() && build.len() == 16 && u64::from_str_radix(build, 16).is_ok()
        }
        // Other programs name files by their hash too.
        None => Digest::parse(&name).is_some() && read_checked(path).is_some(),
    }
}
