//! A content-addressed store of chart archives and renders. It only ever saves time: an entry
//! that is missing, damaged or unwritable is made again.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::diagnostic::{Context, Result};
use crate::base::digest::Digest;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    /// Chart archives, by their SHA-256.
    Archives,
    /// What a call of Helm printed, as a hash, by everything that goes into the call.
    Renders,
    /// Parsed objects, by the hash of the text they were read from.
    Objects,
    /// Helm's version, by its binary; and which resources have passed which schema.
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
        let bytes = fs::read(self.path(section, key)).ok()?;
        let (data, checksum) = bytes.split_last_chunk()?;
        if crc32fast::hash(data).to_le_bytes() != *checksum {
            return None;
        }
        postcard::from_bytes(data).ok()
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
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(bytes)?;
        file.persist(self.path(section, key))?;
        Ok(())
    }

    /// What each section holds.
    pub fn usage(&self) -> Vec<CacheUsage> {
        let mut usage = Vec::new();
        for section in Section::ALL {
            let files = fs::read_dir(self.root.join(section.name())).into_iter().flatten().flatten();
            let sizes: Vec<u64> = files.filter_map(|file| Some(file.metadata().ok()?.len())).collect();
            usage.push(CacheUsage { section: section.name(), entries: sizes.len(), bytes: sizes.iter().sum() });
        }
        usage
    }

    /// Removes our sections, and nothing else that the folder may hold.
    pub fn clear(&self) -> Result<()> {
        for section in Section::ALL {
            let folder = self.root.join(section.name());
            if folder.exists() {
                fs::remove_dir_all(&folder).context(|| format!("cannot remove {}", folder.display()))?;
            }
        }
        Ok(())
    }
}
