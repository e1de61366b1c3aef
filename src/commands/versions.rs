//! `versions`: lists each cluster's chart versions, without rendering.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Serialize;

use crate::base::diagnostic::{Report, Result};
use crate::base::parallel::in_parallel;
use crate::compile::helm::chart::Chart;
use crate::compile::load::project::Project;
use crate::compile::resolve::overrides::Overrides;
use crate::compile::stack::Stack;
use crate::compile::world::ProjectFiles;
use crate::host::workspace::Workspace;
use crate::language::{ClusterName, ComponentName};

/// Each component's chart, or `None` if the component has only manifests.
pub(super) type Charts = BTreeMap<ComponentName, Option<Chart>>;

/// Clusters that have the same components at the same versions.
#[derive(Serialize)]
pub struct VersionGroup {
    pub clusters: Vec<ClusterName>,
    pub components: BTreeMap<ComponentName, Option<ChartVersion>>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct ChartVersion {
    pub chart: String,
    pub version: String,
}

/// Groups the chosen clusters (all, if `chosen` is empty) by their chart versions, largest group first.
pub fn versions(workspace: &Workspace, chosen: &[String], report: &mut Report) -> Result<Vec<VersionGroup>> {
    let host = workspace.host(None);
    let project = workspace.load_with(&host, report)?;
    let mut clusters_by_versions: IndexMap<_, Vec<_>> = IndexMap::new();
    for (cluster, charts) in charts_by_cluster(&host, &project, chosen, report)? {
        let version_of = |chart: Chart| ChartVersion { chart: chart.name, version: chart.version };
        let versions = BTreeMap::from_iter(charts.into_iter().map(|(name, chart)| (name, chart.map(version_of))));
        clusters_by_versions.entry(versions).or_default().push(cluster);
    }
    let groups = clusters_by_versions.into_iter().map(|(components, clusters)| VersionGroup { clusters, components });
    let mut groups = Vec::from_iter(groups);
    groups.sort_by_key(|group| std::cmp::Reverse(group.clusters.len()));
    Ok(groups)
}

/// Returns the charts of each chosen cluster, sorted by cluster name.
pub(super) fn charts_by_cluster(
    world: &dyn ProjectFiles,
    project: &Project,
    chosen: &[String],
    report: &mut Report,
) -> Result<Vec<(ClusterName, Charts)>> {
    in_parallel(&project.chosen_clusters(chosen, report)?, report, |cluster, report| {
        let stack = Stack::resolve(world, project, cluster, &Overrides::default(), report)?;
        let charts = stack.components.iter().map(|(name, component)| (name.clone(), component.chart.clone()));
        Ok((cluster.name.clone(), charts.collect()))
    })
}
