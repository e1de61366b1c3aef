//! The files among our documents that those name as sources. They were written for other tools.

use std::collections::BTreeSet;

use crate::base::paths::normal_path;
use crate::base::yaml::Node;

#[derive(Default)]
pub struct Claims {
    paths: BTreeSet<String>,
}

impl Claims {
    pub fn add_those_of(&mut self, document: &Node) {
        let inline = document.get("components").into_iter().flat_map(Node::entries).map(|(_, entry)| entry);
        for entry in inline.chain([document]) {
            let Some(list) = entry.get("valuesFiles") else { continue };
            for path in list.get("replace").unwrap_or(list).items() {
                self.paths.insert(normal_path(&path.span.source.sibling(path.as_str().unwrap_or_default())));
            }
        }
    }

    pub fn has(&self, path: &str) -> bool {
        self.paths.contains(path)
    }
}
