//! The files among our documents that are there as sources. They were written for other tools.

use std::collections::BTreeMap;

use super::selection::Selection;
use crate::base::yaml::Node;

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
