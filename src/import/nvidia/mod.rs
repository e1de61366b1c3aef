//! Converts an NVIDIA AICR bundle or resolved recipe into a `Recipe` and a `Cluster`.

mod bundle;
mod component;
mod credentials;
mod manifests;
mod upstream;
mod values;

use std::path::Path;

use serde_json::{Map, Value, json};

use super::request::DEFAULT_KUBERNETES;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::words::join;
use crate::base::yaml::{self, Node};
use crate::host::new_files::{NewFiles, create_files};
use crate::host::workspace::Workspace;
use crate::kubernetes::{KubernetesVersion, VersionRange};
use crate::language::{ClusterName, is_label};
use bundle::Bundle;
use component::{Converted, convert_component};
use upstream::{DataFolder, field, is_current, read_document, refuse_unknown_fields};

const KUBERNETES_CONSTRAINT: &str = "K8s.server.version";

const RECIPE_FIELDS: [&str; 5] = ["kind", "apiVersion", "metadata", "componentRefs", "deploymentOrder"];
/// Fields that do not affect the manifests, or whose effect is already part of a resolved recipe.
const RECORDS: [&str; 5] = ["criteria", "selectedProfile", "configuration", "constraints", "validation"];
const COMPONENT_FIELDS: [&str; 11] = [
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
    "preManifestFiles",
];
/// Only NVIDIA AICR's validator reads these fields of a component.
const CHECK_FIELDS: [&str; 4] = ["healthCheckAsserts", "healthCheckSkip", "expectedResources", "cleanup"];

pub struct NvidiaImport<'a> {
    /// A resolved recipe file, or a bundle folder.
    pub recipe: &'a Path,
    /// The folder that contains `registry.yaml` and `components/`. Not needed for a bundle.
    pub data: Option<&'a Path>,
    /// The new cluster's name.
    pub name: &'a ClusterName,
    pub kubernetes: Option<&'a KubernetesVersion>,
}

/// The source of the values and manifests.
enum Origin<'a> {
    Data(DataFolder<'a>),
    Bundle(Bundle<'a>),
}

/// Writes a Recipe and a Cluster under `recipes/NAME/`, and returns the paths of all new files.
pub fn import_nvidia(workspace: &Workspace, options: &NvidiaImport, report: &mut Report) -> Result<Vec<String>> {
    let name = options.name;
    if let Some(existing) = workspace.load(report)?.clusters.get(name) {
        let error = Diagnostic::error(format!("the cluster `{name}` already exists, so nothing was written"));
        return error.at(existing.node.place(&["name"])).hint("choose another `--name`").into();
    }
    let converted = convert(options, report)?;
    let files: NewFiles = converted.into_iter().map(|(path, text)| (format!("recipes/{name}/{path}"), text)).collect();
    create_files(&workspace.root, &files)?;
    Ok(files.into_keys().collect())
}

fn convert(options: &NvidiaImport, report: &mut Report) -> Result<NewFiles> {
    let (upstream, origin) = open(options, report)?;
    refuse_unknown_fields(&upstream, &[RECIPE_FIELDS, RECORDS].concat(), report);
    let mut files = NewFiles::new();
    let components = convert_components(&origin, &upstream, &mut files, report);
    let range = kubernetes_range(&upstream)?;
    report.checkpoint()?;

    let recipe_name = format!("imported-{}", options.name);
    let mut recipe = json!({"kind": "Recipe", "name": recipe_name, "description": "Imported from NVIDIA AICR"});
    if let Some(range) = &range {
        recipe["requires"] = json!({"kubernetes": range});
    }
    recipe["components"] = components.into();
    files.insert("recipe.yaml".into(), provenance(&upstream, report) + &yaml::write(&recipe));
    let kubernetes = match options.kubernetes {
        Some(given) => given.to_string(),
        None => guess_kubernetes(range.as_ref(), report),
    };
    let cluster = json!({"kind": "Cluster", "name": options.name, "recipe": recipe_name, "kubernetes": kubernetes});
    files.insert("cluster.yaml".into(), yaml::write(&cluster));
    Ok(files)
}

fn open<'a>(options: &NvidiaImport<'a>, report: &mut Report) -> Result<(Node, Origin<'a>)> {
    if options.recipe.is_dir() {
        let bundle = Bundle::open(options.recipe, report)?;
        let recipe = read_document(&options.recipe.join("recipe.yaml"), report)?;
        require_resolved_recipe(&recipe)?;
        let names: Vec<_> = recipe.items_of("componentRefs").iter().filter_map(|each| field(each, "name")).collect();
        bundle.refuse_releases_outside(&names, report);
        return Ok((recipe, Origin::Bundle(bundle)));
    }
    let recipe = read_document(options.recipe, report)?;
    require_resolved_recipe(&recipe)?;
    let Some(path) = options.data else {
        let error = Diagnostic::error("importing a recipe file needs `--data`, to find its values and manifests");
        return error.hint("pass `--data` with the folder that contains registry.yaml, or import a bundle").into();
    };
    if let Some(artifacts) = recipe.find(&["metadata", "artifacts"]) {
        let error = Diagnostic::error("cannot import the field `metadata.artifacts`").at(&artifacts.span);
        report.push(error.hint("create a bundle from this recipe, and import the bundle folder"));
    }
    if is_current(&recipe) {
        let message =
            "the recipe lacks some values that NVIDIA AICR's bundler adds, such as annotations that restart pods";
        report.push(Diagnostic::warning(message).hint("to take over a running cluster, import its bundle folder"));
    }
    let registry = read_document(&path.join("registry.yaml"), report)?;
    Ok((recipe.clone(), Origin::Data(DataFolder { path, registry, recipe })))
}

fn require_resolved_recipe(document: &Node) -> Result<()> {
    let api_version = field(document, "apiVersion").unwrap_or_default();
    let is_known_api = api_version == "aicr.nvidia.com/v1alpha1" || api_version.starts_with("aicr.run/");
    if is_known_api && field(document, "kind") == Some("RecipeResult") {
        return Ok(());
    }
    Diagnostic::error("this file is not a resolved NVIDIA AICR recipe")
        .at(document.place(&["kind"]))
        .hint("expected `kind: RecipeResult` (aicr.nvidia.com/v1alpha1 or aicr.run), from NVIDIA's `recipe` command")
        .into()
}

fn convert_components(origin: &Origin, recipe: &Node, files: &mut NewFiles, report: &mut Report) -> Map<String, Value> {
    let mut components = Map::new();
    for reference in recipe.items_of("componentRefs") {
        let Some(name) = field(reference, "name").filter(|name| is_label(name)) else {
            let error = Diagnostic::error("a component needs a name of lower-case letters, digits and dashes");
            report.push(error.at(&reference.span));
            continue;
        };
        let converted = convert_one(origin, name, reference, report).map_err(|errors| errors.or_at(&reference.span));
        let Some(Some(Converted { spec, chart_files })) = report.keep(converted) else { continue };
        files.extend(chart_files.into_iter().map(|(path, text)| (format!("manifests/{name}/{path}"), text)));
        if components.insert(name.to_owned(), spec).is_some() {
            let error = Diagnostic::error(format!("the component `{name}` is listed twice")).at(&reference.span);
            report.push(error.hint("remove one of the two entries from `componentRefs`"));
        }
    }
    // NVIDIA AICR allows a dependency on a disabled or skipped component. We do not, so drop such dependencies.
    let mut left_out = Vec::new();
    for name in recipe.items_of("componentRefs").iter().filter_map(|each| field(each, "name")) {
        if components.get(name).is_none_or(|spec| spec["enabled"] == false) {
            left_out.push(json!(name));
        }
    }
    for spec in components.values_mut() {
        if let Some(Value::Array(needed)) = spec.get_mut("dependsOn") {
            needed.retain(|name| !left_out.contains(name));
        }
    }
    components
}

/// Converts one entry of `componentRefs`. Returns `None` if the bundle has no release for the component.
fn convert_one(origin: &Origin, name: &str, reference: &Node, report: &mut Report) -> Result<Option<Converted>> {
    let converted = match origin {
        Origin::Bundle(bundle) => bundle.convert(name, report)?,
        Origin::Data(data) => {
            refuse_unknown_fields(reference, &[&COMPONENT_FIELDS[..], &CHECK_FIELDS].concat(), report);
            Some(convert_component(data, name, reference, report)?)
        }
    };
    let Some(Converted { mut spec, chart_files }) = converted else {
        report.push(Diagnostic::warning(format!("`{name}` is skipped: the bundle has no release for it")));
        return Ok(None);
    };
    credentials::remove_from_component(name, &mut spec, report);
    credentials::refuse_in_manifests(name, &chart_files, report);
    let needed = reference.items_of("dependencyRefs");
    if !needed.is_empty() {
        spec["dependsOn"] = needed.iter().map(Node::to_value).collect();
    }
    if !chart_files.is_empty() {
        spec["manifestChart"] = format!("manifests/{name}").into();
    } else if spec.get("chart").is_none() {
        spec["manifests"] = json!([]);
    }
    // `values` is long, so it goes last.
    if let Some(values) = spec.as_object_mut().and_then(|fields| fields.shift_remove("values")) {
        spec["values"] = values;
    }
    Ok(Some(Converted { spec, chart_files }))
}

fn kubernetes_range(recipe: &Node) -> Result<Option<VersionRange>> {
    let constraints = recipe.items_of("constraints").iter();
    let on_kubernetes = constraints.filter(|each| field(each, "name") == Some(KUBERNETES_CONSTRAINT));
    let Some(written) = on_kubernetes.rev().find_map(|each| field(each, "value")) else { return Ok(None) };
    let Some(range) = VersionRange::parse(written) else {
        let error = Diagnostic::error(format!("`{written}` is not a version range"));
        return error.at(recipe.place(&["constraints"])).into();
    };
    Ok(Some(range))
}

/// Returns the default Kubernetes version if the range allows it, or else one of the range's bounds.
fn guess_kubernetes(range: Option<&VersionRange>, report: &mut Report) -> String {
    let mut guess = DEFAULT_KUBERNETES.to_owned();
    if let Some(range) = range.filter(|range| !range.allows(DEFAULT_KUBERNETES)) {
        let written = range.to_string();
        if let Some(bound) = written.split(|c: char| !c.is_ascii_digit() && c != '.').find(|part| range.allows(part)) {
            guess = bound.to_owned();
        }
    }
    let message = format!("the cluster's Kubernetes version is unknown, so cluster.yaml says {guess}");
    report.push(Diagnostic::warning(message).hint("correct `kubernetes` in cluster.yaml, or pass `--kubernetes`"));
    guess
}

/// Returns the header comment of recipe.yaml, which records the criteria and checks that are not imported.
fn provenance(recipe: &Node, report: &mut Report) -> String {
    let mut kept = Map::new();
    for key in RECORDS {
        if let Some(node) = recipe.get(key).or(recipe.find(&["metadata", key])) {
            kept.insert(key.into(), node.to_value());
        }
    }
    let constrains_nodes =
        recipe.items_of("constraints").iter().any(|each| field(each, "name") != Some(KUBERNETES_CONSTRAINT));
    if constrains_nodes || kept.contains_key("validation") {
        let message = "`validation` and node `constraints` will not be checked, because they need a live cluster";
        report.push(Diagnostic::warning(message).hint("they are kept as a comment in recipe.yaml"));
    }
    let has_field = |key: &&str| recipe.items_of("componentRefs").iter().any(|each| each.get(key).is_some());
    let skipped = join(CHECK_FIELDS.into_iter().filter(has_field).map(|key| format!("`{key}`")));
    if !skipped.is_empty() {
        report.push(Diagnostic::warning(format!("skipped fields that only NVIDIA AICR's validator reads: {skipped}")));
    }
    let mut comment = String::from("# Imported from NVIDIA AICR. `standalone` keeps the catalog's values out.\n");
    comment += "# Of the following, only the Kubernetes version is checked:\n";
    for line in yaml::write(&credentials::hidden_in(kept.into())).lines() {
        comment += &format!("#   {line}\n");
    }
    comment
}
