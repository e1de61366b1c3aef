//! `init`, `contract`, `cache` and `schema`.

use std::path::PathBuf;

use aicr::{CacheUsage, CiService, InitOptions, Report, Result, Target, Workspace, count};
use clap::{Args, ValueEnum};

use super::common::Status;
use super::terminal::{advise, line};

/// Create a starter project with one example cluster
#[derive(Args)]
#[command(after_help = "\
Examples:
  aicr init --repository https://github.com/acme/gitops.git
  aicr init --target flux
  aicr init --ci github --renovate    # in an existing project, adds only these files")]
pub struct InitArgs {
    /// The Git repository that Argo CD or Flux reads [default: the URL of the remote `origin`]
    #[arg(long, value_name = "URL")]
    repository: Option<String>,
    /// Also write a CI workflow that reviews pull requests and publishes the output after a merge
    #[arg(long, value_name = "SERVICE")]
    ci: Option<CiService>,
    /// Also write a renovate.json, so that Renovate updates pinned chart versions
    #[arg(long)]
    renovate: bool,
    /// The GitOps controller, saved as `target` in aicr.yaml
    #[arg(long)]
    target: Option<Target>,
}

pub fn init(args: &InitArgs, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    let repository = args.repository.as_deref();
    let options = InitOptions { repository, target: args.target, ci: args.ci, has_renovate: args.renovate };
    let written = aicr::init(workspace, options, report)?;
    for path in &written.files {
        line(format!("wrote {path}"));
    }
    if written.is_new_project {
        let first = if written.lacks_repository { "set `repository` in aicr.yaml, and run " } else { "" };
        advise(&format!("next: {first}aicr compile --target {}", args.target.unwrap_or_default()));
    }
    Ok(Status::Success)
}

/// Generate the `Contract` (a summary of CRDs, hooks and resources) that a linked chart needs
#[derive(Args)]
#[command(after_help = "\
Examples:
  aicr contract gpu-operator --version v26.3.3")]
pub struct ContractArgs {
    /// The name of the component, or of its chart
    component: String,
    /// The chart's version [default: the version that the component uses]
    #[arg(long)]
    version: Option<String>,
    /// Read charts from DIR/NAME-VERSION.tgz instead of downloading them
    #[arg(long, value_name = "DIR", env = "AICR_CHART_DIR", hide_env_values = true)]
    chart_dir: Option<PathBuf>,
}

pub fn contract(args: &ContractArgs, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    let file =
        aicr::write_contract(workspace, &args.component, args.version.as_deref(), args.chart_dir.as_deref(), report)?;
    line(format!("wrote {}: {}, {}", file.path, count(file.crd_count, "CRD"), count(file.hook_count, "hook")));
    Ok(Status::Success)
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum CacheAction {
    Show,
    Clear,
}

/// Show or clear the cache of chart archives, renders and output
#[derive(Args)]
#[command(after_help = "\
Examples:
  aicr cache
  aicr cache clear")]
pub struct CacheArgs {
    /// Whether to show the cache's size or to empty it
    #[arg(default_value = "show")]
    action: CacheAction,
}

pub fn cache(args: &CacheArgs, workspace: &Workspace) -> Result<Status> {
    if args.action == CacheAction::Clear {
        workspace.cache.clear()?;
    }
    line(workspace.cache.root().to_string_lossy());
    for CacheUsage { section, entries, bytes } in workspace.cache.usage() {
        line(format!("  {section:9} {entries:6} {:>12}", indicatif::DecimalBytes(bytes).to_string()));
    }
    line(format!("  {:16} {:>12}", "limit", indicatif::DecimalBytes(workspace.cache.limit()).to_string()));
    Ok(Status::Success)
}

/// Print a JSON Schema for editors
#[derive(Args)]
#[command(after_help = "\
Examples:
  aicr schema > .aicr/document.schema.json
  aicr schema settings > .aicr/settings.schema.json
  aicr schema Cluster")]
pub struct SchemaArgs {
    /// A document kind such as Cluster, or `settings` for aicr.yaml [default: any document under recipes/]
    kind: Option<String>,
}

pub fn schema(args: &SchemaArgs) -> Result<Status> {
    line(format!("{:#}", aicr::json_schema(args.kind.as_deref())?));
    Ok(Status::Success)
}
