//! Writes child Kustomizations, and holds the helpers that they share with HelmReleases.

use serde_json::{Value, json};

use crate::base::json::text;
use crate::compile::emit::emitter::Emitter;
use crate::compile::emit::manifest::FLUX_PRUNE;
use crate::compile::plan::stage::IgnoredFields;
use crate::language::{ClusterName, ComponentName, KustomizationSettings};
use crate::store::STAGE_LABEL;

pub const API_VERSION: &str = "kustomize.toolkit.fluxcd.io/v1";
pub const SOURCE_API_VERSION: &str = "source.toolkit.fluxcd.io/v1";
pub const RELEASE_API_VERSION: &str = "helm.toolkit.fluxcd.io/v2";
/// Flux's field manager in `managedFields`.
pub const FIELD_MANAGER: &str = "kustomize-controller";
/// The shortest timeout that Flux accepts. A health check occupies one of Flux's few workers, and blocks newer commits.
pub const TIMEOUT: &str = "30s";
/// True once a Kustomization has been Ready with its current spec. A later failure does not block its dependents.
const HAS_BEEN_READY: &str =
    "dep.status.observedGeneration == dep.metadata.generation && !dep.spec.?suspend.orValue(false)";

/// Whether Flux takes over the fields of this `managedFields` entry, and so removes any that are not in Git.
pub fn takes_over(entry: &Value) -> bool {
    let manager = text(&entry["manager"]);
    entry["subresource"].is_null() && (manager.starts_with("kubectl") || manager == "before-first-apply")
}

/// Returns the `retryInterval` for anything that waits. A slow rollout fails one health check and passes a later one.
pub fn retry_interval(emitter: &Emitter, component: Option<&ComponentName>) -> String {
    format!("{}s", emitter.timeout(component).div_ceil(20).min(30))
}

/// Where objects are applied: on the cluster that runs Flux, or on the cluster that runs the components.
#[derive(Clone, Copy, Default)]
pub enum Side {
    Controller,
    #[default]
    Workload,
}

/// Sets `kubeConfig` and `serviceAccountName`. A multi-tenancy lockdown requires a ServiceAccount. Naming one also
/// gives each sync fresh API discovery: the controller's own cache can miss a version of a new CRD until it restarts.
pub fn add_identity(emitter: &Emitter, settings: &KustomizationSettings, side: Side, spec: &mut Value) {
    match (&emitter.cluster.destination.kubeconfig_secret, side) {
        (Some(secret), Side::Workload) => {
            spec["kubeConfig"] = json!({"secretRef": {"name": secret}});
            if let Some(service_account) = &settings.remote_service_account {
                spec["serviceAccountName"] = json!(service_account);
            }
        }
        _ => spec["serviceAccountName"] = json!(settings.service_account),
    }
}

pub fn source_name(emitter: &Emitter) -> String {
    emitter.flux().source.clone().unwrap_or_else(|| emitter.name().to_string())
}

/// A child of the root Kustomization.
#[derive(Default)]
pub struct Child<'a> {
    /// The name without the cluster prefix. The names in `after` have no prefix either.
    pub name: &'a str,
    pub component: Option<&'a ComponentName>,
    /// The folder, relative to the repository.
    pub path: String,
    pub after: Vec<String>,
    /// A digest of the content. It goes in the spec, so that every change of content changes the spec.
    pub digest: String,
    /// If false, the Kustomization may apply a new commit before the root Kustomization has updated its spec.
    pub waits_for_root: bool,
    /// Whether the Kustomization stays when the root Kustomization is deleted or no longer lists it.
    pub outlives_root: bool,
    pub side: Side,
    /// A merge patch for the default spec.
    pub fields: Value,
}

impl<'a> Child<'a> {
    pub fn new(name: &'a str, component: Option<&'a ComponentName>) -> Self {
        Self { name, component, waits_for_root: true, fields: json!({}), ..Self::default() }
    }

    /// Returns `dependsOn`. The root Kustomization is Ready at a commit once all children have that commit's spec. A
    /// dependency then only has to have been Ready with its current spec, which is why the spec needs the digest.
    fn depends_on(&self, cluster: &ClusterName) -> Vec<Value> {
        let mut entries = Vec::new();
        if self.waits_for_root {
            entries.push(json!({"name": cluster}));
        }
        for name in &self.after {
            entries.push(json!({"name": format!("{cluster}-{name}"), "readyExpr": HAS_BEEN_READY}));
        }
        // In `commonMetadata` the digest would change every object, and some operators copy annotations to their pods.
        if !self.digest.is_empty() {
            entries.push(json!({"name": cluster, "readyExpr": format!("true // content digest {}", self.digest)}));
        }
        entries
    }
}

pub fn write_child(emitter: &mut Emitter, child: Child) {
    let settings = emitter.kustomization_settings(child.component);
    let mut spec = json!({
        "sourceRef": {"kind": "GitRepository", "name": source_name(emitter)},
        "path": format!("./{}", child.path),
        "dependsOn": child.depends_on(emitter.name()),
        "interval": settings.interval,
        "retryInterval": retry_interval(emitter, child.component),
        "timeout": TIMEOUT,
        "prune": true,
        "deletionPolicy": "WaitForTermination",
    });
    if settings.suspend {
        spec["suspend"] = true.into();
    }
    add_identity(emitter, &settings, child.side, &mut spec);
    json_patch::merge(&mut spec, &child.fields);
    let mut metadata = emitter.child_metadata("Kustomization", child.name, child.component);
    metadata["labels"][STAGE_LABEL] = child.name.into();
    if child.outlives_root {
        metadata["annotations"] = json!({FLUX_PRUNE: "disabled"});
    }
    emitter.write(&child_file(child.name), API_VERSION, "Kustomization", metadata, spec);
}

pub fn child_file(name: &str) -> String {
    format!("apps/{name}.stage.yaml")
}

/// Returns a rule for the fields to ignore. Flux reads each field of the rule's `target` as a regular expression.
pub fn ignore_rule(ignored: &IgnoredFields) -> Value {
    let mut target = json!({"kind": ignored.kind});
    for (field, value) in [("group", &ignored.group), ("namespace", &ignored.namespace), ("name", &ignored.name)] {
        if let Some(value) = value.as_ref().filter(|value| !value.is_empty()) {
            target[field] = regex::escape(value).replace("\\-", "-").into();
        }
    }
    json!({"paths": ignored.paths, "target": target})
}

/// Converts Git's short `user@host:path` form, which Flux rejects, to an `ssh://` URL.
pub fn git_url(url: &str) -> String {
    match url.split_once(':') {
        Some((host, path)) if !url.contains("://") => format!("ssh://{host}/{}", path.trim_start_matches('/')),
        _ => url.to_owned(),
    }
}

/// Adds the credentials and TLS settings for a repository. A GitRepository reads its CA from `secretRef`.
pub fn add_access(emitter: &Emitter, url: &str, is_git: bool, spec: &mut Value) {
    let Some(access) = emitter.flux().access_to(url) else { return };
    if let Some(secret) = &access.secret {
        spec["secretRef"] = json!({"name": secret});
    }
    if let Some(provider) = &access.provider {
        spec["provider"] = json!(provider);
    }
    if !is_git && let Some(secret) = &access.cert_secret {
        spec["certSecretRef"] = json!({"name": secret});
    }
    if access.insecure && !is_git {
        spec["insecure"] = true.into();
    }
}
