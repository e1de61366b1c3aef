//! What Kustomizations and HelmReleases have in common.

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
/// The name under which Flux owns fields.
pub const FIELD_MANAGER: &str = "kustomize-controller";
/// The least that Flux accepts. A health check holds one of Flux's few workers, and keeps out newer commits meanwhile.
pub const TIMEOUT: &str = "30s";
/// True once a Kustomization has been Ready with its present spec. Later trouble there holds nothing back.
const HAS_BEEN_READY: &str =
    "dep.status.observedGeneration == dep.metadata.generation && !dep.spec.?suspend.orValue(false)";

/// Whether Flux takes over the fields of an entry of `managedFields`, and so removes those that Git lacks.
pub fn takes_over(entry: &Value) -> bool {
    let manager = text(&entry["manager"]);
    entry["subresource"].is_null() && (manager.starts_with("kubectl") || manager == "before-first-apply")
}

/// The `retryInterval` of anything that waits. A slow rollout fails one check and passes a later one.
pub fn retry_interval(emitter: &Emitter, component: Option<&ComponentName>) -> String {
    format!("{}s", emitter.timeout(component).div_ceil(20).min(30))
}

/// The cluster on which something is applied.
#[derive(Clone, Copy, Default)]
pub enum Side {
    Controller,
    #[default]
    Stack,
}

/// Says where to apply, and as whom. Under a multi-tenancy lockdown nothing works without an account. Naming one
/// also gets each sync a fresh view of the API: the controller's own can miss a version of a new CRD until a restart.
pub fn add_identity(emitter: &Emitter, settings: &KustomizationSettings, side: Side, spec: &mut Value) {
    match (&emitter.cluster.destination.kubeconfig_secret, side) {
        (Some(secret), Side::Stack) => {
            spec["kubeConfig"] = json!({"secretRef": {"name": secret}});
            if let Some(account) = &settings.remote_service_account {
                spec["serviceAccountName"] = json!(account);
            }
        }
        _ => spec["serviceAccountName"] = json!(settings.service_account),
    }
}

pub fn source_name(emitter: &Emitter) -> String {
    emitter.flux().source.clone().unwrap_or_else(|| emitter.name().to_string())
}

/// A Kustomization below the root.
#[derive(Default)]
pub struct Child<'a> {
    /// Without the cluster's name in front, as are those in `after`.
    pub name: &'a str,
    pub component: Option<&'a ComponentName>,
    /// In the repository.
    pub path: String,
    pub after: Vec<String>,
    /// A digest of its content, which puts each change of content into its spec.
    pub digest: String,
    /// Without this, it may apply a new commit before the root has updated its spec.
    pub waits_for_root: bool,
    /// Whether it stays when the root is deleted or no longer lists it.
    pub outlives_root: bool,
    pub side: Side,
    /// Fields of its spec that differ from the usual ones.
    pub fields: Value,
}

impl<'a> Child<'a> {
    pub fn new(name: &'a str, component: Option<&'a ComponentName>) -> Self {
        Self { name, component, waits_for_root: true, fields: json!({}), ..Self::default() }
    }

    /// The root is Ready at a commit when all its children have that commit's spec. A dependency then only has to have
    /// been Ready with its present spec, which is why the spec needs the digest.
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
    emitter.write(&format!("apps/{}.stage.yaml", child.name), API_VERSION, "Kustomization", metadata, spec);
}

/// Flux reads each part of a target as a regular expression.
pub fn ignore_rule(ignored: &IgnoredFields) -> Value {
    let mut target = json!({"kind": ignored.kind});
    for (field, value) in [("group", &ignored.group), ("namespace", &ignored.namespace), ("name", &ignored.name)] {
        if let Some(value) = value.as_ref().filter(|value| !value.is_empty()) {
            target[field] = regex::escape(value).replace("\\-", "-").into();
        }
    }
    json!({"paths": ignored.paths, "target": target})
}

/// Flux does not take Git's short `user@host:path` form.
pub fn git_url(address: &str) -> String {
    match address.split_once(':') {
        Some((host, path)) if !address.contains("://") => format!("ssh://{host}/{}", path.trim_start_matches('/')),
        _ => address.to_owned(),
    }
}

/// Adds what the settings say of reaching a repository. A GitRepository takes its CA from its one Secret.
pub fn add_access(emitter: &Emitter, address: &str, is_git: bool, spec: &mut Value) {
    let Some(access) = emitter.flux().access_to(address) else { return };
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
