//! Prepares each layer's entry for merging, by reading its values files and expanding its variables.

use serde_json::json;

use super::layers::Entry;
use super::variables::Variables;
use super::{lists, values_files};
use crate::base::diagnostic::{Report, Result};
use crate::base::source::Span;
use crate::base::yaml::Node;
use crate::compile::load::conform::{keep_version_digits, string_problem};
use crate::compile::world::ProjectFiles;
use crate::language::{NAME_FIELDS, ValuePath};

#[derive(Default)]
pub struct Filled {
    /// One node for each entry, in the same order.
    pub nodes: Vec<Node>,
    /// The keys that values files leave empty. Helm treats them as `null`, while aicr ignores them.
    pub empty_keys: Vec<(ValuePath, Span)>,
}

pub fn fill_entries(
    world: &dyn ProjectFiles,
    entries: &[Entry],
    variables: &Variables,
    report: &mut Report,
) -> Result<Filled> {
    let effective_files = lists::merge_list("valuesFiles", entries);
    let is_effective = |path: &&Node| effective_files.iter().flat_map(Node::items).any(|each| each.span == path.span);
    let mut filled = Filled::default();
    for (index, entry) in entries.iter().enumerate() {
        let mut node = entry.node.clone();
        let mut documents = Vec::new();
        for path in entry.node.get("valuesFiles").into_iter().flat_map(lists::added_by).filter(is_effective) {
            documents.extend(values_files::read(world, path, variables, report)?);
        }
        for (keys, leaf) in documents.iter().flat_map(Node::leaves).filter(|(_, leaf)| leaf.is_left_empty()) {
            filled.empty_keys.push((ValuePath::from_keys(&keys), leaf.span.clone()));
        }
        documents.extend(node.remove("values"));
        for mut document in documents {
            if document.leaves().iter().any(|(_, leaf)| leaf.is_left_empty()) {
                remove_empty_mappings(&mut document, &merged_values(&filled.nodes, &node));
            }
            let mut values = variables.fill(&document.without_empty_keys())?;
            keep_version_digits(&mut values, "", report);
            node.set(&["values"], values);
        }
        if let Some(patches) = node.get_mut("patches") {
            *patches = variables.fill(patches)?;
            keep_version_digits(patches, "", report);
        }
        if let Some(settings) = node.get_mut("argocd") {
            *settings = variables.fill_strings(settings)?;
        }
        // A name that a higher layer overrides may use a variable that this cluster lacks.
        for field in NAME_FIELDS
            .into_iter()
            .filter(|field| entries[index + 1..].iter().all(|upper| upper.node.get(field).is_none()))
        {
            let name = variables.fill_strings(&node.only(&[field]))?;
            if let Some(filled) = name.get(field)
                && let Some(problem) = string_problem(filled.as_str().unwrap_or_default(), &json!({"format": "label"}))
            {
                return problem.at(&filled.span).into();
            }
            node.merge(&name);
        }
        filled.nodes.push(node);
    }
    Ok(filled)
}

fn merged_values(lower_entries: &[Node], entry: &Node) -> Node {
    let mut merged = Node::empty(&entry.span);
    for values in lower_entries.iter().chain([entry]).filter_map(|each| each.get("values")) {
        merged.merge(values);
    }
    merged
}

/// Removes mappings that have only empty keys, so that they do not replace a `null` or another value in `below`.
fn remove_empty_mappings(values: &mut Node, below: &Node) {
    for (key, lower) in below.entries() {
        let Some(upper) = values.get_mut(key) else { continue };
        let leaves = upper.leaves();
        if !leaves.is_empty() && leaves.iter().all(|(_, leaf)| leaf.is_left_empty()) {
            values.remove(key);
        } else {
            remove_empty_mappings(upper, lower);
        }
    }
}
