//! What the commands share.

use std::path::PathBuf;

use aicr::{BuildOptions, Delivery, Override, Overrides};
use clap::Args;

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
    #[arg(long, value_name = "COMPONENT:KEY=VALUE")]
    set: Vec<Override>,
}

impl SourceArgs {
    pub fn into_options(self, clusters: Vec<String>) -> BuildOptions {
        let overrides = Overrides { charts: self.charts, set: self.set };
        BuildOptions { clusters, overrides, chart_dir: self.chart_dir, ..BuildOptions::default() }
    }
}

/// How a command that ran to its end turned out.
#[derive(Clone, Copy)]
pub enum Status {
    Success,
    /// Stale output, an open hazard, a blocked removal or an image from outside.
    Found,
}

impl Status {
    pub fn found_if(is_found: bool) -> Self {
        if is_found { Self::Found } else { Self::Success }
    }
}
