//! `plan` and `values`.

use aicr::base::diagnostic::{Report, Result};
use aicr::base::yaml::{self, Node};
use aicr::compile::plan::show;
use aicr::compile::stack::Stack;
use aicr::host::store::Store;
use clap::{Args, ValueEnum};
use serde_json::json;

use super::{Context, SourceArgs, Status, terminal};

#[derive(Clone, Copy, ValueEnum)]
enum PlanFormat {
    Text,
    Json,
    Mermaid,
}

/// Show a cluster's stages and waves, the reason for each edge, and the fate of each hook
#[derive(Args)]
#[command(after_help = "\
Examples:
  aicr plan h100-eks
  aicr plan h100-eks --format mermaid")]
pub struct PlanArgs {
    /// The cluster's name
    cluster: String,
    #[command(flatten)]
    sources: SourceArgs,
    /// Mermaid draws the waves
    #[arg(long, default_value = "text")]
    format: PlanFormat,
}

pub fn plan(args: PlanArgs, context: &Context, report: &mut Report) -> Result<Status> {
    let session = context.session(args.sources, vec![args.cluster]);
    let project = session.load(report)?;
    let (build, _) = session.build(&project, project.settings.target, &[&Store::Disk(context.root.clone())], report)?;
    for (cluster, prepared) in &build.clusters {
        terminal::print(&match args.format {
            PlanFormat::Text => show::text(&cluster.name, &prepared.plan),
            PlanFormat::Json => format!("{:#}\n", show::json(&cluster.name, &prepared.plan)),
            PlanFormat::Mermaid => show::mermaid(&prepared.plan),
        });
    }
    Ok(Status::Success)
}

/// Print the merged values that a component's chart gets
#[derive(Args)]
#[command(after_help = "\
Examples:
  aicr values h100-eks gpu-operator --explain")]
pub struct ValuesArgs {
    /// The cluster's name
    cluster: String,
    /// One of its components
    component: String,
    #[command(flatten)]
    sources: SourceArgs,
    /// Add the file and line that set each value
    #[arg(long)]
    explain: bool,
}

pub fn values(args: ValuesArgs, context: &Context, report: &mut Report) -> Result<Status> {
    let session = context.session(args.sources, Vec::new());
    let project = session.load(report)?;
    let stack = Stack::resolve(&session.host(), &project, project.cluster(&args.cluster)?, &session.overrides, report)?;
    session.overrides.require_components(&stack.components.keys().collect(), report)?;
    let component = stack.component(&args.component)?;
    let show = |values: &Node| {
        if args.explain && values.entries().next().is_some() {
            explained(values)
        } else {
            yaml::write(&values.to_value())
        }
    };
    terminal::print(&show(&component.values));
    if args.explain {
        for comment in component.sources.iter().filter_map(|source| source.comment_on_values()) {
            terminal::print(&comment);
        }
    }
    Ok(Status::Success)
}

/// The same YAML, with a comment on the first line of each value.
fn explained(mapping: &Node) -> String {
    let entries = mapping.entries().map(|(key, node)| {
        if node.entries().next().is_some() {
            let inner: String = explained(node).lines().map(|line| format!("  {line}\n")).collect();
            return format!("{}\n{inner}", yaml::write(&json!({key: {}})).trim_end().trim_end_matches("{}").trim_end());
        }
        yaml::write(&json!({key: node.to_value()})).replacen('\n', &format!("  # {}\n", node.span), 1)
    });
    entries.collect()
}
