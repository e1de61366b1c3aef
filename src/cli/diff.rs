use std::path::PathBuf;

use aicr::{BuildOptions, Diagnostic, LiveAction, Report, Result, Workspace, count, join};
use clap::{ArgGroup, Args};

use super::common::{AccessArgs, BuildArgs, ReportFormat, Status};
use super::terminal;

/// Show what merging would change on the clusters; exit 1 if a hazard is not accepted
#[derive(Args)]
#[command(group(ArgGroup::new("access").args(["kubeconfig", "context"]).multiple(true).requires("live")), after_help = "\
With `--live`, exits 1 if an object would change or be rejected, and 3 if a chart is linked.
With `--against`, exits 1 if any object differs.

Examples:
  aicr diff                                 # against the branch that the clusters follow
  aicr diff --base HEAD                     # against the last commit
  aicr diff --format markdown > comment.md
  aicr diff --live                          # in a project with one cluster
  aicr diff --live h100-eks --context prod
  helm get manifest web | aicr diff h100-eks --against -")]
pub struct DiffArgs {
    /// With `--against`, the cluster's name [default: the project's only cluster]
    #[arg(requires = "against", conflicts_with = "clusters")]
    cluster: Option<String>,
    /// Compare with another tool's rendered manifests, offline; `-` is standard input; repeatable
    #[arg(long, value_name = "FILE", conflicts_with_all = ["base", "live", "clusters"])]
    against: Vec<PathBuf>,
    /// Compare with the output in this commit [default: the `branch` in aicr.yaml, as last fetched]
    #[arg(long, value_name = "REF", conflicts_with_all = ["kubeconfig", "context", "live"])]
    base: Option<String>,
    /// Compare with this live cluster, using a server-side dry run [default: the project's only cluster]
    #[arg(long, value_name = "CLUSTER", conflicts_with = "clusters")]
    live: Option<Option<String>>,
    #[command(flatten)]
    build: BuildArgs,
    #[command(flatten)]
    access: AccessArgs,
    /// The output format; Markdown is truncated to fit a pull request comment
    #[arg(long, default_value = "text")]
    format: ReportFormat,
}

pub fn diff(args: &DiffArgs, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    if let Some(cluster) = &args.live {
        return live(args, workspace.cluster_name(cluster.as_deref())?, workspace, report);
    }
    if !args.against.is_empty() {
        return against(args, workspace, report);
    }
    let diff = aicr::diff(workspace, &args.build.options(), args.base.as_deref(), report)?;
    if args.base.is_none() {
        terminal::progress(&format!("comparing with {}", diff.base));
    }
    terminal::print(&match args.format {
        ReportFormat::Text => diff.to_text(),
        ReportFormat::Markdown => diff.to_markdown(),
        ReportFormat::Json => format!("{:#}\n", diff.to_json()),
    });
    Ok(Status::found_if(diff.has_open_hazards()))
}

fn against(args: &DiffArgs, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    let mut manifests = Vec::new();
    for path in &args.against {
        let is_input = path.as_os_str() == "-";
        let name = if is_input { "standard input".into() } else { path.display().to_string() };
        let text = if is_input { std::io::read_to_string(std::io::stdin()) } else { std::fs::read_to_string(path) };
        let text = text.map_err(|cause| Diagnostic::error(format!("cannot read {name}")).caused_by(cause))?;
        manifests.push((name, text));
    }
    let clusters = vec![workspace.cluster_name(args.cluster.as_deref())?];
    let comparison =
        aicr::diff_against(workspace, &BuildOptions { clusters, ..args.build.options() }, &manifests, report)?;
    terminal::print(&match args.format {
        ReportFormat::Text => comparison.to_text(),
        ReportFormat::Markdown => comparison.to_markdown(),
        ReportFormat::Json => format!("{:#}\n", serde_json::json!(comparison)),
    });
    Ok(Status::found_if(!comparison.differences.is_empty()))
}

fn live(args: &DiffArgs, cluster: String, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    let options = BuildOptions { clusters: vec![cluster], ..args.build.options() };
    let diff = aicr::diff_live(workspace, &options, &args.access.connect()?, report)?;
    terminal::print(&match args.format {
        ReportFormat::Text => diff.to_text(),
        ReportFormat::Markdown => diff.to_markdown(),
        ReportFormat::Json => format!("{:#}\n", serde_json::json!(diff)),
    });
    if !diff.unseen.is_empty() {
        let message = format!("cannot compare the objects of linked charts: {}", join(&diff.unseen));
        return Diagnostic::unverified(message).hint("pass `--charts rendered`").into();
    }
    match diff.count(LiveAction::Unknown) {
        0 => Ok(Status::found_if(diff.finds_anything())),
        unknown => {
            let message = format!("an admission webhook could not check {} in the dry run", count(unknown, "object"));
            Diagnostic::unverified(message).into()
        }
    }
}
