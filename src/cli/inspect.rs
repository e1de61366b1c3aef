//! `plan` and `values`.

use aicr::{Report, Result, Workspace};
use clap::{Args, ValueEnum};

use super::common::{SourceArgs, Status};
use super::terminal;

#[derive(Clone, Copy, ValueEnum)]
enum PlanFormat {
    Text,
    Json,
    Mermaid,
}

/// Show a cluster's stages in order, what each stage waits for, and how Helm hooks are handled
#[derive(Args)]
#[command(after_help = "\
Examples:
  aicr plan                              # in a project with one cluster
  aicr plan h100-eks --format mermaid")]
pub struct PlanArgs {
    /// The cluster's name [default: the project's only cluster]
    cluster: Option<String>,
    #[command(flatten)]
    sources: SourceArgs,
    /// The output format; `mermaid` draws the stages as a graph
    #[arg(long, default_value = "text")]
    format: PlanFormat,
}

pub fn plan(args: &PlanArgs, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    let cluster = workspace.cluster_name(args.cluster.as_deref())?;
    for plan in aicr::plan(workspace, &args.sources.options(vec![cluster]), report)? {
        terminal::print(&match args.format {
            PlanFormat::Text => plan.to_text(),
            PlanFormat::Json => format!("{:#}\n", plan.to_json()),
            PlanFormat::Mermaid => plan.to_mermaid(),
        });
    }
    Ok(Status::Success)
}

/// Print a component's Helm values, merged from all layers
#[derive(Args)]
#[command(allow_missing_positional = true)]
#[command(after_help = "\
Examples:
  aicr values gpu-operator               # in a project with one cluster
  aicr values h100-eks gpu-operator --explain")]
pub struct ValuesArgs {
    /// The cluster's name [default: the project's only cluster]
    cluster: Option<String>,
    /// The component's name
    component: String,
    #[command(flatten)]
    sources: SourceArgs,
    /// Show the file and line that set each value
    #[arg(long)]
    explain: bool,
    /// Do not hide values that look like credentials, for example to pass the output to Helm
    #[arg(long)]
    show_secrets: bool,
}

pub fn values(args: &ValuesArgs, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    let options = args.sources.options(Vec::new());
    let cluster = workspace.cluster_name(args.cluster.as_deref())?;
    let values = aicr::values(workspace, &options, &cluster, &args.component, args.show_secrets, report)?;
    terminal::print(&if args.explain { values.to_explained_yaml() } else { values.to_yaml() });
    Ok(Status::Success)
}
