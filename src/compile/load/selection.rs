//! Matches files against a path, folder or glob from a document.

use globset::{GlobBuilder, GlobSet};

use super::files::path_named_by;
use crate::base::diagnostic::{Context, Result};
use crate::base::paths::{normal_path, rest_after};
use crate::base::yaml::Node;

/// A file, folder or glob. Paths are relative to the project root.
pub struct Selection {
    /// The file or folder; for a glob, the folder in which it starts.
    pub top: String,
    /// Matches the part of a path after `top`.
    glob: Option<GlobSet>,
}

impl Selection {
    pub fn of(entry: &Node) -> Result<Self> {
        path_named_by(entry)?;
        let written = entry.as_str().unwrap_or_default().trim_end_matches('/');
        let from_root = |relative: &str| normal_path(entry.span.source.sibling(relative).trim_end_matches('/'));
        let Some(first_wildcard) = written.find(['*', '?', '[', '{']) else {
            return Ok(Self { top: from_root(written), glob: None });
        };
        let (folder, pattern) = written.split_at(written[..first_wildcard].rfind('/').map_or(0, |slash| slash + 1));
        // A folder that the glob matches selects all of its files, as a plain folder does.
        let globs =
            [pattern, &format!("{pattern}/**")].map(|each| GlobBuilder::new(each).literal_separator(true).build());
        let glob = globs.into_iter().collect::<std::result::Result<Vec<_>, _>>().and_then(GlobSet::new);
        let glob = glob.context(|| format!("`{written}` is not a glob")).map_err(|errors| errors.or_at(&entry.span))?;
        Ok(Self { top: from_root(folder), glob: Some(glob) })
    }

    pub fn has(&self, path: &str) -> bool {
        let rest = if self.top.is_empty() { Some(path) } else { rest_after(path, &self.top) };
        rest.is_some_and(|rest| self.glob.as_ref().is_none_or(|glob| glob.is_match(rest.trim_start_matches('/'))))
    }
}
