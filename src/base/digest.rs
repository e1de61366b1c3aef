//! SHA-256 digests, used by the lock file, the cache and content-addressed names.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest as _, Sha256};

/// A SHA-256 in hexadecimal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Digest(String);

impl Digest {
    /// Hashes the concatenation of `parts`.
    pub fn of<B: AsRef<[u8]>>(parts: impl IntoIterator<Item = B>) -> Self {
        let mut hasher = Sha256::new();
        for part in parts {
            hasher.update(part);
        }
        Self(hex::encode(hasher.finalize()))
    }

    /// Hashes data as JSON with sorted keys, so key order does not matter.
    pub fn of_data(data: &impl Serialize) -> Self {
        let mut value: Value = serde_json::to_value(data).expect("our types have only text keys");
        value.sort_all_objects();
        Self::of([value.to_string()])
    }

    /// Hashes data as JSON without sorting its keys, which is faster. Used for cache keys.
    pub fn of_unsorted(data: &impl Serialize) -> Self {
        Self::of([serde_json::to_vec(data).expect("our types have only text keys")])
    }

    pub fn parse(text: &str) -> Option<Self> {
        (text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())).then(|| Self(text.to_owned()))
    }

    pub fn full(&self) -> &str {
        &self.0
    }

    /// Returns the first 64 bits, which is enough to distinguish versions of one thing.
    pub fn short(&self) -> &str {
        self.prefix(16)
    }

    /// Returns `STEM-HASH`. The stem is truncated so that the name fits the 63 characters of a label value.
    pub fn name_after(&self, stem: &str) -> String {
        format!("{}-{}", stem[..stem.floor_char_boundary(54)].trim_end_matches(['-', '.']), self.prefix(8))
    }

    pub fn prefix(&self, length: usize) -> &str {
        self.0.get(..length).unwrap_or(&self.0)
    }
}
