//! Merges what the layers say about one component, and finds where they disagree.

use super::layers::{Entry, Rank, Said};
use super::{lists, scheduling};
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::source::Span;
use crate::base::yaml::{Content, Node};
use crate::compile::load::project::Loaded;
use crate::language::{ChartFacts, Cluster, ComponentName, LIST_FIELDS};

/// All fields of a component, from one or more entries.
pub fn merge_fields(entries: &[Entry]) -> Node {
    let mut merged = merge_nodes(entries, Node::without_empty_keys);
    for field in LIST_FIELDS {
        if let Some(list) = lists::add_up(field, entries) {
            merged.set(&[field], list);
        }
    }
    merged
}

/// As [`merge_fields`], except that every list and every empty key replaces what is below it.
pub fn merge_whole(entries: &[Entry]) -> Node {
    merge_nodes(entries, Node::clone)
}

fn merge_nodes(entries: &[Entry], prepare: fn(&Node) -> Node) -> Node {
    let mut merged = Node::empty(&entries[0].node.span);
    for entry in entries {
        // A chart moved between a repository and a path keeps nothing of its former address.
        if let (Some(chart), Some(upper)) = (merged.get_mut("chart"), &entry.spec.chart) {
            if upper.path.is_some() {
                *chart = Node::empty(&chart.span);
            } else if upper.repository.is_some() {
                chart.remove("path");
            }
        }
        merged.merge(&prepare(entry.node));
    }
    merged.remove("name");
    merged.remove("obstacles");
    merged
}

/// A component's values. The cluster's scheduling goes in just below the cluster's own entry.
pub fn merge_values(
    entries: &[Entry],
    facts: Option<&Loaded<ChartFacts>>,
    cluster: &Loaded<Cluster>,
    place: &Span,
) -> Node {
    let (below_cluster, of_cluster) = entries.split_at(entries.partition_point(|entry| entry.rank < Rank::Cluster));
    let mut values = Node::empty(place);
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

/// Warns if a disabled component is asked for above the layer that disables it.
pub fn warn_if_asked_for_later(name: &ComponentName, entries: &[Entry], report: &mut Report) {
    let Some(disabling) = entries.iter().rfind(|entry| entry.spec.enabled.is_some()) else { return };
    if let Some(asking) = entries.iter().rfind(|entry| entry.rank > disabling.rank && !entry.spec.if_present) {
        report.push(
            Diagnostic::warning(format!("`{name}` is left out, because an earlier layer disables it"))
                .at(&asking.node.span)
                .at(disabling.node.place(&["enabled"]))
                .hint("to have it, set `enabled: true`"),
        );
    }
}

/// Nothing orders the layers of one rank, so where they disagree a higher one has to decide.
/// `owner` follows the field's name in the message.
pub fn refuse_disagreements(owner: &str, layers: &[Said], report: &mut Report) {
    for (index, layer) in layers.iter().enumerate() {
        let mut found = Vec::new();
        for peer in layers[..index].iter().filter(|peer| peer.rank == layer.rank) {
            find_disagreements(peer.node, layer.node, &[], &mut found);
        }
        for Disagreement { path, first, second } in found {
            let decides = |other: &Said| other.node.find(&path).is_some_and(|node| !node.is_left_empty());
            if !layers.iter().any(|other| other.rank > layer.rank && decides(other)) {
                let message = format!("two equally specific overlays disagree on `{}`{owner}", path.join("."));
                let error = Diagnostic::error(message).at(first).at(second);
                report.push(error.hint("settle it in an overlay that matches both, or in the cluster"));
            }
        }
    }
}

struct Disagreement<'a> {
    path: Vec<&'a str>,
    first: &'a Span,
    second: &'a Span,
}

fn find_disagreements<'a>(first: &'a Node, second: &'a Node, path: &[&'a str], found: &mut Vec<Disagreement<'a>>) {
    /// Fields that say something about their own layer only.
    const NOT_MERGED: [&str; 5] = ["requires", "obstacles", "accept", "ifPresent", "description"];
    let (Content::Map(ours), Content::Map(theirs)) = (&first.content, &second.content) else {
        if first != second && !first.is_left_empty() && !second.is_left_empty() {
            found.push(Disagreement { path: path.to_vec(), first: &first.span, second: &second.span });
        }
        return;
    };
    for (key, value) in ours {
        if path.is_empty() && NOT_MERGED.contains(&key.as_str()) {
            continue;
        }
        if path.is_empty() && LIST_FIELDS.contains(&key.as_str()) {
            // Lists add up, unless both start afresh.
            if let (Some(one), Some(other)) = (value.get("replace"), second.find(&[key, "replace"])) {
                find_disagreements(one, other, &[key, "replace"], found);
            }
        } else if let Some(other) = theirs.get(key) {
            find_disagreements(value, other, &[path, &[key]].concat(), found);
        }
    }
}
