//! Which files a project consists of.

use std::path::Path;
use std::sync::Arc;

use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::source::{Location, SourceFile};
use crate::compile::catalog;
use crate::compile::world::World;

pub fn is_yaml(path: &str) -> bool {
    let ending = Path::new(path).extension().unwrap_or_default();
    ending.eq_ignore_ascii_case("yaml") || ending.eq_ignore_ascii_case("yml")
}

/// The YAML files under `recipes/` and `overlays/`, leaving out hidden files and local charts.
pub fn project_files(world: &dyn World, report: &mut Report) -> Vec<Arc<SourceFile>> {
    let mut files = Vec::new();
    for folder in ["recipes", "overlays"] {
        for listed in world.list_files(folder, &|inner| is_chart(world, inner)) {
            if let Some(path) = report.keep(listed)
                && is_yaml(&path)
            {
                files.extend(report.keep(world.read_file(&path)));
            }
        }
    }
    files
}

fn is_chart(world: &dyn World, folder: &str) -> bool {
    let Ok(file) = world.read_file(&format!("{folder}/Chart.yaml")) else { return false };
    // On a case-blind disk our own `chart.yaml` answers to this name too.
    !file.text.lines().any(|line| line == "kind: Chart")
}

/// Reads a file that `from` refers to by a relative path.
pub fn read_sibling(world: &dyn World, from: &SourceFile, relative: &str) -> Result<Arc<SourceFile>> {
    let name = from.sibling(relative);
    match from.location {
        Location::Disk => world.read_file(&name),
        Location::Catalog => catalog::file(name.trim_start_matches(catalog::PREFIX)),
        Location::Text => Diagnostic::error(format!("{} cannot refer to files", from.name)).into(),
    }
}
