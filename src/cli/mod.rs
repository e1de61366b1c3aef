//! The command line: parses arguments, calls the library, prints the result and picks the exit status.

mod change;
mod common;
mod compile;
mod diff;
mod help;
mod images;
mod import;
mod inspect;
mod list;
mod removal;
mod setup;
mod status;
mod terminal;
mod vendor;
mod versions;

use std::path::PathBuf;
use std::process::ExitCode;

use aicr::{Cache, Report, Result, Severity, Workspace};
use clap::{CommandFactory, Parser, Subcommand};

use common::Status;

/// Compile recipes for GPU clusters into ordered Argo CD or Flux manifests.
#[derive(Parser)]
#[command(
    name = "aicr",
    version,
    max_term_width = 100,
    after_help = "\
Exit status:
  0  success
  1  an error, or a check found a problem
  2  invalid usage
  3  result unknown, for example because a cluster or repository was unreachable

Examples:
  aicr init                # start a project
  aicr compile --commit    # write the manifests to out/ and commit them
  aicr diff                # show what merging would change on the clusters
  aicr status              # check that the clusters have rolled out the commit"
)]
struct Cli {
    /// The project folder, which contains aicr.yaml
    #[arg(short = 'C', value_name = "DIR", global = true, default_value = ".", display_order = 100)]
    root: PathBuf,
    /// Where to cache charts and Helm renders [default: the user's cache folder]
    #[arg(long, value_name = "DIR", global = true, display_order = 101)]
    #[arg(env = "AICR_CACHE_DIR", hide_env_values = true)]
    cache_dir: Option<PathBuf>,
    /// Trim the cache to this size after each run
    #[arg(long, value_name = "MB", global = true, display_order = 102)]
    #[arg(env = "AICR_CACHE_LIMIT", hide_env_values = true, default_value_t = Cache::DEFAULT_MEGABYTES)]
    cache_limit: u64,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Init(setup::InitArgs),
    Compile(compile::CompileArgs),
    Diff(diff::DiffArgs),
    Status(status::StatusArgs),
    Promote(change::PromoteArgs),
    Rollback(change::RollbackArgs),
    Plan(inspect::PlanArgs),
    Values(inspect::ValuesArgs),
    Render(inspect::RenderArgs),
    Explain(inspect::ExplainArgs),
    Versions(versions::VersionsArgs),
    Outdated(versions::OutdatedArgs),
    Images(images::ImagesArgs),
    Vendor(vendor::VendorArgs),
    List(list::ListArgs),
    Setting(list::SettingArgs),
    Preflight(removal::PreflightArgs),
    Teardown(removal::TeardownArgs),
    Import(import::ImportArgs),
    Contract(setup::ContractArgs),
    Cache(setup::CacheArgs),
    Schema(setup::SchemaArgs),
    Completions(help::CompletionsArgs),
    /// Print the command reference as Markdown
    #[command(hide = true)]
    Reference,
}

pub fn run() -> ExitCode {
    let cli = Cli::parse();
    let spinner = terminal::Spinner::default();
    let cache =
        cli.cache_dir.unwrap_or_else(|| dirs::cache_dir().unwrap_or_else(|| cli.root.join(".aicr")).join("aicr"));
    let cache = Cache::with_limit(cache, cli.cache_limit);
    let workspace = Workspace { root: cli.root, cache, progress: &|progress| spinner.show(progress) };
    let mut report = Report::default();
    let result = dispatch(&cli.command, &workspace, &mut report).and_then(|status| terminal::finish().map(|()| status));
    let status = report.keep(result);
    terminal::diagnostics(&report);
    ExitCode::from(match (status, report.severity()) {
        (Some(Status::Success), _) => 0,
        (None, Some(Severity::Unverified)) => 3,
        _ => 1,
    })
}

fn dispatch(command: &Command, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    match command {
        Command::Init(args) => setup::init(args, workspace, report),
        Command::Compile(args) => compile::compile(args, workspace, report),
        Command::Diff(args) => diff::diff(args, workspace, report),
        Command::Status(args) => status::status(args, workspace, report),
        Command::Promote(args) => change::promote(args, workspace, report),
        Command::Rollback(args) => change::rollback(args, workspace, report),
        Command::Plan(args) => inspect::plan(args, workspace, report),
        Command::Values(args) => inspect::values(args, workspace, report),
        Command::Render(args) => inspect::render(args, workspace, report),
        Command::Explain(args) => inspect::explain(args, workspace, report),
        Command::Versions(args) => versions::versions(args, workspace, report),
        Command::Outdated(args) => versions::outdated(args, workspace, report),
        Command::Images(args) => images::images(args, workspace, report),
        Command::Vendor(args) => vendor::vendor(args, workspace, report),
        Command::List(args) => list::list(args, workspace, report),
        Command::Setting(args) => list::setting(args, workspace, report),
        Command::Preflight(args) => removal::preflight(args, workspace, report),
        Command::Teardown(args) => removal::teardown(args, workspace, report),
        Command::Import(args) => import::import(args, workspace, report),
        Command::Contract(args) => setup::contract(args, workspace, report),
        Command::Cache(args) => setup::cache(args, workspace),
        Command::Schema(args) => setup::schema(args),
        Command::Completions(args) => Ok(help::completions(args, Cli::command())),
        Command::Reference => Ok(help::reference(Cli::command())),
    }
}
