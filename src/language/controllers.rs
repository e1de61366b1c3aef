//! The settings under `argocd` and `flux`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cluster::Destination;
use crate::base::paths::rest_after;
use crate::kubernetes::Namespace;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
#[schemars(extend("x-layered" = true))]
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
#[schemars(extend("x-layered" = true))]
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
