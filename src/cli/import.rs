use std::path::PathBuf;
use std::time::Duration;

use aicr::{
    ClusterAccess, ClusterName, ImportOptions, KubernetesVersion, NvidiaImport, OldTool, Report, Result, Severity,
    Target, Workspace, count, join,
};
use clap::Args;

use super::common::{Status, usage_error};
use super::terminal::{self, advise, line};

/// Write a project from Helm, helmfile, Argo CD, Flux or NVIDIA AICR, and prove that its objects are the same
#[derive(Args)]
#[command(after_help = "\
With `--from`, exits 1 if an object differs or the project needs an edit before it compiles.

Examples:
  aicr import --from helm --context staging --context prod
  aicr import --from helmfile --environment staging --environment prod
  aicr import --from argocd --context hub
  aicr import --from flux clusters/staging clusters/prod
  aicr import --from flux clusters/prod --print | aicr diff prod --against -
  aicr import path/to/bundle --name train-1 --kubernetes 1.34
  aicr import recipe.yaml --data ../nvidia-aicr/recipes --name train-1 --kubernetes 1.34")]
pub struct ImportArgs {
    /// Helmfiles, Flux's folder for each cluster, or files of Applications. Without `--from`, an NVIDIA AICR bundle or
    /// resolved recipe
    #[arg(value_name = "PATH", required_unless_present = "from")]
    paths: Vec<PathBuf>,
    /// The tool that deploys today
    #[arg(long, value_name = "TOOL")]
    from: Option<OldTool>,
    /// A helmfile environment; repeatable [default: all]
    #[arg(long = "environment", short, value_name = "NAME", requires = "from")]
    environments: Vec<String>,
    /// Read this live cluster, with the cluster's name if there are several; repeatable
    #[arg(long = "context", value_name = "[CLUSTER=]CONTEXT", requires = "from")]
    contexts: Vec<String>,
    /// The kubeconfig file [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE", requires = "from")]
    kubeconfig: Option<PathBuf>,
    /// The new cluster's name, if there is only one
    #[arg(long, value_name = "CLUSTER", value_parser = cluster_name, required_unless_present = "from")]
    name: Option<ClusterName>,
    /// The Kubernetes version, such as 1.34 [default: the live cluster's]
    #[arg(long, value_name = "VERSION", value_parser = kubernetes_version)]
    kubernetes: Option<KubernetesVersion>,
    /// The controller to move to [default: `target` in aicr.yaml, or flux from Flux, or argocd]
    #[arg(long, requires = "from")]
    target: Option<Target>,
    /// Write nothing, and print what the old tool deploys to one cluster, for `diff --against`
    #[arg(long, value_name = "CLUSTER", requires = "from")]
    print: Option<Option<String>>,
    /// Read charts from DIR/NAME-VERSION.tgz instead of downloading them
    #[arg(long, value_name = "DIR", env = "AICR_CHART_DIR", hide_env_values = true)]
    chart_dir: Option<PathBuf>,
    /// For an NVIDIA AICR recipe, the folder that contains registry.yaml and components/
    #[arg(long, value_name = "DIR", conflicts_with = "from")]
    data: Option<PathBuf>,
}

pub fn import(args: &ImportArgs, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    let Some(from) = args.from else { return import_nvidia(args, workspace, report) };
    let options = options(args, from);
    if let Some(cluster) = &args.print {
        terminal::print(&aicr::old_manifests(workspace, &options, cluster.as_deref(), report)?);
        return Ok(Status::Success);
    }
    let imported = aicr::import(workspace, &options, report)?;
    line(format!("wrote {}\n", count(imported.files.len(), "file")));
    let mut is_proved = true;
    for proof in &imported.proofs {
        let is_same = proof.comparison.differences.is_empty();
        line(if is_same { proof.comparison.headline() } else { proof.comparison.to_text() });
        if !proof.unproved.is_empty() {
            line(format!("  not compared: {}", join(&proof.unproved)));
        }
        is_proved &= is_same && proof.unproved.is_empty();
    }
    terminal::print(&format!("\n{}\n", imported.handover));
    if report.severity() == Some(Severity::Unverified) {
        return Err(std::mem::take(report));
    }
    Ok(Status::found_if(!is_proved || imported.has_left_out || report.has_errors()))
}

fn options(args: &ImportArgs, from: OldTool) -> ImportOptions {
    const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
    if from == OldTool::Helm && !args.paths.is_empty() {
        usage_error("`--from helm` reads live clusters, and takes no path");
    }
    if from != OldTool::Helmfile && !args.environments.is_empty() {
        usage_error("`--environment` is for helmfile");
    }
    let access = |context: Option<&str>| ClusterAccess {
        kubeconfig: args.kubeconfig.clone(),
        context: context.map(str::to_owned),
        request_timeout: REQUEST_TIMEOUT,
    };
    let mut live = Vec::new();
    for written in &args.contexts {
        let (name, context) =
            written.split_once('=').map_or((None, written.as_str()), |(name, context)| (Some(name), context));
        live.push((name.map(str::to_owned), access(Some(context))));
    }
    let needs_hub = from == OldTool::Argocd && args.paths.is_empty() && live.iter().all(|(name, _)| name.is_some());
    if needs_hub || (live.is_empty() && (from == OldTool::Helm || args.kubeconfig.is_some())) {
        live.push((None, access(None)));
    }
    ImportOptions {
        from,
        paths: args.paths.clone(),
        environments: args.environments.clone(),
        live,
        name: args.name.clone(),
        kubernetes: args.kubernetes.clone(),
        target: args.target,
        chart_dir: args.chart_dir.clone(),
    }
}

fn import_nvidia(args: &ImportArgs, workspace: &Workspace, report: &mut Report) -> Result<Status> {
    let ([recipe], Some(name)) = (&args.paths[..], &args.name) else {
        usage_error("name one bundle or recipe, or pass `--from`")
    };
    let options = NvidiaImport { recipe, data: args.data.as_deref(), name, kubernetes: args.kubernetes.as_ref() };
    let files = aicr::import_nvidia(workspace, &options, report)?;
    line(format!("wrote {} under recipes/{name}/", count(files.len(), "file")));
    advise(&format!("next: aicr plan {name}"));
    Ok(Status::Success)
}

fn cluster_name(text: &str) -> std::result::Result<ClusterName, &'static str> {
    ClusterName::parse(text).ok_or("use lower-case letters, digits and dashes")
}

fn kubernetes_version(text: &str) -> std::result::Result<KubernetesVersion, &'static str> {
    KubernetesVersion::parse(text).ok_or("expected a version such as 1.34")
}
