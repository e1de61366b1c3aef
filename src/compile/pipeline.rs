//! Runs the phases from `resolve` to `emit` over a fleet, doing each distinct thing once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use indexmap::IndexMap;
use rayon::prelude::*;

use super::emit::emitter::{EmitOptions, Prepared};
use super::load::project::{Loaded, Project};
use super::resolve::{self, Overrides, Stack};
use super::world::World;
use super::{check, emit, expand, plan};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::parallel::in_parallel;
use crate::change::baseline::{Baseline, Stored};
use crate::change::{Comparer, Review};
use crate::host::store::Store;
use crate::inventory::{INVENTORY_FILE, Lock, Output, archive_pin, target_folder};
use crate::language::{Cluster, ClusterName, HazardName, Target};

/// What charts are rendered with, and held to.
pub struct Tools<'a> {
    pub world: &'a dyn World,
    pub locked: &'a Lock,
}

/// The checked plans of the chosen clusters.
pub struct Build {
    pub clusters: Vec<(Arc<Loaded<Cluster>>, Arc<Prepared>)>,
    /// What they were made with.
    pub pins: Lock,
    /// Whether these are all of the project's clusters, so that any other output is left over.
    pub is_complete: bool,
}

/// `chosen` names the clusters to build; with none, all are.
pub fn build(
    project: &Project,
    target: Target,
    chosen: &[String],
    overrides: &Overrides,
    tools: &Tools,
    report: &mut Report,
) -> Result<Build> {
    let named: BTreeSet<_> =
        chosen.iter().filter_map(|name| report.keep(project.cluster(name))).map(|cluster| &cluster.name).collect();
    report.checkpoint()?;
    let clusters: Vec<_> =
        project.clusters.values().filter(|cluster| chosen.is_empty() || named.contains(&cluster.name)).collect();
    let keys: Vec<_> = clusters.par_iter().map(|cluster| resolve::stack_key(cluster)).collect();
    let mut alike: BTreeMap<_, Vec<_>> = BTreeMap::new();
    keys.into_iter().zip(clusters).for_each(|(key, cluster)| alike.entry(key).or_default().push(cluster.clone()));
    let mut alike: Vec<_> = alike.into_values().collect();
    alike.sort_by(|a, b| a[0].name.cmp(&b[0].name));

    let stacks = in_parallel(&alike, report, |group, report| {
        resolve::resolve(tools.world, project, &group[0], overrides, report).map(Arc::new)
    })?;
    overrides.require_components(stacks.iter().map(Arc::as_ref), report)?;
    let mut groups = Vec::new();
    for (stack, clusters) in stacks.iter().zip(&alike) {
        let size = if stack.reads_cluster_name() { 1 } else { clusters.len() };
        groups.extend(clusters.chunks(size).map(|clusters| (stack, clusters)));
    }
    let prepared = in_parallel(&groups, report, |(stack, clusters), report| {
        let name = Some(&clusters[0].name).filter(|_| stack.reads_cluster_name());
        prepare(project, target, stack, name, tools, report).map(Arc::new)
    })?;

    refuse_shared_destinations(&groups, report)?;
    let mut pins = Lock::default();
    for (chart, digest) in prepared.iter().flat_map(|each| &each.rendered) {
        pins.helm = Some(tools.world.helm_version()?);
        pins.charts.extend(chart.lock_key().map(|key| (key, archive_pin(digest))));
    }
    pins.catalog = stacks
        .iter()
        .flat_map(|stack| &stack.catalog)
        .map(|(name, digest)| (name.clone(), digest.short().to_owned()))
        .collect();
    let pairs = groups
        .iter()
        .zip(prepared)
        .flat_map(|((_, clusters), prepared)| clusters.iter().map(move |cluster| (cluster.clone(), prepared.clone())));
    let mut clusters: Vec<_> = pairs.collect();
    clusters.sort_by(|a, b| a.0.name.cmp(&b.0.name));
    Ok(Build { clusters, pins, is_complete: chosen.is_empty() })
}

/// Clusters that get the same objects.
type Group<'a> = (&'a Arc<Stack>, &'a [Arc<Loaded<Cluster>>]);

/// Two roots that deploy one component to one cluster would fight over it.
fn refuse_shared_destinations(groups: &[Group], report: &mut Report) -> Result<()> {
    let mut deployed = BTreeMap::new();
    for (stack, cluster) in
        groups.iter().flat_map(|(stack, clusters)| clusters.iter().map(move |cluster| (stack, cluster)))
    {
        let mut claims = stack.components.keys().filter(|_| cluster.destination.is_remote());
        if let Some((name, other)) =
            claims.find_map(|name| Some((name, deployed.insert((&cluster.destination, name), cluster)?)))
        {
            let error = Diagnostic::error(format!(
                "`{}` and `{}` both deploy `{name}` to one destination",
                other.name, cluster.name
            ));
            report.push(
                error
                    .at(other.node.place(&["destination"]))
                    .at(cluster.node.place(&["destination"]))
                    .hint("give each its own"),
            );
        }
    }
    report.checkpoint()
}

fn prepare(
    project: &Project,
    target: Target,
    stack: &Arc<Stack>,
    name: Option<&ClusterName>,
    tools: &Tools,
    report: &mut Report,
) -> Result<Prepared> {
    let expanded = expand::expand(project, stack, name, tools.world, tools.locked, report)?;
    let plan = plan::plan(project, stack, &expanded, report)?;
    check::check(tools.world, stack, &expanded, &plan, report)?;
    let inputs = expanded.iter().map(|each| (each.component.name.clone(), each.inputs.clone())).collect();
    let rendered = expanded.iter().flat_map(|each| each.rendered.clone()).collect();
    emit::prepare(target, stack.clone(), plan, &inputs, rendered)
}

/// A target's output for the built clusters, and how it differs from what was there.
pub struct Compiled {
    /// The target's folder, from the project's root.
    pub folder: String,
    pub outputs: IndexMap<ClusterName, Output>,
    pub review: Review,
    pub is_complete: bool,
}

impl Compiled {
    /// Whether a generated file at this path, from the project's root, is for this run to write or delete.
    pub fn replaces(&self, path: &str) -> bool {
        let inner = path.strip_prefix(&self.folder).and_then(|rest| rest.strip_prefix('/')?.split_once('/'));
        inner.is_some_and(|(cluster, _)| self.is_complete || self.outputs.contains_key(cluster))
    }
}

/// Emits on top of `history`, and compares with `base` if that is given and else with `history`.
/// `current` is where the output goes.
pub fn compile(
    options: &EmitOptions,
    build: &Build,
    history: &Baseline,
    base: Option<&Baseline>,
    current: &Store,
    report: &mut Report,
) -> Result<Compiled> {
    let project = options.project;
    let folder = target_folder(&project.settings.out, options.target);
    let comparer = Comparer::new(options.target);
    let compared = base.unwrap_or(history);
    let results = in_parallel(&build.clusters, report, |(cluster, prepared), _| {
        let name = cluster.name.as_str();
        let previous = history.find(name, None)?;
        let (inventory, output) =
            emit::emit(options, cluster, prepared, previous.as_ref().map(|stored| &stored.inventory))?;
        let before = match base {
            Some(base) => base.find(name, previous.as_ref())?,
            None => previous,
        };
        let mut findings = comparer.cluster(before.as_ref(), &inventory, &output)?;
        for other in Target::ALL.into_iter().filter(|other| *other != options.target) {
            let there = format!("{}/{name}/{}", target_folder(&project.settings.out, other), INVENTORY_FILE);
            if compared.has(&there)? && current.read(&there)?.is_none() {
                findings.note_switch_from(other, options.target);
            }
        }
        findings.accept(|hazard| prepared.stack.accepted.contains(hazard) || cluster.accept.contains(hazard));
        Ok((cluster.name.clone(), output, findings))
    })?;

    let mut compiled =
        Compiled { folder, outputs: IndexMap::new(), review: Review::default(), is_complete: build.is_complete };
    let mut names: BTreeMap<String, ClusterName> = BTreeMap::new();
    for (cluster, mut output, findings) in results {
        for name in std::mem::take(&mut output.names) {
            if let Some(other) = names.insert(name.clone(), cluster.clone()) {
                let error = Diagnostic::error(format!("`{other}` and `{cluster}` would both create the {name}"));
                report.push(
                    error.at(project.clusters[&cluster].node.place(&["name"])).hint("rename one of the clusters"),
                );
            }
        }
        compiled.review.add(&cluster, findings);
        compiled.outputs.insert(cluster, output);
    }
    let stored = if build.is_complete { compared.names()? } else { BTreeSet::new() };
    for name in stored.iter().filter(|name| !project.clusters.contains_key(name.as_str())) {
        if let Some(Stored { inventory, .. }) = compared.find(name, None)? {
            let mut findings = comparer.removed_cluster(&inventory);
            findings.accept(|hazard| is_accepted_anywhere(project, hazard));
            compiled.review.add(&inventory.cluster, findings);
        }
    }
    report.checkpoint()?;
    Ok(compiled)
}

/// A cluster that is gone matches no layer, so any layer may accept its going.
fn is_accepted_anywhere(project: &Project, hazard: &HazardName) -> bool {
    let overlays = project.overlays.values().flat_map(|each| &each.accept);
    let recipes = project.recipes.values().flat_map(|each| &each.accept);
    let clusters = project.clusters.values().flat_map(|each| &each.accept);
    project.settings.accept.iter().chain(overlays).chain(recipes).chain(clusters).any(|each| each == hazard)
}
