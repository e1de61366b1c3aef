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

/// Show a cluster's stages and waves, what each waits for and why, and what becomes of each hook
#[derive(Args)]
#[command(after_help = "\
Examples:
  aicr plan h100-eks
  aicr plan h100-eks --format mermaid")]
pub struct PlanArgs {
    /// The cluster's name [default: the project's only cluster]
    cluster: Option<String>,
    #[command(flatten)]
    sources: SourceArgs,
    /// Mermaid draws the waves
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

/// Print the merged values that a component's chart gets
#[derive(Args)]
#[command(allow_missing_positional = true)]
#[command(after_help = "\
Examples:
  aicr values h100-eks gpu-operator --explain")]
pub struct ValuesArgs {
    /// The cluster's name [default: the project's only cluster]
    cluster: Option<String>,
    /// One of its components
    component: String,
    #[command(flatten)]
    sources: SourceArgs,
    /// Add the file and line that set each value
    #[arg(long)]
    explain: bool,
    /// Print what looks like a credential too, as when the values are for Helm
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
