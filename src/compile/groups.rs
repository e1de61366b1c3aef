//! Sorts a fleet into groups of clusters that get the same objects, so that each group is planned only once.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;
use rayon::prelude::*;

use super::Compiler;
use super::group::Group;
use super::helm::variants::Variant;
use super::load::project::Loaded;
use super::stack::{Component, Stack};
use super::world::recording::RecordingFiles;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::memo::Memo;
use crate::base::parallel::in_parallel;
use crate::base::progress::{Progress, during};
use crate::language::{Cluster, Delivery};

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
