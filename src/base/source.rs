//! Input files, and spans in them.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::paths::{GIT_PREFIX, slashed};

/// The size limit for a recipe or manifest file.
pub const MAX_FILE_BYTES: u64 = 16 << 20;

/// Where a source came from. This decides how relative paths in the source are resolved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Location {
    Disk,
    Catalog,
    /// Not a file: for example, a command-line argument.
    Text,
}

/// Source text, with its name for messages. The name of a project file is its path in the project.
#[derive(Debug, Serialize, Deserialize)]
pub struct SourceFile {
    pub name: String,
    pub text: String,
    pub location: Location,
    #[serde(skip)]
    digest: OnceLock<Digest>,
}

impl SourceFile {
    /// Strips the byte order mark and converts line endings to `\n`.
    pub fn new(name: impl Into<String>, text: &str, location: Location) -> Arc<Self> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        Arc::new(Self { name: name.into(), text, location, digest: OnceLock::new() })
    }

    /// Creates a source that is not a file.
    pub fn detached(name: impl Into<String>, text: &str) -> Arc<Self> {
        Self::new(name, text, Location::Text)
    }

    /// Returns a hash of the name, location and text.
    pub fn digest(&self) -> &Digest {
        self.digest.get_or_init(|| Digest::of([&format!("{:?} {}\n", self.location, self.name), &self.text]))
    }

    /// Resolves a path relative to this file's folder.
    pub fn sibling(&self, relative: &str) -> String {
        if relative.starts_with(GIT_PREFIX) {
            return relative.to_owned();
        }
        slashed(&Path::new(&self.name).with_file_name(relative.trim_start_matches("./")))
    }

    pub fn span(self: &Arc<Self>, range: Range<usize>) -> Span {
        Span { source: self.clone(), range }
    }

    /// Returns the span of a line without its surrounding whitespace. Lines count from 1.
    pub fn line_span(self: &Arc<Self>, line: usize) -> Span {
        let mut lines = self.text.split_inclusive('\n');
        let start: usize = lines.by_ref().take(line.saturating_sub(1)).map(str::len).sum();
        let text = lines.next().unwrap_or_default().trim_end();
        self.span(start + text.len() - text.trim_start().len()..start + text.len())
    }
}

/// A byte range in a source file.
#[derive(Clone, Debug)]
pub struct Span {
    pub source: Arc<SourceFile>,
    pub range: Range<usize>,
}

impl Span {
    pub fn text(&self) -> &str {
        self.source.text.get(self.range.clone()).unwrap_or_default()
    }

    /// Returns the number of the span's first line, counting from 1.
    pub fn line(&self) -> usize {
        let before = self.source.text.bytes().take(self.range.start);
        before.filter(|byte| *byte == b'\n').count() + 1
    }
}

impl PartialEq for Span {
    fn eq(&self, other: &Self) -> bool {
        self.source.name == other.source.name && self.range == other.range
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.source.location {
            Location::Text => f.write_str(&self.source.name),
            _ => write!(f, "{}:{}", self.source.name, self.line()),
        }
    }
}
