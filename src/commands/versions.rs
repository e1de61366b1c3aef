//! `versions`: lists each cluster's chart versions, and the tags of the images that operators start or that differ.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use serde::Serialize;

use super::survey::{Survey, Surveyed, survey, unrendered};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::words::join;
use crate::compile::BuildOptions;
use crate::compile::helm::chart::Chart;
use crate::compile::load::project::Project;
use crate::host::workspace::Workspace;
use crate::language::{ClusterName, ComponentName};

/// Clusters that have the same components at the same versions.
#[derive(Serialize)]
pub struct VersionGroup {
    pub clusters: Vec<ClusterName>,
    #[serde(flatten)]
    pub versions: Versions,
}

#[derive(Default, PartialEq, Eq, Hash, Serialize)]
pub struct Versions {
    /// A component that has only manifests has no chart.
    pub components: BTreeMap<ComponentName, Option<ChartVersion>>,
    /// The tags of each component's images, by the image's name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub images: BTreeMap<ComponentName, BTreeMap<String, String>>,
    /// The versions that the Clusters set for themselves, by component.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub overrides: BTreeMap<ComponentName, BTreeSet<String>>,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
pub struct ChartVersion {
    pub chart: String,
    pub version: String,
}

/// Groups the chosen clusters by their versions, largest group first.
pub fn versions(workspace: &Workspace, options: &BuildOptions, report: &mut Report) -> Result<Vec<VersionGroup>> {
    let host = workspace.host(options.chart_dir.as_deref());
    let project = workspace.load_with(&host, report)?;
    let surveyed = match survey(&host, &project, options, &mut Report::default()) {
        Ok(surveyed) => surveyed,
        Err(errors) => {
            let surveyed = unrendered(&host, &project, options, report)?;
            let cause = errors.diagnostics().first().and_then(|error| error.message.lines().next()).unwrap_or_default();
            let warning =
                Diagnostic::warning(format!("images are left out, because the project does not compile: {cause}"));
            report.push(warning.hint("`aicr compile --check` shows every error"));
            surveyed
        }
    };
    let shown = shown_images(&surveyed);
    let mut clusters_by_versions: IndexMap<_, Vec<_>> = IndexMap::new();
    for (name, cluster) in &surveyed {
        clusters_by_versions.entry(versions_of(&project, cluster, &shown)).or_default().push(name.clone());
    }
    let mut groups = Vec::from_iter(
        clusters_by_versions.into_iter().map(|(versions, clusters)| VersionGroup { clusters, versions }),
    );
    groups.sort_by_key(|group| std::cmp::Reverse(group.clusters.len()));
    Ok(groups)
}

/// Returns the images that an operator starts, and those whose tags differ between clusters that have the same chart.
fn shown_images(surveyed: &Survey) -> BTreeSet<(&ComponentName, &String)> {
    let (mut shown, mut first_tags) = (BTreeSet::new(), BTreeMap::new());
    for cluster in surveyed.values() {
        for (component_name, component) in &cluster.stack.components {
            for (name, image) in cluster.images_of(component_name) {
                let first = first_tags.entry((component_name, &component.chart, name)).or_insert(&image.tags);
                if image.is_of_operator || **first != image.tags {
                    shown.insert((component_name, name));
                }
            }
        }
    }
    shown
}

fn versions_of(project: &Project, cluster: &Surveyed, shown: &BTreeSet<(&ComponentName, &String)>) -> Versions {
    let mut versions = Versions::default();
    for (name, component) in &cluster.stack.components {
        let version_of = |chart: &Chart| ChartVersion { chart: chart.name.clone(), version: chart.version.clone() };
        versions.components.insert(name.clone(), component.chart.as_ref().map(version_of));
        for (image_name, image) in cluster.images_of(name).filter(|(image, _)| shown.contains(&(name, *image))) {
            versions.images.entry(name.clone()).or_default().insert(image_name.clone(), join(&image.tags));
        }
        for setting in cluster.version_settings(project, component).into_iter().filter(|each| each.is_override) {
            versions.overrides.entry(name.clone()).or_default().insert(setting.value);
        }
    }
    versions
}
