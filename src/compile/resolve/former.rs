//! Finds the fields of a component that inventory format 1 was compiled with other values of. Then a list replaced
//! those below it, a key left empty was a `null`, the catalog's overlays ranked among the project's,
//! values had no references, and no criterion was assumed.

use super::layers::{Entry, Layers};
use super::lists::{has_same_items, label};
use super::merge::{merge_fields, merge_whole};
use crate::base::words::join;
use crate::base::yaml::Node;
use crate::compile::rereading::Rereading;
use crate::language::{ComponentName, LIST_FIELDS, Overlay, ValuePath, references_in};

pub fn rereadings(layers: &Layers, name: &ComponentName) -> Vec<Rereading> {
    /// Fields that change no object.
    const WITHOUT_EFFECT: [&str; 6] = ["description", "accept", "requires", "ifPresent", "standalone", "allowSecrets"];
    let entries = layers.entries(name);
    let (then, now) = (merge_whole(&layers.former_entries(name)), merge_fields(&entries));
    let mut found = Vec::new();
    let mut note = |change: String, edit: String| found.push(Rereading { component: name.clone(), change, edit });
    for (keys, old) in then.leaves() {
        let is_edited_since = LIST_FIELDS.contains(&keys[0]) && entries.iter().any(|entry| edits(entry, keys[0]));
        let is_same_list =
            LIST_FIELDS.contains(&keys[0]) && has_same_items(keys[0], old.items(), now.items_of(keys[0]));
        let is_empty_mapping = old.to_value() == serde_json::json!({});
        if now.find(&keys) == Some(old)
            || WITHOUT_EFFECT.contains(&keys[0])
            || is_edited_since
            || is_same_list
            || is_empty_mapping
        {
            continue;
        }
        let (path, place) = (ValuePath::from_keys(&keys), &old.span);
        if old.is_left_empty() {
            note(format!("`{path}` is left empty, which no longer deletes it"), format!("write `null` at {place}"));
        } else if LIST_FIELDS.contains(&keys[0]) {
            let all = join(now.items_of(keys[0]).iter().map(label));
            note(
                format!("`{path}` adds up across layers, to: {all}"),
                format!("write `{path}: {{replace: [...]}}` around the list at {place}"),
            );
        } else {
            let change = format!("`{path}` comes from the project's overlay, which is now above the catalog's");
            note(change, format!("set `{path}` in the cluster as {place} has it"));
        }
    }
    for merge in now.items_of("patches").iter().filter_map(|patch| patch.get("merge")) {
        for (keys, empty) in merge.leaves().into_iter().filter(|(_, node): &(_, &Node)| node.is_left_empty()) {
            let change = format!("a patch leaves `{}` empty, which no longer deletes it", ValuePath::from_keys(&keys));
            note(change, format!("write `null` at {}", empty.span));
        }
    }
    for field in ["values", "patches"] {
        let text = then.get(field).map(|node| node.to_value().to_string()).unwrap_or_default();
        for reference in
            references_in(&text).iter().filter(|each| !each.is_escaped && each.path.starts_with("cluster."))
        {
            let path = reference.path;
            note(format!("`{{{{{path}}}}}` in `{field}` is filled in"), format!("write `\\{{{{{path}}}}}`"));
        }
    }
    found.extend(assumptions(layers, name));
    found
}

/// The assumed criteria for which an overlay tunes a component.
fn assumptions(layers: &Layers, component: &ComponentName) -> Vec<Rereading> {
    let project = layers.project;
    let mut found = Vec::new();
    for (name, value) in &layers.assumed {
        let tunes_it =
            |overlay: &Overlay| overlay.criteria.get(name) == Some(value) && overlay.components.contains_key(component);
        if project.overlays.values().any(|overlay| tunes_it(overlay)) {
            let others =
                project.criteria.get(name).into_iter().flat_map(|each| &each.values).filter(|each| *each != value);
            found.push(Rereading {
                component: component.clone(),
                change: format!("the cluster is taken to have the criterion `{name}: {value}`"),
                edit: format!("give it `{name}: {}`; if that is right, give it `{name}: {value}`", join(others)),
            });
        }
    }
    found
}

/// Whether an entry has `remove` or `replace` in place of a list.
fn edits(entry: &Entry, field: &str) -> bool {
    entry.node.get(field).is_some_and(|list| list.entries().next().is_some())
}
