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
pub enum Shelf {
    /// Chart archives, by their SHA-256.
    Archives,
    /// What a call of Helm printed, as a hash, by everything that goes into the call.
    Renders,
    /// Parsed objects, by the hash of the text they were read from.
    Objects,
    /// Helm's version, by its binary; and which resources have passed which schema.
    Notes,
}

impl Shelf {
    pub const ALL: [Self; 4] = [Self::Archives, Self::Renders, Self::Objects, Self::Notes];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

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

    fn path(&self, shelf: Shelf, key: &Digest) -> PathBuf {
        // An archive is the same to every build; all else depends on the code that made it.
        let build = if shelf == Shelf::Archives { "" } else { concat!("-", env!("AICR_BUILD")) };
        self.root.join(shelf.name()).join(format!("{}{build}", key.full()))
    }

    pub fn get<T: DeserializeOwned>(&self, shelf: Shelf, key: &Digest) -> Option<T> {
        let bytes = fs::read(self.path(shelf, key)).ok()?;
        let (data, checksum) = bytes.split_last_chunk()?;
        (crc32fast::hash(data).to_le_bytes() == *checksum).then(|| postcard::from_bytes(data).ok())?
    }

    pub fn put(&self, shelf: Shelf, key: &Digest, entry: &impl Serialize) {
        let Ok(mut bytes) = postcard::to_stdvec(entry) else { return };
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        let _ = self.write(shelf, key, &bytes);
    }

    /// The rename makes an entry appear whole to a concurrent run. Entries are private to
    /// the user, as temporary files are, because a render can hold Secrets.
    fn write(&self, shelf: Shelf, key: &Digest, bytes: &[u8]) -> io::Result<()> {
        let folder = self.root.join(shelf.name());
        fs::create_dir_all(&folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(bytes)?;
        file.persist(self.path(shelf, key))?;
        Ok(())
    }

    /// The number of entries on a shelf, and their bytes.
    pub fn usage(&self, shelf: Shelf) -> (usize, u64) {
        let entries = fs::read_dir(self.root.join(shelf.name())).into_iter().flatten().flatten();
        entries
            .filter_map(|entry| entry.metadata().ok())
            .fold((0, 0), |(count, bytes), file| (count + 1, bytes + file.len()))
    }

    /// Removes our shelves, and nothing else that the folder may hold.
    pub fn clear(&self) -> Result<()> {
        let mut folders =
            Shelf::ALL.into_iter().map(|shelf| self.root.join(shelf.name())).filter(|folder| folder.exists());
        folders.try_for_each(|folder| {
            fs::remove_dir_all(&folder).context(|| format!("cannot remove {}", folder.display()))
        })
    }
}
