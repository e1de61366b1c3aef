//! The settings under `argocd` and `flux`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::scheduling::Toleration;
use crate::base::paths::rest_after;
use crate::kubernetes::Namespace;

/// The URL by which Argo CD knows its own cluster by default.
pub const IN_CLUSTER: &str = "https://kubernetes.default.svc";

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(deny_unknown_fields, extend("x-layered" = true))]
pub struct ArgoCdSettings {
    /// The namespace that Argo CD runs in.
    pub namespace: Namespace,
    /// The API server URL by which Argo CD knows the cluster that it runs in.
    pub server: String,
    /// Kinds that Argo CD excludes by default but your `argocd-cm` does not, such as `Endpoints`.
    pub includes: Vec<String>,
    #[serde(flatten)]
    pub guard: GuardSettings,
    #[serde(flatten)]
    pub applications: ApplicationSettings,
}

/// The `argocd` settings that a component can override.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields, extend("x-layered" = true))]
pub struct ApplicationSettings {
    /// An existing AppProject to use instead of the generated AppProjects.
    #[schemars(extend("format" = "name"))]
    pub project: Option<String>,
    pub sync: SyncMode,
    /// `false` leaves an object that has left Git on the cluster, until someone syncs with pruning.
    pub prune: bool,
    /// Labels for the Applications.
    #[schemars(with = "BTreeMap<String, Option<String>>", extend("x-layered" = true))]
    pub labels: BTreeMap<String, String>,
    /// Annotations for the Applications, such as subscriptions to notifications.
    #[schemars(with = "BTreeMap<String, Option<String>>", extend("x-layered" = true))]
    pub annotations: BTreeMap<String, String>,
}

impl Default for ApplicationSettings {
    fn default() -> Self {
        let (labels, annotations) = Default::default();
        Self { project: None, sync: SyncMode::Automated, prune: true, labels, annotations }
    }
}

impl ApplicationSettings {
    /// Whether Argo CD deletes nothing until someone syncs.
    pub fn prunes_by_hand(&self) -> bool {
        self.sync == SyncMode::Manual || !self.prune
    }
}

/// With `manual`, a change is applied only when someone syncs its Application.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SyncMode {
    #[default]
    Automated,
    Manual,
}

/// Returns the cluster's settings with a component's overrides applied. A `null` restores the default.
pub fn with_overrides<T: Clone + Serialize + DeserializeOwned>(
    cluster_settings: &T,
    overrides: &Map<String, Value>,
) -> T {
    if overrides.is_empty() {
        return cluster_settings.clone();
    }
    let mut merged = json!(cluster_settings);
    json_patch::merge(&mut merged, &json!(overrides));
    serde_json::from_value(merged).unwrap_or_else(|_| cluster_settings.clone())
}

/// Settings for the guard Jobs, which run only while a component is being removed.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields, extend("x-layered" = true))]
pub struct GuardSettings {
    /// The image of the guard Jobs. It needs `sh` and `kubectl`.
    #[serde(rename = "guardImage")]
    pub image: String,
    /// Pull secrets for `guardImage`. They must be in the namespace `CLUSTER-aicr-system`.
    #[serde(rename = "guardPullSecrets")]
    pub pull_secrets: Vec<String>,
    /// Labels for the guard Jobs and their pods.
    #[serde(rename = "guardLabels")]
    #[schemars(with = "BTreeMap<String, Option<String>>", extend("x-layered" = true))]
    pub labels: BTreeMap<String, String>,
    /// Overrides the default requests and limits of the guard's container.
    #[serde(rename = "guardResources")]
    pub resources: ContainerResources,
    /// Tolerations for the guard's pod, added to `scheduling.system.tolerations`.
    #[serde(rename = "guardTolerations")]
    pub tolerations: Vec<Toleration>,
}

/// Resource requests and limits, as in a container's spec.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
#[schemars(extend("x-layered" = true))]
pub struct ContainerResources {
    pub requests: BTreeMap<String, String>,
    pub limits: BTreeMap<String, String>,
}

impl Default for GuardSettings {
    fn default() -> Self {
        Self {
            image: "docker.io/alpine/kubectl:1.34.2".into(),
            pull_secrets: Vec::new(),
            labels: BTreeMap::new(),
            resources: ContainerResources::default(),
            tolerations: Vec::new(),
        }
    }
}

impl Default for ArgoCdSettings {
    fn default() -> Self {
        Self {
            namespace: Namespace::new("argocd"),
            server: IN_CLUSTER.into(),
            includes: Vec::new(),
            guard: GuardSettings::default(),
            applications: ApplicationSettings::default(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(deny_unknown_fields, extend("x-layered" = true))]
pub struct FluxSettings {
    /// The namespace that Flux runs in.
    pub namespace: Namespace,
    /// An existing GitRepository, such as `flux-system`, to use instead of the generated GitRepository.
    pub source: Option<String>,
    /// The Secret that holds credentials for `repository`.
    pub secret: Option<String>,
    /// Access settings for the repositories of linked charts, by URL prefix after `mirrors` are applied.
    pub repositories: BTreeMap<String, RepositoryAccess>,
    #[serde(flatten)]
    pub guard: GuardSettings,
    /// A webhook receiver, for syncing on push.
    pub receiver: Option<Receiver>,
    #[serde(flatten)]
    pub kustomizations: KustomizationSettings,
}

/// The `flux` settings that a component can override.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(deny_unknown_fields, extend("x-layered" = true))]
pub struct KustomizationSettings {
    /// The ServiceAccount, in Flux's namespace, that Flux impersonates to apply objects.
    #[schemars(extend("format" = "name"))]
    pub service_account: String,
    /// The ServiceAccount to impersonate on a remote cluster, instead of acting as the kubeconfig's user.
    /// It must be in the namespace there that has the same name as Flux's.
    #[schemars(extend("format" = "name"))]
    pub remote_service_account: Option<String>,
    /// How often Flux corrects drift. New commits do not wait for this interval.
    #[schemars(extend("format" = "duration"))]
    pub interval: String,
    /// `true` suspends the Kustomizations, which also blocks the stages that depend on them.
    pub suspend: bool,
    pub decryption: Option<Decryption>,
}

impl Default for KustomizationSettings {
    fn default() -> Self {
        Self {
            service_account: "kustomize-controller".into(),
            remote_service_account: None,
            interval: "10m".into(),
            suspend: false,
            decryption: None,
        }
    }
}

/// How Flux decrypts SOPS files, as in a Kustomization's `spec.decryption`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(extend("x-layered" = true))]
pub struct Decryption {
    #[serde(default)]
    pub provider: DecryptionProvider,
    /// The Secret in Flux's namespace that holds the decryption keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<NamedReference>,
    /// The ServiceAccount whose cloud identity may use the keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub service_account_name: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DecryptionProvider {
    #[default]
    Sops,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NamedReference {
    #[schemars(extend("format" = "name"))]
    pub name: String,
}

impl Default for FluxSettings {
    fn default() -> Self {
        Self {
            namespace: Namespace::new("flux-system"),
            source: None,
            secret: None,
            repositories: BTreeMap::new(),
            guard: GuardSettings::default(),
            receiver: None,
            kustomizations: KustomizationSettings::default(),
        }
    }
}

impl FluxSettings {
    /// Returns the entry of `repositories` with the longest prefix that matches `url`.
    pub fn access_to(&self, url: &str) -> Option<&RepositoryAccess> {
        let mut matching = self.repositories.iter().filter(|(prefix, _)| rest_after(url, prefix).is_some());
        matching.next_back().map(|(_, access)| access)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct RepositoryAccess {
    /// The Secret with the repository's credentials.
    pub secret: Option<String>,
    /// The Secret with the repository's CA certificate, or with a client certificate.
    pub cert_secret: Option<String>,
    /// The cloud provider to authenticate with, such as `aws`, `azure` or `gcp`.
    pub provider: Option<String>,
    /// `true` connects to the registry over plain HTTP.
    pub insecure: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Receiver {
    /// The Flux Receiver type, such as `github`, `gitlab` or `generic-hmac`.
    #[serde(rename = "type")]
    pub sender: String,
    /// The Secret whose `token` authenticates the sender.
    pub secret: String,
}
