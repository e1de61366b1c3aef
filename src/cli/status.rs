//! `status`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use aicr::{FleetStatus, Report, Result, StatusOptions, Workspace};
use clap::Args;

use super::common::{AccessArgs, ControllerArgs, Format, OutputArgs, Status};
use super::terminal;

/// Show whether clusters have reached the committed output, and what holds them up; exit 1 if not
#[derive(Args)]
#[command(mut_arg("from", |arg| arg.help("The commit to reach [default: the tip of `branch` in aicr.yaml]")))]
#[command(after_help = "\
For a remote cluster, `--context` alone names the hub, and only the controller's own account is shown.

Examples:
  aicr status h100-eks --context prod
  aicr status edge-1 --context edge-1 --controller-context hub
  aicr status --context hub                             # a line for each cluster
  aicr status --context hub --match ring=canary --wait  # before the next ring")]
pub struct StatusArgs {
    /// The clusters' names [default: all of the hub's]
    clusters: Vec<String>,
    /// Also the clusters that have this criterion; repeat it to narrow them
    #[arg(long = "match", value_name = "KEY=VALUE", value_parser = criterion)]
    criteria: Vec<(String, String)>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    access: AccessArgs,
    #[command(flatten)]
    controller: ControllerArgs,
    /// Look again until all have reached it, with progress on standard error
    #[arg(long)]
    wait: bool,
    /// How long `--wait` may take
    #[arg(long, value_name = "SECONDS", default_value_t = 600, requires = "wait")]
    timeout: u64,
    /// JSON has every holdup of every cluster
    #[arg(long, default_value = "text")]
    format: Format,
}

fn criterion(text: &str) -> std::result::Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("expected KEY=VALUE")
}

pub fn status(args: &StatusArgs, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    let is_one_cluster = args.clusters.len() == 1 && args.criteria.is_empty();
    let (hub, workloads) = match args.controller.connect(&args.access)? {
        Some(hub) if is_one_cluster => (hub, Some(args.access.connect()?)),
        Some(hub) => (hub, None),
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
        hub: &hub,
        workloads: workloads.as_ref(),
        patience: Duration::from_secs(if args.wait { args.timeout } else { 0 }),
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
    if let Some(unseen) = status.clusters.iter().find(|each| each.is_held_up() && !each.saw_workloads) {
        let command = format!("aicr status {} --context ITS_OWN --controller-context HUB", unseen.cluster);
        terminal::progress(&format!("to look down to the pods of one:  {command}"));
    }
    Ok(Status::found_if(!status.reached))
}
