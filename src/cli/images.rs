use aicr::{BuildOptions, Diagnostic, ImageList, ImageUse, Report, Result, Target, Workspace, join};
use clap::{Args, ValueEnum};

use super::common::{Format, SourceArgs, Status};
use super::terminal;

/// List the container images that the clusters pull, including images that operators deploy
#[derive(Args)]
#[command(after_help = "\
Exits 3 if a chart is linked, because a linked chart's images are unknown.

Examples:
  aicr images h100-eks --node os=ubuntu22.04
  aicr images --outside --format json
  aicr images --pairs --node os=ubuntu22.04 | xargs -L1 crane copy
  aicr images --pairs=skopeo --node os=ubuntu22.04 | xargs -L1 skopeo copy --all")]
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
    /// Print each original image and its place in the mirror, as this tool takes them [default: crane]
    #[arg(long, value_name = "TOOL", require_equals = true, conflicts_with = "outside")]
    pairs: Option<Option<CopyTool>>,
    /// Complete a driver's tag with the nodes' `os`, `arch` or `kernel`; repeat it for several kinds of node
    #[arg(long = "node", value_name = "FACT=VALUE", value_parser = parse_fact)]
    nodes: Vec<(String, String)>,
    /// The output format; JSON adds the components and clusters that use each image
    #[arg(long, default_value = "text")]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum CopyTool {
    Crane,
    Skopeo,
}

fn parse_fact(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as os=ubuntu22.04")?;
    Ok((name.to_owned(), value.to_owned()))
}

pub fn images(args: &ImagesArgs, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    let options = BuildOptions { target: args.target, ..args.sources.options(args.clusters.clone()) };
    let list = match (args.pairs, args.outside) {
        (Some(_), _) => ImageList::Pairs,
        (None, true) => ImageList::Outside,
        (None, false) => ImageList::All,
    };
    let found = aicr::images(workspace, &options, list, &args.nodes, report)?;
    let transport = if args.pairs == Some(Some(CopyTool::Skopeo)) { "docker://" } else { "" };
    let line = |each: &ImageUse| match each.pair() {
        Some([source, destination]) => format!("{transport}{source} {transport}{destination}\n"),
        None => format!("{}\n", each.image),
    };
    terminal::print(&match args.format {
        Format::Text => found.images.iter().map(line).collect(),
        Format::Json => format!("{:#}\n", serde_json::json!(found)),
    });
    if !found.unseen.is_empty() {
        let message = format!("cannot list the images of linked charts: {}", join(&found.unseen));
        return Diagnostic::unverified(message).hint("pass `--charts rendered`").into();
    }
    Ok(Status::found_if(args.outside && !found.images.is_empty()))
}
