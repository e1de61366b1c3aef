//! Input files, and places in them.

use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::paths::slashed;

/// The largest recipe or manifest that is read.
pub const MAX_FILE_BYTES: u64 = 16 << 20;

/// Where a text came from, which decides what a path inside it is relative to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Location {
    Disk,
    Catalog,
    /// No file at all, such as a command-line argument.
    Text,
}

/// A text with the name that messages call it by. A project's file is named by its path in the project.
#[derive(Debug, Serialize, Deserialize)]
pub struct SourceFile {
    pub name: String,
    pub text: String,
    pub location: Location,
    #[serde(skip)]
    digest: OnceLock<Digest>,
}

impl SourceFile {
    /// A text without its byte order mark and with Unix line ends.
    pub fn new(name: impl Into<String>, text: &str, location: Location) -> Arc<Self> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        Arc::new(Self { name: name.into(), text, location, digest: OnceLock::new() })
    }

    /// A text that is not a file.
    pub fn detached(name: impl Into<String>, text: &str) -> Arc<Self> {
        Self::new(name, text, Location::Text)
    }

    /// A hash of its name, its location and its text.
    pub fn digest(&self) -> &Digest {
        self.digest.get_or_init(|| Digest::of([&format!("{:?} {}\n", self.location, self.name), &self.text]))
    }

    /// The name of a file that this one refers to by a relative path.
    pub fn sibling(&self, relative: &str) -> String {
        slashed(&Path::new(&self.name).with_file_name(relative.trim_start_matches("./")))
    }

    pub fn span(self: &Arc<Self>, range: Range<usize>) -> Span {
        Span { source: self.clone(), range }
    }

    /// The text of a line, counted from 1.
    pub fn line_span(self: &Arc<Self>, line: usize) -> Span {
        let mut lines = self.text.split_inclusive('\n');
        let start: usize = lines.by_ref().take(line.saturating_sub(1)).map(str::len).sum();
        let text = lines.next().unwrap_or_default().trim_end();
        self.span(start + text.len() - text.trim_start().len()..start + text.len())
    }
}

/// A stretch of a source.
#[derive(Clone, Debug)]
pub struct Span {
    pub source: Arc<SourceFile>,
    pub range: Range<usize>,
}

impl Span {
    pub fn text(&self) -> &str {
        self.source.text.get(self.range.clone()).unwrap_or_default()
    }

    /// The line it starts on, counted from 1.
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
