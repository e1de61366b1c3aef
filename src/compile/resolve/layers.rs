//! Which layers apply to a cluster, in what order, and whether they agree.

use std::collections::{BTreeMap, BTreeSet};

use super::catalog_entry;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::source::Span;
use crate::base::words::join;
use crate::base::yaml::{Content, Node};
use crate::compile::load::project::{Loaded, Project};
use crate::compile::world::chart::Chart;
use crate::language::{
    ChartFacts, Cluster, ComponentName, ComponentSpec, Components, HazardName, Kind, Pools, Requirement,
    SchedulingPaths,
};

/// A layer's place in the order; later wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Component,
    Recipe,
    Overlay { specificity: usize },
    Cluster,
}

struct Layer<'a> {
    rank: Rank,
    node: &'a Node,
    components: &'a Components,
    accept: &'a [HazardName],
    catalog_entry: Option<(String, Digest)>,
}

/// What one layer says about one component.
pub struct Entry<'a> {
    rank: Rank,
    node: &'a Node,
    pub spec: &'a ComponentSpec,
}

pub struct Layers<'a> {
    project: &'a Project,
    cluster: &'a Loaded<Cluster>,
    layers: Vec<Layer<'a>>,
}

impl<'a> Layers<'a> {
    pub fn of(project: &'a Project, cluster: &'a Loaded<Cluster>, report: &mut Report) -> Result<Self> {
        let mut layers = Vec::new();
        let mut criteria = cluster.criteria.clone();
        if let Some(name) = &cluster.recipe {
            let Some(recipe) = project.recipes.get(name) else {
                return Diagnostic::unknown("recipe", name, project.recipes.keys())
                    .at(cluster.node.place(&["recipe"]))
                    .into();
            };
            criteria.insert("recipe".into(), name.clone());
            check_requirement(
                &format!("the recipe `{name}`"),
                recipe.requires.as_ref(),
                &recipe.node,
                cluster,
                None,
                report,
            );
            let catalog_entry = catalog_entry(Kind::Recipe, name, recipe);
            layers.push(Layer {
                rank: Rank::Recipe,
                node: &recipe.node,
                components: &recipe.components,
                accept: &recipe.accept,
                catalog_entry,
            });
        }
        for (name, overlay) in &project.overlays {
            if overlay.criteria.iter().any(|(key, value)| criteria.get(key) != Some(value)) {
                continue;
            }
            let what = join(overlay.criteria.iter().map(|(key, value)| format!("`{key}: {value}`")));
            if let Some(reason) = &overlay.refuse {
                let error = Diagnostic::error(format!("a cluster with {what} cannot work: {reason}"));
                report.push(
                    error
                        .at(cluster.node.place(&["criteria"]))
                        .at(overlay.node.place(&["refuse"]))
                        .hint("change one of those criteria"),
                );
            }
            let subject = if what.is_empty() { "an overlay".into() } else { what };
            check_requirement(&subject, overlay.requires.as_ref(), &overlay.node, cluster, None, report);
            layers.push(Layer {
                rank: Rank::Overlay { specificity: overlay.criteria.len() },
                node: &overlay.node,
                components: &overlay.components,
                accept: &overlay.accept,
                catalog_entry: catalog_entry(Kind::Overlay, name, overlay),
            });
        }
        layers.push(Layer {
            rank: Rank::Cluster,
            node: &cluster.node,
            components: &cluster.components,
            accept: &[],
            catalog_entry: None,
        });
        layers.sort_by_key(|layer| layer.rank);
        // What follows from criteria that cannot work would only be noise.
        report.checkpoint()?;
        Ok(Self { project, cluster, layers })
    }

    pub fn accepted(&self) -> BTreeSet<HazardName> {
        self.layers.iter().flat_map(|layer| layer.accept).chain(&self.project.settings.accept).cloned().collect()
    }

    pub fn catalog_entries(&self) -> BTreeMap<String, Digest> {
        self.layers.iter().filter_map(|layer| layer.catalog_entry.clone()).collect()
    }

    /// The lock's record of a component's own document, if that is used and built in.
    pub fn base_entry(&self, name: &ComponentName) -> Option<(String, Digest)> {
        let is_used = self.entries(name).first().is_some_and(|entry| entry.rank == Rank::Component);
        catalog_entry(Kind::Component, name.as_str(), self.project.components.get(name).filter(|_| is_used)?)
    }

    /// The components that some layer adds. A name that nothing defines is reported.
    pub fn component_names(&self, report: &mut Report) -> BTreeSet<&'a ComponentName> {
        let mentions = || self.layers.iter().flat_map(|layer| layer.components.iter().map(move |entry| (layer, entry)));
        let defines = |spec: &ComponentSpec| {
            !spec.manifests.is_empty()
                || spec.manifest_chart.is_some()
                || spec.chart.as_ref().is_some_and(|chart| chart.repository.is_some() || chart.path.is_some())
        };
        let inline = mentions().filter(|(_, (_, spec))| defines(spec)).map(|(_, (name, _))| name);
        let known: BTreeSet<_> = self.project.components.keys().chain(inline).collect();
        let defined_elsewhere =
            |name| self.project.clusters.values().any(|other| other.components.get(name).is_some_and(defines));
        let mut names = BTreeSet::new();
        for (layer, (name, spec)) in mentions() {
            if known.contains(name) {
                names.extend((!spec.if_present).then_some(name));
            } else if !(spec.if_present && defined_elsewhere(name)) {
                report.push(
                    Diagnostic::unknown("component", name.as_str(), &known)
                        .at(layer.node.place(&["components", name.as_str()])),
                );
            }
        }
        names
    }

    /// What each layer says about a component, lowest first.
    pub fn entries(&self, name: &ComponentName) -> Vec<Entry<'a>> {
        let base = self.project.components.get(name).map(|base| Entry {
            rank: Rank::Component,
            node: &base.node,
            spec: &base.spec,
        });
        let above = self.layers.iter().filter_map(|layer| {
            Some(Entry {
                rank: layer.rank,
                node: layer.node.find(&["components", name.as_str()])?,
                spec: layer.components.get(name)?,
            })
        });
        let mut entries: Vec<_> = base.into_iter().chain(above).collect();
        entries.drain(..entries.iter().rposition(|entry| entry.spec.standalone).unwrap_or(0));
        entries
    }

    pub fn check_entries(
        &self,
        name: &ComponentName,
        entries: &[Entry],
        merged: &Node,
        chart: Option<&Chart>,
        report: &mut Report,
    ) {
        let chart = chart.map(|chart| (chart, merged.place(&["chart", "version"])));
        for (index, entry) in entries.iter().enumerate() {
            check_requirement(
                &format!("`{name}`"),
                entry.spec.requires.as_ref(),
                entry.node,
                self.cluster,
                chart,
                report,
            );
            for peer in entries[..index].iter().filter(|peer| peer.rank == entry.rank) {
                let higher: Vec<_> = entries.iter().filter(|other| other.rank > entry.rank).collect();
                for (path, [first, second]) in disagreements(peer.node, entry.node) {
                    if higher.iter().all(|other| other.node.find(&path).is_none()) {
                        report.push(
                            Diagnostic::error(format!(
                                "two equally specific overlays disagree on `{}` of `{name}`",
                                path.join(".")
                            ))
                            .at(first)
                            .at(second)
                            .hint("settle it in an overlay that matches both, or in the cluster"),
                        );
                    }
                }
            }
        }
    }
}

/// The places where the order of two layers would decide the result.
fn disagreements<'n>(first: &'n Node, second: &'n Node) -> Vec<(Vec<&'n str>, [&'n Span; 2])> {
    const PER_LAYER: [&str; 4] = ["requires", "accept", "ifPresent", "description"];
    fn compare<'n>(
        first: &'n Node,
        second: &'n Node,
        path: &[&'n str],
        found: &mut Vec<(Vec<&'n str>, [&'n Span; 2])>,
    ) {
        if let (Content::Map(_), Content::Map(others)) = (&first.content, &second.content) {
            for (key, value) in
                first.entries().filter(|(key, _)| !path.is_empty() || !PER_LAYER.contains(&key.as_str()))
            {
                others.get(key).into_iter().for_each(|other| compare(value, other, &[path, &[key]].concat(), found));
            }
        } else if first != second {
            found.push((path.to_vec(), [&first.span, &second.span]));
        }
    }
    let mut found = Vec::new();
    compare(first, second, &[], &mut found);
    found
}

fn check_requirement(
    subject: &str,
    requirement: Option<&Requirement>,
    layer: &Node,
    cluster: &Loaded<Cluster>,
    chart: Option<(&Chart, &Span)>,
    report: &mut Report,
) {
    let Some(requirement) = requirement else { return };
    let kubernetes = (
        "kubernetes",
        "Kubernetes".to_owned(),
        &requirement.kubernetes,
        cluster.kubernetes.to_string(),
        cluster.node.place(&["kubernetes"]),
    );
    let chart = chart.map(|(chart, place)| {
        ("chart", format!("the chart {}", chart.name), &requirement.chart, chart.version.clone(), place)
    });
    for (field, what, range, actual, place) in [kubernetes].into_iter().chain(chart) {
        if let Some(range) = range.as_ref().filter(|range| !range.allows(&actual)) {
            let reason = requirement.because.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
            report.push(
                Diagnostic::error(format!("{subject} needs {what} {range}, not {actual}{reason}"))
                    .at(place)
                    .at(layer.place(&["requires", field]))
                    .hint("use a version in that range, or do without what needs it"),
            );
        }
    }
}

/// Warns if a disabled component is asked for above the layer that disables it.
pub fn note_if_overruled(name: &ComponentName, entries: &[Entry], report: &mut Report) {
    let Some(disabling) = entries.iter().rfind(|entry| entry.spec.enabled.is_some()) else { return };
    if let Some(asking) = entries.iter().rfind(|entry| entry.rank > disabling.rank && !entry.spec.if_present) {
        let warning = Diagnostic::warning(format!("`{name}` is left out, because an earlier layer disables it"));
        report.push(
            warning
                .at(&asking.node.span)
                .at(disabling.node.place(&["enabled"]))
                .hint("to have it, set `enabled: true`"),
        );
    }
}

/// All fields of a component, from one or more entries.
pub fn merge(entries: &[Entry]) -> Node {
    let mut merged = Node::empty(&entries[0].node.span);
    for entry in entries {
        // A chart moved between a repository and a path keeps nothing of its former address.
        if let (Some(chart), Some(upper)) = (merged.get_mut("chart"), &entry.spec.chart) {
            if upper.path.is_some() {
                *chart = Node::empty(&chart.span);
            } else if upper.repository.is_some() {
                chart.remove("path");
            }
        }
        merged.merge(entry.node);
    }
    merged.remove("name");
    merged
}

/// A component's values. The cluster's scheduling goes in just below the cluster's own entry.
pub fn merge_values(
    entries: &[Entry],
    facts: Option<&Loaded<ChartFacts>>,
    cluster: &Loaded<Cluster>,
    place: &Span,
) -> Node {
    let (below, own) = entries.split_at(entries.partition_point(|entry| entry.rank < Rank::Cluster));
    let mut values = Node::empty(place);
    below.iter().filter_map(|entry| entry.node.get("values")).for_each(|layer| values.merge(layer));
    facts.into_iter().for_each(|facts| schedule(&facts.scheduling, cluster, &mut values));
    own.iter().filter_map(|entry| entry.node.get("values")).for_each(|layer| values.merge(layer));
    values
}

fn schedule(paths: &Pools<SchedulingPaths>, cluster: &Loaded<Cluster>, values: &mut Node) {
    let pools = [("system", &paths.system), ("gpu", &paths.gpu)];
    let written = |pool: &str, field: &str| cluster.node.find(&["scheduling", pool, field]);
    for (selector, paths) in pools.iter().filter_map(|(pool, paths)| Some((written(pool, "nodeSelector")?, paths))) {
        paths.node_selector.iter().for_each(|path| values.merge(&selector.clone().nested(&path.keys())));
    }
    for path in pools.iter().flat_map(|(_, paths)| &paths.tolerations).collect::<BTreeSet<_>>() {
        // An agent for every node is listed under both pools, and gets the tolerations of both.
        // For a pool that the cluster says nothing about, it keeps those it had.
        let lists: Vec<_> = pools
            .iter()
            .filter(|(_, paths)| paths.tolerations.contains(path))
            .map(|(pool, _)| written(pool, "tolerations"))
            .collect();
        let Some(place) = lists.iter().flatten().next() else { continue };
        let mut all: Vec<Node> = Vec::new();
        for toleration in lists.iter().filter_map(|list| list.or(values.find(&path.keys()))).flat_map(Node::items) {
            all.extend((!all.contains(toleration)).then(|| toleration.clone()));
        }
        values.merge(&Node { content: Content::List(all), span: place.span.clone() }.nested(&path.keys()));
    }
}
