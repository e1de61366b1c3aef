//! `images`.

use aicr::{BuildOptions, Diagnostic, Report, Result, Target, Workspace, join};
use clap::Args;

use super::common::{Format, SourceArgs, Status};
use super::terminal;

/// List the images that the clusters pull, with those that operators will start
#[derive(Args)]
#[command(after_help = "\
Exits with 3 if a chart is linked, since its images cannot be seen.

Examples:
  aicr images h100-eks
  aicr images --outside --format json")]
pub struct ImagesArgs {
    /// The clusters' names [default: all]
    clusters: Vec<String>,
    #[command(flatten)]
    sources: SourceArgs,
    /// The controller [default: `target` in aicr.yaml]
    #[arg(long)]
    target: Option<Target>,
    /// List only what is not in the mirrors of `images`, and exit with 1 if there is any
    #[arg(long)]
    outside: bool,
    /// Text has one image on each line; JSON has its components and clusters too
    #[arg(long, default_value = "text")]
    format: Format,
}

pub fn images(args: &ImagesArgs, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    let options = BuildOptions { target: args.target, ..args.sources.options(args.clusters.clone()) };
    let found = aicr::images(workspace, &options, args.outside, report)?;
    terminal::print(&match args.format {
        Format::Text => found.images.iter().map(|each| format!("{}\n", each.image)).collect(),
        Format::Json => format!("{:#}\n", serde_json::json!(found)),
    });
    if !found.unseen.is_empty() {
        let message = format!("the images in these linked charts cannot be seen: {}", join(&found.unseen));
        return Diagnostic::unverified(message).hint("run this with `--charts rendered`").into();
    }
    Ok(Status::found_if(args.outside && !found.images.is_empty()))
}
