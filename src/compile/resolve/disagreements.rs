//! Finds conflicts between layers of equal rank. They have no order, so a higher layer must set the field.

use std::borrow::Borrow;

use super::layers::{Entry, Rank};
use super::lists::{added_by, path_of};
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::source::Span;
use crate::base::yaml::{Content, Node};
use crate::language::{ComponentName, LIST_FIELDS, PATH_FIELDS};

struct Disagreement<'a> {
    path: Vec<&'a str>,
    first: &'a Span,
    second: &'a Span,
}

/// Reports the conflicts that no higher layer resolves. `owner` follows the field's name in the message.
pub fn refuse<N: Borrow<Node>>(owner: &str, layers: &[(Rank, N)], report: &mut Report) {
    for (index, (rank, layer)) in layers.iter().enumerate() {
        let mut found = Vec::new();
        for (_, peer) in layers[..index].iter().filter(|(peer_rank, _)| peer_rank == rank) {
            between_layers(peer.borrow(), layer.borrow(), &mut found);
        }
        for Disagreement { path, first, second } in found {
            let decides = |other: &Node| other.find(&path).is_some_and(|node| !node.is_left_empty());
            if !layers.iter().any(|(other_rank, other)| other_rank > rank && decides(other.borrow())) {
                let message = format!("two equally specific overlays disagree on `{}`{owner}", path.join("."));
                let error = Diagnostic::error(message).at(first).at(second);
                report.push(
                    error.hint("set the field in the Cluster, or in an overlay that matches the criteria of both"),
                );
            }
        }
    }
}

/// Reports conflicts on `enabled` only, since the other fields of a disabled component do not matter.
pub fn refuse_about_enabling(name: &ComponentName, entries: &[Entry], report: &mut Report) {
    let mut switches = Vec::new();
    for entry in entries {
        if let Some(switch) = entry.node.get("enabled") {
            switches.push((entry.rank, switch.clone().nested(&["enabled"])));
        }
    }
    refuse(&format!(" of `{name}`"), &switches, report);
}

fn between_layers<'a>(first: &'a Node, second: &'a Node, found: &mut Vec<Disagreement<'a>>) {
    /// Fields that describe only their own layer.
    const NOT_MERGED: [&str; 5] = ["requires", "obstacles", "accept", "ifPresent", "description"];
    for (key, ours) in first.entries().filter(|(key, _)| !NOT_MERGED.contains(&key.as_str())) {
        let Some(theirs) = second.get(key) else { continue };
        if !LIST_FIELDS.contains(&key.as_str()) {
            between_values(ours, theirs, &[key], found);
        } else if let (Some(one), Some(other)) = (ours.get("replace"), theirs.get("replace")) {
            // Lists accumulate, so they conflict only if both use `replace`.
            between_values(one, other, &[key, "replace"], found);
        } else if key == "patches" {
            between_patches(added_by(ours), added_by(theirs), found);
        }
    }
    let is_standalone = |layer: &Node| layer.get("standalone").is_some_and(|flag| flag.to_value() == true);
    let sets_a_field = |layer: &Node| layer.entries().any(|(key, _)| !NOT_MERGED.contains(&key.as_str()));
    if is_standalone(first) != is_standalone(second) && sets_a_field(first) && sets_a_field(second) {
        found.push(Disagreement { path: vec!["standalone"], first: &first.span, second: &second.span });
    }
}

fn between_values<'a>(first: &'a Node, second: &'a Node, path: &[&'a str], found: &mut Vec<Disagreement<'a>>) {
    let (Content::Map(ours), Content::Map(theirs)) = (&first.content, &second.content) else {
        let differs = if PATH_FIELDS.contains(&path) { path_of(first) != path_of(second) } else { first != second };
        if differs && !first.is_left_empty() && !second.is_left_empty() {
            found.push(Disagreement { path: path.to_vec(), first: &first.span, second: &second.span });
        }
        return;
    };
    for (key, value) in ours {
        if let Some(other) = theirs.get(key) {
            between_values(value, other, &[path, &[key]].concat(), found);
        }
    }
}

/// Finds patches with the same `target` that set a field differently. Lists in two `strategic` patches may merge.
fn between_patches<'a>(ours: &'a [Node], theirs: &'a [Node], found: &mut Vec<Disagreement<'a>>) {
    let fields_of = |patch: &'a Node| patch.get("merge").or(patch.get("strategic"));
    for one in ours {
        for other in theirs.iter().filter(|other| other.get("target") == one.get("target")) {
            let (Some(first), Some(second)) = (fields_of(one), fields_of(other)) else { continue };
            let mut fields = Vec::new();
            between_values(first, second, &["patches"], &mut fields);
            let merges_lists = one.get("strategic").is_some() && other.get("strategic").is_some();
            for field in fields {
                let is_list = first.find(&field.path[1..]).is_some_and(|value| !value.items().is_empty());
                if !(merges_lists && is_list) {
                    found.push(Disagreement { path: vec!["patches"], ..field });
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {

    use crate::testing::objects::CONFIG_MAP;
    use crate::testing::sandbox::Sandbox;

    fn with_peers(first: &str, second: &str) -> Sandbox {
        let overlay = |criterion: &str, fields: &str| format!("kind: Overlay\nmatch: {{{criterion}}}\n{fields}\n");
        Sandbox::new()
            .file("recipes/objects.yaml", CONFIG_MAP)
            .document("kind: Component, name: w, manifests: [objects.yaml]")
            .set("w", "")
            .cluster("criteria: {service: eks, os: ubuntu}")
            .file("overlays/a/site.yaml", &overlay("service: eks", first))
            .file("overlays/b/site.yaml", &overlay("os: ubuntu", second))
    }

    #[test]
    fn file_names_do_not_resolve_conflicts() {
        let patch = |value: &str| format!("patches: [{{target: ConfigMap, merge: {{data: {{{value}}}}}}}]");
        let of_component = |fields: &str| format!("components: {{w: {{{fields}}}}}");
        for (one, other, field) in [
            ("enabled: true".to_owned(), "enabled: false".to_owned(), "enabled"),
            (patch("a: one"), patch("a: other"), "patches"),
            ("values: {a: 1}".to_owned(), "standalone: true, manifests: []".to_owned(), "standalone"),
            ("manifestChart: ./chart".to_owned(), "manifestChart: ./chart".to_owned(), "manifestChart"),
        ] {
            for (first, second) in [(&one, &other), (&other, &one)] {
                let project = with_peers(&of_component(first), &of_component(second));
                project.assert_refused(&[&format!("disagree on `{field}` of `w`")]);
            }
        }
        let project = with_peers(&of_component(&patch("a: one")), &of_component(&patch("b: other")));
        assert_eq!(project.plan().object("ConfigMap/settings")["data"]["b"], "other");
    }

    #[test]
    fn file_names_do_not_resolve_conflicting_assumed_criteria() {
        let zone = "kind: Criterion, name: zone, values: [east, west]";
        let project = with_peers("assumes: {zone: east}", "assumes: {zone: west}").document(zone);
        project.assert_refused(&["assume different values of `zone`"]);
        project.cluster("criteria: {zone: east}").plan();
    }
}
