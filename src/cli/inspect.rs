//! `plan`, `values`, `render` and `explain`.

use aicr::{BuildOptions, Report, Result, Target, Workspace};
use clap::{Args, ValueEnum};

use super::common::{Format, SourceArgs, Status, usage_error};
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

/// Print a cluster's objects as one YAML stream, in the order of their stages
#[derive(Args)]
#[command(after_help = "\
Examples:
  aicr render | kubeconform -ignore-missing-schemas    # in a project with one cluster
  aicr render h100-eks gpu-operator")]
pub struct RenderArgs {
    /// The cluster's name [default: the project's only cluster]
    cluster: Option<String>,
    /// Print only this component's objects
    component: Option<String>,
    /// The GitOps controller, whose annotations the objects have [default: as for `compile`]
    #[arg(long)]
    target: Option<Target>,
    #[command(flatten)]
    sources: SourceArgs,
    /// Do not hide values that look like credentials
    #[arg(long)]
    show_secrets: bool,
}

pub fn render(args: &RenderArgs, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    let cluster = workspace.cluster_name(args.cluster.as_deref())?;
    let options = BuildOptions { target: args.target, ..args.sources.options(vec![cluster]) };
    terminal::print(&aicr::render(workspace, &options, args.component.as_deref(), args.show_secrets, report)?);
    Ok(Status::Success)
}

/// Show where an object or one of its fields came from, and what changed it
#[derive(Args)]
#[command(
    override_usage = "aicr explain [OPTIONS] [CLUSTER] <Kind/name> [FIELD]",
    after_help = "\
Examples:
  aicr explain Deployment/gpu-operator                 # in a project with one cluster
  aicr explain h100-eks Deployment/gpu-operator spec.replicas
  aicr explain h100-eks Deployment/web spec.template.spec.containers.web.image"
)]
pub struct ExplainArgs {
    /// The cluster's name, unless the project has only one; the object; and a field, as keys joined by dots
    #[arg(value_name = "CLUSTER Kind/name FIELD", required = true, num_args = 1..=3)]
    words: Vec<String>,
    /// The GitOps controller [default: as for `compile`]
    #[arg(long)]
    target: Option<Target>,
    #[command(flatten)]
    sources: SourceArgs,
    /// The output format
    #[arg(long, default_value = "text")]
    format: Format,
}

pub fn explain(args: &ExplainArgs, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    let (cluster, rest) = args.words.split_at(usize::from(!args.words[0].contains('/')));
    let ([object] | [object, _]) = rest else { usage_error("name the object as Kind/name, and at most one field") };
    let cluster = workspace.cluster_name(cluster.first().map(String::as_str))?;
    let options = BuildOptions { target: args.target, ..args.sources.options(vec![cluster]) };
    let explanations = aicr::explain(workspace, &options, (object, rest.get(1).map(String::as_str)), report)?;
    terminal::print(&match args.format {
        Format::Text => Vec::from_iter(explanations.iter().map(|each| each.to_text())).join("\n"),
        Format::Json => format!("{:#}\n", serde_json::json!(explanations)),
    });
    Ok(Status::Success)
}
