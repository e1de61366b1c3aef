use aicr::{BuildOptions, Diagnostic, Report, Result, Target, Workspace, join};
use clap::Args;

use super::common::{Format, SourceArgs, Status};
use super::terminal;

/// List the container images that the clusters pull, including images that operators deploy
#[derive(Args)]
#[command(after_help = "\
Exits 3 if a chart is linked, because a linked chart's images are unknown.

Examples:
  aicr images h100-eks --node os=ubuntu22.04
  aicr images --outside --format json")]
pub struct ImagesArgs {
    /// The clusters' names [default: all]
    clusters: Vec<String>,
    #[command(flatten)]
    sources: SourceArgs,
    /// The GitOps controller [default: `target` in aicr.yaml]
    #[arg(long)]
    target: Option<Target>,
    /// List only images that are outside the mirrors in the `images` setting; exit 1 if there are any
    #[arg(long)]
    outside: bool,
    /// Complete a driver's tag with the nodes' `os`, `arch` or `kernel`; repeat it for several kinds of node
    #[arg(long = "node", value_name = "FACT=VALUE", value_parser = parse_fact)]
    nodes: Vec<(String, String)>,
    /// The output format; JSON adds the components and clusters that use each image
    #[arg(long, default_value = "text")]
    format: Format,
}

fn parse_fact(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as os=ubuntu22.04")?;
    Ok((name.to_owned(), value.to_owned()))
}

pub fn images(args: &ImagesArgs, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    let options = BuildOptions { target: args.target, ..args.sources.options(args.clusters.clone()) };
    let found = aicr::images(workspace, &options, args.outside, &args.nodes, report)?;
    terminal::print(&match args.format {
        Format::Text => found.images.iter().map(|each| format!("{}\n", each.image)).collect(),
        Format::Json => format!("{:#}\n", serde_json::json!(found)),
    });
    if !found.unseen.is_empty() {
        let message = format!("cannot list the images of linked charts: {}", join(&found.unseen));
        return Diagnostic::unverified(message).hint("pass `--charts rendered`").into();
    }
    Ok(Status::found_if(args.outside && !found.images.is_empty()))
}
