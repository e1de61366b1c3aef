//! The commands that set a project or a machine up.

use std::path::PathBuf;

use aicr::base::diagnostic::{Context as _, Diagnostic, Report, Result};
use aicr::base::words::count;
use aicr::compile::load::project::SETTINGS_FILE;
use aicr::host::cache::Section;
use aicr::host::git::repository::Git;
use aicr::host::world::Host;
use aicr::kubernetes::KubernetesVersion;
use aicr::language::{ClusterName, Kind, Settings, any_document_schema, is_label, schema_of};
use aicr::ops::contract::{contract_file, contract_for};
use aicr::ops::import::Import;
use aicr::ops::scaffold::{self, CiService, NewFiles, PLACEHOLDER_REPOSITORY};
use clap::{Args, CommandFactory, ValueEnum};

use super::terminal::{advise, line, print};
use super::{Cli, Status};
use aicr::Workspace;

/// Write a starter project with one linked cluster
#[derive(Args)]
#[command(after_help = "\
Examples:
  aicr init --repository https://github.com/acme/gitops.git
  aicr init --ci github     # in a project, adds only the workflow")]
pub struct InitArgs {
    /// Where the controller reads the output [default: the remote `origin`]
    #[arg(long, value_name = "URL")]
    repository: Option<String>,
    /// Also write a workflow that reviews pull requests and publishes merges
    #[arg(long, value_name = "SERVICE")]
    ci: Option<CiService>,
}

pub fn init(args: InitArgs, context: &Workspace) -> Result<Status> {
    let root = &context.root;
    std::fs::create_dir_all(root).context(|| format!("cannot create {}", root.display()))?;
    let git = Git::discover(root)?;
    let (origin, branch) =
        git.as_ref().map(|git| (git.origin_address(), git.origin_default_branch())).unwrap_or_default();
    let (repository, branch) = (args.repository.or(origin), branch.unwrap_or("main".into()));
    let adds_only_ci = args.ci.is_some() && root.join(SETTINGS_FILE).exists();
    let starter = if adds_only_ci {
        NewFiles::new()
    } else {
        scaffold::starter(repository.as_deref().unwrap_or(PLACEHOLDER_REPOSITORY), &branch)?
    };
    let (top, folder) = git.as_ref().map_or((root.as_path(), ""), |git| (git.top(), &git.prefix));
    let workflow = args.ci.map(|service| scaffold::workflow(service, folder, &branch)).unwrap_or_default();
    scaffold::require_absent(top, &workflow)?;
    scaffold::create(root, &starter)?;
    scaffold::create(top, &workflow)?;
    starter.keys().chain(workflow.keys()).for_each(|path| line(format!("wrote {path}")));
    if !adds_only_ci {
        advise(&format!(
            "next: {}aicr compile --target argocd",
            if repository.is_none() { "set `repository` in aicr.yaml, and run " } else { "" }
        ));
    }
    Ok(Status::Success)
}

/// Convert a resolved NVIDIA AICR recipe into files under recipes/NAME/
#[derive(Args)]
#[command(after_help = "\
Examples:
  aicr import recipe.yaml --data ../nvidia-aicr/recipes --name train-1 --kubernetes 1.34")]
pub struct ImportArgs {
    /// The resolved recipe
    #[arg(value_name = "RECIPE.yaml")]
    recipe: PathBuf,
    /// The folder with its registry.yaml and components/
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// The new cluster's name
    #[arg(long, value_name = "CLUSTER", value_parser = |name: &str| is_label(name).then(|| ClusterName::new(name)).ok_or("use lower-case letters, digits and dashes"))]
    name: ClusterName,
    /// The version that the cluster runs
    #[arg(long, value_name = "VERSION", value_parser = |text: &str| KubernetesVersion::parse(text).ok_or("write it as 1.34"))]
    kubernetes: Option<KubernetesVersion>,
}

pub fn import(args: &ImportArgs, context: &Workspace, report: &mut Report) -> Result<Status> {
    if let Some(existing) = context.load(report)?.clusters.get(&args.name) {
        let error =
            Diagnostic::error(format!("nothing was written, because the cluster `{}` exists already", args.name));
        return error.at(existing.node.place(&["name"])).hint("choose another `--name`").into();
    }
    let files =
        Import { recipe: &args.recipe, data: &args.data, name: &args.name, kubernetes: args.kubernetes.as_ref() }
            .convert(report)?;
    scaffold::create(&context.root, &files)?;
    line(format!("wrote {} under recipes/{}/", count(files.len(), "file"), args.name));
    advise(&format!("next: aicr plan {}", args.name));
    Ok(Status::Success)
}

/// Record what a component's chart ships, so that it can be linked
#[derive(Args)]
#[command(after_help = "\
Examples:
  aicr contract gpu-operator --version v26.3.3")]
pub struct ContractArgs {
    /// The component whose chart and values to use, or that chart's name
    component: String,
    /// The chart's version [default: the component's]
    #[arg(long)]
    version: Option<String>,
    /// Take NAME-VERSION.tgz from this folder, and use no network
    #[arg(long, value_name = "DIR", env = "AICR_CHART_DIR", hide_env_values = true)]
    chart_dir: Option<PathBuf>,
}

pub fn contract(args: ContractArgs, context: &Workspace, report: &mut Report) -> Result<Status> {
    let project = context.load(report)?;
    let host = Host::new(&context.root, &context.cache, args.chart_dir.as_deref(), context.progress);
    let made = contract_for(&host, &project, &args.component, args.version.as_deref(), report)?;
    let path = format!("recipes/contracts/{}-{}.yaml", made.chart, made.version);
    scaffold::write(&context.root.join(&path), &contract_file(&made))?;
    line(format!("wrote {path}: {}, {}", count(made.crds.len(), "CRD"), count(made.hooks.len(), "hook")));
    Ok(Status::Success)
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum CacheAction {
    Show,
    Clear,
}

/// Show or clear the cache of chart archives and renders
#[derive(Args)]
#[command(after_help = "\
Examples:
  aicr cache
  aicr cache clear")]
pub struct CacheArgs {
    /// What to do
    #[arg(default_value = "show")]
    action: CacheAction,
}

pub fn cache(args: &CacheArgs, context: &Workspace) -> Result<Status> {
    if args.action == CacheAction::Clear {
        context.cache.clear()?;
    }
    line(context.cache.root().to_string_lossy());
    for section in Section::ALL {
        let (entries, bytes) = context.cache.usage(section);
        line(format!("  {:9} {entries:6} {:>12}", section.name(), indicatif::HumanBytes(bytes).to_string()));
    }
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
    /// A kind, or `settings` for aicr.yaml [default: any document under recipes/]
    kind: Option<String>,
}

pub fn schema(args: &SchemaArgs) -> Result<Status> {
    let schema = match args.kind.as_deref() {
        None => any_document_schema(),
        Some("settings") => schema_of::<Settings>(),
        Some(name) => match Kind::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name)) {
            Some(kind) => kind.editor_schema(),
            None => {
                return Diagnostic::unknown(
                    "kind",
                    name,
                    Kind::ALL.map(Kind::name).into_iter().chain(["settings".into()]),
                )
                .into();
            }
        },
    };
    line(format!("{schema:#}"));
    Ok(Status::Success)
}

/// Print a completion script for a shell
#[derive(Args)]
#[command(after_help = "\
Examples:
  source <(aicr completions bash)
  aicr completions fish > ~/.config/fish/completions/aicr.fish")]
pub struct CompletionsArgs {
    /// The shell
    shell: clap_complete::Shell,
}

pub fn completions(args: &CompletionsArgs) -> Status {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "aicr", &mut script);
    print(&String::from_utf8_lossy(&script));
    Status::Success
}

pub fn reference() -> Status {
    let mut root = Cli::command().term_width(100).disable_help_subcommand(true);
    root.build();
    print(&format!(
        "# Commands\n\nThis page is the output of `aicr reference`.\n\n```text\n{}```\n",
        root.render_help()
    ));
    for command in root.get_subcommands_mut().filter(|command| !command.is_hide_set()) {
        let help = command.render_help();
        print(&format!("\n## {}\n\n```text\n{help}```\n", command.get_name()));
    }
    Status::Success
}
