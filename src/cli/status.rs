use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use aicr::{FleetStatus, Report, Result, StatusOptions, Workspace};
use clap::Args;

use super::common::{AccessArgs, ControllerArgs, Format, OutputArgs, Status, criterion};
use super::terminal;

/// Show whether clusters have rolled out the committed output, and what blocks them; exit 1 if not
#[derive(Args)]
#[command(mut_arg("from", |arg| arg.help("The commit to check for [default: the tip of `branch` in aicr.yaml]")))]
#[command(after_help = "\
If Argo CD or Flux runs in a management cluster, pass that cluster as `--context` to see what the
controller reports. To check one cluster's pods too, pass both contexts.

Examples:
  aicr status h100-eks --context prod
  aicr status edge-1 --context edge-1 --controller-context mgmt
  aicr status --context mgmt                             # one line per cluster
  aicr status --context mgmt --match ring=canary --wait  # before promoting to the next ring")]
pub struct StatusArgs {
    /// The clusters' names [default: all clusters that the controller manages]
    clusters: Vec<String>,
    /// Also select the clusters with this value in `criteria`; if repeated, all must match
    #[arg(long = "match", value_name = "KEY=VALUE", value_parser = criterion)]
    criteria: Vec<(String, String)>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    access: AccessArgs,
    #[command(flatten)]
    controller: ControllerArgs,
    /// Poll until every cluster has rolled out the commit, printing progress to stderr
    #[arg(long)]
    wait: bool,
    /// The timeout for `--wait`
    #[arg(long, value_name = "SECONDS", default_value_t = 600, requires = "wait")]
    timeout: u64,
    /// The output format; in JSON, `holdups` lists everything that each cluster is waiting for
    #[arg(long, default_value = "text")]
    format: Format,
}

pub fn status(args: &StatusArgs, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    let is_one_cluster = args.clusters.len() == 1 && args.criteria.is_empty();
    let (management, workloads) = match args.controller.connect(&args.access)? {
        Some(management) if is_one_cluster => (management, Some(args.access.connect()?)),
        Some(management) => (management, None),
        None => (args.access.connect()?, None),
    };
    let (started, shown) = (Instant::now(), RefCell::new(BTreeMap::new()));
    let show_changes = |status: &FleetStatus| {
        for each in &status.clusters {
            let summary = each.summary();
            if shown.borrow_mut().insert(each.cluster.clone(), summary.clone()).as_ref() != Some(&summary) {
                terminal::progress(&format!("[{:>3}s] {}: {summary}", started.elapsed().as_secs(), each.cluster));
            }
        }
    };
    let options = StatusOptions {
        clusters: &args.clusters,
        criteria: &args.criteria,
        target: args.output.target,
        revision: args.output.from.as_deref(),
        management: &management,
        workloads: workloads.as_ref(),
        timeout: Duration::from_secs(if args.wait { args.timeout } else { 0 }),
        on_progress: &show_changes,
    };
    let status = aicr::status(workspace, &options, report)?;
    if args.wait && !status.reached {
        terminal::progress(&format!("gave up after {}s", args.timeout));
    }
    terminal::print(&match args.format {
        Format::Text => status.to_text(),
        Format::Json => format!("{:#}\n", serde_json::json!(status)),
    });
    if let Some(unseen) = status.clusters.iter().find(|each| each.is_blocked() && !each.saw_workloads) {
        let command =
            format!("aicr status {} --context CLUSTER --controller-context MANAGEMENT_CLUSTER", unseen.cluster);
        terminal::progress(&format!("to check the cluster's pods too, run:  {command}"));
    }
    Ok(Status::found_if(!status.reached))
}
