//! What Kustomizations and HelmReleases have in common.

use serde_json::{Value, json};

use crate::base::json::text;
use crate::compile::emit::emitter::Emitter;
use crate::compile::plan::stage::IgnoredFields;
use crate::inventory::STAGE_LABEL;
use crate::language::{ComponentName, KustomizationSettings};

pub const API_VERSION: &str = "kustomize.toolkit.fluxcd.io/v1";
pub const SOURCE_API_VERSION: &str = "source.toolkit.fluxcd.io/v1";
pub const RELEASE_API_VERSION: &str = "helm.toolkit.fluxcd.io/v2";
/// The name under which Flux owns fields.
pub const FIELD_MANAGER: &str = "kustomize-controller";
/// The least that Flux accepts. A wait holds one of its few workers, so one that may take days looks only this long.
pub const SHORTEST_TIMEOUT: u32 = 30;

/// Whether Flux takes over the fields of an entry of `managedFields`, and so removes those that Git lacks.
pub fn takes_over(entry: &Value) -> bool {
    let manager = text(&entry["manager"]);
    entry["subresource"].is_null() && (manager.starts_with("kubectl") || manager == "before-first-apply")
}

/// The `timeout` and `retryInterval` of anything that waits.
pub fn timeouts(emitter: &Emitter, component: Option<&ComponentName>) -> (String, String) {
    let seconds = emitter.timeout(component);
    (format!("{seconds}s"), format!("{}s", seconds.div_ceil(20).min(30)))
}

/// The cluster on which something is applied.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Controller,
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
pub struct Child<'a> {
    /// Without the cluster's name in front, as are those in `after`.
    pub name: &'a str,
    pub component: Option<&'a ComponentName>,
    /// In the repository.
    pub path: String,
    pub after: Vec<String>,
    pub side: Side,
    /// Fields of its spec that differ from the usual ones.
    pub fields: Value,
}

pub fn write_child(emitter: &mut Emitter, child: Child) {
    let cluster = emitter.name();
    // A child that did not wait for the root could apply a new commit under its old spec.
    let earlier = child.after.iter().map(|name| format!("{cluster}-{name}"));
    let depends_on: Value =
        [cluster.to_string()].into_iter().chain(earlier).map(|name| json!({"name": name})).collect();
    let (timeout, retry) = timeouts(emitter, child.component);
    let settings = emitter.kustomization_settings(child.component);
    let mut spec = json!({
        "sourceRef": {"kind": "GitRepository", "name": source_name(emitter)},
        "path": format!("./{}", child.path),
        "dependsOn": depends_on,
        "interval": settings.interval,
        "retryInterval": retry,
        "timeout": timeout,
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
    emitter.write(
        format!("apps/{}.stage.yaml", child.name),
        &json!({"apiVersion": API_VERSION, "kind": "Kustomization", "metadata": metadata, "spec": spec}),
    );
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
    if let (Some(secret), false) = (&access.cert_secret, is_git) {
        spec["certSecretRef"] = json!({"name": secret});
    }
    if access.insecure && !is_git {
        spec["insecure"] = true.into();
    }
}
