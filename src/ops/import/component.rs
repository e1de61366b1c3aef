//! Converts one entry of `componentRefs`.

use std::path::Path;

use serde_json::{Value, json};

use super::upstream::{field, refuse_unknown_fields};
use super::{manifests, values};
use crate::base::diagnostic::{Context, Diagnostic, Report, Result};
use crate::base::yaml::Node;
use crate::host::new_files::NewFiles;
use crate::language::is_label;

const COMPONENT_FIELDS: [&str; 10] = [
    "name",
    "namespace",
    "chart",
    "type",
    "source",
    "version",
    "valuesFile",
    "overrides",
    "dependencyRefs",
    "manifestFiles",
];

pub struct Converted {
    pub name: String,
    /// The component's fields in our language.
    pub spec: Value,
    /// Its manifest chart, if it has one, from the recipe's folder.
    pub files: NewFiles,
}

pub fn convert_component(data: &Path, reference: &Node, registry: &Node, report: &mut Report) -> Result<Converted> {
    let name = field(reference, "name").filter(|name| is_label(name));
    let name = name.context(|| "a component needs a name of lower-case letters, digits and dashes".into())?;
    refuse_unknown_fields(reference, &COMPONENT_FIELDS, report);
    require_helm(name, reference)?;
    let registered = registry.items_of("components").iter().find(|entry| field(entry, "name") == Some(name));
    let setting =
        |key: &str, default_key: &str| field(reference, key).or_else(|| registered_default(registered?, default_key));
    let mut values = values::merged(data, name, reference, registered, report)?;

    let mut spec = json!({"standalone": true});
    if reference.find(&["overrides", "enabled"]).is_some()
        && values["enabled"] == false
        && let Some(values) = values.as_object_mut()
    {
        values.shift_remove("enabled");
        spec["enabled"] = false.into();
    }
    if let Some(namespace) = setting("namespace", "defaultNamespace") {
        spec["namespace"] = namespace.into();
    }
    // A chart's name may have a repository alias in front.
    let chart = setting("chart", "defaultChart").and_then(|chart| chart.rsplit('/').next()).unwrap_or(name);
    let version = setting("version", "defaultVersion");
    if let Some(repository) = field(reference, "source") {
        let version = version.context(|| format!("`{name}` has no version"))?;
        spec["chart"] = json!({"repository": repository, "name": chart, "version": version});
    }
    let needed = reference.items_of("dependencyRefs");
    if !needed.is_empty() {
        spec["dependsOn"] = needed.iter().map(Node::to_value).collect();
    }
    let mut files = NewFiles::new();
    let templates = reference.items_of("manifestFiles");
    if !templates.is_empty() {
        for (path, text) in manifests::wrap(data, templates, chart, version)? {
            files.insert(format!("manifests/{name}/{path}"), text);
        }
        spec["manifestChart"] = format!("manifests/{name}").into();
    } else if spec.get("chart").is_none() {
        spec["manifests"] = json!([]);
    }
    spec["values"] = values;
    Ok(Converted { name: name.to_owned(), spec, files })
}

fn require_helm(name: &str, reference: &Node) -> Result<()> {
    match field(reference, "type") {
        None | Some("Helm") => Ok(()),
        Some(other) => Diagnostic::error(format!("`{name}` has the type {other}, which cannot be carried over"))
            .at(reference.place(&["type"]))
            .hint("take it out of the recipe, and add what it builds as `manifests` of a component")
            .into(),
    }
}

fn registered_default<'a>(registered: &'a Node, key: &str) -> Option<&'a str> {
    ["helm", "manifest"].iter().find_map(|section| field(registered.get(section)?, key))
}
