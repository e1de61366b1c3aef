//! `chart` with `charts: linked`: the controller renders the chart, and its contract describes the result.

mod chart_text;
mod contents;
pub mod survey;
mod values;

use std::sync::Arc;

use serde_json::Value;

use super::source::{Source, SourceOutput, SourceScope};
use super::template::reads::values_read;
use crate::base::diagnostic::{Context, Diagnostic, Report, Result};
use crate::base::source::SourceFile;
use crate::base::words::join;
use crate::base::yaml::Node;
use crate::compile::catalog::CatalogEntry;
use crate::compile::helm::chart::{Chart, ChartLocation};
use crate::compile::load::files::read_sibling;
use crate::compile::load::project::{Loaded, Project, contract_key};
use crate::compile::resolve::Resolved;
use crate::compile::sources::misread::{KnownKeys, suspects, warn_of_empty_keys};
use crate::compile::world::ProjectFiles;
use crate::language::{Contract, Kind, ValuePath};
use contents::ChartContents;

pub struct LinkedChart {
    contract: Arc<Loaded<Contract>>,
    /// The chart repository's URL, with `mirrors` applied.
    repository: String,
    /// The Handlebars templates that replace resources disabled in the chart.
    templates: Vec<Arc<SourceFile>>,
    /// The values before pinning, merged over the chart's defaults. `templates` are rendered with these.
    unpinned_values: Value,
    /// The values that the chart receives, merged over its defaults.
    pinned_values: Value,
    /// The values that the component's own manifests read.
    read_by_manifests: Vec<ValuePath>,
}

impl LinkedChart {
    /// Finds the contract, and pins the component's values so that the chart is safe to link.
    pub fn find(
        world: &dyn ProjectFiles,
        project: &Project,
        component: &mut Resolved,
        others: &[Box<dyn Source>],
    ) -> Result<Box<dyn Source>> {
        let chart = component.chart.clone().context(|| format!("`{}` has no chart", component.name))?;
        let (repository, contract) = repository_and_contract(project, component, &chart)?;
        let over_defaults = |values: &Node| {
            let mut merged = Value::Object(contract.defaults.clone());
            json_patch::merge(&mut merged, &values.to_value());
            merged
        };
        let unpinned_values = over_defaults(&component.values);
        let manifests = others.iter().flat_map(|source| source.templates());
        let read_by_manifests: Vec<_> = manifests.flat_map(|file| values_read(file, &chart.version)).collect();
        let mut templates = Vec::new();
        if let Some(facts) = &component.facts {
            let in_use = values::replacements_in_use(&facts.linked, &chart.version, &unpinned_values);
            for replacement in &in_use {
                templates.push(read_sibling(world, &facts.node.span.source, &replacement.manifest)?);
            }
            let mut read: Vec<_> = templates.iter().flat_map(|file| values_read(file, &chart.version)).collect();
            read.extend(read_by_manifests.iter().cloned());
            let mut report = Report::default();
            values::refuse_ignored_keys(&in_use, read, &component.values, &mut report);
            values::refuse_overridden_pins(component, facts, &mut report);
            report.checkpoint()?;
            values::pin(&facts.linked, &chart.version, facts.node.place(&["linked"]), &mut component.values);
        }
        let mut report = Report::default();
        values::protect_large_numbers(&contract, ["", ""], &mut component.values, &mut report);
        report.checkpoint()?;
        let pinned_values = over_defaults(&component.values);
        Ok(Box::new(Self { contract, repository, templates, unpinned_values, pinned_values, read_by_manifests }))
    }
}

/// Returns the chart's repository URL and contract, or an error that says why the chart cannot be linked.
fn repository_and_contract(
    project: &Project,
    component: &Resolved,
    chart: &Chart,
) -> Result<(String, Arc<Loaded<Contract>>)> {
    let name = &component.name;
    let refusal = |reason: &str| {
        Diagnostic::error(format!("`{name}` cannot be linked: {reason}"))
            .at(component.place(&["chart", "version"]))
            .hint(format!("set `charts: rendered` on `{name}`"))
    };
    if let Some(reason) = component.facts.as_ref().and_then(|facts| facts.linked.refuse.as_ref()) {
        return refusal(reason).into();
    }
    let ChartLocation::Remote { url, .. } = &chart.location else {
        return refusal("the controller cannot fetch a chart from a local path").into();
    };
    if url.starts_with("oci+http://") {
        return refusal("its registry has no TLS").into();
    }
    if let Some(contract) = project.contracts.get(&contract_key(&chart.name, &chart.version)) {
        return Ok((url.clone(), contract.clone()));
    }
    let mut error = refusal(&format!("there is no `Contract` for {chart}"));
    let versions = join(project.contracts.values().filter(|each| each.chart == chart.name).map(|each| &each.version));
    if !versions.is_empty() {
        error = error.hint(format!("or use a version that has a `Contract`: {versions}"));
    }
    error.hint(format!("or generate the `Contract` with `aicr contract {name} --version {}`", chart.version)).into()
}

impl Source for LinkedChart {
    fn produce(&self, scope: &SourceScope, product: &mut SourceOutput, report: &mut Report) {
        if !scope.shared.images.is_empty()
            && let Some(mirrors) = scope.shared.node.get("images")
        {
            let name = &scope.component.name;
            let error =
                Diagnostic::error(format!("`images` cannot change the images of `{name}`, whose chart is linked"));
            return report
                .push(error.at(&mirrors.span).hint(format!("set `charts: rendered` on `{name}`, or on the cluster")));
        }
        let (contract, kubernetes) = (&self.contract, &scope.cluster.kubernetes);
        let chart = format!("{} {}", contract.chart, contract.version);
        if let Some(range) = contract.kube_version.as_ref().filter(|range| !kubernetes.fits(range)) {
            let message = format!("{chart} needs Kubernetes {range}, not {kubernetes}");
            let error = Diagnostic::error(message).at(scope.cluster.node.place(&["kubernetes"]));
            return report.push(error.hint("use a version of the chart whose `kubeVersion` allows this cluster"));
        }
        let defaults = Value::Object(contract.defaults.clone());
        warn_of_empty_keys(scope.component, &defaults, report);
        for suspect in suspects(&scope.component.values, &defaults, KnownKeys::KeyNames(&contract.value_keys)) {
            let path = suspect.path();
            if !self.read_by_manifests.iter().any(|read| read.covers(&path) || path.covers(read)) {
                report.push(suspect.diagnostic(&chart));
            }
        }
        scope.render_templates(&self.templates, &self.unpinned_values, product, report);
        let contents = ChartContents { component: scope.component, contract, values: &self.pinned_values };
        if report.keep(contents.require_safe(&scope.shared.secret_vars())).is_some() {
            product.linked_charts.extend(contents.linked_charts(&self.repository, scope.settings, scope.target));
        }
    }

    fn templates(&self) -> &[Arc<SourceFile>] {
        &self.templates
    }

    fn catalog_entry(&self) -> Option<CatalogEntry> {
        self.contract.catalog_entry(Kind::Contract, &contract_key(&self.contract.chart, &self.contract.version))
    }

    fn is_linked(&self) -> bool {
        true
    }

    fn comment_on_values(&self) -> Option<String> {
        if self.templates.is_empty() {
            return None;
        }
        let names: String = self.templates.iter().map(|template| format!("#   {}\n", template.name)).collect();
        Some(format!("# The chart is linked. These templates replace the resources that are disabled in it:\n{names}"))
    }
}
