//! What Kustomizations and HelmReleases have in common.

use serde_json::{Value, json};

use crate::compile::emit::emitter::Emitter;

pub const API_VERSION: &str = "kustomize.toolkit.fluxcd.io/v1";
pub const SOURCE_API_VERSION: &str = "source.toolkit.fluxcd.io/v1";
pub const INTERVAL: &str = "10m";

/// The `timeout` and `retryInterval` of anything that waits.
pub fn timeouts(emitter: &Emitter) -> (String, String) {
    let seconds = emitter.options.project.settings.timeout_seconds;
    (format!("{seconds}s"), format!("{}s", seconds.div_ceil(20)))
}

pub fn kubeconfig(emitter: &Emitter) -> Option<Value> {
    emitter.cluster.destination.kubeconfig_secret.as_ref().map(|secret| json!({"secretRef": {"name": secret}}))
}
