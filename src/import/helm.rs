//! Reads the Helm releases of live clusters.

use std::process::Command;

use serde_json::{Value, json};

use super::importer::Importer;
use super::live::LiveCluster;
use super::model::{OldCluster, OldComponent, OldRelease};
use super::places::{for_cluster, place};
use super::programs::run;
use crate::base::diagnostic::{Report, Result};
use crate::base::json::{items, text};

pub fn read(importer: &Importer, report: &mut Report) -> Result<Vec<OldCluster>> {
    let mut clusters = Vec::new();
    for (name, access) in &importer.options.live {
        let context = access.context_name()?;
        // A provider's context has the cluster's name at its end, after the account and the region.
        let mut cluster =
            OldCluster::named(name.as_deref().or(context.rsplit(['/', '@', '_']).next()).unwrap_or_default());
        let live = LiveCluster::read(access)?;
        for listed in &live.releases {
            let (name, namespace) = (text(&listed["name"]), text(&listed["namespace"]));
            let component = for_cluster(&cluster.name, report, |report| read_release(importer, &live, listed, report))?;
            cluster.add(&[name, &format!("{namespace}-{name}")], component);
        }
        clusters.push(OldCluster { live: Some(live), ..cluster });
    }
    Ok(clusters)
}

fn read_release(importer: &Importer, live: &LiveCluster, listed: &Value, report: &mut Report) -> Result<OldComponent> {
    let (name, namespace, status) = (text(&listed["name"]), text(&listed["namespace"]), text(&listed["status"]));
    if status != "deployed" {
        let message = format!("the release {name} is {status}, so its last revision may not be what runs");
        report.push(place(message, "read what `aicr diff --live` would change before you hand the cluster over"));
    }
    let metadata = live.get("metadata", name, namespace)?;
    let (chart_name, version) = (text(&metadata["chart"]), text(&metadata["version"]));
    let mut chart = json!({"name": chart_name, "version": version});
    // Without a repository, the compiler asks for one.
    if let Some(repository) = added_repository(chart_name, version).or_else(|| known_repository(importer, chart_name)) {
        chart = importer.chart((&repository, chart_name), version, None, report);
    }
    let values = Some(live.get("values", name, namespace)?).filter(Value::is_object).unwrap_or(json!({}));
    let (name, namespace) = (name.to_owned(), namespace.to_owned());
    let release =
        OldRelease { name, record_namespace: Some(namespace.clone()), namespace, values, post_renderers: Vec::new() };
    Ok(OldComponent::of_release(chart, release))
}

/// Returns the repository from `helm repo add` that has this version of a chart. A release does not record its repository.
fn added_repository(chart: &str, version: &str) -> Option<String> {
    let helm = |arguments: &[&str]| {
        let mut command = Command::new("helm");
        command.args(arguments).args(["--output", "json"]);
        serde_json::from_str::<Value>(&run(command, "", "search").ok()?).ok()
    };
    let found = helm(&["search", "repo", &format!("/{chart}"), "--version", version])?;
    let alias = items(&found).iter().find_map(|each| text(&each["name"]).strip_suffix(chart)?.strip_suffix('/'))?;
    Some(text(&items(&helm(&["repo", "list"])?).iter().find(|each| each["name"] == alias)?["url"]).to_owned())
}

/// Returns the repository of a chart of this name in the catalog or in the project.
fn known_repository(importer: &Importer, chart: &str) -> Option<String> {
    importer.project.components.values().find_map(|component| {
        let reference = component.spec.chart.as_ref()?;
        let name = reference.name.as_deref().unwrap_or(component.name.as_str());
        if name == chart { reference.repository.clone() } else { None }
    })
}
