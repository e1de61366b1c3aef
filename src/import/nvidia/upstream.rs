//! Reads NVIDIA AICR's files.

use std::path::{Component, Path, PathBuf};

use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::json::is_truthy;
use crate::base::paths::slashed;
use crate::base::yaml::{self, Node};
use crate::host::files::read_source;

/// Returns a scalar field as it was written, or `None` if it is absent or empty.
pub fn field<'a>(node: &'a Node, key: &str) -> Option<&'a str> {
    node.get(key)?.as_typed().filter(|text| !text.is_empty())
}

/// Whether NVIDIA AICR 1.0 or later wrote a recipe.
pub fn is_current(recipe: &Node) -> bool {
    field(recipe, "apiVersion").is_some_and(|version| !version.contains("alpha"))
}

pub fn read_document(path: &Path, report: &mut Report) -> Result<Node> {
    let source = read_source(path, &slashed(path))?;
    let mut documents = yaml::read_nodes(&source, report)?.into_iter();
    let first = documents.next().unwrap_or_else(|| Node::empty(&source.line_span(1)));
    let Some(second) = documents.next() else { return Ok(first) };
    Diagnostic::error("expected only one YAML document in this file").at(&second.span).hint("split the file").into()
}

pub fn refuse_unknown_fields(node: &Node, known: &[&str], report: &mut Report) {
    for (key, value) in
        node.entries().filter(|(key, value)| !known.contains(&key.as_str()) && is_truthy(&value.to_value()))
    {
        let error = Diagnostic::error(format!("cannot import the field `{key}`")).at(&value.span);
        report.push(error.hint("remove the field, import again, and make the equivalent change in the imported files"));
    }
}

pub struct DataFolder<'a> {
    pub path: &'a Path,
    pub registry: Node,
    /// The resolved recipe that is being imported.
    pub recipe: Node,
}

impl DataFolder<'_> {
    pub fn registry_entry(&self, component: &str) -> Option<&Node> {
        self.registry.items_of("components").iter().find(|entry| field(entry, "name") == Some(component))
    }

    /// Returns the path of a file that the recipe names. Fails unless the file is inside the data folder.
    pub fn file(&self, written: &Node) -> Result<PathBuf> {
        let relative = Path::new(written.as_str().unwrap_or_default());
        if stays_inside(relative) && self.path.join(relative).is_file() {
            return Ok(self.path.join(relative));
        }
        let error = Diagnostic::error(format!("{} has no file `{}`", self.path.display(), relative.display()));
        error.at(&written.span).hint("`--data` must be the folder that contains registry.yaml").into()
    }
}

pub fn stays_inside(relative: &Path) -> bool {
    relative.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}
