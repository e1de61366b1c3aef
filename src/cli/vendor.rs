use std::path::PathBuf;

use aicr::{BuildOptions, Report, Result, Workspace, count};
use clap::Args;

use super::common::{Format, Status};
use super::terminal::{advise, line};

/// Copy every chart that aicr.lock pins into a folder, so that compiling needs no network
#[derive(Args)]
#[command(after_help = "\
Every command finds the charts in vendor/charts. Pass any other folder as `--chart-dir`.

Examples:
  aicr vendor
  aicr vendor /media/usb/charts --format json")]
pub struct VendorArgs {
    /// The folder to fill [default: vendor/charts in the project]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Read charts from DIR/NAME-VERSION.tgz instead of downloading them
    #[arg(long, value_name = "DIR", env = "AICR_CHART_DIR", hide_env_values = true)]
    chart_dir: Option<PathBuf>,
    /// The output format
    #[arg(long, default_value = "text")]
    format: Format,
}

pub fn vendor(args: &VendorArgs, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    let options = BuildOptions { chart_dir: args.chart_dir.clone(), ..BuildOptions::default() };
    let vendored = aicr::vendor(workspace, args.folder.as_deref(), &options, report)?;
    match args.format {
        Format::Json => line(format!("{:#}", serde_json::json!(vendored))),
        Format::Text => {
            for name in &vendored.deleted {
                line(format!("deleted {name}"));
            }
            line(format!(
                "{} has {}, verified against aicr.lock",
                vendored.folder,
                count(vendored.files.len(), "file")
            ));
            if args.folder.is_some() {
                advise(&format!("next: compile with `--chart-dir {}`", vendored.folder));
            }
        }
    }
    Ok(Status::Success)
}
