//! Phase 3: turns each component of a stack into objects, or into a link to its chart.

pub mod contract;
pub mod edit;
pub mod link;
pub mod nulls;
pub mod render;

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::load::project::Project;
use super::resolve::{Component, Stack};
use super::sources::block::Block;
use super::template;
use super::world::World;
use super::world::chart::Chart;
use crate::base::diagnostic::{Report, Result};
use crate::base::digest::Digest;
use crate::base::fields;
use crate::inventory::Lock;
use crate::kubernetes::{Crd, GroupKind, Object, ObjectId, Scope, apis};
use crate::language::ClusterName;
use link::Shipment;
use render::{Render, RenderJob, Renderer};

/// What one component consists of, before anything is ordered.
pub struct Expanded<'a> {
    pub component: &'a Component,
    pub objects: Vec<Object>,
    pub blocks: Vec<Block>,
    /// Objects that `omit` left out.
    pub omitted: Vec<ObjectId>,
    /// Objects that came out differently in a second render, with the first field that did.
    pub unstable: BTreeMap<ObjectId, String>,
    /// A hash of the chart, values and templates that it was made from.
    pub inputs: Digest,
    /// The charts that were rendered for it, with their hashes.
    pub rendered: Vec<(Chart, Digest)>,
}

impl Expanded<'_> {
    /// The CRDs that it brings, written out or linked.
    pub fn crds(&self) -> impl Iterator<Item = &Crd> {
        let linked = self.blocks.iter().flat_map(|block| &block.crds);
        self.objects.iter().filter_map(|object| object.body.crd.as_ref()).chain(linked)
    }
}

/// `name` is given if the stack's templates read it.
pub fn expand<'a>(
    project: &Project,
    stack: &'a Stack,
    name: Option<&ClusterName>,
    world: &dyn World,
    locked: &Lock,
    report: &mut Report,
) -> Result<Vec<Expanded<'a>>> {
    let mut all = Vec::new();
    for component in stack.components.values() {
        let objects = own_objects(stack, component, name, report);
        let mut blocks = Vec::new();
        if let Some(linking) = &component.linking {
            let shipment = Shipment { component, contract: &linking.contract, values: &linking.effective };
            if report.keep(shipment.require_safe()).is_some() {
                blocks = shipment.blocks(&linking.repository, &project.settings);
            }
        }
        let templates: Vec<_> = component.manifests.iter().map(|source| &source.text).collect();
        let chart = component.chart.as_ref().map(|chart| (&chart.name, &chart.version));
        // The fields as they were written, so that a new field in the language changes no inventory.
        let mut written = component.spec.node.to_value();
        written
            .as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|key, _| !["accept", "description"].contains(&key.as_str())));
        let inputs = Digest::of_data(&(chart, written, &component.spec.values, component.delivery(), templates));
        all.push(Expanded {
            component,
            objects,
            blocks,
            omitted: Vec::new(),
            unstable: BTreeMap::new(),
            inputs,
            rendered: Vec::new(),
        });
    }
    let mut jobs = Vec::new();
    for component in stack.components.values() {
        let job = |chart: &Chart, values| RenderJob {
            component: component.name.clone(),
            chart: chart.clone(),
            release: component.release.clone(),
            namespace: component.namespace.clone(),
            values,
            place: component.place(&["chart"]).clone(),
        };
        let values = &component.spec.values;
        if component.linking.is_none() {
            jobs.extend(component.chart.as_ref().map(|chart| job(chart, json!(values))));
        }
        jobs.extend(
            component.manifest_chart.as_ref().map(|chart| job(chart, json!({component.name.as_str(): values}))),
        );
    }
    let known_apis = render::known_apis(&stack.cluster, all.iter().flat_map(Expanded::crds));
    let renders =
        Renderer { world, locked, kubernetes: &stack.cluster.kubernetes, known_apis }.render_all(&jobs, report);
    let owner = |render: &Render| stack.components.keys().take_while(|name| **name != render.component).count();
    report.checkpoint()?;

    let mut repeats: BTreeMap<usize, Vec<Object>> = BTreeMap::new();
    for render in renders.iter().filter(|render| render.repeat.is_some()) {
        repeats.insert(owner(render), all[owner(render)].objects.clone());
    }
    for render in renders {
        let expanded = &mut all[owner(&render)];
        expanded.objects.extend(render.result.objects.iter().cloned());
        expanded.inputs = Digest::of_data(&(&expanded.inputs, &render.chart_digest));
        expanded.rendered.push((render.chart.clone(), render.chart_digest.clone()));
        if let Some(repeat) = repeats.get_mut(&owner(&render)) {
            repeat.extend(render.repeat.unwrap_or(render.result).objects.iter().cloned());
        }
    }

    let contracted = project.contracts.values().flat_map(|contract| &contract.crds).map(|each| &each.item.crd);
    let scopes: BTreeMap<GroupKind, Scope> =
        contracted.chain(all.iter().flat_map(Expanded::crds)).map(|crd| (crd.kind.clone(), crd.scope)).collect();
    for (index, expanded) in all.iter_mut().enumerate() {
        let component = expanded.component;
        expanded.omitted = edit::apply(component, &mut expanded.objects, report);
        place_in_namespaces(component, &mut expanded.objects, &scopes);
        if let Some(mut repeat) = repeats.remove(&index) {
            edit::apply(component, &mut repeat, &mut Report::default());
            place_in_namespaces(component, &mut repeat, &scopes);
            expanded.unstable = differences(&expanded.objects, &repeat);
        }
    }
    report.checkpoint()?;
    nulls::drop_forbidden(&mut all);
    Ok(all)
}

fn own_objects(stack: &Stack, component: &Component, name: Option<&ClusterName>, report: &mut Report) -> Vec<Object> {
    let replacements = component
        .linking
        .iter()
        .flat_map(|linking| linking.templates.iter().map(|source| (source, linking.asked.clone())));
    let manifests = component.manifests.iter().map(|source| (source, Value::Object(component.spec.values.clone())));
    let mut objects = Vec::new();
    for (source, values) in replacements.chain(manifests) {
        let cluster = &stack.cluster;
        let mut data = json!({
            "name": component.name,
            "namespace": component.namespace,
            "release": component.release,
            "chart": component.chart.as_ref().map(|chart| json!({"name": chart.name, "version": chart.version})),
            "values": values,
            "cluster": {"kubernetes": cluster.kubernetes, "criteria": cluster.criteria, "scheduling": cluster.scheduling},
        });
        if let Some(name) = name {
            data["cluster"]["name"] = json!(name);
        }
        let rendered = template::render(source, &data, report);
        objects.extend(report.keep(rendered).into_iter().flatten());
    }
    objects
}

/// Gives namespaced objects the component's namespace if they name none, and takes it from the
/// others. A kind of unknown scope gets one: the API server ignores it where it does not belong.
fn place_in_namespaces(component: &Component, objects: &mut [Object], scopes: &BTreeMap<GroupKind, Scope>) {
    for object in objects {
        match scopes.get(&object.id.kind).copied().or_else(|| apis::scope_of(&object.id.kind)) {
            Some(Scope::Cluster) => object.set_namespace(None),
            _ if object.id.namespace.is_none() => object.set_namespace(Some(component.namespace.as_str())),
            _ => {}
        }
    }
}

fn differences(first: &[Object], second: &[Object]) -> BTreeMap<ObjectId, String> {
    let differing = first.iter().filter_map(|object| {
        let mut twins = second.iter().filter(|other| other.id == object.id).peekable();
        let Some(twin) = twins.peek().copied() else { return Some((object.id.clone(), "metadata.name".into())) };
        if twins.any(|other| other.metadata == object.metadata && other.body.json() == object.body.json()) {
            return None;
        }
        let change = fields::compare(&object.to_value(), &twin.to_value()).into_iter().next();
        Some((object.id.clone(), change.map_or("the order of its fields".into(), |change| change.path.to_string())))
    });
    differing.collect()
}
