//! Collects what each component's sources yield, and makes the changes that need no plan, giving an [`Expanded`].

pub mod edit;
mod normalise;

use std::collections::BTreeMap;

use super::load::project::Project;
use super::sources::block::{Block, crds_in};
use super::sources::helm::{Render, Renderer, known_apis};
use super::sources::source::{Product, SourceScope};
use super::stack::{Component, Stack};
use super::world::World;
use super::world::chart::Chart;
use crate::base::diagnostic::{Report, Result};
use crate::base::digest::Digest;
use crate::base::fields;
use crate::inventory::Lock;
use crate::kubernetes::{Crd, Object, ObjectId};
use crate::language::{ClusterName, InstalledCrd};

/// What one component consists of, before anything is ordered.
pub struct Expanded<'a> {
    pub component: &'a Component,
    pub objects: Vec<Object>,
    pub blocks: Vec<Block>,
    /// The CRDs of its `installsCrds`.
    pub installed_crds: Vec<Crd>,
    /// Webhook configurations as an upgrade of its charts would have them.
    pub webhooks_on_upgrade: Vec<Object>,
    /// Objects that `omit` left out.
    pub omitted: Vec<ObjectId>,
    /// Objects that came out differently in a second render, with the first field that did.
    pub unstable: BTreeMap<ObjectId, String>,
    /// A hash of the fields, charts and files that it was made from.
    pub inputs: Digest,
    /// The charts that were rendered for it, with their hashes.
    pub rendered_charts: Vec<(Chart, Digest)>,
}

impl Expanded<'_> {
    /// The CRDs that it brings, as objects, inside blocks or while it runs.
    pub fn crds(&self) -> impl Iterator<Item = &Crd> {
        crds_in(&self.objects, &self.blocks).chain(&self.installed_crds)
    }
}

/// `cluster_name` is given if the stack's templates read it. Archives are held to the pins in `locked`.
pub fn expand<'a>(
    world: &dyn World,
    project: &Project,
    stack: &'a Stack,
    cluster_name: Option<&ClusterName>,
    locked: &Lock,
    report: &mut Report,
) -> Result<Vec<Expanded<'a>>> {
    let mut products = Vec::new();
    for component in stack.components.values() {
        let scope = SourceScope { settings: &project.settings, cluster: &stack.cluster, cluster_name, component };
        let mut product = Product::default();
        for source in &component.sources {
            source.produce(&scope, &mut product, report);
        }
        products.push(product);
    }
    let jobs: Vec<_> = products.iter_mut().flat_map(|product| std::mem::take(&mut product.charts)).collect();
    let installed: Vec<_> = stack.components.values().flat_map(installed_crds).collect();
    let shipped = products.iter().flat_map(|each| crds_in(&each.objects, &each.blocks));
    let known_apis = known_apis(&stack.cluster, shipped.chain(&installed));
    let renders =
        Renderer { world, locked, kubernetes: &stack.cluster.kubernetes, known_apis }.render_all(&jobs, report);
    report.checkpoint()?;

    let mut all = Vec::new();
    let mut second_renders = Vec::new();
    for (component, product) in stack.components.values().zip(products) {
        let own_renders: Vec<_> = renders.iter().filter(|render| render.component == component.name).collect();
        second_renders.push(second_render(&product, &own_renders));
        all.push(assemble(component, product, &own_renders));
    }
    let scopes = normalise::custom_scopes(project, all.iter().flat_map(Expanded::crds));
    for (expanded, second_render) in all.iter_mut().zip(second_renders) {
        let component = expanded.component;
        expanded.omitted = edit::apply(component, &mut expanded.objects, report);
        normalise::set_namespaces(&mut expanded.objects, &component.namespace, &scopes);
        if let Some(mut second) = second_render {
            edit::apply(component, &mut second, &mut Report::default());
            normalise::set_namespaces(&mut second, &component.namespace, &scopes);
            expanded.unstable = unstable_objects(&expanded.objects, &second);
        }
    }
    report.checkpoint()?;
    normalise::drop_nulls_that_crds_forbid(all.iter_mut().flat_map(|each| &mut each.objects).collect());
    Ok(all)
}

fn installed_crds(component: &Component) -> Vec<Crd> {
    component.spec.installs_crds.iter().map(InstalledCrd::summary).collect()
}

fn assemble<'a>(component: &'a Component, product: Product, renders: &[&Render]) -> Expanded<'a> {
    let inputs = inputs_digest(component, &product, renders);
    let mut objects = product.objects;
    objects.extend(renders.iter().flat_map(|render| &render.result.objects).cloned());
    Expanded {
        component,
        objects,
        blocks: product.blocks,
        installed_crds: installed_crds(component),
        webhooks_on_upgrade: renders.iter().flat_map(|render| &render.webhooks_on_upgrade).cloned().collect(),
        omitted: Vec::new(),
        unstable: BTreeMap::new(),
        inputs,
        rendered_charts: renders.iter().map(|render| (render.chart.clone(), render.chart_digest.clone())).collect(),
    }
}

/// Inventories store this, so the same inputs must keep giving the same hash.
fn inputs_digest(component: &Component, product: &Product, renders: &[&Render]) -> Digest {
    let chart = component.chart.as_ref().map(|chart| (&chart.name, &chart.version));
    // The fields as they were written, so that a new field in the language changes no inventory.
    let mut written = component.spec.node.clone();
    written.remove("accept");
    written.remove("description");
    let texts: Vec<_> = product.files.iter().map(|file| &file.text).collect();
    let mut digest = Digest::of_data(&(chart, written.to_value(), &component.spec.values, component.delivery, texts));
    // A folder may hold files that only this machine has.
    for render in renders.iter().filter(|render| render.chart.lock_key().is_some()) {
        digest = Digest::of_data(&(&digest, &render.chart_digest));
    }
    digest
}

/// All of a component's objects as a second render gave them, if that differed.
fn second_render(product: &Product, renders: &[&Render]) -> Option<Vec<Object>> {
    if renders.iter().all(|render| render.repeat.is_none()) {
        return None;
    }
    let rendered = renders.iter().flat_map(|render| &render.repeat.as_ref().unwrap_or(&render.result).objects);
    Some(product.objects.iter().chain(rendered).cloned().collect())
}

fn unstable_objects(first: &[Object], second: &[Object]) -> BTreeMap<ObjectId, String> {
    let mut unstable = BTreeMap::new();
    for object in first {
        let namesakes: Vec<_> = second.iter().filter(|other| other.id == object.id).collect();
        if namesakes.iter().any(|other| other.metadata == object.metadata && other.body.json() == object.body.json()) {
            continue;
        }
        let field = match namesakes.first() {
            None => "metadata.name".into(),
            Some(other) => match fields::compare(&object.to_value(), &other.to_value()).first() {
                Some(difference) => difference.path.to_string(),
                None => "the order of its fields".into(),
            },
        };
        unstable.insert(object.id.clone(), field);
    }
    unstable
}
