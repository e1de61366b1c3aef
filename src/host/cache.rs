//! A content-addressed cache of chart archives, renders and output. It never affects results: an entry that is missing,
//! corrupt or unwritable is computed again.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::base::diagnostic::{Context, Result};
use crate::base::digest::Digest;

/// The file name prefix of an entry that is still being written.
const UNFINISHED: &str = ".aicr-unfinished-";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    /// Chart archives, by their SHA-256.
    Archives,
    /// Render summaries by the hash of Helm's inputs, and lists of rendered files by the hash of Helm's output.
    Renders,
    /// Parsed objects by the hash of their YAML, and Kustomize's output by the hash of its inputs.
    Objects,
    /// Compiled clusters, by the hash of their inputs.
    Outputs,
    /// Helm and Kustomize versions, chart analyses, and schema checks that have passed.
    Notes,
}

impl Section {
    pub const ALL: [Self; 5] = [Self::Archives, Self::Renders, Self::Objects, Self::Outputs, Self::Notes];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

pub struct CacheUsage {
    pub section: String,
    pub entries: usize,
    pub bytes: u64,
}

/// A folder that concurrent runs can share. If this run added entries, dropping the value trims the cache.
pub struct Cache {
    root: PathBuf,
    limit: u64,
    has_grown: AtomicBool,
}

impl Drop for Cache {
    fn drop(&mut self) {
        if *self.has_grown.get_mut() {
            self.trim();
        }
    }
}

impl Cache {
    pub const DEFAULT_MEGABYTES: u64 = 1000;

    pub fn new(root: PathBuf) -> Self {
        Self::with_limit(root, Self::DEFAULT_MEGABYTES)
    }

    pub fn with_limit(root: PathBuf, megabytes: u64) -> Self {
        Self { root, limit: megabytes.saturating_mul(1_000_000), has_grown: AtomicBool::new(false) }
    }

    /// Returns another handle on the same folder.
    pub(crate) fn shared(&self) -> Self {
        Self { root: self.root.clone(), limit: self.limit, has_grown: AtomicBool::new(false) }
    }

    /// Returns the size limit in bytes.
    pub fn limit(&self) -> u64 {
        self.limit
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    fn path(&self, section: Section, key: &Digest) -> PathBuf {
        // Archives are valid for every build of aicr. Other entries depend on the code that produced them.
        let build = if section == Section::Archives { "" } else { concat!("-", env!("AICR_BUILD")) };
        self.root.join(section.name()).join(format!("{}{build}", key.full()))
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, section: Section, key: &Digest) -> Option<T> {
        postcard::from_bytes(&self.get_bytes(section, key)?).ok()
    }

    pub(crate) fn get_bytes(&self, section: Section, key: &Digest) -> Option<Vec<u8>> {
        let file = File::open(self.path(section, key)).ok()?;
        mark_as_used(&file);
        read_checked(&file)
    }

    pub(crate) fn put(&self, section: Section, key: &Digest, entry: &impl Serialize) {
        if let Ok(bytes) = postcard::to_stdvec(entry) {
            self.put_bytes(section, key, &bytes);
        }
    }

    pub(crate) fn put_bytes(&self, section: Section, key: &Digest, bytes: &[u8]) {
        if self.get_bytes(section, key).is_none_or(|stored| stored != bytes) {
            self.has_grown.store(true, Ordering::Relaxed);
            let _ = self.write(section, key, bytes);
        }
    }

    /// Writes through a rename, so that a concurrent run never reads a partial entry. Only the user can read the file,
    /// because a render can contain Secrets.
    fn write(&self, section: Section, key: &Digest, bytes: &[u8]) -> io::Result<()> {
        let folder = self.root.join(section.name());
        fs::create_dir_all(&folder)?;
        let mut file = tempfile::NamedTempFile::with_prefix_in(UNFINISHED, folder)?;
        file.write_all(bytes)?;
        file.write_all(&crc32fast::hash(bytes).to_le_bytes())?;
        file.persist(self.path(section, key))?;
        Ok(())
    }

    /// Evicts the least recently used entries until the cache is within its limit.
    fn trim(&self) {
        let mut entries = Vec::new();
        for path in Section::ALL.into_iter().flat_map(|section| self.entries(section)) {
            if let Ok(file) = path.metadata() {
                entries.push((file.modified().ok(), space_for(file.len()), path));
            }
        }
        entries.sort();
        let mut total: u64 = entries.iter().map(|(_, bytes, _)| bytes).sum();
        for (_, bytes, path) in entries {
            if total <= self.limit {
                break;
            }
            total -= bytes;
            let _ = fs::remove_file(path);
        }
    }

    /// Returns the paths of a section's entries. Skips other programs' files, which may share the folder.
    fn entries(&self, section: Section) -> Vec<PathBuf> {
        let files = fs::read_dir(self.root.join(section.name())).into_iter().flatten().flatten();
        files.map(|file| file.path()).filter(|path| is_entry(path)).collect()
    }

    pub fn usage(&self) -> Vec<CacheUsage> {
        let mut usage = Vec::new();
        for section in Section::ALL {
            let sizes: Vec<u64> =
                self.entries(section).iter().filter_map(|path| Some(space_for(path.metadata().ok()?.len()))).collect();
            usage.push(CacheUsage { section: section.name(), entries: sizes.len(), bytes: sizes.iter().sum() });
        }
        usage
    }

    /// Removes all cache entries, and leaves other files alone.
    pub fn clear(&self) -> Result<()> {
        for path in Section::ALL.into_iter().flat_map(|section| self.entries(section)) {
            fs::remove_file(&path).context(|| format!("cannot remove {}", path.display()))?;
        }
        Ok(())
    }
}

/// Returns the disk space that a file takes. Most entries are small, but each takes a whole block.
fn space_for(length: u64) -> u64 {
    length.next_multiple_of(4096)
}

/// Updates an entry's modification time at most once an hour, so that most reads cause no write.
#[expect(clippy::disallowed_methods, reason = "the clock decides only what is evicted")]
fn mark_as_used(entry: &File) {
    let (now, last) = (SystemTime::now(), entry.metadata().and_then(|file| file.modified()));
    if last.is_ok_and(|last| last + Duration::from_hours(1) < now) {
        let _ = entry.set_modified(now);
    }
}

/// Returns a file's data if its trailing CRC-32 matches.
fn read_checked(mut file: &File) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).ok()?;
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
        None => Digest::parse(&name).is_some() && File::open(path).is_ok_and(|file| read_checked(&file).is_some()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn evicts_least_recently_used_entries_and_keeps_foreign_files() {
        let folder = tempfile::tempdir().unwrap();
        let open = || Cache::with_limit(folder.path().into(), 1);
        let key = |number: u8| Digest::of([[number]]);
        let cache = open();
        for number in 0..3 {
            cache.put_bytes(Section::Objects, &key(number), &[number; 300_000]);
            let written = SystemTime::UNIX_EPOCH + Duration::from_secs(number.into());
            File::open(cache.path(Section::Objects, &key(number))).unwrap().set_modified(written).unwrap();
        }
        let foreign = folder.path().join("objects/notes.txt");
        fs::write(&foreign, vec![0; 2_000_000]).unwrap();
        cache.get_bytes(Section::Objects, &key(0)).unwrap();
        cache.put_bytes(Section::Outputs, &key(3), &[3; 300_000]);
        drop(cache);

        let kept = [0, 1, 2].map(|number| open().get_bytes(Section::Objects, &key(number)).is_some());
        assert_eq!((kept, foreign.exists()), ([true, false, true], true));
        assert!(open().get_bytes(Section::Outputs, &key(3)).is_some());
    }
}
