//! Merges a component's list fields, such as `manifests`, whose items accumulate across layers.

use super::layers::{Entry, Rank};
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::paths::normal_path;
use crate::base::yaml::{Content, Node};
use crate::compile::load::files::written_path;
use crate::compile::load::project::Project;
use crate::language::{ComponentName, LIST_FIELDS, PATH_LISTS};

/// Returns the merged list for `field`, or `None` if no entry sets it.
pub fn merge_list(field: &str, entries: &[Entry]) -> Option<Node> {
    let span = entries.iter().rev().find_map(|entry| entry.node.get(field))?.span.clone();
    let mut items: Vec<Node> = Vec::new();
    // Layers of equal rank have no order, so none of them removes what another adds.
    for peers in entries.chunk_by(|a, b| a.rank == b.rank) {
        let lists: Vec<_> = peers.iter().filter_map(|entry| entry.node.get(field)).collect();
        if lists.iter().any(|list| list.get("replace").is_some()) {
            items.clear();
        }
        for unwanted in lists.iter().flat_map(|list| list.items_of("remove")) {
            items.retain(|item| !removal_matches(field, unwanted, item));
        }
        for list in lists {
            let below = items.len();
            for item in added_by(list) {
                // Patches and values files apply in order, so a repeated item may be intended.
                if ["patches", "valuesFiles"].contains(&field)
                    || !items[..below].iter().any(|earlier| is_same(field, earlier, item))
                {
                    items.push(item.clone());
                }
            }
        }
    }
    Some(Node { content: Content::List(items), span })
}

pub fn added_by(list: &Node) -> &[Node] {
    list.get("replace").unwrap_or(list).items()
}

/// Returns the path of the file that an item names, relative to the project root.
pub fn path_of(item: &Node) -> String {
    let written = written_path(item);
    if written.contains("?ref=") { written.to_owned() } else { normal_path(&item.span.source.sibling(written)) }
}

fn is_same(field: &str, first: &Node, second: &Node) -> bool {
    if PATH_LISTS.contains(&field) { path_of(first) == path_of(second) } else { first == second }
}

/// Whether a `remove` entry matches an item: it is equal, names the same file, or has a subset of the item's fields.
fn removal_matches(field: &str, unwanted: &Node, item: &Node) -> bool {
    let has_its_fields = || unwanted.entries().all(|(key, value)| item.get(key) == Some(value));
    unwanted == item || is_same(field, unwanted, item) || (unwanted.entries().next().is_some() && has_its_fields())
}

/// Rejects `remove` entries that match no item. Except in a Cluster, items in layers for other clusters count too.
pub fn refuse_unmatched_removals(project: &Project, name: &ComponentName, entries: &[Entry], report: &mut Report) {
    for (index, entry) in entries.iter().enumerate() {
        for field in LIST_FIELDS {
            let Some(list) = entry.node.get(field).filter(|list| list.get("remove").is_some()) else { continue };
            if list.get("replace").is_some() {
                let error = Diagnostic::error("a list cannot have both `remove` and `replace`").at(&list.span);
                report.push(error.hint("delete `remove`, and leave the unwanted entries out of `replace`"));
            }
            let layers = match entry.rank {
                Rank::Cluster => entries[..index].iter().map(|below| below.node).collect(),
                _ => project.entries_for(name),
            };
            let known: Vec<_> = layers.iter().filter_map(|layer| layer.get(field)).flat_map(added_by).collect();
            for unwanted in list.items_of("remove") {
                if !known.iter().any(|item| removal_matches(field, unwanted, item)) {
                    let mut error = Diagnostic::unknown("entry", label(unwanted), known.iter().map(|item| label(item)));
                    error.message = format!("no lower layer has `{}` in the `{field}` of `{name}`", label(unwanted));
                    report.push(error.at(&unwanted.span));
                }
            }
        }
    }
}

fn label(item: &Node) -> &str {
    written_path(item.get("target").or(item.get("kind")).unwrap_or(item))
}

#[cfg(test)]
mod tests {

    use serde_json::json;

    use crate::testing::objects::manifest;
    use crate::testing::sandbox::Sandbox;

    /// The component `w` has `low.yaml`, and an overlay adds `middle.yaml`.
    fn project() -> Sandbox {
        let mut project = Sandbox::new().document("kind: Component, name: w, manifests: [low.yaml]");
        for name in ["low", "middle", "high"] {
            project = project.file(&format!("recipes/{name}.yaml"), &manifest("v1", "ConfigMap", name, "", ""));
        }
        project.document("kind: Overlay, components: {w: {manifests: [middle.yaml]}}")
    }

    fn deployed(project: &Sandbox) -> Vec<&'static str> {
        let plan = project.plan();
        ["low", "middle", "high"].into_iter().filter(|name| plan.has(&format!("ConfigMap/{name}"))).collect()
    }

    #[test]
    fn lists_add_up_unless_a_layer_removes_or_replaces() {
        for (list, expected) in [
            ("[high.yaml]", &["low", "middle", "high"][..]),
            ("[]", &["low", "middle"]),
            ("[../recipes/low.yaml]", &["low", "middle"]),
            ("{remove: [./low.yaml]}", &["middle"]),
            ("{replace: [high.yaml]}", &["high"]),
        ] {
            assert_eq!(deployed(&project().set("w", &format!("manifests: {list}"))), expected, "{list}");
        }
    }

    #[test]
    fn patches_apply_in_the_order_of_their_layers_and_are_removed_by_target() {
        let patch = |data: &str| format!("patches: [{{target: ConfigMap/low, merge: {{data: {{{data}}}}}}}]");
        let project = project().document(&format!("kind: Overlay, components: {{w: {{{}}}}}", patch("a: low, b: low")));
        assert_eq!(
            project.clone().set("w", &patch("b: high")).plan().object("ConfigMap/low")["data"],
            json!({"a": "low", "b": "high"})
        );
        let removed = project.set("w", "patches: {remove: [{target: ConfigMap/low}]}");
        assert!(removed.plan().object("ConfigMap/low")["data"].is_null());
    }

    #[test]
    fn a_removal_must_match_an_item() {
        project().set("w", "manifests: {remove: [lwo.yaml]}").assert_refused(&["no lower layer", "`low.yaml`?"]);
        let for_others = "kind: Overlay, match: {service: gke}, components: {w: {manifests: [high.yaml]}}";
        let project = project().document("kind: Overlay, components: {w: {manifests: {remove: [high.yaml]}}}");
        project.assert_refused(&["no lower layer"]);
        assert_eq!(deployed(&project.document(for_others)), ["low", "middle"]);
    }

    #[test]
    fn the_catalogs_manifests_and_the_projects_are_both_deployed() {
        let project = project().cluster("charts: linked, criteria: {service: gke, os: cos}");
        let plan = project.document("kind: Overlay, components: {gpu-operator: {manifests: [high.yaml]}}").plan();
        assert!(plan.has("ConfigMap/high"));
        assert!(plan.prepared.plan.objects().any(|(_, planned)| planned.object.id.is("ResourceQuota")));
    }
}
