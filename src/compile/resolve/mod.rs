//! Phase 2: lays a cluster's layers over one another, giving a [`Stack`].

pub mod chart;
pub mod layers;
pub mod link;
pub mod set;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::load::files::read_sibling;
use super::load::project::{Loaded, Project, contract_key};
use super::template::reads::reads_cluster_name;
use super::world::World;
use super::world::chart::Chart;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::source::{SourceFile, Span};
use crate::base::yaml::Node;
use crate::kubernetes::{GroupKind, Namespace};
use crate::language::{
    ChartFacts, Cluster, ComponentName, ComponentSpec, Delivery, HazardName, Kind, KindFacts, ReleaseName,
};
use chart::{chart_at, chart_of};
use layers::Layers;
use link::Linking;
use set::Override;

/// What the command line lays over every cluster.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    pub charts: Option<Delivery>,
    pub set: Vec<Override>,
}

impl Overrides {
    /// Fails if `--set` names a component that none of the stacks has.
    pub fn require_components<'a>(
        &self,
        stacks: impl IntoIterator<Item = &'a Stack>,
        report: &mut Report,
    ) -> Result<()> {
        let known: BTreeSet<_> = stacks.into_iter().flat_map(|stack| stack.components.keys()).collect();
        for each in self.set.iter().filter(|each| !known.contains(&each.component)) {
            report.push(Diagnostic::unknown("component", each.component.as_str(), &known).at(&each.values.span));
        }
        report.checkpoint()
    }
}

/// Everything a cluster runs. It does not depend on the cluster's name or destination,
/// so clusters that differ in nothing else share one.
pub struct Stack {
    pub cluster: Arc<Loaded<Cluster>>,
    pub components: BTreeMap<ComponentName, Component>,
    /// Hazards accepted by any layer but the cluster's own `accept`.
    pub accepted: BTreeSet<HazardName>,
    /// A hash of each entry of the built-in catalog that shaped it.
    pub catalog: BTreeMap<String, Digest>,
}

pub struct Component {
    pub name: ComponentName,
    pub spec: Loaded<ComponentSpec>,
    pub namespace: Namespace,
    pub release: ReleaseName,
    pub chart: Option<Chart>,
    pub facts: Option<Arc<Loaded<ChartFacts>>>,
    /// The values that the chart gets.
    pub values: Node,
    pub manifests: Vec<Arc<SourceFile>>,
    pub manifest_chart: Option<Chart>,
    pub linking: Option<Linking>,
}

impl Component {
    /// Where a field was last set.
    pub fn place(&self, path: &[&str]) -> &Span {
        self.spec.node.place(path)
    }

    pub fn delivery(&self) -> Delivery {
        if self.linking.is_some() { Delivery::Linked } else { Delivery::Rendered }
    }

    /// Whether nothing of it is ever deleted. A linked chart's objects are out of `retain`'s reach.
    pub fn is_retained_whole(&self) -> bool {
        self.linking.is_none() && self.spec.retain.iter().any(|pattern| ["*", "*/*"].contains(&pattern.as_str()))
    }

    /// Whether its facts list the kinds that its operator serves.
    pub fn describes_kinds(&self) -> bool {
        self.facts.as_ref().is_some_and(|facts| facts.kinds.is_some())
    }

    pub fn kind_facts(&self, kind: &GroupKind) -> Option<&KindFacts> {
        self.facts.as_ref()?.kinds.as_ref()?.get(kind)
    }
}

impl Stack {
    /// Whether a template reads the cluster's name, so that the stack cannot be shared.
    pub fn reads_cluster_name(&self) -> bool {
        self.components.values().flat_map(|each| &each.manifests).any(reads_cluster_name)
    }

    pub fn component(&self, name: &str) -> Result<&Component> {
        self.components.get(name).ok_or_else(|| Diagnostic::unknown("component", name, self.components.keys()).into())
    }

    /// Whether the cluster declares an API, by kind or by its whole group and version.
    pub fn provides(&self, api_version: &str, kind: &str) -> bool {
        self.cluster
            .provides
            .iter()
            .filter_map(|api| api.strip_prefix(api_version))
            .any(|rest| rest.is_empty() || rest.strip_prefix('/') == Some(kind))
    }
}

/// Equal for clusters that resolve to the same stack.
pub fn stack_key(cluster: &Loaded<Cluster>) -> Digest {
    let accepted: Vec<_> = cluster.components.values().map(|spec| &spec.accept).collect();
    let folder = cluster.node.span.source.name.rsplit_once('/').map(|(folder, _)| folder);
    let names_files = |spec: &ComponentSpec| {
        !spec.manifests.is_empty()
            || spec.manifest_chart.is_some()
            || spec.chart.as_ref().is_some_and(|chart| chart.path.is_some())
    };
    let components = cluster.node.get("components").map(Node::to_value);
    Digest::of_data(&(
        &cluster.data,
        components,
        accepted,
        folder.filter(|_| cluster.components.values().any(names_files)),
    ))
}

pub fn resolve(
    world: &dyn World,
    project: &Project,
    cluster: &Arc<Loaded<Cluster>>,
    overrides: &Overrides,
    report: &mut Report,
) -> Result<Stack> {
    let layers = Layers::of(project, cluster, report)?;
    let mut stack = Stack {
        cluster: cluster.clone(),
        components: BTreeMap::new(),
        accepted: layers.accepted(),
        catalog: layers.catalog_entries(),
    };
    let mut broken = BTreeSet::new();
    for name in layers.component_names(report) {
        match component(world, project, &layers, name, overrides, &mut stack, report) {
            Ok(resolved) => stack.components.extend(resolved.map(|resolved| (name.clone(), resolved))),
            Err(errors) => {
                broken.insert(name);
                report.merge(errors);
            }
        }
    }
    for component in stack.components.values() {
        check_relations(project, &stack, component, &broken, report);
    }
    for (index, api) in
        cluster.provides.iter().enumerate().filter(|(_, api)| !(2..=3).contains(&api.split('/').count()))
    {
        let error = Diagnostic::error(format!("`{api}` is not an API"))
            .at(cluster.node.place(&["provides", &index.to_string()]));
        report.push(error.hint("write it as group/version/Kind, or group/version for all its kinds"));
    }
    report.checkpoint()?;
    Ok(stack)
}

fn component(
    world: &dyn World,
    project: &Project,
    layers: &Layers,
    name: &ComponentName,
    overrides: &Overrides,
    stack: &mut Stack,
    warnings: &mut Report,
) -> Result<Option<Component>> {
    let cluster = stack.cluster.clone();
    let mut report = Report::default();
    let entries = layers.entries(name);
    let mut spec: Loaded<ComponentSpec> = Loaded::from_node(layers::merge(&entries))?;
    if spec.enabled == Some(false) {
        layers::note_if_overruled(name, &entries, warnings);
        return Ok(None);
    }
    let chart = chart_of(world, name, &spec, &project.settings)?;
    let facts = chart.as_ref().and_then(|chart| project.charts.get(&chart.name)).cloned();
    layers.check_entries(name, &entries, &spec.node, chart.as_ref(), &mut report);
    stack.accepted.extend(entries.iter().flat_map(|entry| entry.spec.accept.iter().cloned()));
    stack.catalog.extend(layers.base_entry(name));

    let mut values = layers::merge_values(&entries, facts.as_deref(), &cluster, &spec.node.span);
    for each in overrides.set.iter().filter(|each| each.component == *name) {
        values.merge(&each.values);
    }
    let Value::Object(merged) = values.to_value() else {
        unreachable!("values start as a mapping, and only mappings are merged in")
    };
    spec.data.values = merged;

    let listed = spec.node.get("manifests").map_or(&[][..], Node::items);
    let read = |item: &Node| {
        read_sibling(world, &item.span.source, item.as_str().unwrap_or_default())
            .map_err(|errors| errors.or_at(&item.span))
    };
    let manifests: Vec<_> = listed.iter().filter_map(|item| report.keep(read(item))).collect();
    let manifest_chart = spec.node.get("manifestChart").and_then(|path| report.keep(chart_at(world, path)));
    if chart.is_none() && listed.is_empty() && spec.manifest_chart.is_none() && spec.node.get("manifests").is_none() {
        report.push(Diagnostic::error(format!("`{name}` has neither a chart nor manifests")).at(&spec.node.span).hint(
            "add `chart:` or `manifests:`; a Component replaces the catalog's whole, so to tune one, use an Overlay",
        ));
    }

    if let Some((scheduling, chart)) = cluster.node.get("scheduling").zip(chart.as_ref()).filter(|_| facts.is_none()) {
        let warning = Diagnostic::warning(format!(
            "`scheduling` does not reach `{name}`: nothing says where it goes in the chart's values"
        ));
        warnings
            .push(warning.at(&scheduling.span).hint(format!("give the paths in a `kind: Chart` named {}", chart.name)));
    }

    let mut component = Component {
        name: name.clone(),
        namespace: spec.namespace.clone().unwrap_or_else(|| Namespace::new(name.as_str())),
        release: spec.release.clone().unwrap_or_else(|| ReleaseName::new(name.as_str())),
        spec,
        chart,
        facts,
        values,
        manifests,
        manifest_chart,
        linking: None,
    };
    if component.chart.is_some()
        && overrides.charts.or(component.spec.charts).unwrap_or(cluster.charts) == Delivery::Linked
    {
        component.linking = report.keep(link::link(world, project, &mut component));
    }
    note_catalog_files(&component, &mut stack.catalog);
    report.checkpoint()?;
    Ok(Some(component))
}

/// The name and hash under which the lock records a document, if it comes from the catalog.
fn catalog_entry<T>(kind: Kind, name: &str, document: &Loaded<T>) -> Option<(String, Digest)> {
    document.is_built_in().then(|| (format!("{}/{name}", kind.name()), Digest::of_data(&document.node.to_value())))
}

fn note_catalog_files(component: &Component, catalog: &mut BTreeMap<String, Digest>) {
    catalog.extend(component.facts.iter().filter_map(|facts| catalog_entry(Kind::Chart, &facts.name, facts)));
    let mut templates: Vec<_> = component.manifests.iter().collect();
    if let Some(Linking { contract, templates: replacements, .. }) = &component.linking {
        catalog.extend(catalog_entry(Kind::Contract, &contract_key(&contract.chart, &contract.version), contract));
        templates.extend(replacements);
    }
    for template in templates {
        if let Some(path) = template.name.strip_prefix("catalog:") {
            catalog.insert(path.to_owned(), Digest::of([&template.text]));
        }
    }
}

fn check_relations(
    project: &Project,
    stack: &Stack,
    component: &Component,
    broken: &BTreeSet<&ComponentName>,
    report: &mut Report,
) {
    let name = &component.name;
    for (index, needed) in component.spec.depends_on.iter().enumerate() {
        if stack.components.contains_key(needed) || broken.contains(needed) {
            continue;
        }
        let disabled = stack.cluster.node.find(&["components", needed.as_str(), "enabled"]);
        let mut error = if project.components.contains_key(needed) || disabled.is_some() {
            Diagnostic::error(format!("`{name}` needs `{needed}`, which this cluster does not run")).hint(format!(
                "enable `{needed}`, or disable `{name}` too; if the cluster has it already, set `dependsOn` without it"
            ))
        } else {
            Diagnostic::unknown("component", needed.as_str(), stack.components.keys().chain(project.components.keys()))
        };
        error = error.at(component.place(&["dependsOn", &index.to_string()]));
        report.push(disabled.into_iter().fold(error, |error, node| error.at(&node.span)));
    }
    if let Some(reason) = &component.spec.refuse {
        report.push(
            Diagnostic::error(format!("`{name}` cannot work on this cluster: {reason}"))
                .at(component.place(&["refuse"]))
                .hint("leave it out, or change the criteria"),
        );
    }
    let conflicts = component.spec.conflicts_with.iter().filter_map(|(other, reason)| Some((other, reason.as_ref()?)));
    for (other, reason) in conflicts.filter(|(other, _)| stack.components.contains_key(*other)) {
        report.push(
            Diagnostic::error(format!("`{name}` and `{other}` cannot share a cluster: {reason}"))
                .at(component.place(&["conflictsWith", other.as_str()]))
                .hint(format!(
                    "leave one out; or, if that does not hold here, add to `{name}`:  conflictsWith: {{{other}: null}}"
                )),
        );
    }
}
