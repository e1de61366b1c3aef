//! Sorts a fleet into groups of clusters that get the same objects, so that each group is planned only once.
//!
//! Resolved components and their plan take megabytes. So a group keeps only a summary, and is resolved again later.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use indexmap::IndexMap;
use rayon::prelude::*;

use super::Compiler;
use super::helm::variants::Variant;
use super::load::project::Loaded;
use super::resolve::obstacles::UnmetRequirement;
use super::stack::{Component, Stack};
use super::world::recording::RecordingFiles;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::memo::Memo;
use crate::base::parallel::in_parallel;
use crate::base::progress::{Progress, during};
use crate::language::{Cluster, ComponentName, Delivery, HazardName};
use crate::store::Lock;

/// Clusters that get the same objects, with what is known about them before rendering.
pub struct Group {
    /// The clusters, in name order. Diagnostics about the group's components point to the first cluster.
    pub clusters: Vec<Arc<Loaded<Cluster>>>,
    pub components: BTreeSet<ComponentName>,
    /// A hash of the files that resolving read, besides the project's documents.
    pub files_read: Digest,
    obstacles: Vec<UnmetRequirement>,
    accepted: BTreeSet<HazardName>,
    pub catalog: BTreeMap<String, Digest>,
    /// The commit of each other Git repository that is read.
    pub commits: BTreeMap<String, String>,
    /// The project's files that resolving read.
    pub paths_read: BTreeSet<String>,
    /// The values of each rendered chart.
    pub variants: Vec<Variant>,
}

impl Group {
    pub fn new(stack: Stack, files_read: Digest) -> Self {
        Self {
            paths_read: BTreeSet::new(),
            variants: Vec::new(),
            components: stack.components.keys().cloned().collect(),
            obstacles: stack.components.values().flat_map(|component| &component.obstacles).cloned().collect(),
            clusters: vec![stack.cluster],
            files_read,
            accepted: stack.accepted,
            catalog: stack.catalog,
            commits: BTreeMap::new(),
        }
    }

    /// Whether any layer of a cluster in this group accepts a hazard.
    pub fn accepts(&self, cluster: &Cluster, hazard: &HazardName) -> bool {
        self.accepted.contains(hazard) || cluster.accept.contains(hazard)
    }

    /// Adds the pins of the catalog entries and the Git commits that the group reads.
    pub fn add_pins(&self, pins: &mut Lock) {
        pins.git.extend(self.commits.clone());
        for (entry, digest) in &self.catalog {
            if !pins.catalog.contains_key(entry) {
                pins.catalog.insert(entry.clone(), digest.short().to_owned());
            }
        }
    }

    pub fn obstacle_names(&self) -> impl Iterator<Item = HazardName> {
        self.obstacles.iter().map(UnmetRequirement::name)
    }

    /// Returns the cluster's unmet requirements that no layer accepts.
    pub fn obstacles(&self, cluster: &Cluster) -> impl Iterator<Item = &UnmetRequirement> {
        self.obstacles.iter().filter(|each| !self.accepts(cluster, &each.name()))
    }
}

/// Returns each cluster with its group, in name order.
pub fn by_name(groups: &[Group]) -> Vec<(&Arc<Loaded<Cluster>>, &Group)> {
    let mut all = Vec::from_iter(groups.iter().flat_map(|group| group.clusters.iter().map(move |each| (each, group))));
    all.sort_by_key(|(cluster, _)| &cluster.name);
    all
}

impl Compiler<'_> {
    /// Resolves the chosen clusters, and groups them.
    pub fn groups(&self, report: &mut Report) -> Result<Vec<Group>> {
        // A project whose last cluster was removed still has that removal to review.
        if self.project.clusters.is_empty() && !self.history.has_anything_in(&self.target_folder())? {
            let error = Diagnostic::error("the project has no cluster");
            return error.hint("add a `kind: Cluster` document under recipes/").into();
        }
        let clusters = self.project.chosen_clusters(&self.options.clusters, report)?;
        let show = |progress: Progress| self.world.show(progress);
        let groups = during(&show, "resolving the clusters", || self.resolve_groups(clusters, report))?;
        let components = groups.iter().flat_map(|group| &group.components).collect();
        self.options.overrides.require_components(&components, report)?;
        refuse_shared_destinations(&groups, report);
        self.drop_accepted_warnings(&groups, report);
        report.checkpoint()?;
        Ok(groups)
    }

    /// Runs `work`, and labels its errors and warnings with the clusters that it is for.
    pub(super) fn for_clusters<T>(
        &self,
        clusters: &[Arc<Loaded<Cluster>>],
        report: &mut Report,
        work: impl FnOnce(&mut Report) -> Result<T>,
    ) -> Result<T> {
        if self.project.clusters.len() == 1 {
            return work(report);
        }
        let names: Arc<[String]> = clusters.iter().map(|cluster| cluster.name.to_string()).collect();
        let label = |diagnostic: Diagnostic| {
            if diagnostic.clusters.is_empty() {
                Diagnostic { clusters: names.clone(), ..diagnostic }
            } else {
                diagnostic
            }
        };
        let mut own_report = Report::default();
        let result = work(&mut own_report);
        report.merge(own_report.map(label));
        result.map_err(|errors| errors.map(label))
    }

    /// Groups the clusters that have the same [`Stack::key`], and resolves each group once. A cluster whose components
    /// read the cluster's name gets its own group.
    fn resolve_groups(&self, clusters: Vec<Arc<Loaded<Cluster>>>, report: &mut Report) -> Result<Vec<Group>> {
        let keys: Vec<_> = clusters.par_iter().map(|cluster| Stack::key(cluster)).collect();
        let mut by_key: IndexMap<Digest, Vec<_>> = IndexMap::new();
        for (key, cluster) in keys.into_iter().zip(clusters) {
            by_key.entry(key).or_default().push(cluster);
        }
        let by_key: Vec<_> = by_key.into_values().collect();
        let shared_values = Memo::default();
        let resolve = |clusters: &[Arc<Loaded<Cluster>>], report: &mut Report| {
            let files = RecordingFiles::new(self.world, &self.locked);
            let stack = self.for_clusters(clusters, report, |report| {
                Stack::resolve(&files, self.project, &clusters[0], &self.options.overrides, report)
            })?;
            let mut variants = if self.project.clusters.len() > 1 { variants_of(&stack) } else { Vec::new() };
            for variant in &mut variants {
                variant.share(|digest, values| shared_values.get(digest, || values));
            }
            let (commits, paths_read) = (files.commits(), files.paths());
            Ok((
                stack.reads_cluster_name(),
                Group { commits, paths_read, variants, ..Group::new(stack, files.digest()) },
            ))
        };
        let resolved = in_parallel(&by_key, report, |clusters, report| resolve(clusters, report))?;

        let (mut groups, mut ungrouped) = (Vec::new(), Vec::new());
        for ((reads_cluster_name, group), mut clusters) in resolved.into_iter().zip(by_key) {
            if reads_cluster_name {
                ungrouped.extend(clusters.split_off(1));
            }
            groups.push(Group { clusters, ..group });
        }
        groups.extend(in_parallel(&ungrouped, report, |cluster, report| {
            Ok(resolve(std::slice::from_ref(cluster), report)?.1)
        })?);
        Ok(groups)
    }
}

fn variants_of(stack: &Stack) -> Vec<Variant> {
    let rendered = stack.components.values().filter(|each| each.delivery == Delivery::Rendered);
    let variant = |each: &Component| {
        let values = each.spec.values.clone().into();
        Some(Variant::new(each.chart.as_ref()?, &each.release, &each.namespace, &stack.cluster.kubernetes, &values))
    };
    rendered.filter_map(variant).collect()
}

/// Refuses two clusters that deploy the same component to the same destination. Their syncs would overwrite each other.
fn refuse_shared_destinations(groups: &[Group], report: &mut Report) {
    let mut deployers = BTreeMap::new();
    for group in groups {
        for cluster in group.clusters.iter().filter(|cluster| cluster.destination.is_remote()) {
            for name in &group.components {
                let Some(other) = deployers.insert((&cluster.destination, name), cluster) else { continue };
                let message =
                    format!("`{}` and `{}` both deploy `{name}` to the same destination", other.name, cluster.name);
                let [first, second] = [other, cluster].map(|each| each.node.place(&["destination"]));
                report.push(
                    Diagnostic::error(message)
                        .at(first)
                        .at(second)
                        .hint("give each cluster its own `destination`, or remove the component from one of the two"),
                );
                break;
            }
        }
    }
}
