//! Converts one entry of a resolved recipe's `componentRefs`, using the data folder.

use serde_json::{Value, json};

use super::upstream::{DataFolder, field};
use super::{manifests, values};
use crate::base::diagnostic::{Context, Diagnostic, Report, Result};
use crate::base::yaml::Node;
use crate::compile::catalog;
use crate::host::new_files::NewFiles;

/// NVIDIA AICR's bundler omits this component unless a flag asks for it.
const OPT_IN: &str = "dra-node-labeler";

pub struct Converted {
    /// The component's fields in the imported `Recipe`.
    pub spec: Value,
    /// The files of the component's manifest chart, by their path in the chart. Empty if it has none.
    pub chart_files: NewFiles,
}

pub fn convert_component(data: &DataFolder, name: &str, reference: &Node, report: &mut Report) -> Result<Converted> {
    require_helm(name, reference)?;
    let registered = data.registry_entry(name);
    let setting =
        |key: &str, default_key: &str| field(reference, key).or_else(|| registered_default(registered?, default_key));
    let mut values = values::merged(data, name, reference, report)?;

    let mut spec = json!({"standalone": true});
    for switch in ["enabled", "install"] {
        if reference.find(&["overrides", switch]).is_some()
            && values[switch] == false
            && let Some(values) = values.as_object_mut()
        {
            values.shift_remove(switch);
            spec["enabled"] = false.into();
        }
    }
    if name == OPT_IN {
        spec["enabled"] = false.into();
        let message = format!("`{name}` is disabled, because NVIDIA AICR's bundler omits it by default");
        report.push(Diagnostic::warning(message).hint("if your bundle includes it, import the bundle folder"));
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
    let templates = [reference.items_of("preManifestFiles"), reference.items_of("manifestFiles")].concat();
    let mut chart_files = manifests::templates(data, &templates)?;
    if needs_gke_quota(&data.recipe, registered) {
        chart_files.insert("templates/gke-quota.yaml".into(), catalog::file("overlays/gke-quota.yaml")?.text.clone());
    }
    if !chart_files.is_empty() {
        chart_files.insert("Chart.yaml".into(), manifests::chart_metadata(chart, version));
    }
    spec["values"] = values;
    Ok(Converted { spec, chart_files })
}

/// Whether NVIDIA AICR's bundler would add a GKE ResourceQuota, which is in none of the recipe's files.
fn needs_gke_quota(recipe: &Node, registered: Option<&Node>) -> bool {
    recipe.get("criteria").and_then(|criteria| field(criteria, "service")) == Some("gke")
        && registered.and_then(|entry| field(entry, "gkeCriticalPriority")) == Some("true")
}

fn require_helm(name: &str, reference: &Node) -> Result<()> {
    match field(reference, "type") {
        None | Some("Helm") => Ok(()),
        Some(other) => Diagnostic::error(format!("cannot import `{name}`: it has the type {other}, not Helm"))
            .at(reference.place(&["type"]))
            .hint("remove it from the recipe, import again, and add its objects to a component's `manifests`")
            .into(),
    }
}

fn registered_default<'a>(registered: &'a Node, key: &str) -> Option<&'a str> {
    ["helm", "manifest"].iter().find_map(|section| field(registered.get(section)?, key))
}
