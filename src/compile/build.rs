//! Runs the phases up to the checked plan over a fleet, doing each distinct thing once.
//!
//! A stack and its plan take megabytes, so a fleet is held as [`Group`]s, and each is prepared when its turn comes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use indexmap::IndexMap;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::check::Checker;
use super::emit::emitter::Prepared;
use super::load::project::{Loaded, Project};
use super::resolve::obstacles::Standing;
use super::resolve::overrides::Overrides;
use super::sources::helm::open_pinned;
use super::sources::precedent::Precedents;
use super::stack::Stack;
use super::transform;
use super::world::World;
use super::world::chart::Chart;
use super::world::noted::NotedFiles;
use super::{check, emit, plan};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::parallel::in_parallel;
use crate::base::progress::{Progress, during};
use crate::inventory::{Lock, archive_pin};
use crate::kubernetes::parse_version;
use crate::language::{Cluster, ComponentName, HazardName, Target};

pub struct Builder<'a> {
    pub world: &'a dyn World,
    pub project: &'a Project,
    pub target: Target,
    pub overrides: &'a Overrides,
    /// The pins that Helm, archives and the catalog are held to.
    pub locked: Lock,
    pub precedents: Precedents,
}

/// Clusters that get the same objects, and what is known of those without rendering.
pub struct Group {
    /// In name order. Messages about their stack point to the first.
    pub clusters: Vec<Arc<Loaded<Cluster>>>,
    pub components: BTreeSet<ComponentName>,
    /// A hash of what resolving read, besides the project's documents.
    pub files_read: Digest,
    obstacles: Vec<Standing>,
    accepted: BTreeSet<HazardName>,
    catalog: BTreeMap<String, Digest>,
}

impl Group {
    pub fn new(stack: Stack, files_read: Digest) -> Self {
        Self {
            components: stack.components.keys().cloned().collect(),
            obstacles: stack.components.values().flat_map(|component| &component.obstacles).cloned().collect(),
            clusters: vec![stack.cluster],
            files_read,
            accepted: stack.accepted,
            catalog: stack.catalog,
        }
    }

    /// Whether any layer of one of its clusters accepts a hazard.
    pub fn accepts(&self, cluster: &Cluster, hazard: &HazardName) -> bool {
        self.accepted.contains(hazard) || cluster.accept.contains(hazard)
    }

    /// Those that no layer accepts.
    pub fn obstacles(&self, cluster: &Cluster) -> impl Iterator<Item = &Standing> {
        self.obstacles.iter().filter(|each| !self.accepts(cluster, &each.name()))
    }
}

/// Each cluster with its group, in name order.
pub fn by_name(groups: &[Group]) -> Vec<(&Arc<Loaded<Cluster>>, &Group)> {
    let mut all = Vec::from_iter(groups.iter().flat_map(|group| group.clusters.iter().map(move |each| (each, group))));
    all.sort_by_key(|(cluster, _)| &cluster.name);
    all
}

/// What a plan was rendered with.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Ingredients {
    /// Helm's exact version, if there is any chart.
    helm: Option<String>,
    charts: BTreeMap<Chart, Digest>,
}

impl Builder<'_> {
    /// `chosen` names the clusters to build; with none, all are.
    pub fn groups(&self, chosen: &[String], report: &mut Report) -> Result<Vec<Group>> {
        let clusters = self.project.chosen_clusters(chosen, report)?;
        let show = |progress: Progress| self.world.show(progress);
        let groups = during(&show, "resolving the clusters", || self.resolve_groups(clusters, report))?;
        self.overrides.require_components(&groups.iter().flat_map(|group| &group.components).collect(), report)?;
        refuse_shared_destinations(&groups, report);
        report.checkpoint()?;
        Ok(groups)
    }

    /// Resolves one stack for each set of clusters that are written alike.
    fn resolve_groups(&self, clusters: Vec<Arc<Loaded<Cluster>>>, report: &mut Report) -> Result<Vec<Group>> {
        let keys: Vec<_> = clusters.par_iter().map(|cluster| Stack::key(cluster)).collect();
        let mut alike: IndexMap<Digest, Vec<_>> = IndexMap::new();
        for (key, cluster) in keys.into_iter().zip(clusters) {
            alike.entry(key).or_default().push(cluster);
        }
        let alike: Vec<_> = alike.into_values().collect();
        let resolve = |cluster: &Arc<Loaded<Cluster>>, report: &mut Report| {
            let files = NotedFiles::new(self.world);
            let stack = Stack::resolve(&files, self.project, cluster, self.overrides, report)?;
            Ok((stack.reads_cluster_name(), Group::new(stack, files.digest())))
        };
        let firsts = in_parallel(&alike, report, |clusters, report| resolve(&clusters[0], report))?;

        let (mut groups, mut apart) = (Vec::new(), Vec::new());
        for ((reads_cluster_name, group), mut clusters) in firsts.into_iter().zip(alike) {
            if reads_cluster_name {
                apart.extend(clusters.split_off(1));
            }
            groups.push(Group { clusters, ..group });
        }
        groups.extend(in_parallel(&apart, report, |cluster, report| Ok(resolve(cluster, report)?.1))?);
        Ok(groups)
    }

    /// Runs `work` on each group, and gives the pins of all that they were made with.
    pub fn for_all<T: Send>(
        &self,
        groups: &[Group],
        report: &mut Report,
        work: impl Fn(&Group, &mut Report) -> Result<(T, Ingredients)> + Sync,
    ) -> Result<(Vec<T>, Lock)> {
        let (done, total) = (AtomicUsize::new(0), groups.iter().map(|group| group.clusters.len()).sum());
        let counted = |group: &Group, report: &mut Report| {
            let result = work(group, report);
            let size = group.clusters.len();
            self.world.show(Progress::Clusters { done: done.fetch_add(size, Ordering::Relaxed) + size, total });
            result
        };
        let results = during(&|progress| self.world.show(progress), "compiling", || {
            // The first goes alone, so that its renders are precedents for all others.
            let (first, others) = groups.split_at(groups.len().min(1));
            let first = in_parallel(first, report, counted);
            let mut results = report.keep(first).unwrap_or_default();
            results.extend(in_parallel(others, report, counted)?);
            Result::Ok(results)
        })?;

        let (mut values, mut pins) = (Vec::new(), Lock::default());
        for (group, (value, ingredients)) in groups.iter().zip(results) {
            add_pins(group, &ingredients, &mut pins);
            values.push(value);
        }
        pins.check_against(&self.locked, report);
        report.checkpoint()?;
        Ok((values, pins))
    }

    /// A group's checked plan.
    pub fn prepare(&self, group: &Group, report: &mut Report) -> Result<(Prepared, Ingredients)> {
        let Self { world, project, target, .. } = *self;
        let files = NotedFiles::new(world);
        // Its warnings were given when the group was formed.
        let stack =
            Arc::new(Stack::resolve(&files, project, &group.clusters[0], self.overrides, &mut Report::default())?);
        if files.digest() != group.files_read {
            return Diagnostic::error("files were added or deleted while compiling").hint("run it again").into();
        }
        let expanded = transform::expand(world, project, target, &stack, (&self.locked, &self.precedents), report)?;
        let plan = plan::plan(project, target, &stack, &expanded, report)?;
        check::check(&Checker { world, project, target, stack: &stack }, &expanded, &plan, report)?;
        let charts = expanded.iter().flat_map(|each| &each.renders).map(|render| &render.chart);
        Ok((emit::prepare(target, stack.clone(), plan, &expanded)?, self.ingredients(charts)?))
    }

    /// Whether Helm and the charts are as they were, and as the lock has them.
    pub fn still_has(&self, earlier: &Ingredients) -> bool {
        self.ingredients(earlier.charts.keys()).is_ok_and(|now| now == *earlier)
    }

    fn ingredients<'c>(&self, charts: impl Iterator<Item = &'c Chart>) -> Result<Ingredients> {
        let mut ingredients = Ingredients::default();
        for chart in charts {
            ingredients.helm = Some(self.world.helm_version()?);
            ingredients.charts.insert(chart.clone(), open_pinned(self.world, &self.locked, chart)?);
        }
        Ok(ingredients)
    }
}

fn add_pins(group: &Group, ingredients: &Ingredients, pins: &mut Lock) {
    for (entry, digest) in &group.catalog {
        if !pins.catalog.contains_key(entry) {
            pins.catalog.insert(entry.clone(), digest.short().to_owned());
        }
    }
    if let Some(version) = ingredients.helm.as_deref().and_then(parse_version) {
        pins.helm = Some(format!("{}.{}", version.major, version.minor));
    }
    for (chart, digest) in &ingredients.charts {
        pins.charts.extend(chart.lock_key().map(|key| (key, archive_pin(digest))));
    }
}

/// Two roots that deploy one component to one cluster would fight over it.
fn refuse_shared_destinations(groups: &[Group], report: &mut Report) {
    let mut deployers = BTreeMap::new();
    for group in groups {
        for cluster in group.clusters.iter().filter(|cluster| cluster.destination.is_remote()) {
            for name in &group.components {
                let Some(other) = deployers.insert((&cluster.destination, name), cluster) else { continue };
                report.push(
                    Diagnostic::error(format!(
                        "`{}` and `{}` both deploy `{name}` to one destination",
                        other.name, cluster.name
                    ))
                    .at(other.node.place(&["destination"]))
                    .at(cluster.node.place(&["destination"]))
                    .hint("give each its own"),
                );
                break;
            }
        }
    }
}
