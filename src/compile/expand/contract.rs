//! Makes a chart's contract by rendering it once as linked, and once more for each switch
//! that could add or remove a hook, a CRD or a custom resource.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rayon::prelude::*;
use serde_json::{Value, json};

use super::render;
use crate::base::diagnostic::{Context, Report, Result};
use crate::base::json::{items, text};
use crate::base::source::SourceFile;
use crate::base::yaml::{self, Node};
use crate::compile::load::files::read_sibling;
use crate::compile::load::project::{Loaded, Project};
use crate::compile::resolve::link::pin;
use crate::compile::resolve::{self, Component, Overrides, Stack};
use crate::compile::template::reads::values_read;
use crate::compile::world::World;
use crate::compile::world::chart::ChartFiles;
use crate::compile::world::render::{RenderRequest, crds_folder};
use crate::kubernetes::apis::{self, CRD, RBAC};
use crate::kubernetes::{GroupKind, KubernetesVersion, Namespace, Object, Scope, group_of};
use crate::language::{
    ComponentDocument, Contract, CrdSummary, Delivery, HookSummary, ResourceSummary, Shipped, ValuePath,
};

/// Levels of a schema to record, counting `spec`.
const FIELD_DEPTH: usize = 2;
/// The version that a component is rendered for if no cluster of the project defines it.
const KUBERNETES: &str = "1.34";

/// The contract of a component's chart, at `version` if that is given. `name` may be the chart's.
pub fn for_component(
    project: &Project,
    name: &str,
    version: Option<&str>,
    world: &dyn World,
    report: &mut Report,
) -> Result<Contract> {
    let uses_chart = |each: &&Arc<Loaded<ComponentDocument>>| {
        each.spec.chart.as_ref().is_some_and(|chart| chart.name.as_deref() == Some(name))
    };
    let name = project
        .components
        .get(name)
        .or_else(|| project.components.values().find(uses_chart))
        .map_or(name, |each| each.name.as_str());
    let place = SourceFile::detached("aicr contract", name).line_span(1);
    let defining = project
        .clusters
        .values()
        .find(|cluster| !project.components.contains_key(name) && cluster.components.contains_key(name));
    let mut cluster = defining.map_or_else(
        || Node::new(json!({"name": "contract", "kubernetes": KUBERNETES}), &place),
        |cluster| cluster.node.clone(),
    );
    let chart = version.map_or(json!({}), |version| json!({"version": version}));
    cluster
        .merge(&Node::new(json!({"components": {name: {"enabled": true, "dependsOn": [], "chart": chart}}}), &place));
    let overrides = Overrides { charts: Some(Delivery::Rendered), set: Vec::new() };
    let stack = resolve::resolve(world, project, &Arc::new(Loaded::from_node(cluster)?), &overrides, report)?;
    generate(&stack, stack.component(name)?, world)
}

fn generate(stack: &Stack, component: &Component, world: &dyn World) -> Result<Contract> {
    let source = component.chart.as_ref().context(|| format!("`{}` has no chart", component.name))?;
    let chart_digest = world.open_chart(source, None)?;
    let files = world.chart_files(source)?;
    let mut values = component.values.clone();
    let mut templates = component.manifests.clone();
    let mut needed = BTreeSet::new();
    if let Some(facts) = &component.facts {
        pin(&facts.linked, &source.version, &facts.node.span, &mut values);
        for each in &facts.linked.replaces {
            templates.push(read_sibling(world, &facts.node.span.source, &each.manifest)?);
            needed.extend(each.when.iter().chain([&each.switch]).cloned());
        }
    }
    needed.extend(templates.iter().flat_map(|each| values_read(each, &source.version)));

    let defaults = default_values(&files)?;
    let mut effective = defaults.clone();
    json_patch::merge(&mut effective, &values.to_value());
    let pinned = component.facts.iter().flat_map(|facts| facts.linked.pins.keys()).collect::<BTreeSet<_>>();
    let switches: Vec<_> =
        switches(&files, &effective).into_iter().filter(|(path, _)| !pinned.contains(path)).collect();
    let render = |values: &Node| {
        let request = RenderRequest {
            chart: source.clone(),
            chart_digest: chart_digest.clone(),
            release: component.release.clone(),
            namespace: component.namespace.clone(),
            values: Arc::new(values.to_value()),
            kubernetes: stack.cluster.kubernetes.full(),
            apis: render::built_in_apis(&stack.cluster.kubernetes),
            is_repeat: false,
        };
        world.render_once(&request).map(|rendered| rendered.objects.clone())
    };
    let baseline = render(&values)?;
    // A switch that the chart refuses to render with cannot ship anything.
    let flipped = switches.par_iter().filter_map(|(path, value)| {
        let mut values = values.clone();
        values.merge(&Node::new(json!(!value), &values.span).nested(&path.keys()));
        Some(Variant { path, value: !value, objects: render(&values).ok()? })
    });
    let variants: Vec<_> = flipped.collect();

    let everything = || baseline.iter().chain(variants.iter().flat_map(|variant| &variant.objects));
    let mut contract = Contract {
        chart: source.name.clone(),
        version: source.version.clone(),
        workloads: baseline.iter().any(|object| !object.id.is(CRD)),
        crds: survey(&baseline, &variants, |object| {
            Some(CrdSummary { crd: object.body.crd.clone()?, folder: crds_folder(object).map(str::to_owned) })
        }),
        hooks: survey(&baseline, &variants, hook_summary),
        resources: survey(&baseline, &variants, |object| {
            let version = object.api_version.rsplit('/').next()?.to_owned();
            (apis::is_custom(&object.id.kind) || apis::HOLD_DATA.contains(&object.id.kind.as_str()))
                .then(|| ResourceSummary { kind: object.id.kind.clone(), version })
        }),
        injected: everything().filter_map(Object::injected).collect::<BTreeSet<_>>().into_iter().collect(),
        namespaces: everything()
            .filter_map(|object| object.id.namespace.clone().map(Namespace::new))
            .filter(|each| *each != component.namespace)
            .collect(),
        fields: field_outlines(&baseline, &templates),
        ..Contract::default()
    };
    let is_cluster_scoped = |kind: &GroupKind| match contract.crds.iter().find(|each| each.item.crd.kind == *kind) {
        Some(each) => each.item.crd.scope == Scope::Cluster,
        None => apis::scope_of(kind) != Some(Scope::Namespaced),
    };
    let named: Vec<_> =
        templates_of(&files).flat_map(|(_, body)| kinds_named(&body, &stack.cluster.kubernetes)).collect();
    contract.cluster_kinds =
        everything().map(|object| object.id.kind.clone()).chain(named).filter(is_cluster_scoped).collect();

    fn conditions<T>(all: &[Shipped<T>]) -> impl Iterator<Item = ValuePath> {
        all.iter().flat_map(|each| each.when.keys().chain(each.unless.keys())).cloned()
    }
    needed.extend(conditions(&contract.crds).chain(conditions(&contract.hooks)).chain(conditions(&contract.resources)));
    let mut recorded = Node::empty(&values.span);
    for path in needed {
        path.find(&defaults)
            .into_iter()
            .for_each(|value| recorded.merge(&Node::new(value.clone(), &values.span).nested(&path.keys())));
    }
    contract.defaults = recorded.entries().map(|(key, node)| (key.clone(), node.to_value())).collect();
    Ok(contract)
}

/// The file that holds a contract.
pub fn document(contract: &Contract) -> String {
    format!("# Generated by `aicr contract`. Do not edit.\nkind: Contract\n{}", yaml::write(contract))
}

struct Variant<'a> {
    path: &'a ValuePath,
    value: bool,
    objects: Vec<Object>,
}

/// What the baseline ships and which switches remove it, then what only a switch adds.
fn survey<T: PartialEq>(
    baseline: &[Object],
    variants: &[Variant],
    summarise: impl Fn(&Object) -> Option<T>,
) -> Vec<Shipped<T>> {
    let mut all: Vec<Shipped<T>> = Vec::new();
    let add = |all: &mut Vec<Shipped<T>>, item: T| {
        all.iter().position(|each| each.item == item).unwrap_or_else(|| {
            all.push(Shipped { item, when: BTreeMap::new(), unless: BTreeMap::new() });
            all.len() - 1
        })
    };
    for item in baseline.iter().filter_map(&summarise) {
        add(&mut all, item);
    }
    let always = all.len();
    for variant in variants {
        let present: BTreeSet<_> =
            variant.objects.iter().filter_map(&summarise).map(|item| add(&mut all, item)).collect();
        for (index, each) in all.iter_mut().enumerate() {
            match (index < always, present.contains(&index)) {
                (true, false) => each.unless.insert(variant.path.clone(), variant.value),
                (false, true) => each.when.insert(variant.path.clone(), variant.value),
                _ => None,
            };
        }
    }
    all
}

/// Hooks that do something or are something. Tests never run under a controller, and RBAC follows its Job.
fn hook_summary(object: &Object) -> Option<HookSummary> {
    let events = object
        .annotation("helm.sh/hook")
        .filter(|events| events.split(',').any(|event| !event.trim().starts_with("test")))?;
    let is_support = object.id.is("ServiceAccount") || object.id.kind.group() == RBAC;
    (!is_support).then(|| HookSummary {
        kind: object.id.kind.kind().to_owned(),
        name: object.id.name.clone(),
        events: events.to_owned(),
    })
}

fn templates_of(files: &ChartFiles) -> impl Iterator<Item = (&String, std::borrow::Cow<'_, str>)> {
    files
        .iter()
        .filter(|(name, _)| name.split('/').any(|part| part == "templates"))
        .map(|(name, bytes)| (name, String::from_utf8_lossy(bytes)))
}

/// The kinds that a template spells out, which a list or a text value may switch on as well as a boolean.
fn kinds_named(template: &str, version: &KubernetesVersion) -> Vec<GroupKind> {
    let field = |name: &'static str| {
        template
            .lines()
            .filter_map(move |line| line.strip_prefix(name))
            .map(|rest| rest.trim().trim_matches(['"', '\'']))
    };
    let pairs = field("apiVersion: ")
        .zip(field("kind: "))
        .filter(|(api_version, kind)| !api_version.contains('{') && !kind.contains('{'));
    let custom = pairs.filter(|(api_version, _)| !apis::is_built_in_group(group_of(api_version)));
    let built_in =
        apis::served_by(version).filter(|api| names_kind(template, api.kind.kind())).map(|api| api.kind.clone());
    custom.map(|(api_version, kind)| GroupKind::of(group_of(api_version), kind)).chain(built_in).collect()
}

fn names_kind(template: &str, kind: &str) -> bool {
    template.lines().any(|line| line.strip_prefix("kind: ").is_some_and(|rest| rest.trim() == kind))
}

/// The chart's `values.yaml` over those of its unpacked subcharts.
fn default_values(files: &ChartFiles) -> Result<Value> {
    let mut found: Vec<_> =
        files.iter().filter_map(|(name, bytes)| Some((name.strip_suffix("values.yaml")?, name, bytes))).collect();
    found.sort_by_key(|(folder, ..)| std::cmp::Reverse(folder.len()));
    let place = SourceFile::detached("values.yaml", "").line_span(1);
    let mut merged = Node::empty(&place);
    for (folder, name, bytes) in found {
        let parts: Vec<_> = folder.split_terminator('/').collect();
        let keys: Option<Vec<_>> = parts.chunks(2).map(|pair| pair.get(1).filter(|_| pair[0] == "charts")).collect();
        if let Some(keys) = keys {
            let values = yaml::read_value(name, &String::from_utf8_lossy(bytes))?;
            merged.merge(&Node::new(if values.is_object() { values } else { json!({}) }, &place).nested(&keys));
        }
    }
    Ok(merged.to_value())
}

/// The booleans that a condition in a telling template, a helper or a `Chart.yaml` mentions, with their values.
fn switches(files: &ChartFiles, values: &Value) -> BTreeMap<ValuePath, bool> {
    let is_telling = |name: &str, body: &str| {
        let groups = || {
            body.lines().filter_map(|line| line.strip_prefix("apiVersion: ")).map(|version| group_of(version.trim()))
        };
        name.ends_with(".tpl")
            || body.contains("helm.sh/hook")
            || apis::HOLD_DATA.iter().any(|kind| names_kind(body, kind))
            || groups().any(|group| group == "apiextensions.k8s.io" || !apis::is_built_in_group(group))
    };
    let mut conditions = String::new();
    for (_, body) in templates_of(files).filter(|(name, body)| is_telling(name, body)) {
        // An indented condition decides a field, not an object.
        conditions.extend(body.lines().filter(|line| line.starts_with("{{")).flat_map(|line| [line, " "]));
    }
    conditions.extend(
        files.iter().filter(|(name, _)| name.ends_with("Chart.yaml")).map(|(_, bytes)| String::from_utf8_lossy(bytes)),
    );
    let subcharts: BTreeSet<_> =
        files.keys().filter_map(|name| name.strip_prefix("charts/")?.split('/').next()).collect();
    let values = Node::new(values.clone(), &SourceFile::detached("values.yaml", "").line_span(1));
    let leaves = values.leaves().into_iter().filter_map(|(keys, node)| {
        let inner = if keys.len() > 1 && subcharts.contains(keys[0]) { &keys[1..] } else { &keys[..] };
        let tail = inner[inner.len().saturating_sub(2)..].join(".");
        node.to_value()
            .as_bool()
            .filter(|_| conditions.contains(&tail))
            .map(|value| (ValuePath::from_keys(&keys), value))
    });
    leaves.collect()
}

fn field_outlines(objects: &[Object], templates: &[Arc<SourceFile>]) -> BTreeMap<GroupKind, BTreeMap<String, String>> {
    fn visit(schema: &Value, path: &str, depth: usize, outline: &mut BTreeMap<String, String>) {
        let Some(fields) =
            schema["properties"].as_object().filter(|_| schema["x-kubernetes-preserve-unknown-fields"] != true)
        else {
            return;
        };
        outline.insert(path.to_owned(), fields.keys().map(String::as_str).collect::<Vec<_>>().join(" "));
        fields
            .iter()
            .filter(|_| depth > 1)
            .for_each(|(name, field)| visit(field, &format!("{path}.{name}"), depth - 1, outline));
    }
    let mut outlines = BTreeMap::new();
    for (object, crd) in objects.iter().filter_map(|object| Some((object, object.body.crd.as_ref()?))) {
        if templates.iter().any(|each| names_kind(&each.text, crd.kind.kind())) {
            let stored = items(&object.field("spec")["versions"])
                .iter()
                .filter(|each| crd.versions.first().is_some_and(|name| name == text(&each["name"])));
            for version in stored {
                visit(
                    &version["schema"]["openAPIV3Schema"]["properties"]["spec"],
                    "spec",
                    FIELD_DEPTH,
                    outlines.entry(crd.kind.clone()).or_default(),
                );
            }
        }
    }
    outlines
}
