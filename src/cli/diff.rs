//! `diff`.

use aicr::{BuildOptions, Diagnostic, LiveAction, Report, Result, Target, Workspace, count, join};
use clap::{ArgGroup, Args, ValueEnum};

use super::common::{AccessArgs, SourceArgs, Status};
use super::terminal;

#[derive(Clone, Copy, ValueEnum)]
enum DiffFormat {
    Text,
    Markdown,
    Json,
}

/// Show what merging would change on the clusters; exit 1 if a hazard is open
#[derive(Args)]
#[command(group(ArgGroup::new("access").args(["kubeconfig", "context"]).multiple(true).requires("live")), after_help = "\
With `--live` it exits 1 if anything would change or be refused, and 3 if a chart is linked.

Examples:
  aicr diff
  aicr diff --base HEAD --format markdown > comment.md
  aicr diff --live h100-eks --context prod")]
pub struct DiffArgs {
    /// The commit whose output to compare with [default: the `branch` in aicr.yaml, as last fetched]
    #[arg(long, value_name = "REF", conflicts_with_all = ["kubeconfig", "context", "live"])]
    base: Option<String>,
    /// Ask this cluster's API server what the output would change, by dry run [default: the only cluster]
    #[arg(long, value_name = "CLUSTER", conflicts_with = "clusters")]
    live: Option<Option<String>>,
    /// The controller [default: each one that has output]
    #[arg(long)]
    target: Option<Target>,
    /// Compare only this cluster; repeatable
    #[arg(long = "cluster", value_name = "NAME")]
    clusters: Vec<String>,
    #[command(flatten)]
    sources: SourceArgs,
    #[command(flatten)]
    access: AccessArgs,
    /// Markdown is cut to fit a pull request's comment
    #[arg(long, default_value = "text")]
    format: DiffFormat,
    /// Compare as if aicr.lock had been updated
    #[arg(long)]
    update_lock: bool,
}

pub fn diff(args: DiffArgs, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    let clusters = match &args.live {
        Some(cluster) => vec![workspace.cluster_name(cluster.as_deref())?],
        None => args.clusters,
    };
    let options =
        BuildOptions { target: args.target, updates_lock: args.update_lock, ..args.sources.into_options(clusters) };
    if args.live.is_some() {
        return live(&args.access, args.format, &options, workspace, report);
    }
    let diff = aicr::diff(workspace, &options, args.base.as_deref(), report)?;
    if args.base.is_none() {
        terminal::progress(&format!("comparing with {}", diff.base));
    }
    terminal::print(&match args.format {
        DiffFormat::Text => diff.to_text(),
        DiffFormat::Markdown => diff.to_markdown(),
        DiffFormat::Json => format!("{:#}\n", diff.to_json()),
    });
    Ok(Status::found_if(diff.has_open_hazards()))
}

fn live(
    access: &AccessArgs,
    format: DiffFormat,
    options: &BuildOptions,
    workspace: &Workspace,
    report: &mut Report,
) -> Result<Status> {
    let diff = aicr::diff_live(workspace, options, &access.connect()?, report)?;
    terminal::print(&match format {
        DiffFormat::Text => diff.to_text(),
        DiffFormat::Markdown => diff.to_markdown(),
        DiffFormat::Json => format!("{:#}\n", serde_json::json!(diff)),
    });
    if !diff.unseen.is_empty() {
        let message = format!("the objects in these linked charts cannot be seen: {}", join(&diff.unseen));
        return Diagnostic::unverified(message).hint("run this with `--charts rendered`").into();
    }
    match diff.count(LiveAction::Unknown) {
        0 => Ok(Status::found_if(diff.finds_anything())),
        unknown => Diagnostic::unverified(format!("a webhook could not judge {}", count(unknown, "object"))).into(),
    }
}
