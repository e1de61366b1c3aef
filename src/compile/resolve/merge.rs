//! Merges the layers' entries for one component.

use super::layers::{Entry, Rank};
use super::{lists, scheduling};
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::yaml::Node;
use crate::compile::load::project::Loaded;
use crate::language::{ChartDocument, Cluster, ComponentName, LIST_FIELDS};

/// Returns the merged fields of a component. `entries` must not be empty.
pub fn merge_fields(entries: &[Entry]) -> Node {
    let mut merged = Node::empty(&entries[0].node.span);
    for entry in entries {
        // A chart that moves between a repository and a local path keeps nothing of its former location.
        if let (Some(chart), Some(upper)) = (merged.get_mut("chart"), &entry.spec.chart) {
            if upper.path.is_some() {
                *chart = Node::empty(&chart.span);
            } else if upper.repository.is_some() {
                chart.remove("path");
            }
        }
        merged.merge(&entry.node.without_empty_keys());
    }
    merged.remove("name");
    merged.remove("obstacles");
    for field in LIST_FIELDS {
        if let Some(list) = lists::merge_list(field, entries) {
            merged.set(&[field], list);
        }
    }
    merged
}

/// Returns a component's merged values. The cluster's `scheduling` overrides all layers but the Cluster's own entry.
pub fn merge_values(entries: &[Entry], facts: Option<&Loaded<ChartDocument>>, cluster: &Loaded<Cluster>) -> Node {
    let (below_cluster, of_cluster) = entries.split_at(entries.partition_point(|entry| entry.rank < Rank::Cluster));
    let mut values = Node::empty(&entries[0].node.span);
    for layer in below_cluster.iter().filter_map(|entry| entry.node.get("values")) {
        values.merge(&layer.without_empty_keys());
    }
    if let Some(facts) = facts {
        scheduling::apply(cluster, facts, &mut values);
    }
    for layer in of_cluster.iter().filter_map(|entry| entry.node.get("values")) {
        values.merge(&layer.without_empty_keys());
    }
    values
}

/// Warns if a layer adds a component that a lower layer disables.
pub fn warn_if_added_after_disabling(name: &ComponentName, entries: &[Entry], report: &mut Report) {
    let Some(disabling) = entries.iter().rfind(|entry| entry.spec.enabled.is_some()) else { return };
    if let Some(adding) = entries.iter().rfind(|entry| entry.rank > disabling.rank && !entry.spec.if_present) {
        let warning = Diagnostic::warning(format!("`{name}` is left out, because a lower layer disables it"));
        let warning = warning.at(&adding.node.span).at(disabling.node.place(&["enabled"]));
        report.push(warning.hint("to deploy the component, set `enabled: true`"));
    }
}
