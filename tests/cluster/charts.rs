//! Small charts of our own, which the stand-in operators serve.

use serde_json::{Value, json};

use crate::harness::api::{has_condition, namespace};
use crate::harness::operators::open_crd;
use crate::harness::until;
use crate::harness::world::World;
use crate::support::{deployment, manifest, text, to_yaml};

/// Declares a test for each target.
#[macro_export]
macro_rules! on_both_targets {
    ($($scenario:ident),*) => {
        mod argocd {
            $(#[test] #[ignore = "needs a cluster"] fn $scenario() { super::$scenario(aicr::Target::ArgoCd) })*
        }
        mod flux {
            $(#[test] #[ignore = "needs a cluster"] fn $scenario() { super::$scenario(aicr::Target::Flux) })*
        }
    };
}

/// The CRD of a kind, and the Deployment that serves it.
pub fn operator(kind: &str) -> String {
    format!("---\n{}{}", to_yaml(&open_crd(kind)), deployment(&format!("{}-operator", kind.to_lowercase()), ""))
}

/// A fail-closed webhook for some resources of an API group, with a Service in front of the Deployment `backend`.
pub fn webhook(namespace: &str, backend: &str, group: &str, resources: &str, fields: &str) -> String {
    let rule =
        format!("{{apiGroups: [{group}], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [{resources}]}}");
    let body = format!(
        "webhooks: [{{name: {namespace}.example.com, admissionReviewVersions: [v1], sideEffects: None, rules: [{rule}], \
         clientConfig: {{service: {{name: {backend}, namespace: {namespace}}} }}, {fields} }}]"
    );
    manifest("v1", "Service", backend, "", &format!("spec: {{selector: {{app: {backend}}}, ports: [{{port: 443}}]}}"))
        + &manifest("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", namespace, "", &body)
}

/// Creates the resource `theirs` in the namespace `team`, and returns its path once it has its finalizer.
pub fn users_resource(world: &World, kind: &str) -> String {
    let api = &world.api;
    api.apply(&namespace("team"));
    let resource =
        json!({"apiVersion": "example.com/v1", "kind": kind, "metadata": {"name": "theirs", "namespace": "team"}});
    let path = api.path_of(&api.apply(&resource)).unwrap();
    until("the finalizer", || api.get(&path).unwrap()["metadata"]["finalizers"].is_array());
    path
}

pub fn agent(name: &str) -> String {
    deployment(name, "").replace("kind: Deployment", "kind: DaemonSet")
}

pub fn claim(name: &str, class: &str) -> String {
    let spec = format!(
        "spec: {{storageClassName: {class}, accessModes: [ReadWriteOnce], resources: {{requests: {{storage: 1Gi}}}}}}"
    );
    manifest("v1", "PersistentVolumeClaim", name, "", &spec)
}

pub fn settings(name: &str, value: &str) -> String {
    manifest("v1", "ConfigMap", name, "", &format!("data: {{value: '{value}'}}"))
}

/// A workload or Job with further fields in its container.
pub fn with_container_fields(workload: &str, fields: &str) -> String {
    workload.replace("name: main,", &format!("name: main, {fields},"))
}

pub fn reads_secret(name: &str) -> String {
    format!("volumes: [{{name: v, secret: {{secretName: {name}}}}}]")
}

/// Writes a chart for each component, and returns their entries for the cluster.
pub fn charts(world: &World, templates: &[(&str, String)]) -> Value {
    let mut components = json!({});
    for (name, template) in templates {
        world.project.chart(name, template);
        components[name] = json!({"chart": {"path": name}});
    }
    components
}

pub fn deployment_path(namespace: &str, name: &str) -> String {
    format!("/apis/apps/v1/namespaces/{namespace}/deployments/{name}")
}

pub fn resource_path(namespace: &str, plural: &str, name: &str) -> String {
    format!("/apis/example.com/v1/namespaces/{namespace}/{plural}/{name}")
}

pub fn settings_path(namespace: &str, name: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/configmaps/{name}")
}

/// The UIDs of the finished runs of a Job, under whichever names.
pub fn finished_runs(world: &World, job: &str) -> Vec<String> {
    let mut jobs = world.api.list("/apis/batch/v1/jobs");
    jobs.retain(|each| each["metadata"]["annotations"]["aicr.dev/task"] == job && has_condition(each, "Complete"));
    jobs.iter().map(|each| text(&each["metadata"]["uid"]).to_owned()).collect()
}
