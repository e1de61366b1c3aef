//! What Applications, guards and AppProjects have in common.

use serde_json::{Value, json};

use crate::compile::emit::emitter::Emitter;
use crate::compile::sources::link::ChartLink;
use crate::language::Destination;

pub const API_VERSION: &str = "argoproj.io/v1alpha1";
pub const WAVE: &str = "argocd.argoproj.io/sync-wave";
/// The name under which Argo CD owns fields.
pub const FIELD_MANAGER: &str = "argocd-controller";
pub const PROJECT_WAVE: i64 = -2;
pub const CASCADE: &str = "resources-finalizer.argocd.argoproj.io";

pub fn git_source(emitter: &Emitter, path: &str) -> Value {
    let settings = &emitter.options.project.settings;
    json!({"repoURL": settings.repository, "targetRevision": settings.branch, "path": path})
}

/// Argo CD takes a registry's address without its scheme.
pub fn chart_repository(link: &ChartLink) -> &str {
    link.repository.trim_start_matches("oci://")
}

pub fn destination(emitter: &Emitter, namespace: &str) -> Value {
    match &emitter.cluster.destination {
        Destination { name: Some(name), .. } => json!({"name": name, "namespace": namespace}),
        Destination { server, .. } => {
            json!({"server": server.as_ref().unwrap_or(&emitter.argocd().server), "namespace": namespace})
        }
    }
}

pub fn refuse_unclear_destination(emitter: &mut Emitter) {
    match &emitter.cluster.destination {
        Destination { server: Some(_), name: Some(_), .. } => {
            emitter.refuse_destination("only one of `server` and `name`")
        }
        Destination { server: None, name: None, kubeconfig_secret: Some(_) } => {
            emitter.refuse_destination("`server` or `name`")
        }
        _ => {}
    }
}
