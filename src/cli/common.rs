//! Flags and types that several commands share.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use aicr::{ApiClient, BuildOptions, ClusterAccess, Delivery, Override, Overrides, Target};
use clap::builder::TypedValueParser;
use clap::error::ErrorKind;
use clap::{Arg, Args, Command, ValueEnum};

/// The flags that change what the recipes compile to.
#[derive(Args)]
pub struct SourceArgs {
    /// Render or link every chart, overriding the recipes
    #[arg(long, value_name = "MODE")]
    charts: Option<Delivery>,
    /// Read charts from DIR/NAME-VERSION.tgz instead of downloading them
    #[arg(long, value_name = "DIR", env = "AICR_CHART_DIR", hide_env_values = true)]
    chart_dir: Option<PathBuf>,
    /// Set a Helm value, overriding all layers; repeatable
    #[arg(long, value_name = "COMPONENT:KEY=VALUE", value_parser = OverrideParser)]
    set: Vec<Override>,
}

/// Parses `--set`. Unlike clap's default parser, it keeps the value out of errors, since it may be a password.
#[derive(Clone)]
struct OverrideParser;

impl TypedValueParser for OverrideParser {
    type Value = Override;

    fn parse_ref(&self, command: &Command, _: Option<&Arg>, text: &OsStr) -> Result<Override, clap::Error> {
        let text = text.to_string_lossy();
        let name = text.split_once('=').map_or("", |(name, _)| name);
        let refuse =
            |problem| command.clone().error(ErrorKind::InvalidValue, format!("invalid `--set {name}=…`: {problem}"));
        text.parse().map_err(refuse)
    }
}

impl SourceArgs {
    pub fn options(&self, clusters: Vec<String>) -> BuildOptions {
        let overrides = Overrides { charts: self.charts, set: self.set.clone(), ..Overrides::default() };
        BuildOptions { clusters, overrides, chart_dir: self.chart_dir.clone(), ..BuildOptions::default() }
    }
}

#[derive(Args)]
pub struct BuildArgs {
    /// The GitOps controller [default: `target` in aicr.yaml, or each controller that has output, or argocd]
    #[arg(long)]
    target: Option<Target>,
    /// Compile only this cluster; repeatable
    #[arg(long = "cluster", value_name = "NAME")]
    clusters: Vec<String>,
    #[command(flatten)]
    sources: SourceArgs,
    /// Accept a Helm version, chart archive or catalog that differs from aicr.lock
    #[arg(long)]
    update_lock: bool,
}

impl BuildArgs {
    pub fn options(&self) -> BuildOptions {
        BuildOptions {
            target: self.target,
            updates_lock: self.update_lock,
            ..self.sources.options(self.clusters.clone())
        }
    }
}

/// The flags that say how to reach a cluster.
#[derive(Args)]
pub struct AccessArgs {
    /// The kubeconfig file [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context of the cluster [default: the current context]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The timeout for each request to the API server
    #[arg(long, value_name = "SECONDS", default_value_t = 20)]
    request_timeout: u64,
}

impl AccessArgs {
    pub fn connect(&self) -> aicr::Result<ApiClient> {
        self.connect_to(self.context.as_ref())
    }

    fn connect_to(&self, context: Option<&String>) -> aicr::Result<ApiClient> {
        ApiClient::connect(ClusterAccess {
            kubeconfig: self.kubeconfig.clone(),
            context: context.cloned(),
            request_timeout: Duration::from_secs(self.request_timeout),
        })
    }
}

#[derive(Args)]
pub struct ControllerArgs {
    /// The kubeconfig context of the management cluster, if Argo CD or Flux runs in a separate cluster
    #[arg(long, value_name = "NAME")]
    pub controller_context: Option<String>,
}

impl ControllerArgs {
    pub fn connect(&self, access: &AccessArgs) -> aicr::Result<Option<ApiClient>> {
        self.controller_context.as_ref().map(|name| access.connect_to(Some(name))).transpose()
    }
}

#[derive(Args)]
pub struct OutputArgs {
    /// The GitOps controller [default: detected from the cluster's output]
    #[arg(long)]
    pub target: Option<Target>,
    /// Read the inventory from this commit instead of the working tree
    #[arg(long, value_name = "REF")]
    pub from: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ReportFormat {
    Text,
    Markdown,
    Json,
}

/// The outcome of a command that finished without an error.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Success,
    /// A check found a problem, such as stale output, an unaccepted hazard or a blocked rollout.
    Found,
}

impl Status {
    pub fn found_if(is_found: bool) -> Self {
        if is_found { Self::Found } else { Self::Success }
    }
}

/// Exits as clap does for wrong usage.
pub fn usage_error(message: &str) -> ! {
    clap::Error::raw(ErrorKind::InvalidValue, format!("{message}\n")).exit()
}

pub fn criterion(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.to_owned(), value.to_owned())).ok_or("expected KEY=VALUE")
}
