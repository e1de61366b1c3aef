//! Runs the phases up to the checked plan over a fleet, doing each distinct thing once.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;
use rayon::prelude::*;

use super::check::Checker;
use super::emit::emitter::Prepared;
use super::load::project::{Loaded, Project};
use super::resolve::overrides::Overrides;
use super::sources::precedent::Precedents;
use super::stack::Stack;
use super::transform::{self, Expanded};
use super::world::World;
use super::{check, emit, plan};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::parallel::in_parallel;
use crate::inventory::{Lock, archive_pin};
use crate::language::{Cluster, Target};

pub struct Builder<'a> {
    pub world: &'a dyn World,
    pub project: &'a Project,
    pub target: Target,
    pub overrides: &'a Overrides,
    /// The pins that Helm, archives and the catalog are held to.
    pub locked: &'a Lock,
    pub precedents: Precedents,
}

/// The checked plans of the chosen clusters.
pub struct Build {
    /// In name order.
    pub clusters: Vec<(Arc<Loaded<Cluster>>, Arc<Prepared>)>,
    /// What they were made with.
    pub pins: Lock,
    /// Whether these are all of the project's clusters, so that any other output is left over.
    pub is_complete: bool,
}

/// Clusters that get the same objects.
struct Group {
    stack: Arc<Stack>,
    clusters: Vec<Arc<Loaded<Cluster>>>,
}

impl Builder<'_> {
    /// `chosen` names the clusters to build; with none, all are.
    pub fn build(&self, chosen: &[String], report: &mut Report) -> Result<Build> {
        let groups = self.resolve_groups(self.project.chosen_clusters(chosen, report)?, report)?;
        let results = in_parallel(&groups, report, |group, report| self.prepare(group, report))?;
        refuse_shared_destinations(&groups, report);
        report.checkpoint()?;

        let mut build = Build { clusters: Vec::new(), pins: Lock::default(), is_complete: chosen.is_empty() };
        for (group, (prepared, pins)) in groups.into_iter().zip(results) {
            build.pins.keep_pins_of(&pins);
            build.clusters.extend(group.clusters.into_iter().map(|cluster| (cluster, prepared.clone())));
        }
        build.clusters.sort_by(|(a, _), (b, _)| a.name.cmp(&b.name));
        build.pins.check_against(self.locked, report);
        report.checkpoint()?;
        Ok(build)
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
            Stack::resolve(self.world, self.project, cluster, self.overrides, report).map(Arc::new)
        };
        let stacks = in_parallel(&alike, report, |clusters, report| resolve(&clusters[0], report))?;
        self.overrides
            .require_components(&stacks.iter().flat_map(|stack| stack.components.keys()).collect(), report)?;

        let (mut groups, mut apart) = (Vec::new(), Vec::new());
        for (stack, mut clusters) in stacks.into_iter().zip(alike) {
            if stack.reads_cluster_name() {
                apart.extend(clusters.split_off(1));
            }
            groups.push(Group { stack, clusters });
        }
        groups.extend(in_parallel(&apart, report, |cluster, report| {
            Ok(Group { stack: resolve(cluster, report)?, clusters: vec![cluster.clone()] })
        })?);
        Ok(groups)
    }

    /// A group's checked plan, and what it was made with.
    fn prepare(&self, group: &Group, report: &mut Report) -> Result<(Arc<Prepared>, Lock)> {
        let stack = &group.stack;
        let expanded =
            transform::expand(self.world, self.project, self.target, stack, (self.locked, &self.precedents), report)?;
        let plan = plan::plan(self.project, stack, &expanded, report)?;
        let checker = Checker { world: self.world, project: self.project, target: self.target, stack };
        check::check(&checker, &expanded, &plan, report)?;
        let prepared = emit::prepare(self.target, stack.clone(), plan, &expanded)?;
        Ok((Arc::new(prepared), self.pins(stack, &expanded)?))
    }

    fn pins(&self, stack: &Stack, expanded: &[Expanded]) -> Result<Lock> {
        let mut pins = Lock::default();
        for (entry, digest) in &stack.catalog {
            pins.catalog.insert(entry.clone(), digest.short().to_owned());
        }
        for render in expanded.iter().flat_map(|each| &each.renders) {
            pins.helm = Some(self.world.helm_version()?);
            if let Some(key) = render.chart.lock_key() {
                pins.charts.insert(key, archive_pin(&render.chart_digest));
            }
        }
        Ok(pins)
    }
}

/// Two roots that deploy one component to one cluster would fight over it.
fn refuse_shared_destinations(groups: &[Group], report: &mut Report) {
    let mut deployers = BTreeMap::new();
    for group in groups {
        for cluster in group.clusters.iter().filter(|cluster| cluster.destination.is_remote()) {
            for name in group.stack.components.keys() {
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
