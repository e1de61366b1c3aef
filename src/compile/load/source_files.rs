//! Finds the files under `recipes/` and `overlays/` that are inputs for Helm or Kustomize, or plain manifests.

use std::sync::Arc;

use super::files::written_path;
use super::selection::Selection;
use crate::base::diagnostic::Report;
use crate::base::source::SourceFile;
use crate::base::yaml::Node;
use crate::compile::world::kustomize::KUSTOMIZATION_FILES;
use crate::language::{Kind, references_in};

/// A file, its aicr documents, and the problems found while reading them.
pub struct ReadFile {
    pub file: Arc<SourceFile>,
    pub documents: Vec<(Kind, Node)>,
    pub problems: Report,
}

/// Returns the paths that any document names in a list of files, and the folder of each kustomization.
pub fn source_files(files: &[ReadFile], settings: Option<&Node>) -> Vec<Selection> {
    let mut paths = Vec::new();
    for document in files.iter().flat_map(|read| &read.documents).map(|(_, node)| node).chain(settings) {
        let inline = document.get("components").into_iter().flat_map(Node::entries).map(|(_, entry)| entry);
        for entry in inline.chain([document]) {
            for list in
                ["valuesFiles", "varsFiles", "files", "policies"].into_iter().filter_map(|field| entry.get(field))
            {
                paths.extend(list.get("replace").unwrap_or(list).items().iter().map(as_glob));
            }
        }
    }
    for ReadFile { file, .. } in files {
        // Any file in the folder of a kustomization may belong to it.
        if KUSTOMIZATION_FILES.contains(&file.name.rsplit('/').next().unwrap_or_default()) {
            paths.push(Node::new(".".into(), &file.line_span(1)));
        }
    }
    // An invalid path is reported later, when a cluster uses it.
    paths.iter().filter_map(|path| Selection::of(path).ok()).collect()
}

/// Returns an entry's path, with a wildcard for each variable.
fn as_glob(entry: &Node) -> Node {
    let mut path = written_path(entry).to_owned();
    for reference in references_in(written_path(entry)).iter().rev() {
        path.replace_range(reference.range.clone(), "*");
    }
    Node::new(path.into(), &entry.span)
}
