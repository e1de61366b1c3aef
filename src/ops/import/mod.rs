//! Converts a resolved NVIDIA AICR recipe, once, into files of our language.

pub mod manifests;
pub mod values;

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::scaffold::NewFiles;
use crate::base::diagnostic::{Context, Diagnostic, Report, Result};
use crate::base::json::is_truthy;
use crate::base::paths::slashed;
use crate::base::yaml::{self, Content, Node};
use crate::host::files::read_source;
use crate::kubernetes::{KubernetesVersion, VersionRange, parse_version};
use crate::language::{ClusterName, is_label};

/// Assumed when the recipe allows it and none is given.
const USUAL_KUBERNETES: &str = "1.34";
const KUBERNETES_CONSTRAINT: &str = "K8s.server.version";

const RECIPE_FIELDS: [&str; 8] =
    ["kind", "apiVersion", "metadata", "criteria", "constraints", "componentRefs", "deploymentOrder", "validation"];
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

pub struct Import<'a> {
    pub recipe: &'a Path,
    /// The folder with `registry.yaml` and `components/`.
    pub data: &'a Path,
    pub name: &'a ClusterName,
    pub kubernetes: Option<&'a KubernetesVersion>,
}

/// A field's text as it was typed, unless it is absent or empty.
fn field(node: &Node, key: &str) -> Option<String> {
    let Content::Scalar { value, spelling } = &node.get(key)?.content else { return None };
    spelling.clone().or(value.as_str().map(str::to_owned)).filter(|text| !text.is_empty())
}

fn list<'n>(node: &'n Node, key: &str) -> &'n [Node] {
    node.get(key).map_or(&[], Node::items)
}

fn read_document(path: &Path, report: &mut Report) -> Result<Node> {
    let source = read_source(path, &slashed(path))?;
    let mut documents = yaml::read_nodes(&source, report)?.into_iter();
    let first = documents.next().unwrap_or_else(|| Node::empty(&source.line_span(1)));
    match documents.next() {
        Some(second) => {
            Diagnostic::error("only one document is expected here").at(&second.span).hint("split the file").into()
        }
        None => Ok(first),
    }
}

fn refuse_unknown_fields(node: &Node, known: &[&str], report: &mut Report) {
    for (key, value) in
        node.entries().filter(|(key, value)| !known.contains(&key.as_str()) && is_truthy(&value.to_value()))
    {
        let error = Diagnostic::error(format!("the field `{key}` cannot be carried over")).at(&value.span);
        report.push(error.hint("take it out of the recipe, and say what it did in the imported files"));
    }
}

impl Import<'_> {
    pub fn convert(&self, report: &mut Report) -> Result<NewFiles> {
        let recipe = read_document(self.recipe, report)?;
        let group = field(&recipe, "apiVersion").unwrap_or_default();
        if field(&recipe, "kind").as_deref() != Some("RecipeResult")
            || !(group == "aicr.nvidia.com/v1alpha1" || group.starts_with("aicr.run/"))
        {
            return Diagnostic::error("this is not a resolved recipe of NVIDIA AICR")
                .at(recipe.place(&["kind"]))
                .hint("expected `kind: RecipeResult` of aicr.nvidia.com/v1alpha1 or aicr.run, as its `recipe` command writes")
                .into();
        }
        refuse_unknown_fields(&recipe, &RECIPE_FIELDS, report);
        let registry = read_document(&self.data.join("registry.yaml"), report)?;
        let folder = format!("recipes/{}", self.name);
        let mut files = NewFiles::new();
        let mut components = Map::new();
        for reference in list(&recipe, "componentRefs") {
            let converted = self.component(reference, &registry, &folder, &mut files, report);
            for (name, spec) in report.keep(converted.map_err(|errors| errors.or_at(&reference.span))).into_iter() {
                if components.insert(name.clone(), spec).is_some() {
                    report.push(
                        Diagnostic::error(format!("`{name}` is listed twice")).at(&reference.span).hint("keep one"),
                    );
                }
            }
        }
        // NVIDIA AICR lets a component be disabled under those that list it.
        let disabled: Vec<Value> =
            components.iter().filter(|(_, spec)| spec["enabled"] == false).map(|(name, _)| json!(name)).collect();
        for needed in components.values_mut().filter_map(|spec| spec.get_mut("dependsOn")?.as_array_mut()) {
            needed.retain(|name| !disabled.contains(name));
        }

        let constraints: BTreeMap<_, _> = list(&recipe, "constraints")
            .iter()
            .filter_map(|each| field(each, "name").zip(field(each, "value")))
            .collect();
        let range = constraints
            .get(KUBERNETES_CONSTRAINT)
            .map(|text| VersionRange::parse(text).context(|| format!("`{text}` is not a version range")));
        let range = range.transpose().map_err(|errors| errors.or_at(recipe.place(&["constraints"])))?;
        report.checkpoint()?;
        let name = format!("imported-{}", self.name);
        let mut document = json!({"kind": "Recipe", "name": name, "description": "Imported from NVIDIA AICR"});
        range.iter().for_each(|range| document["requires"] = json!({"kubernetes": range}));
        document["components"] = components.into();
        files.insert(
            format!("{folder}/recipe.yaml"),
            format!("{}{}", provenance(&recipe, report), yaml::write(&document)),
        );
        let cluster = json!({"kind": "Cluster", "name": self.name, "recipe": name, "kubernetes": self.kubernetes(range.as_ref(), report)});
        files.insert(format!("{folder}/cluster.yaml"), yaml::write(&cluster));
        Ok(files)
    }

    fn kubernetes(&self, range: Option<&VersionRange>, report: &mut Report) -> String {
        if let Some(given) = self.kubernetes {
            return given.to_string();
        }
        let bounds = range.map(ToString::to_string).unwrap_or_default();
        let bounds =
            bounds.split(|c: char| !c.is_ascii_digit() && c != '.').filter(|part| parse_version(part).is_some());
        let guess = [USUAL_KUBERNETES]
            .into_iter()
            .chain(bounds)
            .find(|each| range.is_none_or(|range| range.allows(each)))
            .unwrap_or(USUAL_KUBERNETES);
        let warning = Diagnostic::warning(format!(
            "the recipe does not say which Kubernetes the cluster runs, so cluster.yaml says {guess}"
        ));
        report.push(warning.hint("correct it there, or pass `--kubernetes`"));
        guess.to_owned()
    }

    fn component(
        &self,
        reference: &Node,
        registry: &Node,
        folder: &str,
        files: &mut NewFiles,
        report: &mut Report,
    ) -> Result<(String, Value)> {
        let name = field(reference, "name")
            .filter(|name| is_label(name))
            .context(|| "a component needs a name of lower-case letters, digits and dashes".into())?;
        refuse_unknown_fields(reference, &COMPONENT_FIELDS, report);
        if let Some(other) = field(reference, "type").filter(|kind| kind != "Helm") {
            let error = Diagnostic::error(format!("`{name}` has the type {other}, which cannot be carried over"))
                .at(reference.place(&["type"]));
            return error
                .hint("take it out of the recipe, and add what it builds as `manifests` of a component")
                .into();
        }
        let entry = list(registry, "components").iter().find(|entry| field(entry, "name").as_ref() == Some(&name));
        let or_default = |key: &str, default: &str| {
            field(reference, key)
                .or_else(|| ["helm", "manifest"].iter().find_map(|section| field(entry?.get(section)?, default)))
        };
        let mut values = values::merged(self.data, &name, reference, entry, report)?;

        let mut spec = json!({"standalone": true});
        if values["enabled"] == false && reference.find(&["overrides", "enabled"]).is_some() {
            spec["enabled"] = false.into();
            values.as_object_mut().map(|values| values.shift_remove("enabled"));
        }
        or_default("namespace", "defaultNamespace")
            .into_iter()
            .for_each(|namespace| spec["namespace"] = namespace.into());
        let chart = or_default("chart", "defaultChart")
            .and_then(|chart| chart.rsplit('/').next().map(str::to_owned))
            .unwrap_or(name.clone());
        let version = or_default("version", "defaultVersion");
        if let Some(repository) = field(reference, "source") {
            let version = version.as_ref().context(|| format!("`{name}` has no version"))?;
            spec["chart"] = json!({"repository": repository, "name": chart, "version": version});
        }
        if !list(reference, "dependencyRefs").is_empty() {
            spec["dependsOn"] = list(reference, "dependencyRefs").iter().map(Node::to_value).collect();
        }
        let templates = list(reference, "manifestFiles");
        if !templates.is_empty() {
            let wrapped = manifests::wrap(self.data, templates, &chart, version.as_deref())?;
            files.extend(wrapped.into_iter().map(|(path, text)| (format!("{folder}/manifests/{name}/{path}"), text)));
            spec["manifestChart"] = format!("manifests/{name}").into();
        } else if spec.get("chart").is_none() {
            spec["manifests"] = json!([]);
        }
        spec["values"] = values;
        Ok((name, spec))
    }
}

/// A comment that keeps what shaped no manifest: the criteria, and the checks of NVIDIA AICR's validator.
fn provenance(recipe: &Node, report: &mut Report) -> String {
    let kept: Map<_, _> = ["criteria", "constraints", "validation"]
        .iter()
        .filter_map(|key| Some(((*key).to_owned(), recipe.get(key)?.to_value())))
        .collect();
    if kept.contains_key("validation")
        || list(recipe, "constraints").iter().any(|each| field(each, "name").as_deref() != Some(KUBERNETES_CONSTRAINT))
    {
        report.push(
            Diagnostic::warning(
                "`validation` and the `constraints` on nodes test a live cluster, which this tool does not do",
            )
            .hint("they are kept as a comment in recipe.yaml"),
        );
    }
    let lines: String = yaml::write(&kept).lines().map(|line| format!("#   {line}\n")).collect();
    format!(
        "# Imported from NVIDIA AICR. `standalone` keeps the catalog's values out.\n# Of the following, only the Kubernetes version is checked:\n{lines}"
    )
}

/// A file that the recipe names, which must lie in the data folder.
fn data_file(data: &Path, written: &Node) -> Result<std::path::PathBuf> {
    let relative = Path::new(written.as_str().unwrap_or_default());
    if relative.components().all(|part| matches!(part, std::path::Component::Normal(_) | std::path::Component::CurDir))
        && data.join(relative).is_file()
    {
        return Ok(data.join(relative));
    }
    Diagnostic::error(format!("{} has no file `{}`", data.display(), relative.display()))
        .at(&written.span)
        .hint("`--data` names the folder with registry.yaml")
        .into()
}
