//! Reads what a contract needs from a chart's files, without rendering them.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::base::diagnostic::Result;
use crate::base::source::Span;
use crate::base::yaml::{self, Node};
use crate::compile::helm::chart::ChartFiles;
use crate::kubernetes::{GroupKind, KubernetesVersion, VersionRange, apis, group_of};
use crate::language::ValuePath;

/// Returns the name and content of each template.
fn templates_of(files: &ChartFiles) -> impl Iterator<Item = (&String, Cow<'_, str>)> {
    let templates = files.iter().filter(|(name, _)| name.split('/').any(|part| part == "templates"));
    templates.map(|(name, bytes)| (name, String::from_utf8_lossy(bytes)))
}

pub fn names_kind(template: &str, kind: &str) -> bool {
    top_level(template, "kind: ").any(|named| named == kind)
}

/// Returns the value of a top-level field in each YAML document of a template.
fn top_level<'a>(template: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    template.lines().filter_map(move |line| line.strip_prefix(prefix)).map(str::trim)
}

/// Returns the kinds that the templates name literally.
/// Flipping booleans would miss a kind that a list or a string enables.
pub fn kinds_named(files: &ChartFiles, version: &KubernetesVersion) -> Vec<GroupKind> {
    let mut kinds = Vec::new();
    for (_, template) in templates_of(files) {
        for (api_version, kind) in top_level(&template, "apiVersion: ").zip(top_level(&template, "kind: ")) {
            let [api_version, kind] = [api_version, kind].map(|value| value.trim_matches(['"', '\'']));
            let is_literal = !api_version.contains('{') && !kind.contains('{');
            if is_literal && !apis::is_built_in_group(group_of(api_version)) {
                kinds.push(GroupKind::of(group_of(api_version), kind));
            }
        }
        let built_in = apis::served_by(version).filter(|api| names_kind(&template, api.kind.kind()));
        kinds.extend(built_in.map(|api| api.kind.clone()));
    }
    kinds
}

/// Returns the chart's `kubeVersion`. Other range forms, such as `1.30 - 1.34`, are left for the controller to check.
pub fn kube_version(files: &ChartFiles) -> Option<VersionRange> {
    let metadata = yaml::read_value("Chart.yaml", &String::from_utf8_lossy(files.get("Chart.yaml")?)).ok()?;
    VersionRange::parse(metadata["kubeVersion"].as_str().filter(|range| !range.contains(" - "))?)
}

/// Returns the chart's `values.yaml`, merged over those of its unpacked subcharts.
pub fn default_values(files: &ChartFiles, place: &Span) -> Result<Value> {
    let mut innermost_first: Vec<_> = files.iter().collect();
    innermost_first.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
    let mut merged = Node::empty(place);
    for (name, bytes) in innermost_first {
        let Some(keys) = name.strip_suffix("values.yaml").and_then(subchart_keys) else { continue };
        let values = yaml::read_value(name, &String::from_utf8_lossy(bytes))?;
        merged.set(&keys, Node::new(if values.is_object() { values } else { json!({}) }, place));
    }
    Ok(merged.to_value())
}

/// Returns `["a", "b"]` for the folder `charts/a/charts/b/`, and `None` for a folder that is not a chart.
fn subchart_keys(folder: &str) -> Option<Vec<&str>> {
    let parts: Vec<_> = folder.split_terminator('/').collect();
    let mut keys = Vec::new();
    for pair in parts.chunks(2) {
        let ["charts", name] = pair else { return None };
        keys.push(*name);
    }
    Some(keys)
}

/// Returns the booleans in `values` that could add or remove a hook, a CRD or a custom resource.
pub fn switches(files: &ChartFiles, values: &Node) -> BTreeMap<ValuePath, bool> {
    let conditions = conditions(files);
    let subcharts: BTreeSet<_> =
        files.keys().filter_map(|name| name.strip_prefix("charts/")?.split('/').next()).collect();
    let mut switches = BTreeMap::new();
    for (keys, node) in values.leaves() {
        let Some(value) = node.to_value().as_bool() else { continue };
        // A subchart's templates refer to its values without the subchart's name as a prefix.
        let own_keys = if keys.len() > 1 && subcharts.contains(keys[0]) { &keys[1..] } else { &keys[..] };
        let last_two = own_keys[own_keys.len().saturating_sub(2)..].join(".");
        if conditions.contains(&last_two) {
            switches.insert(ValuePath::from_keys(&keys), value);
        }
    }
    switches
}

/// Concatenates each `Chart.yaml` and every template condition that could enable an object that a contract lists.
fn conditions(files: &ChartFiles) -> String {
    let mut conditions = String::new();
    for (name, template) in templates_of(files) {
        if name.ends_with(".tpl") || may_matter_to_a_contract(&template) {
            // An indented condition controls a field, not an object.
            for line in template.lines().filter(|line| line.starts_with("{{")) {
                conditions.extend([line, " "]);
            }
        }
    }
    for (_, bytes) in files.iter().filter(|(name, _)| name.ends_with("Chart.yaml")) {
        conditions += &String::from_utf8_lossy(bytes);
    }
    conditions
}

fn may_matter_to_a_contract(template: &str) -> bool {
    let mut groups = top_level(template, "apiVersion: ").map(group_of);
    template.contains("helm.sh/hook")
        || apis::HOLD_DATA.iter().any(|kind| names_kind(template, kind))
        || groups.any(|group| group == "apiextensions.k8s.io" || !apis::is_built_in_group(group))
}
