//! Renders each component's sources, and applies patches, default namespaces and image mirrors, giving an [`Expanded`].

pub mod edit;
mod expanded;
mod finish;
pub mod formula;
pub mod images;
pub mod normalise;
pub mod random;
mod upgrade_jobs;
pub mod variation;

use std::collections::BTreeMap;
use std::sync::Arc;

use super::helm::Helm;
use super::helm::render::RenderMode;
use super::helm::renderer::{Render, Renderer, known_apis};
use super::helm::variants::Families;
use super::load::project::Project;
use super::sources::linked_summary::crds_in;
use super::sources::misread::report_misread_values;
use super::sources::source::{SourceOutput, SourceScope};
use super::sources::substitute::warn_of_references_in_values;
use super::sources::template::reads::values_read;
use super::stack::{Component, Stack};
use crate::base::diagnostic::{Report, Result};
use crate::base::digest::Digest;
use crate::kubernetes::Crd;
use crate::language::{ComponentName, InstalledCrd, Target, ValuePath};
use crate::store::{Lock, pinned_digest};
pub use expanded::Expanded;
use finish::Finisher;

/// Returns the objects of each component of a cluster. Chart archives must match their hashes in `locked`.
/// A component that cannot be rendered or patched is left out, and its errors go into `report`.
pub fn expand<'a>(
    helm: &dyn Helm,
    project: &Project,
    target: Target,
    stack: &'a Stack,
    (locked, families): (&Lock, &Families),
    report: &mut Report,
) -> Vec<Expanded<'a>> {
    let mut products = produce(project, target, stack, report);
    let jobs: Vec<_> = products.iter().flat_map(|(_, product)| &product.charts).collect();
    let installed: Vec<_> = stack.components.values().flat_map(installed_crds).collect();
    let shipped = products.iter().flat_map(|(_, each)| crds_in(&each.objects, &each.linked_charts));
    let known_apis = Arc::new(known_apis(&stack.cluster, shipped.chain(&installed)));
    let renders = Renderer { helm, locked, kubernetes: &stack.cluster.kubernetes, known_apis, families }
        .render_all(&jobs, report);

    let renders_of =
        |component: &Component| Vec::from_iter(renders.iter().filter(|each| each.component == component.name));
    products.retain(|(component, product)| renders_of(component).len() == product.charts.len());
    let mut all = Vec::new();
    for (component, product) in &mut products {
        for render in renders_of(component) {
            product.objects.extend(report.keep(upgrade_jobs::find(helm, render)).unwrap_or_default());
        }
        all.push(assemble(component, product, &renders_of(component)));
        let misread = report_misread(helm, component, &renders_of(component), report);
        report.keep(misread);
    }
    let scopes = normalise::custom_scopes(project, all.iter().flat_map(Expanded::crds));
    let mut complete = Vec::new();
    for (expanded, (component, product)) in all.into_iter().zip(&products) {
        let renders = renders_of(component);
        let finisher =
            Finisher { helm, project, target, stack, component, product, renders: &renders, scopes: &scopes };
        let finished = report.attempt(|report| finisher.finish(expanded, report));
        complete.extend(finished.and_then(|finished| report.keep(finished)));
    }
    normalise::drop_fields_rejected_by_apply(complete.iter_mut().flat_map(|each| &mut each.objects).collect());
    complete
}

fn produce<'a>(
    project: &Project,
    target: Target,
    stack: &'a Stack,
    report: &mut Report,
) -> Vec<(&'a Component, SourceOutput)> {
    let mut products = Vec::new();
    for component in stack.components.values() {
        let scope = SourceScope {
            settings: &project.settings,
            target,
            cluster: &stack.cluster,
            shared: &stack.settings,
            variables: &stack.variables,
            component,
        };
        products.extend(report.attempt(|report| {
            if !stack.settings.vars.is_empty() {
                warn_of_references_in_values(&scope, &component.values, report);
            }
            let mut product = SourceOutput::default();
            for source in &component.sources {
                source.produce(&scope, &mut product, report);
            }
            (component, product)
        }));
    }
    products
}

fn installed_crds(component: &Component) -> Vec<Crd> {
    component.spec.installs_crds.iter().map(InstalledCrd::summary).collect()
}

fn assemble<'a>(component: &'a Component, product: &SourceOutput, renders: &[&Render]) -> Expanded<'a> {
    let rendered = renders.iter().flat_map(|render| &render.result.objects);
    let on_upgrade = renders.iter().filter_map(|render| render.by_mode.get(&RenderMode::Upgrade));
    let webhooks = on_upgrade.flat_map(|render| &render.objects).filter(|object| !object.webhooks().is_empty());
    // Chart folders are skipped, because they may contain files that only this machine has.
    let archives = renders.iter().filter(|render| render.request.chart.lock_key().is_some());
    Expanded {
        component,
        objects: product.objects.iter().chain(rendered).cloned().collect(),
        linked_charts: product.linked_charts.clone(),
        installed_crds: installed_crds(component),
        webhooks_on_upgrade: webhooks.cloned().collect(),
        install_only_jobs: Vec::new(),
        omitted: Vec::new(),
        unpatched: Vec::new(),
        random_fields: BTreeMap::new(),
        unstable: BTreeMap::new(),
        generated: Vec::new(),
        live_differences: Vec::new(),
        inputs: inputs_digest(component, product, archives.map(|render| &render.request.chart_digest)),
        renders: renders.iter().map(|render| render.request.clone()).collect(),
        analyses: renders.iter().map(|render| render.analysis.clone()).collect(),
    }
}

/// Reports values that the main chart misreads, unless the component's `manifests` or `manifestChart` read them.
fn report_misread(helm: &dyn Helm, component: &Component, renders: &[&Render], report: &mut Report) -> Result<()> {
    let (main, others): (Vec<&Render>, Vec<_>) =
        renders.iter().partition(|render| Some(&render.request.chart) == component.chart.as_ref());
    let Some(main) = main.first() else { return Ok(()) };
    let analyses =
        others.iter().map(|render| helm.chart_analysis(&render.request.chart)).collect::<Result<Vec<_>>>()?;
    let is_read_elsewhere = |path: &ValuePath| {
        let mut in_manifests = component.templates().flat_map(|file| values_read(file, &main.request.chart.version));
        in_manifests.any(|read| read.covers(path) || path.covers(&read))
            || analyses.iter().any(|analysis| path.keys().last().is_some_and(|key| analysis.words.contains(key)))
    };
    report_misread_values(helm, main, component, &is_read_elsewhere, report)
}

/// Returns the hash that an inventory has of each component's inputs, and adds the pins of their charts to `pins`.
/// Returns `None` if a source has an error, or if the lock lacks a chart.
pub fn inputs_without_rendering<'a>(
    project: &Project,
    target: Target,
    stack: &'a Stack,
    locked: &Lock,
    pins: &mut Lock,
) -> Option<BTreeMap<&'a ComponentName, Digest>> {
    let (mut inputs, mut report) = (BTreeMap::new(), Report::default());
    for (component, product) in produce(project, target, stack, &mut report) {
        let mut archives = Vec::new();
        for job in &product.charts {
            pins.helm.clone_from(&locked.helm);
            if let Some(key) = job.chart.lock_key() {
                archives.push(pinned_digest(locked.charts.get(&key)?)?);
                pins.charts.insert(key.clone(), locked.charts[&key].clone());
            }
        }
        inputs.insert(&component.name, inputs_digest(component, &product, archives.iter()));
    }
    (!report.has_errors()).then_some(inputs)
}

/// Inventories store this hash, so the same inputs must keep giving the same result.
fn inputs_digest<'a>(
    component: &Component,
    product: &SourceOutput,
    archives: impl Iterator<Item = &'a Digest>,
) -> Digest {
    let chart = component.chart.as_ref().map(|chart| (&chart.name, &chart.version));
    // Hash the fields as written, so that adding a field to the language changes no inventory.
    let mut written = component.spec.node.clone();
    written.remove("accept");
    written.remove("description");
    let texts: Vec<_> = product.files.iter().map(|file| &file.text).collect();
    let mut digest = Digest::of_data(&(chart, written.to_value(), &component.spec.values, component.delivery, texts));
    for archive in archives {
        digest = Digest::of_data(&(&digest, archive));
    }
    digest
}
