//! Constants and helpers that Applications and AppProjects share.

use serde_json::{Value, json};

use crate::compile::emit::emitter::Emitter;
use crate::compile::sources::link::ChartLink;
use crate::language::{ApplicationSettings, Destination};

pub const API_VERSION: &str = "argoproj.io/v1alpha1";
pub const WAVE: &str = "argocd.argoproj.io/sync-wave";
pub const COMPARE_OPTIONS: &str = "argocd.argoproj.io/compare-options";
/// Argo CD's field manager in `managedFields`.
pub const FIELD_MANAGER: &str = "argocd-controller";
/// An Application must name a namespace even if it writes to none.
pub const NO_NAMESPACE: &str = "default";
pub const PROJECT_WAVE: i64 = -2;
pub const CASCADE: &str = "resources-finalizer.argocd.argoproj.io";

/// Argo CD renders an Application again only after a commit that changes one of the paths in this annotation.
pub const GENERATE_PATHS: &str = "argocd.argoproj.io/manifest-generate-paths";

pub fn git_source(emitter: &Emitter, path: &str) -> Value {
    json!({"repoURL": emitter.repository(), "targetRevision": emitter.settings().branch, "path": path})
}

/// Returns a chart's `repoURL`. Argo CD expects the URL of an OCI registry without its scheme.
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

pub fn add_user_metadata(settings: &ApplicationSettings, metadata: &mut Value) {
    json_patch::merge(metadata, &json!({"labels": settings.labels, "annotations": settings.annotations}));
}
