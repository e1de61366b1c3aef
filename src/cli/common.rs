//! What the commands share.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use aicr::{ApiClient, BuildOptions, ClusterAccess, Delivery, Override, Overrides, Result};
use clap::builder::TypedValueParser;
use clap::error::ErrorKind;
use clap::{Arg, Args, Command, ValueEnum};

/// The flags that change what the sources compile to.
#[derive(Args)]
pub struct SourceArgs {
    /// Render or link every chart, whatever the recipes say
    #[arg(long, value_name = "HOW")]
    charts: Option<Delivery>,
    /// Take NAME-VERSION.tgz from this folder, and use no network
    #[arg(long, value_name = "DIR", env = "AICR_CHART_DIR", hide_env_values = true)]
    chart_dir: Option<PathBuf>,
    /// Set a value above all layers; repeatable
    #[arg(long, value_name = "COMPONENT:KEY=VALUE", value_parser = OverrideParser)]
    set: Vec<Override>,
}

/// Unlike clap's own, its error does not repeat the value, which may be a password.
#[derive(Clone)]
struct OverrideParser;

impl TypedValueParser for OverrideParser {
    type Value = Override;

    fn parse_ref(
        &self,
        command: &Command,
        _: Option<&Arg>,
        text: &OsStr,
    ) -> std::result::Result<Override, clap::Error> {
        let text = text.to_string_lossy();
        let name = text.split_once('=').map_or("", |(name, _)| name);
        let refuse =
            |problem| command.clone().error(ErrorKind::InvalidValue, format!("invalid `--set {name}=…`: {problem}"));
        text.parse().map_err(refuse)
    }
}

impl SourceArgs {
    pub fn into_options(self, clusters: Vec<String>) -> BuildOptions {
        let overrides = Overrides { charts: self.charts, set: self.set };
        BuildOptions { clusters, overrides, chart_dir: self.chart_dir, ..BuildOptions::default() }
    }
}

/// The flags that say how to reach a cluster.
#[derive(Args)]
pub struct AccessArgs {
    /// The kubeconfig [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The context of the cluster that runs the stack [default: the current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// How long to wait for one answer
    #[arg(long, value_name = "SECONDS", default_value_t = 20)]
    request_timeout: u64,
}

impl AccessArgs {
    pub fn connect(&self) -> Result<ApiClient> {
        self.connect_to(self.context.as_ref())
    }

    pub fn connect_to(&self, context: Option<&String>) -> Result<ApiClient> {
        ApiClient::connect(ClusterAccess {
            kubeconfig: self.kubeconfig.clone(),
            context: context.cloned(),
            request_timeout: Duration::from_secs(self.request_timeout),
        })
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// How a command that ran to its end turned out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    Success,
    /// Such as stale output, an open hazard or a cluster that is held up.
    Found,
}

impl Status {
    pub fn found_if(is_found: bool) -> Self {
        if is_found { Self::Found } else { Self::Success }
    }
}
