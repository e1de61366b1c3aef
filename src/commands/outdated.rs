//! `outdated`: finds the charts that have newer versions in their repositories.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;
use semver::Version;
use serde::Serialize;

use super::survey::unrendered;
use crate::base::diagnostic::{Report, Result};
use crate::compile::BuildOptions;
use crate::compile::helm::chart::{Chart, ChartLocation};
use crate::host::chart_versions::Repositories;
use crate::host::workspace::Workspace;
use crate::kubernetes::parse_version;
use crate::language::{ClusterName, ComponentName};

#[derive(Default, Serialize)]
pub struct Outdated {
    pub outdated: Vec<NewerChart>,
    /// The components whose chart repository could not be read. The report says why.
    pub unknown: Vec<ComponentName>,
}

#[derive(Serialize)]
pub struct NewerChart {
    pub component: ComponentName,
    pub chart: String,
    pub version: String,
    /// The newest patch release of the current minor version, if there is a newer one.
    pub patch: Option<String>,
    pub latest: String,
    pub clusters: Vec<ClusterName>,
}

/// Returns the remote charts that have newer versions. Local charts have no repository and are skipped.
pub fn outdated(
    workspace: &Workspace,
    options: &BuildOptions,
    with_pre_releases: bool,
    report: &mut Report,
) -> Result<Outdated> {
    let host = workspace.host(None);
    let project = workspace.load_with(&host, report)?;
    let mut in_use: BTreeMap<(ComponentName, Chart), Vec<ClusterName>> = BTreeMap::new();
    for (cluster, surveyed) in unrendered(&host, &project, options, report)? {
        for (name, component) in surveyed.stack.components {
            let Some(chart) = component.chart.clone() else { continue };
            in_use.entry((name, chart)).or_default().push(cluster.clone());
        }
    }
    let remotes: BTreeSet<_> = in_use.keys().filter_map(|(_, chart)| remote_of(chart)).collect();
    let repositories = Repositories::new(&workspace.cache, options.chart_dir.as_deref());
    let ask = |(url, chart): &(String, String)| repositories.versions(url, chart);
    let published: BTreeMap<_, _> = remotes.par_iter().map(|remote| (remote, ask(remote))).collect();

    let mut result = Outdated::default();
    for ((component, chart), clusters) in in_use {
        let Some(remote) = remote_of(&chart) else { continue };
        let Ok(versions) = &published[&remote] else {
            result.unknown.push(component);
            continue;
        };
        let Some(current) = parse_version(&chart.version) else { continue };
        let newer = newer_than(&current, versions, with_pre_releases);
        let Some((_, latest)) = newer.last() else { continue };
        let patch = newer.iter().rfind(|(each, _)| (each.major, each.minor) == (current.major, current.minor));
        let (latest, patch) = (latest.to_string(), patch.map(|(_, text)| text.to_string()));
        let Chart { name: chart, version, .. } = chart;
        result.outdated.push(NewerChart { component, chart, version, patch, latest, clusters });
    }
    result.unknown.dedup();
    for versions in published.into_values() {
        report.keep(versions);
    }
    Ok(result)
}

/// Returns a remote chart's repository URL, with mirrors applied, and its name.
fn remote_of(chart: &Chart) -> Option<(String, String)> {
    match &chart.location {
        ChartLocation::Remote { url, .. } => Some((url.clone(), chart.name.clone())),
        ChartLocation::Local { .. } => None,
    }
}

/// Orders versions by their precedence, and then by the numbers in a suffix such as `+up10`.
fn rank(version: &Version) -> (Version, Vec<u64>) {
    let numbers = version.build.split(|each: char| !each.is_ascii_digit()).flat_map(str::parse);
    (Version { build: semver::BuildMetadata::EMPTY, ..version.clone() }, numbers.collect())
}

/// Returns the versions newer than `current`, oldest first, each with the string that was published.
fn newer_than<'a>(current: &Version, published: &'a [String], with_pre_releases: bool) -> Vec<(Version, &'a str)> {
    let mut newer = Vec::from_iter(published.iter().filter_map(|text| Some((parse_version(text)?, text.as_str()))));
    newer.retain(|(each, _)| rank(each) > rank(current) && (with_pre_releases || each.pre.is_empty()));
    newer.sort_by_cached_key(|(each, _)| rank(each));
    newer
}
