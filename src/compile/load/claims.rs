//! The files among our documents that are there as sources. They were written for other tools.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::selection::Selection;
use crate::base::source::SourceFile;
use crate::base::yaml::Node;
use crate::compile::world::kustomize::KUSTOMIZATION_FILES;

/// By the path or glob, from the project's root.
#[derive(Default)]
pub struct Claims(BTreeMap<String, Selection>);

impl Claims {
    pub fn add_those_of(&mut self, document: &Node) {
        let inline = document.get("components").into_iter().flat_map(Node::entries).map(|(_, entry)| entry);
        for entry in inline.chain([document]) {
            for list in ["valuesFiles", "files"].into_iter().filter_map(|field| entry.get(field)) {
                for path in list.get("replace").unwrap_or(list).items() {
                    self.add(path);
                }
            }
        }
    }

    /// Whatever is in the folder of a kustomization may be for that.
    pub fn add_folder_of(&mut self, file: &Arc<SourceFile>) {
        if KUSTOMIZATION_FILES.contains(&file.name.rsplit('/').next().unwrap_or_default()) {
            self.add(&Node::new(".".into(), &file.line_span(1)));
        }
    }

    /// A mistake in the path is reported when a cluster uses it.
    fn add(&mut self, path: &Node) {
        if let Ok(selection) = Selection::of(path) {
            self.0.insert(path.span.source.sibling(path.as_str().unwrap_or_default()), selection);
        }
    }

    pub fn has(&self, path: &str) -> bool {
        self.0.values().any(|selection| selection.has(path))
    }
}
