//! Lists a project's YAML files, and resolves the paths that documents name.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::project::SETTINGS_FILE;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::json;
use crate::base::paths::{join_path, normal_path};
use crate::base::source::{Location, SourceFile};
use crate::base::words::typos_between;
use crate::base::yaml::{self, Node};
use crate::compile::catalog;
use crate::compile::world::{ProjectFiles, World};
use crate::language::Kind;
use crate::store::snapshot::Snapshot;

pub fn is_yaml(path: &str) -> bool {
    let extension = Path::new(path).extension().unwrap_or_default();
    extension.eq_ignore_ascii_case("yaml") || extension.eq_ignore_ascii_case("yml")
}

pub const DOCUMENT_FOLDERS: [&str; 2] = ["recipes", "overlays"];

/// Returns the YAML files under `recipes/` and `overlays/`, except hidden files and local charts.
pub fn project_files(world: &dyn World, report: &mut Report) -> Vec<Arc<SourceFile>> {
    let mut files = Vec::new();
    let mut unread = Vec::new();
    for folder in DOCUMENT_FOLDERS {
        for listed in world.list_files(folder, &|inner| is_chart(world, inner)) {
            match report.keep(listed) {
                Some(path) if is_yaml(&path) => files.extend(report.keep(world.read_file(&path))),
                Some(path) if has_mistyped_extension(&path) => unread.push(path),
                _ => {}
            }
        }
    }
    warn_of_unread_documents(world, unread, report);
    files
}

/// Whether the extension looks like a mistake. One such as `.bak` or `.disabled` disables a file on purpose.
fn has_mistyped_extension(path: &str) -> bool {
    let extension = Path::new(path).extension().unwrap_or_default().to_string_lossy().to_lowercase();
    ["", "json", "txt"].contains(&extension.as_str()) || typos_between(&extension, "yaml") == 1
}

/// Warns about aicr documents that are not read because of their file's extension or folder.
fn warn_of_unread_documents(world: &dyn World, mut paths: Vec<String>, report: &mut Report) {
    const LIKELY_FOLDERS: [&str; 6] = ["recipe", "overlay", "cluster", "clusters", "component", "components"];
    for name in names_in(world, "").into_iter().filter(|name| !name.starts_with('.') && name != SETTINGS_FILE) {
        let is_likely = LIKELY_FOLDERS.contains(&name.as_str())
            || DOCUMENT_FOLDERS.iter().any(|each| typos_between(each, &name) < 2);
        if is_likely && !DOCUMENT_FOLDERS.contains(&name.as_str()) {
            add_yaml_files(world, &name, &mut paths);
        } else if is_yaml(&name) {
            paths.push(name);
        }
    }
    for path in paths {
        let text = world.stored_file(&Snapshot::WorkTree, &path).ok().flatten().unwrap_or_default();
        let is_ours =
            |document: &Value| document["apiVersion"].is_null() && Kind::named(json::text(&document["kind"])).is_some();
        let may_be_ours = Kind::ALL.iter().any(|kind| text.contains(&kind.name()));
        if may_be_ours && yaml::documents_in(&text).iter().any(is_ours) {
            let warning = Diagnostic::warning(format!("{path} holds an aicr document, but is not read"));
            report.push(
                warning
                    .hint("save it as a .yaml file under recipes/ or overlays/, or add .off to its name to ignore it"),
            );
        }
    }
}

fn names_in(world: &dyn World, folder: &str) -> Vec<String> {
    world.stored_names(&Snapshot::WorkTree, folder).unwrap_or_default()
}

/// Adds the YAML files in a folder to `paths`. The depth is limited, since the folder may be another tool's and large.
fn add_yaml_files(world: &dyn World, folder: &str, paths: &mut Vec<String>) {
    const DEEPEST: usize = 2;
    for name in names_in(world, folder) {
        let path = join_path(folder, &name);
        if is_yaml(&path) {
            paths.push(path);
        } else if path.matches('/').count() <= DEEPEST {
            add_yaml_files(world, &path, paths);
        }
    }
}

fn is_chart(world: &dyn World, folder: &str) -> bool {
    let Ok(file) = world.read_file(&format!("{folder}/Chart.yaml")) else { return false };
    // On a case-insensitive file system, this also finds a `chart.yaml` that holds a `Chart` document.
    !file.text.lines().any(|line| line == "kind: Chart")
}

/// Returns an entry's path as it is written, alone or under `path`.
pub fn written_path(entry: &Node) -> &str {
    entry.get("path").unwrap_or(entry).as_str().unwrap_or_default()
}

/// Returns the path that a YAML entry names, relative to the project root.
pub fn path_named_by(entry: &Node) -> Result<String> {
    let written = written_path(entry);
    let (problem, hint) = if written.contains("://") {
        (
            "is a URL, whose content could change without review",
            "download the file and commit it; `files`, `kustomize` and a chart's `path` also take Git's URL//PATH?ref=TAG",
        )
    } else if Path::new(written).has_root() || written.starts_with("~/") {
        ("is an absolute path", "give the path relative to this file")
    } else if written.trim().is_empty() || written.contains('\\') {
        ("is not a path", "give a path relative to this file, with `/` between folders")
    } else {
        return Ok(normal_path(entry.span.source.sibling(written).trim_end_matches('/')));
    };
    Diagnostic::error(format!("`{written}` {problem}")).at(&entry.span).hint(hint).into()
}

/// Reads a file that `from` refers to by a relative path.
pub fn read_sibling(world: &dyn ProjectFiles, from: &SourceFile, relative: &str) -> Result<Arc<SourceFile>> {
    let name = from.sibling(relative);
    match from.location {
        Location::Disk => world.read_file(&name),
        Location::Catalog => catalog::file(name.trim_start_matches(catalog::PREFIX)),
        Location::Text => Diagnostic::error(format!("{} cannot refer to files", from.name)).into(),
    }
}
