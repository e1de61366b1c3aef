//! Input files, and places in them.

use std::fmt;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::diagnostic::{Context, Diagnostic, Result};
use super::paths::slashed;

/// The largest recipe or manifest that is read.
pub const MAX_FILE_BYTES: u64 = 16 << 20;

/// Where a text came from, which decides what a path inside it is relative to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Home {
    Disk(PathBuf),
    Catalog(PathBuf),
    Nowhere,
}

/// A text with the name that messages call it by.
#[derive(Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
    pub home: Home,
}

impl Source {
    /// A text without its byte order mark and with Unix line ends.
    pub fn new(name: impl Into<String>, text: &str, home: Home) -> Arc<Self> {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        Arc::new(Self { name: name.into(), text, home })
    }

    /// A text that is not a file, such as a command-line argument.
    pub fn detached(name: impl Into<String>, text: &str) -> Arc<Self> {
        Self::new(name, text, Home::Nowhere)
    }

    pub fn read(path: &Path, name: &str) -> Result<Arc<Self>> {
        let mut bytes = Vec::new();
        std::fs::File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .context(|| format!("cannot read {name}"))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            let limit = MAX_FILE_BYTES >> 20;
            return Diagnostic::error(format!("{name} is larger than the limit of {limit} MiB"))
                .hint("split it into several files")
                .into();
        }
        let text = String::from_utf8(bytes).map_err(|error| {
            Diagnostic::error(format!("{name} is not UTF-8 text: {error}")).hint("save it as UTF-8")
        })?;
        Ok(Self::new(name, &text, Home::Disk(path.to_owned())))
    }

    /// The place on disk of a path written in this file.
    pub fn locate(&self, relative: &str) -> Option<PathBuf> {
        match &self.home {
            Home::Disk(path) => Some(path.with_file_name(relative)),
            Home::Catalog(_) | Home::Nowhere => None,
        }
    }

    /// Reads a file that this one refers to.
    pub fn sibling(&self, relative: &str) -> Result<Arc<Self>> {
        let relative = relative.trim_start_matches("./");
        let name = slashed(&Path::new(&self.name).with_file_name(relative));
        match &self.home {
            Home::Disk(path) => Self::read(&path.with_file_name(relative), &name),
            Home::Catalog(path) => crate::compile::catalog::file(&path.with_file_name(relative)),
            Home::Nowhere => None.context(|| format!("{} cannot refer to files", self.name)),
        }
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
    pub source: Arc<Source>,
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

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.source.home {
            Home::Nowhere => f.write_str(&self.source.name),
            _ => write!(f, "{}:{}", self.source.name, self.line()),
        }
    }
}
