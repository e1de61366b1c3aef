//! `versions` and `outdated`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use aicr::{BuildOptions, NewerChart, Report, Result, VersionGroup, Versions, Workspace, cluster_list, join};
use clap::Args;
use serde_json::json;

use super::common::{Format, Status};
use super::terminal;

/// Show each cluster's chart versions, driver versions and other operator-started images
#[derive(Args)]
#[command(after_help = "\
Clusters with the same versions share a column. `-` means that they do not have the component,
and `yes` that they have it but it has no chart. `*` marks a version that a Cluster overrides.
Any other image has a row if its tag differs between clusters that have the same chart.

Examples:
  aicr versions
  aicr versions --format json")]
pub struct VersionsArgs {
    /// The clusters' names [default: all]
    clusters: Vec<String>,
    /// Read charts from DIR/NAME-VERSION.tgz instead of downloading them
    #[arg(long, value_name = "DIR", env = "AICR_CHART_DIR", hide_env_values = true)]
    chart_dir: Option<PathBuf>,
    /// The output format
    #[arg(long, default_value = "text")]
    format: Format,
}

pub fn versions(args: &VersionsArgs, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    let options =
        BuildOptions { clusters: args.clusters.clone(), chart_dir: args.chart_dir.clone(), ..BuildOptions::default() };
    let groups = aicr::versions(workspace, &options, report)?;
    terminal::print(&match args.format {
        Format::Text => table_of(&groups),
        Format::Json => format!("{:#}\n", json!({"groups": groups})),
    });
    Ok(Status::Success)
}

fn table_of(groups: &[VersionGroup]) -> String {
    let mut header = vec!["COMPONENT".to_owned()];
    let mut legend = String::new();
    for VersionGroup { clusters, .. } in groups {
        if let [only] = &clusters[..] {
            header.push(only.to_string());
        } else {
            let title = format!("{}+{}", clusters[0], clusters.len() - 1);
            legend += &format!("\n{title}: {}", join(clusters));
            header.push(title);
        }
    }
    let mut rows = vec![header];
    let all = Vec::from_iter(groups.iter().map(|group| &group.versions));
    for component in BTreeSet::from_iter(all.iter().flat_map(|each| each.components.keys())) {
        let marked = |of: &Versions, version: &str| {
            let is_it = |own: &String| !own.is_empty() && (own.ends_with(version) || version.starts_with(own.as_str()));
            format!("{version}{}", if of.overrides.get(component).into_iter().flatten().any(is_it) { "*" } else { "" })
        };
        let chart_cells = all.iter().map(|each| match each.components.get(component) {
            Some(Some(chart)) => marked(each, &chart.version),
            Some(None) => "yes".to_owned(),
            None => "-".to_owned(),
        });
        rows.push([component.to_string()].into_iter().chain(chart_cells).collect());
        for image in BTreeSet::from_iter(
            all.iter().filter_map(|each| each.images.get(component)).flat_map(|images| images.keys()),
        ) {
            let cells = all.iter().map(|each| match each.images.get(component).and_then(|images| images.get(image)) {
                Some(tag) => marked(each, tag),
                None => "-".to_owned(),
            });
            rows.push(
                [format!("  {}", image.split_once('/').map_or("", |(_, path)| path))]
                    .into_iter()
                    .chain(cells)
                    .collect(),
            );
        }
    }
    terminal::columns(&rows, "") + &legend + if legend.is_empty() { "" } else { "\n" }
}

/// List the charts that have newer versions; exit 1 if there are any
#[derive(Args)]
#[command(after_help = "\
Exits 3 if a chart repository could not be read. Uses your Helm and Docker credentials.

Examples:
  aicr outdated
  aicr outdated h100-eks --pre-releases --format json")]
pub struct OutdatedArgs {
    /// The clusters' names [default: all]
    clusters: Vec<String>,
    /// Include pre-releases, such as 2.0.0-rc.1
    #[arg(long)]
    pre_releases: bool,
    /// Look for DIR/NAME-VERSION.tgz instead of querying the chart repositories
    #[arg(long, value_name = "DIR", env = "AICR_CHART_DIR", hide_env_values = true)]
    chart_dir: Option<PathBuf>,
    /// The output format; JSON does not shorten the lists of clusters
    #[arg(long, default_value = "text")]
    format: Format,
}

pub fn outdated(args: &OutdatedArgs, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    let options =
        BuildOptions { clusters: args.clusters.clone(), chart_dir: args.chart_dir.clone(), ..BuildOptions::default() };
    let found = aicr::outdated(workspace, &options, args.pre_releases, report)?;
    let mut rows = vec![["COMPONENT", "VERSION", "PATCH", "LATEST", "CLUSTERS"].map(String::from).to_vec()];
    for NewerChart { component, version, patch, latest, clusters, .. } in &found.outdated {
        let patch = patch.clone().unwrap_or("-".into());
        rows.push(vec![component.to_string(), version.clone(), patch, latest.clone(), cluster_list(clusters)]);
    }
    match args.format {
        Format::Json => terminal::line(format!("{:#}", json!(found))),
        Format::Text if !found.outdated.is_empty() => terminal::print(&terminal::columns(&rows, "")),
        Format::Text if found.unknown.is_empty() => match &options.chart_dir {
            Some(folder) => terminal::line(format!("{} has no newer chart; no repository was asked", folder.display())),
            None => terminal::line("every chart is at its newest version"),
        },
        Format::Text => {}
    }
    report.checkpoint()?;
    Ok(Status::found_if(!found.outdated.is_empty()))
}
