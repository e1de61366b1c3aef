//! Reads a chart's folder as Helm does: without the files in `.helmignore`, and with its `file://` dependencies.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

use crate::base::json::{items, text};
use crate::base::paths::slashed;
use crate::base::yaml;
use crate::host::git::status::is_ignored;

/// One line of `.helmignore`.
struct IgnoreRule {
    pattern: GlobMatcher,
    /// Whether the pattern is matched against the whole path, and not against the file's name.
    is_path: bool,
    is_for_folders: bool,
    is_negated: bool,
}

impl IgnoreRule {
    fn parse(line: &str) -> Option<Self> {
        let line = line.trim_start_matches('\u{feff}').trim();
        if line.is_empty() || line.starts_with('#') {
            return None;
        }
        let (is_negated, is_for_folders) = (line.starts_with('!'), line.ends_with('/'));
        let line = line.trim_start_matches('!').trim_end_matches('/');
        // Helm has no `{a,b}` alternatives.
        let glob = line.trim_start_matches('/').replace('{', "\\{").replace('}', "\\}");
        let pattern = GlobBuilder::new(&glob).literal_separator(true).build().ok()?.compile_matcher();
        Some(Self { pattern, is_path: line.contains('/'), is_for_folders, is_negated })
    }

    /// Unlike in `.gitignore`, a negated rule ignores everything that it does not match.
    fn ignores(&self, path: &Path, is_folder: bool) -> bool {
        let name = if self.is_path { path.as_os_str() } else { path.file_name().unwrap_or_default() };
        let is_match = self.pattern.is_match(name) && (is_folder || !self.is_for_folders);
        is_match != self.is_negated
    }
}

/// Returns each file's name in the chart, and its path.
pub fn files_in(chart: &Path) -> io::Result<Vec<(String, PathBuf)>> {
    let mut files = Vec::new();
    let helmignore = fs::read_to_string(chart.join(".helmignore")).unwrap_or_default();
    let rules: Vec<_> = helmignore.lines().filter_map(IgnoreRule::parse).collect();
    let inner = |path: &Path| path.strip_prefix(chart).unwrap_or(path).to_owned();
    let is_skipped = |path: &Path, is_folder| rules.iter().any(|rule| rule.ignores(&inner(path), is_folder));
    let is_read = |entry: &walkdir::DirEntry| {
        entry.depth() == 0 || (entry.file_name() != ".git" && !is_skipped(entry.path(), entry.file_type().is_dir()))
    };
    for entry in walkdir::WalkDir::new(chart).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_read) {
        let entry = match entry {
            Err(error) if error.path().is_some_and(|path| is_skipped(path, false)) => continue,
            other => other?,
        };
        if entry.file_type().is_file() {
            files.push((slashed(&inner(entry.path())), entry.into_path()));
        }
    }
    Ok(files)
}

/// Returns where the symbolic links lead through which a chart's files are read.
pub fn link_targets(chart: &Path) -> BTreeSet<PathBuf> {
    let files = files_in(chart).unwrap_or_default();
    let paths = files.iter().flat_map(|(_, path)| path.ancestors().take_while(|each| *each != chart));
    paths.filter(|path| path.is_symlink()).filter_map(|link| link.canonicalize().ok()).collect()
}

/// A dependency that is not in the chart's `charts/` folder.
pub struct UnbuiltDependency {
    pub name: String,
    /// `None` if the dependency is in a repository.
    pub folder: Option<PathBuf>,
}

/// Returns the dependencies that `helm dependency build` has yet to add to a chart's folder.
/// `built` has the name and the path of each chart in `charts/`.
///
/// An archive that Git ignores is missing in a fresh clone, and may be older than its source. So it is built again.
pub fn unbuilt_dependencies(chart: &Path, built: &[(String, PathBuf)]) -> Vec<UnbuiltDependency> {
    let mut unbuilt: Vec<UnbuiltDependency> = Vec::new();
    for file in ["Chart.yaml", "requirements.yaml"] {
        let written = fs::read_to_string(chart.join(file)).unwrap_or_default();
        for dependency in items(&yaml::read_value(file, &written).unwrap_or_default()["dependencies"]) {
            let name = text(&dependency["name"]);
            let folder = text(&dependency["repository"]).strip_prefix("file://").map(|path| chart.join(path));
            let counts = |path: &Path| {
                !folder.as_ref().is_some_and(|folder| folder.is_dir()) || path.is_dir() || !is_ignored(path)
            };
            let is_there = built.iter().any(|(other, path)| other == name && counts(path));
            if !is_there && unbuilt.iter().all(|other| other.name != name) {
                unbuilt.push(UnbuiltDependency { name: name.to_owned(), folder });
            }
        }
    }
    unbuilt
}
