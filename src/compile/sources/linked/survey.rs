//! Generates a chart's `Contract`. Renders the chart once with its linked values, and once more for each switch:
//! a boolean value that could add or remove a hook, a CRD or a custom resource.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rayon::prelude::*;
use serde_json::{Map, Value, json};

use super::{chart_text, values};
use crate::base::diagnostic::{Context, Result};
use crate::base::json::items;
use crate::base::source::{SourceFile, Span};
use crate::base::yaml::Node;
use crate::compile::helm::Helm;
use crate::compile::helm::chart::Chart;
use crate::compile::helm::numbers::printed_keys;
use crate::compile::helm::render::{RenderRequest, Rendered, crds_folder, unless_refused};
use crate::compile::helm::renderer::built_in_apis;
use crate::compile::load::files::read_sibling;
use crate::compile::resolve::Resolved;
use crate::compile::sources::rendered_chart::render_job;
use crate::compile::sources::template::reads::values_read;
use crate::compile::world::World;
use crate::kubernetes::apis::{self, CRD};
use crate::kubernetes::schema::FieldNames;
use crate::kubernetes::state::keeps_state;
use crate::kubernetes::{GroupKind, KubernetesVersion, Namespace, Object, Scope};
use crate::language::{Contract, CrdSummary, HookSummary, ResourceSummary, Shipped, ValuePath};

/// How many levels of a CRD schema to record, counting `spec`.
const FIELD_DEPTH: usize = 2;
/// Client-side apply copies an object into an annotation, and annotations are limited to 256 KiB in total.
const LARGEST_SMALL_CRD: usize = 200_000;

/// `templates` are the component's own manifests, which may use the chart's CRDs and values.
pub fn make_contract(
    world: &dyn World,
    component: &Resolved,
    mut templates: Vec<Arc<SourceFile>>,
    kubernetes: &KubernetesVersion,
) -> Result<Contract> {
    let chart = component.chart.as_ref().context(|| format!("`{}` has no chart", component.name))?;
    let files = world.chart_files(chart)?;
    let mut values = component.values.clone();
    let mut needed_defaults = BTreeSet::new();
    if let Some(facts) = &component.facts {
        values::pin(&facts.linked, &chart.version, &facts.node.span, &mut values);
        for section in facts.disruptive.iter().flat_map(|each| &each.sections).filter(|each| each.kind.is_none()) {
            needed_defaults.extend(section.unless.iter().chain([&section.path]).cloned());
        }
        for replacement in &facts.linked.replaces {
            templates.push(read_sibling(world, &facts.node.span.source, &replacement.manifest)?);
            needed_defaults.extend(replacement.when.iter().chain([&replacement.switch]).cloned());
        }
    }
    needed_defaults.extend(templates.iter().flat_map(|file| values_read(file, &chart.version)));

    let defaults = chart_text::default_values(&files, &values.span)?;
    let mut effective = defaults.clone();
    json_patch::merge(&mut effective, &values.to_value());
    let mut switches = chart_text::switches(&files, &Node::new(effective, &values.span));
    if let Some(facts) = &component.facts {
        switches.retain(|path, _| !facts.linked.pins.contains_key(path));
    }
    let job = render_job(component, chart, values.to_value());
    let request = job.request(world.open_chart(chart, None)?, kubernetes, Arc::new(built_in_apis(kubernetes)));
    let survey = Survey::run(world, &request, &values, switches)?;

    let mut contract = survey.contract(chart, &component.namespace);
    contract.kube_version = chart_text::kube_version(&files);
    contract.fields = field_names(&survey.usual.objects, &templates);
    let shipped_kinds = survey.all_objects().map(|object| object.id.kind.clone());
    let all_kinds = shipped_kinds.chain(chart_text::kinds_named(&files, kubernetes));
    contract.cluster_kinds = all_kinds.filter(|kind| may_be_cluster_scoped(&contract, kind)).collect();
    needed_defaults.extend(
        switches_of(&contract.crds).chain(switches_of(&contract.hooks)).chain(switches_of(&contract.resources)),
    );
    needed_defaults.extend(switches_of(&contract.injected));
    contract.printed_keys = printed_keys(&files);
    contract.value_keys = world.chart_analysis(chart)?.key_names();
    contract.defaults = pick(&defaults, &needed_defaults, &values.span);
    Ok(contract)
}

/// All the renders that one contract is generated from.
struct Survey {
    usual: Arc<Rendered>,
    variants: Vec<Variant>,
}

/// A render with one switch flipped.
struct Variant {
    path: ValuePath,
    value: bool,
    rendered: Arc<Rendered>,
}

impl Survey {
    fn run(
        helm: &dyn Helm,
        request: &RenderRequest,
        values: &Node,
        switches: BTreeMap<ValuePath, bool>,
    ) -> Result<Self> {
        let usual = helm.render(request)?;
        let flip = |(path, usual_value): (ValuePath, bool)| {
            let mut flipped = values.clone();
            flipped.set(&path.keys(), Node::new(json!(!usual_value), &values.span));
            // If the chart fails to render with a switch flipped, that switch cannot add any object.
            let rendered = helm.render(&RenderRequest { values: Arc::new(flipped.to_value()), ..request.clone() });
            Ok(unless_refused(rendered)?.map(|rendered| Variant { path, value: !usual_value, rendered }))
        };
        let variants: Vec<_> = switches.into_par_iter().map(flip).collect::<Result<_>>()?;
        Ok(Self { usual, variants: variants.into_iter().flatten().collect() })
    }

    fn all_objects(&self) -> impl Iterator<Item = &Object> {
        self.usual.objects.iter().chain(self.variants.iter().flat_map(|variant| &variant.rendered.objects))
    }

    fn contract(&self, chart: &Chart, own_namespace: &Namespace) -> Contract {
        let mut injected = self.shipped(Object::injected);
        injected.sort_by(|first, second| first.item.cmp(&second.item));
        let namespaces = self.all_objects().filter_map(|object| object.id.namespace.clone().map(Namespace::new));
        let crd_sizes = self.all_objects().filter(|object| object.id.is(CRD)).map(|crd| crd.body.json().len());
        Contract {
            chart: chart.name.clone(),
            version: chart.version.clone(),
            workloads: self.usual.objects.iter().any(|object| !object.id.is(CRD)),
            crds: self.shipped(crd_summary),
            small_crds: crd_sizes.max().is_some_and(|size| size < LARGEST_SMALL_CRD),
            hooks: self.shipped(hook_summary),
            resources: self.shipped(resource_summary),
            injected,
            stateless: !self.all_objects().any(keeps_state),
            namespaces: namespaces.filter(|namespace| namespace != own_namespace).collect(),
            ..Contract::default()
        }
    }

    /// Returns the items of the usual render, each with the switches that remove it.
    /// Then come the items that only a switch adds.
    fn shipped<T: Clone + PartialEq>(&self, summarise: fn(&Object) -> Option<T>) -> Vec<Shipped<T>> {
        let summaries = |rendered: &Rendered| rendered.objects.iter().filter_map(summarise).collect::<Vec<T>>();
        let usual = summaries(&self.usual);
        let mut all = Vec::new();
        add_missing(&mut all, &usual);
        for Variant { path, value, rendered } in &self.variants {
            let present = summaries(rendered);
            add_missing(&mut all, &present);
            for each in &mut all {
                let (is_usual, is_present) = (usual.contains(&each.item), present.contains(&each.item));
                if is_usual && !is_present {
                    each.unless.insert(path.clone(), *value);
                } else if is_present && !is_usual {
                    each.when.insert(path.clone(), *value);
                }
            }
        }
        all
    }
}

fn add_missing<T: Clone + PartialEq>(all: &mut Vec<Shipped<T>>, summaries: &[T]) {
    for item in summaries {
        if all.iter().all(|each| each.item != *item) {
            all.push(Shipped { item: item.clone(), when: BTreeMap::new(), unless: BTreeMap::new() });
        }
    }
}

fn crd_summary(object: &Object) -> Option<CrdSummary> {
    Some(CrdSummary { folder: crds_folder(object).map(str::to_owned), ..CrdSummary::of(object)? })
}

/// Skips test hooks, which a controller never runs, and RBAC hooks, which only serve a hook Job.
fn hook_summary(object: &Object) -> Option<HookSummary> {
    let events = object.annotation("helm.sh/hook")?;
    if object.is_rbac() || events.split(',').all(|event| event.trim().starts_with("test")) {
        return None;
    }
    Some(HookSummary {
        kind: object.id.kind.kind().to_owned(),
        name: object.id.name.clone(),
        events: events.to_owned(),
    })
}

fn resource_summary(object: &Object) -> Option<ResourceSummary> {
    let kind = &object.id.kind;
    if !apis::is_custom(kind) && !apis::holds_data(kind) {
        return None;
    }
    Some(ResourceSummary { kind: kind.clone(), version: object.version().to_owned(), name: object.id.name.clone() })
}

fn may_be_cluster_scoped(contract: &Contract, kind: &GroupKind) -> bool {
    match contract.crds.iter().find(|each| each.item.crd.kind == *kind) {
        Some(each) => each.item.crd.scope == Scope::Cluster,
        None => apis::scope_of(kind) != Some(Scope::Namespaced),
    }
}

fn switches_of<T>(all: &[Shipped<T>]) -> impl Iterator<Item = ValuePath> {
    all.iter().flat_map(|each| each.when.keys().chain(each.unless.keys())).cloned()
}

/// Returns only the values at `paths`.
fn pick(values: &Value, paths: &BTreeSet<ValuePath>, place: &Span) -> Map<String, Value> {
    let mut picked = Node::empty(place);
    for path in paths {
        if let Some(value) = path.find(values) {
            picked.set(&path.keys(), Node::new(value.clone(), place));
        }
    }
    picked.entries().map(|(key, node)| (key.clone(), node.to_value())).collect()
}

/// Returns the top levels of the storage version's schema, for each kind that one of `templates` creates.
fn field_names(objects: &[Object], templates: &[Arc<SourceFile>]) -> BTreeMap<GroupKind, FieldNames> {
    let mut by_kind = BTreeMap::new();
    for object in objects {
        if let Some(crd) = &object.body.crd
            && templates.iter().any(|file| chart_text::names_kind(&file.text, crd.kind.kind()))
            && let Some(stored) = crd.versions.first()
            && let Some(version) = items(&object.field("spec")["versions"]).iter().find(|each| each["name"] == *stored)
        {
            let spec = &version["schema"]["openAPIV3Schema"]["properties"]["spec"];
            collect_field_names(spec, "spec", FIELD_DEPTH, by_kind.entry(crd.kind.clone()).or_default());
        }
    }
    by_kind
}

fn collect_field_names(schema: &Value, path: &str, levels: usize, names: &mut FieldNames) {
    let Some(fields) = schema["properties"].as_object() else { return };
    if levels == 0 || schema["x-kubernetes-preserve-unknown-fields"] == true {
        return;
    }
    names.insert(path.to_owned(), fields.keys().map(String::as_str).collect::<Vec<_>>().join(" "));
    for (name, field) in fields {
        collect_field_names(field, &format!("{path}.{name}"), levels - 1, names);
    }
}
