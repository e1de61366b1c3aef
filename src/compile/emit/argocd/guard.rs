//! Jobs that wait until no resource needs an operator. They can only read.

use serde_json::{Value, json};

use super::common::git_source;
use crate::base::digest::Digest;
use crate::compile::emit::emitter::Emitter;
use crate::inventory::ComponentRecord;
use crate::kubernetes::apis::RBAC;
use crate::language::ComponentName;

/// Argo CD reads a delete hook from Git as it deletes, and skips it if the path is gone. So a guard's
/// objects travel in its Application, and the path holds only this, which no commit or revert removes.
pub const PROGRAM: &str = "function(objects) objects\n";
pub const PROGRAM_FILE: &str = "guard/objects.jsonnet";

pub fn inline_source(emitter: &Emitter, objects: &[Value]) -> Value {
    // Argo CD expands `$NAME` in this text.
    let lines: Vec<_> = objects.iter().map(|object| object.to_string().replace('$', "\\u0024")).collect();
    let mut source = git_source(emitter, &emitter.path("guard"));
    source["directory"] = json!({"jsonnet": {"tlas": [{"name": "objects", "code": true, "value": format!("[\n{}\n]\n", lines.join(",\n"))}]}});
    source
}

/// Runs as the guard stage is deleted, when the output's own resources are gone: every resource counts.
pub fn before_deletion(emitter: &Emitter, component: &ComponentName, record: &ComponentRecord) -> Vec<Value> {
    let mut objects = objects(emitter, &format!("aicr-guard-{component}"), record, json!([]));
    if let Some(job) = objects.last_mut() {
        job["metadata"]["annotations"] =
            json!({"argocd.argoproj.io/hook": "PreDelete", "argocd.argoproj.io/hook-delete-policy": "HookSucceeded"});
    }
    objects
}

/// Runs before a removal starts, so it overlooks the output's own resources. It also overlooks what is
/// owned by a resource of a held kind, since that owner is either ours or counted itself.
pub fn before_removal(emitter: &Emitter, component: &ComponentName, record: &ComponentRecord) -> Vec<Value> {
    let ours = record.own_resources.iter().map(String::as_str).collect::<Vec<_>>().join(",");
    let owners = record.guarded_kinds.iter().map(|guarded| guarded.kind.kind()).collect::<Vec<_>>().join(" ");
    let overlooked = json!([{"name": "OURS", "value": ours}, {"name": "OWNERS", "value": owners}]);
    objects(emitter, &format!("aicr-removal-{component}"), record, overlooked)
}

/// An account, its read access, and last the Job.
fn objects(emitter: &Emitter, name: &str, record: &ComponentRecord, mut environment: Value) -> Vec<Value> {
    const NOBODY: u32 = 65534;
    let namespace = &record.namespace;
    let crds = |if_finalized: bool| {
        record
            .guarded_kinds
            .iter()
            .filter(|guarded| guarded.if_finalized == if_finalized)
            .map(|guarded| guarded.crd.as_str())
            .collect::<Vec<_>>()
    };
    let settings = [("KINDS", crds(false).join(" ")), ("KINDS_IF_FINALIZED", crds(true).join(" "))];
    if let Some(all) = environment.as_array_mut() {
        all.extend(settings.map(|(name, value)| json!({"name": name, "value": value})));
        all.retain(|each| each["value"] != "");
    }
    let lists = record
        .guarded_kinds
        .iter()
        .filter_map(|guarded| guarded.crd.split_once('.'))
        .map(|(plural, group)| json!({"apiGroups": [group], "resources": [plural], "verbs": ["list"]}));
    let definitions = json!({
        "apiGroups": ["apiextensions.k8s.io"],
        "resources": ["customresourcedefinitions"],
        "resourceNames": ([crds(false), crds(true)].concat()),
        "verbs": ["get"],
    });
    let mut pod = json!({
        "serviceAccountName": name,
        "restartPolicy": "OnFailure",
        "securityContext": {"runAsNonRoot": true, "runAsUser": NOBODY, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [{
            "name": "wait",
            "image": emitter.options.project.settings.argocd.guard_image,
            "command": ["sh", "-c", include_str!("guard.sh")],
            "env": environment,
            "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}},
            "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
        }],
    });
    let system = &emitter.cluster.scheduling.system;
    if !system.node_selector.is_empty() {
        pod["nodeSelector"] = json!(system.node_selector);
    }
    if !system.tolerations.is_empty() {
        pod["tolerations"] = json!(system.tolerations);
    }
    let job = Digest::of_data(&pod).name_after(name);
    vec![
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": namespace}}),
        json!({"apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRole", "metadata": {"name": name}, "rules": lists.chain([definitions]).collect::<Value>()}),
        json!({
            "apiVersion": format!("{RBAC}/v1"),
            "kind": "ClusterRoleBinding",
            "metadata": {"name": name},
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": namespace}],
        }),
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": job, "namespace": namespace}, "spec": {"backoffLimit": 1000, "template": {"spec": pod}}}),
    ]
}
