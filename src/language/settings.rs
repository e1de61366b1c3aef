//! `aicr.yaml`.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cluster::Destination;
use super::names::HazardName;
use crate::kubernetes::Namespace;

/// A project's settings.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Settings {
    /// The Git repository that the controller reads.
    pub repository: String,
    /// The branch that the controller follows.
    #[serde(default = "default_branch")]
    pub branch: String,
    /// The output folder, inside the project.
    #[serde(default = "default_out")]
    pub out: String,
    /// The project's folder in the repository that the controller reads. By default, where it is in this one.
    pub path: Option<String>,
    /// The controller to compile for when `--target` is not given.
    #[serde(default)]
    pub target: Target,
    /// Replacements for the start of chart and Git repository addresses.
    #[serde(default)]
    pub mirrors: BTreeMap<String, String>,
    /// Where manifests are written. By default a new cluster shares once the project has ten.
    pub layout: Option<Layout>,
    /// Seconds that one wait may take before the controller looks for a newer commit.
    #[serde(default = "default_timeout")]
    #[schemars(range(min = 10))]
    pub timeout_seconds: u32,
    #[serde(default)]
    pub argocd: ArgoCdSettings,
    #[serde(default)]
    pub flux: FluxSettings,
    /// Hazards accepted for every cluster.
    #[serde(default)]
    pub accept: Vec<HazardName>,
}

pub(crate) fn default_branch() -> String {
    "main".into()
}

pub(crate) fn default_out() -> String {
    "out".into()
}

fn default_timeout() -> u32 {
    600
}

impl Settings {
    /// An address with the longest matching mirror applied.
    pub fn mirrored(&self, address: &str) -> String {
        let address = address.trim_end_matches('/');
        let mut matches = self.mirrors.iter().filter_map(|(from, to)| {
            rest_after(address, from).map(|rest| format!("{}{rest}", to.trim_end_matches('/')))
        });
        matches.next_back().unwrap_or_else(|| address.to_owned())
    }
}

/// What is left of an address after whole parts of its path.
fn rest_after<'a>(address: &'a str, start: &str) -> Option<&'a str> {
    let rest = address.strip_prefix(start.trim_end_matches('/'))?;
    (rest.is_empty() || rest.starts_with('/')).then_some(rest)
}

/// A GitOps controller.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
#[value(rename_all = "lower")]
pub enum Target {
    #[default]
    ArgoCd,
    Flux,
}

impl Target {
    pub const ALL: [Self; 2] = [Self::ArgoCd, Self::Flux];
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ArgoCd => "argocd",
            Self::Flux => "flux",
        })
    }
}

/// `own` keeps a cluster's manifests in its folder; `shared` stores each distinct stage once for all clusters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Layout {
    Own,
    Shared,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ArgoCdSettings {
    /// Where Argo CD runs.
    pub namespace: Namespace,
    /// The address under which Argo CD knows its own cluster.
    pub server: String,
    /// Kinds that a stock `argocd-cm` excludes and yours does not, such as `Endpoints`.
    pub includes: Vec<String>,
    /// The image of the Jobs that wait. It needs `sh` and `kubectl`.
    pub guard_image: String,
    /// Secrets for pulling that image, which each component's namespace must have.
    pub guard_pull_secrets: Vec<String>,
}

const GUARD_IMAGE: &str = "docker.io/alpine/kubectl:1.34.2";

impl Default for ArgoCdSettings {
    fn default() -> Self {
        Self {
            namespace: Namespace::new("argocd"),
            server: Destination::IN_CLUSTER.into(),
            includes: Vec::new(),
            guard_image: GUARD_IMAGE.into(),
            guard_pull_secrets: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct FluxSettings {
    /// Where Flux runs.
    pub namespace: Namespace,
    /// An existing GitRepository to read, such as `flux-system`, in place of one in the bootstrap.
    pub source: Option<String>,
    /// The Secret that holds credentials for `repository`.
    pub secret: Option<String>,
    /// The ServiceAccount in that namespace as which everything is applied.
    pub service_account: String,
    /// The ServiceAccount of a remote cluster, in a namespace of that name, to act as in place of its kubeconfig's user.
    pub remote_service_account: Option<String>,
    /// How to reach the repositories of linked charts, by the start of their address after mirrors.
    pub repositories: BTreeMap<String, RepositoryAccess>,
    /// The image of the Jobs that wait. It needs `sh` and `kubectl`.
    pub guard_image: String,
    /// Secrets for pulling that image, which each component's namespace must have.
    pub guard_pull_secrets: Vec<String>,
    /// A webhook receiver, for syncing on push.
    pub receiver: Option<Receiver>,
}

impl Default for FluxSettings {
    fn default() -> Self {
        Self {
            namespace: Namespace::new("flux-system"),
            source: None,
            secret: None,
            service_account: "kustomize-controller".into(),
            remote_service_account: None,
            repositories: BTreeMap::new(),
            guard_image: GUARD_IMAGE.into(),
            guard_pull_secrets: Vec::new(),
            receiver: None,
        }
    }
}

impl FluxSettings {
    /// The longest entry of `repositories` that an address starts with.
    pub fn access_to(&self, address: &str) -> Option<&RepositoryAccess> {
        let mut matching = self.repositories.iter().filter(|(start, _)| rest_after(address, start).is_some());
        matching.next_back().map(|(_, access)| access)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct RepositoryAccess {
    /// The Secret with its credentials.
    pub secret: Option<String>,
    /// The Secret with its CA, or with a client certificate.
    pub cert_secret: Option<String>,
    /// Flux's name for the cloud whose identity gives access, such as `aws`, `azure` or `gcp`.
    pub provider: Option<String>,
    /// `true` reaches a registry over plain HTTP.
    pub insecure: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Receiver {
    /// Flux's name for the sender, such as `github`, `gitlab` or `generic-hmac`.
    #[serde(rename = "type")]
    pub sender: String,
    /// The Secret whose `token` authenticates the sender.
    pub secret: String,
}
