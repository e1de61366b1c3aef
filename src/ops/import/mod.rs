//! `import`: converts a resolved NVIDIA AICR recipe, once, into files of our language.

mod component;
mod manifests;
mod upstream;
mod values;

use std::path::Path;

use serde_json::{Map, Value, json};

use super::workspace::Workspace;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::yaml::{self, Node};
use crate::host::new_files::{NewFiles, create_files};
use crate::kubernetes::{KubernetesVersion, VersionRange};
use crate::language::ClusterName;
use component::convert_component;
use upstream::{field, read_document, refuse_unknown_fields};

/// Assumed when the recipe allows it and none is given.
const USUAL_KUBERNETES: &str = "1.34";
const KUBERNETES_CONSTRAINT: &str = "K8s.server.version";

const RECIPE_FIELDS: [&str; 8] =
    ["kind", "apiVersion", "metadata", "criteria", "constraints", "componentRefs", "deploymentOrder", "validation"];

pub struct ImportOptions<'a> {
    pub recipe: &'a Path,
    /// The folder with `registry.yaml` and `components/`.
    pub data: &'a Path,
    /// The new cluster's name.
    pub name: &'a ClusterName,
    pub kubernetes: Option<&'a KubernetesVersion>,
}

/// Writes a Recipe and a Cluster under `recipes/NAME/`, and returns the paths of all new files.
pub fn import(workspace: &Workspace, options: &ImportOptions, report: &mut Report) -> Result<Vec<String>> {
    let name = options.name;
    if let Some(existing) = workspace.load(report)?.clusters.get(name) {
        let error = Diagnostic::error(format!("nothing was written, because the cluster `{name}` exists already"));
        return error.at(existing.node.place(&["name"])).hint("choose another `--name`").into();
    }
    let converted = convert(options, report)?;
    let files: NewFiles = converted.into_iter().map(|(path, text)| (format!("recipes/{name}/{path}"), text)).collect();
    create_files(&workspace.root, &files)?;
    Ok(files.into_keys().collect())
}

fn convert(options: &ImportOptions, report: &mut Report) -> Result<NewFiles> {
    let upstream = read_document(options.recipe, report)?;
    require_resolved_recipe(&upstream)?;
    refuse_unknown_fields(&upstream, &RECIPE_FIELDS, report);
    let registry = read_document(&options.data.join("registry.yaml"), report)?;
    let mut files = NewFiles::new();
    let components = convert_components(options.data, &upstream, &registry, &mut files, report);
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

fn require_resolved_recipe(document: &Node) -> Result<()> {
    let api_version = field(document, "apiVersion").unwrap_or_default();
    let is_known_api = api_version == "aicr.nvidia.com/v1alpha1" || api_version.starts_with("aicr.run/");
    if is_known_api && field(document, "kind") == Some("RecipeResult") {
        return Ok(());
    }
    Diagnostic::error("this is not a resolved recipe of NVIDIA AICR")
        .at(document.place(&["kind"]))
        .hint("expected `kind: RecipeResult` of aicr.nvidia.com/v1alpha1 or aicr.run, as its `recipe` command writes")
        .into()
}

fn convert_components(
    data: &Path,
    recipe: &Node,
    registry: &Node,
    files: &mut NewFiles,
    report: &mut Report,
) -> Map<String, Value> {
    let mut components = Map::new();
    for reference in recipe.items_of("componentRefs") {
        let converted = convert_component(data, reference, registry, report);
        let Some(converted) = report.keep(converted.map_err(|errors| errors.or_at(&reference.span))) else { continue };
        files.extend(converted.files);
        if components.insert(converted.name.clone(), converted.spec).is_some() {
            report.push(
                Diagnostic::error(format!("`{}` is listed twice", converted.name)).at(&reference.span).hint("keep one"),
            );
        }
    }
    // NVIDIA AICR lets a component be disabled under those that list it.
    let disabled: Vec<Value> =
        components.iter().filter(|(_, spec)| spec["enabled"] == false).map(|(name, _)| json!(name)).collect();
    for spec in components.values_mut() {
        if let Some(Value::Array(needed)) = spec.get_mut("dependsOn") {
            needed.retain(|name| !disabled.contains(name));
        }
    }
    components
}

fn kubernetes_range(recipe: &Node) -> Result<Option<VersionRange>> {
    let constraints = recipe.items_of("constraints").iter();
    let on_kubernetes = constraints.filter(|each| field(each, "name") == Some(KUBERNETES_CONSTRAINT));
    let Some(written) = on_kubernetes.rev().find_map(|each| field(each, "value")) else { return Ok(None) };
    match VersionRange::parse(written) {
        Some(range) => Ok(Some(range)),
        None => {
            Diagnostic::error(format!("`{written}` is not a version range")).at(recipe.place(&["constraints"])).into()
        }
    }
}

/// The usual version if the range allows it, and else one of the range's own bounds.
fn guess_kubernetes(range: Option<&VersionRange>, report: &mut Report) -> String {
    let mut guess = USUAL_KUBERNETES.to_owned();
    if let Some(range) = range.filter(|range| !range.allows(USUAL_KUBERNETES)) {
        let written = range.to_string();
        if let Some(bound) = written.split(|c: char| !c.is_ascii_digit() && c != '.').find(|part| range.allows(part)) {
            guess = bound.to_owned();
        }
    }
    let message = format!("the recipe does not say which Kubernetes the cluster runs, so cluster.yaml says {guess}");
    report.push(Diagnostic::warning(message).hint("correct it there, or pass `--kubernetes`"));
    guess
}

/// A comment that keeps what shaped no manifest: the criteria, and the checks of NVIDIA AICR's validator.
fn provenance(recipe: &Node, report: &mut Report) -> String {
    let mut kept = Map::new();
    for key in ["criteria", "constraints", "validation"] {
        if let Some(node) = recipe.get(key) {
            kept.insert(key.into(), node.to_value());
        }
    }
    let constrains_nodes =
        recipe.items_of("constraints").iter().any(|each| field(each, "name") != Some(KUBERNETES_CONSTRAINT));
    if constrains_nodes || kept.contains_key("validation") {
        let message = "`validation` and the `constraints` on nodes test a live cluster, which this tool does not do";
        report.push(Diagnostic::warning(message).hint("they are kept as a comment in recipe.yaml"));
    }
    let mut comment = String::from("# Imported from NVIDIA AICR. `standalone` keeps the catalog's values out.\n");
    comment += "# Of the following, only the Kubernetes version is checked:\n";
    for line in yaml::write(&kept).lines() {
        comment += &format!("#   {line}\n");
    }
    comment
}
