//! Finds the layer that sets a version for a ring, and the layer to edit for another ring.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::draft::Draft;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::source::Span;
use crate::base::yaml::edit::Address;
use crate::base::yaml::write_on_one_line;
use crate::commands::survey::{Survey, Surveyed};
use crate::compile::load::project::{Loaded, Project};
use crate::compile::resolve::layers::Layers;
use crate::language::{Cluster, Overlay};

/// The clusters that have one value of a criterion.
pub struct Ring<'a> {
    pub key: &'a str,
    pub value: &'a str,
    pub clusters: Vec<&'a Surveyed>,
}

/// An overlay's `match`, as it is written.
pub type Conditions = BTreeMap<String, String>;

impl<'a> Ring<'a> {
    pub fn of(all: &'a Survey, criterion: &'a (String, String)) -> Result<Self> {
        let (key, value) = criterion;
        let clusters = Vec::from_iter(
            all.values().filter(|each| each.stack.cluster.has_criteria(std::slice::from_ref(criterion))),
        );
        if clusters.is_empty() {
            return Diagnostic::error(format!("no cluster has `{key}: {value}`"))
                .hint("`aicr list` shows their criteria")
                .into();
        }
        Ok(Self { key, value, clusters })
    }

    pub fn has(&self, cluster: &Cluster) -> bool {
        cluster.criteria.get(self.key).is_some_and(|value| value == self.value)
    }

    /// Returns the ring's clusters, starting with those that have the most in common with `other`.
    pub fn nearest_to(&self, other: &Cluster) -> Vec<&'a Surveyed> {
        let mut clusters = self.clusters.clone();
        clusters.sort_by_key(|each| {
            let own = &each.stack.cluster;
            let differing = other.criteria.iter().filter(|(key, value)| own.criteria.get(*key) != Some(value));
            differing.count() + usize::from(own.recipe != other.recipe)
        });
        clusters
    }

    /// Whether an overlay would apply to a cluster if the cluster were in this ring.
    pub fn would_apply(&self, project: &Project, overlay: &Loaded<Overlay>, cluster: &Loaded<Cluster>) -> bool {
        let mut node = cluster.node.clone();
        node.set(&["criteria", self.key], crate::base::yaml::Node::new(self.value.into(), &cluster.node.span));
        let Ok(moved) = Loaded::<Cluster>::from_node(node) else { return false };
        let layers = Layers::matching(project, &moved, &mut Report::default());
        layers.is_ok_and(|layers| layers.documents().any(|(_, node)| std::ptr::eq(node, &overlay.node)))
    }

    /// Returns the `match` of this ring's counterpart to another ring's overlay.
    pub fn conditions_like(&self, overlay: Option<&Loaded<Overlay>>) -> Conditions {
        let mut conditions =
            overlay.filter(|each| each.conditions.contains_key(self.key)).map(conditions_of).unwrap_or_default();
        conditions.insert(self.key.to_owned(), write_on_one_line(&self.value.into()));
        conditions
    }
}

fn conditions_of(overlay: &Loaded<Overlay>) -> Conditions {
    let written = overlay.node.get("match").into_iter().flat_map(|all| all.entries());
    written.map(|(key, node)| (key.clone(), write_on_one_line(&node.to_value()))).collect()
}

/// Returns the overlay that has a span under these keys.
pub fn overlay_at<'a>(project: &'a Project, keys: &[String], span: &Span) -> Option<&'a Loaded<Overlay>> {
    project
        .overlays
        .values()
        .map(|each| &**each)
        .find(|each| each.node.find(keys).is_some_and(|node| node.span == *span))
}

/// Sets a value in the project's overlay that has these conditions. A new overlay goes at the end of `file`.
pub fn set_in_overlay(
    project: &Project,
    draft: &mut Draft,
    (conditions, file): (&Conditions, &str),
    keys: &[String],
    value: &Value,
) -> Result<()> {
    let own = project.overlays.values().filter(|each| !each.is_built_in() && conditions_of(each) == *conditions);
    let depth_of = |overlay: &&std::sync::Arc<Loaded<Overlay>>| {
        (1..=keys.len()).filter(|depth| overlay.node.find(&keys[..*depth]).is_some()).count()
    };
    let is_of_component = keys[0] == "components";
    let Some(overlay) = own.max_by_key(depth_of) else {
        let mut entry = keys[1..].iter().rev().fold(value.clone(), |inner, key| json!({key: inner}));
        if is_of_component {
            entry[&keys[1]]["ifPresent"] = true.into();
        }
        let conditions =
            crate::base::words::join(conditions.iter().map(|(key, condition)| format!("{key}: {condition}")));
        let entry = write_on_one_line(&entry);
        let document =
            format!("kind: Overlay\nmatch: {{{conditions}}}\n{}:\n  {}\n", keys[0], &entry[1..entry.len() - 1]);
        let text = match draft.read(file)? {
            Some(text) if text.contains("\r\n") => {
                format!("{}\r\n---\r\n{}", text.trim_end(), document.replace('\n', "\r\n"))
            }
            Some(text) => format!("{}\n---\n{document}", text.trim_end()),
            None => document,
        };
        return draft.write(file, &text);
    };
    let address = Address { keys: keys.to_vec(), ..Address::in_document_of(&overlay.node.span, &[])? };
    draft.set(&address, value)?;
    // Without this, the overlay would add the component to each cluster that lacks it.
    if is_of_component && overlay.node.find(&keys[..2]).is_none() {
        draft.set(&Address { keys: [&keys[..2], &["ifPresent".to_owned()]].concat(), ..address }, &true.into())?;
    }
    Ok(())
}
