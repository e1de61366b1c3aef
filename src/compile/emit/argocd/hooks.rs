//! Our Jobs that wait as Argo CD's hooks, and the markers that they read.

use serde_json::{Value, json};

use super::common::WAVE;
use super::packing::{FIRST_WAVE, LAST_WAVE};
use crate::base::digest::Digest;
use crate::compile::emit::waiter::Marker;
use crate::inventory::{ComponentRecord, MARKER};
use crate::language::ComponentName;

/// The file that has them, beside the objects of a stage.
pub const FILE: &str = "aicr-order.yaml";

#[derive(Clone, Copy)]
pub enum Phase {
    /// Before anything of a sync is applied or pruned.
    BeforeSync(i64),
    /// In this wave of a sync.
    During(i64),
    /// Before anything of a deleted Application is deleted.
    BeforeDeletion,
}

/// A hook that is made anew for each attempt, and goes once it has done its work.
pub fn hook(mut object: Value, phase: Phase) -> Value {
    let (name, wave) = match phase {
        Phase::BeforeSync(wave) => ("PreSync", wave),
        Phase::During(wave) => ("Sync", wave),
        Phase::BeforeDeletion => ("PreDelete", 0),
    };
    let annotations = json!({
        "argocd.argoproj.io/hook": name,
        "argocd.argoproj.io/hook-delete-policy": "BeforeHookCreation,HookSucceeded",
        WAVE: wave.to_string(),
    });
    json_patch::merge(&mut object, &json!({"metadata": {"annotations": annotations}}));
    object
}

/// A waiting Job as a hook that gives up soon, because only the retry after that takes the newest commit.
/// It has the same name in each commit, so that the next attempt clears it away.
pub fn attempt(mut job: Value, name: &str, phase: Phase, seconds: u32) -> Value {
    const LONGEST_NAME: usize = 63;
    job["metadata"]["name"] =
        if name.len() > LONGEST_NAME { Digest::of([name]).name_after(name) } else { name.to_owned() }.into();
    job["spec"]["activeDeadlineSeconds"] = seconds.into();
    hook(job, phase)
}

/// A waiting Job as a hook that holds up an Application's deletion, and what that needs to be there before.
///
/// Argo CD looks for the hook in its cache. If that lags, it creates the hook again, takes "already exists" for
/// done, and deletes everything. So the hook is a pod under a quota of one, which makes that an error.
pub fn before_deletion(job: &Value, name: &str) -> Vec<Value> {
    let (template, namespace) = (&job["spec"]["template"], &job["metadata"]["namespace"]);
    let mut pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"], "spec": template["spec"]});
    json_patch::merge(
        &mut pod,
        &json!({"metadata": {"name": name, "namespace": namespace}, "spec": {"priorityClassName": name}}),
    );
    let annotations = json!({WAVE: LAST_WAVE.to_string()});
    let class = json!({
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name, "annotations": annotations},
        "value": 1,
        "preemptionPolicy": "Never",
    });
    let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": [name]});
    let quota = json!({
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": name, "namespace": namespace, "annotations": annotations},
        "spec": {"hard": {"pods": "1"}, "scopeSelector": {"matchExpressions": [scope]}},
    });
    vec![class, quota, hook(pod, Phase::BeforeDeletion)]
}

/// The seconds of one attempt. An Application with a linked chart has only so many, so each takes all it may.
pub fn attempt_seconds(timeout: u32, has_block: bool) -> u32 {
    if has_block { timeout } else { timeout.min(60) }
}

/// The marker that a component has for as long as it has anything else.
pub fn presence(name: &ComponentName, record: &ComponentRecord) -> Marker {
    Marker { namespace: record.home().to_owned(), name: format!("{MARKER}{name}.first") }
}

pub fn presence_marker(name: &ComponentName, record: &ComponentRecord) -> Value {
    marker(&presence(name, record), FIRST_WAVE)
}

/// A PodTemplate does nothing, and Argo CD applies it after every workload of its wave.
pub fn marker(marker: &Marker, wave: i64) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "PodTemplate",
        "metadata": {"name": marker.name, "namespace": marker.namespace, "annotations": {WAVE: wave.to_string()}},
        "template": {"spec": {"containers": [{"name": "marker", "image": "none"}]}},
    })
}
