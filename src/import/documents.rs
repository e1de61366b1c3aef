//! Writes the layers of an import as a Recipe, overlays, Clusters and the files that they name.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde_json::{Map, Value, json};

use super::factor::{OBJECTS, Scope, factor};
use super::importer::Importer;
use super::model::{OldCluster, as_label};
use super::values::leaves;
use crate::base::json::{entries, items, text};
use crate::base::paths::{join_path, relative_path};
use crate::base::yaml;
use crate::host::new_files::NewFiles;

/// More values or variables than this go into a file.
const MOST_INLINE: usize = 6;
/// A cluster with more lines of components than this gets an overlay for them.
const MOST_CLUSTER_LINES: usize = 6;
const FIELD_ORDER: [&str; 8] =
    ["ifPresent", "standalone", "chart", "namespace", "release", "kustomize", "files", "valuesFiles"];

pub fn files(importer: &Importer, clusters: &[OldCluster]) -> NewFiles {
    let (folder, mut layers) = (importer.folder(), factor(clusters));
    let mut writer = Writer { importer, files: NewFiles::new() };
    let all_text = json!(Vec::from_iter(layers.values())).to_string();
    let used_vars = Vec::from_iter(clusters.iter().map(|cluster| used_vars(cluster, &all_text)));
    let has_vars_files = used_vars.iter().any(|vars| vars.len() > MOST_INLINE);
    let mut recipe = json!({"kind": "Recipe", "name": importer.recipe});
    if has_vars_files {
        recipe["varsFiles"] = json!([{"path": "vars/{{cluster.name}}.yaml", "optional": true}]);
    }
    let mut top = vec![writer.layer(recipe, layers.remove(&Scope::All), &folder, "")];
    let own_layers = Vec::from_iter((0..clusters.len()).map(|index| layers.remove(&Scope::Cluster(index))));
    let is_selector =
        |name: &String| layers.keys().any(|scope| matches!(scope, Scope::Label(other, _) if other == name));
    let is_used = |name: &&String| is_selector(name) || all_text.contains(&format!("{{{{cluster.criteria.{name}}}}}"));
    let used_labels =
        BTreeSet::from_iter(clusters.iter().flat_map(|cluster| cluster.labels.keys()).filter(is_used).cloned());
    let (mut overlays, mut criteria) = (Vec::new(), BTreeMap::<String, BTreeSet<String>>::new());
    for (scope, fields) in layers {
        match scope {
            Scope::Component(name) => {
                let component = writer.component(&name, fields["components"][&name].clone(), &folder, "");
                top.push(yaml_of(&json!({"kind": "Component", "name": name})) + &yaml_of(&component));
            }
            Scope::Label(name, values) => {
                let suffix = as_label(&Vec::from_iter([&name].into_iter().chain(&values).cloned()).join("-"));
                let values = if values.len() == 1 { json!(values.first()) } else { json!(values) };
                overlays.push(writer.layer(writer.overlay(&name, values), Some(fields), "overlays", &suffix));
            }
            Scope::All | Scope::Cluster(_) => {}
        }
    }
    for ((cluster, mut own), vars) in clusters.iter().zip(own_layers).zip(used_vars) {
        let mut labels =
            BTreeMap::from_iter(cluster.labels.clone().into_iter().filter(|(name, _)| used_labels.contains(name)));
        overlays.extend(writer.move_to_overlay(clusters, cluster, own.as_mut(), &mut labels));
        let mut document = json!({"kind": "Cluster", "name": cluster.name, "recipe": importer.recipe, "criteria": labels, "vars": vars});
        if has_vars_files && !vars.is_empty() {
            writer.files.insert(format!("{folder}/vars/{}.yaml", cluster.name), yaml::write(&document["vars"].take()));
        }
        let document = writer.layer(document, own, "recipes/clusters", &cluster.name);
        writer.files.insert(format!("recipes/clusters/{}.yaml", cluster.name), document);
        for (name, value) in labels {
            criteria.entry(name).or_default().insert(value);
        }
    }
    top.extend(
        criteria.iter().map(|(name, values)| yaml_of(&json!({"kind": "Criterion", "name": name, "values": values}))),
    );
    writer.files.insert(format!("{folder}/recipe.yaml"), top.join("---\n"));
    if !overlays.is_empty() {
        writer.files.insert(format!("overlays/{}.yaml", importer.recipe), overlays.join("---\n"));
    }
    writer.files
}

fn used_vars(cluster: &OldCluster, all_text: &str) -> Map<String, Value> {
    let is_substituted =
        |name: &String| cluster.components.values().any(|component| component.substituted.contains(name));
    let used = cluster
        .vars
        .iter()
        .filter(|(name, _)| is_substituted(name) || all_text.contains(&format!("{{{{vars.{name}}}}}")));
    used.map(|(name, value)| (name.clone(), value.clone())).collect()
}

struct Writer<'a> {
    importer: &'a Importer<'a>,
    files: NewFiles,
}

impl Writer<'_> {
    fn overlay(&self, label: &str, values: Value) -> Value {
        let mut overlay = json!({"kind": "Overlay", "match": {label: values}});
        if !self.importer.project.clusters.is_empty() {
            overlay["match"]["recipe"] = json!(self.importer.recipe);
        }
        overlay
    }

    /// Moves a long list of a cluster's own settings into an overlay for a label that only this cluster has.
    fn move_to_overlay(
        &mut self,
        clusters: &[OldCluster],
        cluster: &OldCluster,
        own: Option<&mut Value>,
        labels: &mut BTreeMap<String, String>,
    ) -> Option<String> {
        let own = own?.as_object_mut()?;
        if entries(own.get("components")?).map(|(_, fields)| entries(fields).count().max(1)).sum::<usize>()
            <= MOST_CLUSTER_LINES
        {
            return None;
        }
        // Of two overlays, the one with more conditions wins, as the Cluster would have.
        let value = cluster.labels.get("environment").filter(|value| {
            clusters.iter().filter(|other| other.labels.get("environment") == Some(value)).count() == 1
        });
        let (name, value) = value.map_or(("cluster", &cluster.name), |value| ("environment", value));
        labels.insert(name.into(), value.clone());
        let overlay = json!({"kind": "Overlay", "match": {name: value, "recipe": self.importer.recipe}});
        Some(self.layer(
            overlay,
            Some(json!({"components": own.shift_remove("components")})),
            "overlays",
            &cluster.name,
        ))
    }

    /// Returns a document with a layer's fields. It is in `folder`, and the names of its new files end in `suffix`.
    fn layer(&mut self, mut document: Value, fields: Option<Value>, folder: &str, suffix: &str) -> String {
        let mut fields = fields.unwrap_or(json!({}));
        let components = fields["components"].take();
        json_patch::merge(&mut document, &fields);
        for (name, component) in entries(&components) {
            document["components"][name] = self.component(name, component.clone(), folder, suffix);
        }
        if let Some(all) = document.as_object_mut() {
            all.retain(|_, field| !field.is_null() && *field != json!({}));
        }
        yaml_of(&document)
    }

    fn component(&mut self, name: &str, component: Value, folder: &str, suffix: &str) -> Value {
        let Value::Object(mut fields) = component else { return component };
        let mut add_file = |fields: &mut Map<String, Value>, list: &str, kind: &str, content: String| {
            let path = format!("{}/{}/{name}.yaml", self.importer.folder(), join_path(kind, suffix));
            fields.insert(
                list.into(),
                items(fields.get(list).unwrap_or(&Value::Null)).iter().cloned().chain([json!(path)]).collect(),
            );
            self.files.insert(path, content);
        };
        if let Some(objects) = fields.shift_remove(OBJECTS) {
            add_file(
                &mut fields,
                "files",
                "manifests",
                Vec::from_iter(entries(&objects).map(|(_, object)| text(object))).join("---\n"),
            );
        }
        if let Some(values) =
            fields.get("values").map(yaml::write).filter(|written| written.lines().count() > MOST_INLINE)
        {
            fields.shift_remove("values");
            add_file(&mut fields, "valuesFiles", "values", values);
        }
        // Without a name, the last part of a registry's path would be the chart.
        if fields
            .get("chart")
            .is_some_and(|chart| chart["name"] == name && text(&chart["repository"]).starts_with("http"))
        {
            fields["chart"].as_object_mut().map(|chart| chart.shift_remove("name"));
        }
        let from_here = |path: &mut Value| {
            if !text(path).contains("?ref=") {
                *path = relative_path(Path::new(folder), Path::new(text(path))).into();
            }
        };
        for (field, value) in &mut fields {
            match (field.as_str(), value) {
                ("kustomize", path) => from_here(path),
                ("chart", chart) if chart["path"].is_string() => from_here(&mut chart["path"]),
                ("files" | "valuesFiles", Value::Array(paths)) => {
                    for entry in paths {
                        from_here(if entry.is_object() { &mut entry["path"] } else { entry });
                    }
                }
                _ => {}
            }
        }
        let mut sorted = Vec::from_iter(fields);
        sorted.sort_by_key(|(field, _)| {
            (field == "values", FIELD_ORDER.iter().position(|each| each == field).unwrap_or(FIELD_ORDER.len()))
        });
        Value::from_iter(sorted)
    }
}

/// Writes a document as a person would: each field or list item on one line if it is short enough.
fn yaml_of(document: &Value) -> String {
    let mut written = String::new();
    for (key, value) in entries(document) {
        let head = yaml::write_on_one_line(&json!(key));
        let is_small = key != "components" && leaves(value).len() <= MOST_INLINE;
        if is_small && let Some(line) = short_line(&json!({key: value})) {
            written += &format!("{}\n", &line[1..line.len() - 1]);
        } else if entries(value).next().is_some() {
            written += &format!("{head}:\n");
            for line in yaml_of(value).split_inclusive('\n') {
                written += &format!("{}{line}", if line == "\n" { "" } else { "  " });
            }
        } else if !items(value).is_empty() {
            written += &format!("{head}:\n");
            for item in items(value) {
                written += &short_line(item).map_or(yaml::write(&json!([item])), |line| format!("- {line}\n"));
            }
        } else {
            written += &yaml::write(&json!({key: value}));
        }
    }
    written
}

fn short_line(value: &Value) -> Option<String> {
    const LONGEST_LINE: usize = 120;
    let line = yaml::write_on_one_line(value);
    Some(line).filter(|line| line.len() <= LONGEST_LINE && !line.contains('\\') && line.is_ascii())
}
