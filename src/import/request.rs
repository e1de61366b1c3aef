//! What `import --from` is asked to read.

use std::fmt;
use std::path::PathBuf;

use crate::host::kubernetes::ClusterAccess;
use crate::kubernetes::KubernetesVersion;
use crate::language::{ClusterName, Target};

/// The Kubernetes version to assume without `--kubernetes` or a live cluster.
pub const DEFAULT_KUBERNETES: &str = "1.34";

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum OldTool {
    Helm,
    Helmfile,
    Argocd,
    Flux,
}

impl fmt::Display for OldTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Helm => "Helm",
            Self::Helmfile => "helmfile",
            Self::Argocd => "Argo CD",
            Self::Flux => "Flux",
        })
    }
}

pub struct ImportOptions {
    pub from: OldTool,
    /// Helmfiles, Flux's folder for each cluster, or files and folders of Applications.
    pub paths: Vec<PathBuf>,
    /// Helmfile's environments.
    pub environments: Vec<String>,
    /// The live clusters, each with the name of the cluster that it is, if that was given.
    pub live: Vec<(Option<String>, ClusterAccess)>,
    /// The cluster's name, if there is only one.
    pub name: Option<ClusterName>,
    pub kubernetes: Option<KubernetesVersion>,
    pub target: Option<Target>,
    pub chart_dir: Option<PathBuf>,
}
