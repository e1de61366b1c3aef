//! Finds out why a pod is not ready, from its status and events.

use kube::api::ListParams;
use serde_json::Value;

use crate::base::diagnostic::Result;
use crate::base::json::{items, text};
use crate::host::kubernetes::ApiClient;
use crate::kubernetes::status::{condition, explanation, holds};
use crate::kubernetes::{GroupKind, ObjectId};

/// Returns why a pod is not ready, or `None` if nothing is known to be wrong, as when it is just starting.
pub fn fault_of(cluster: &ApiClient, pod: &Value) -> Result<Option<String>> {
    if pod["spec"]["nodeName"].is_null() {
        let scheduled = condition(pod, "PodScheduled");
        let refusal = (scheduled["status"] == "False").then(|| explanation(scheduled));
        return Ok(unbound_pvc(cluster, pod)?.or(refusal));
    }
    let status = &pod["status"];
    let mut containers = items(&status["initContainerStatuses"]).iter().chain(items(&status["containerStatuses"]));
    if let Some(fault) = containers.find_map(container_fault) {
        return Ok(Some(fault));
    }
    if status["reason"].is_string() {
        return Ok(Some(explanation(status)));
    }
    last_warning(cluster, pod)
}

fn container_fault(container: &Value) -> Option<String> {
    const STARTING: [&str; 3] = ["", "ContainerCreating", "PodInitializing"];
    let (name, state) = (text(&container["name"]), &container["state"]);
    // A terminated container's `message` is not shown, because it may be the end of the container's log.
    let exit = |terminated: &Value| {
        let code = terminated["exitCode"].as_i64().filter(|code| *code != 0)?;
        Some(format!("exited with {code} ({})", text(&terminated["reason"])))
    };
    if STARTING.contains(&text(&state["waiting"]["reason"])) {
        return exit(&state["terminated"]).map(|exit| format!("container {name} {exit}"));
    }
    let last = exit(&container["lastState"]["terminated"]).map(|exit| format!("; it last {exit}"));
    Some(format!("container {name}: {}{}", explanation(&state["waiting"]), last.unwrap_or_default()))
}

fn unbound_pvc(cluster: &ApiClient, pod: &Value) -> Result<Option<String>> {
    for volume in items(&pod["spec"]["volumes"]) {
        let Some(name) = volume["persistentVolumeClaim"]["claimName"].as_str() else { continue };
        let id = ObjectId { kind: GroupKind::new("PersistentVolumeClaim"), name: name.to_owned(), ..ObjectId::of(pod) };
        let Some(pvc) = cluster.get("v1", &id)? else { return Ok(Some(format!("{} does not exist", id.selector()))) };
        if pvc["status"]["phase"] == "Bound" {
            continue;
        }
        let last = last_event(cluster, &pvc, "")?.unwrap_or_default();
        // With WaitForFirstConsumer, the PVC waits for the pod, so it is not the cause.
        if !last.starts_with("WaitFor") {
            return Ok(Some(format!("{} is not bound. {last}", id.selector())));
        }
    }
    Ok(None)
}

pub fn last_warning(cluster: &ApiClient, object: &Value) -> Result<Option<String>> {
    last_event(cluster, object, ",type=Warning")
}

fn last_event(cluster: &ApiClient, object: &Value, further_fields: &str) -> Result<Option<String>> {
    let metadata = &object["metadata"];
    let (namespace, uid) = (metadata["namespace"].as_str().unwrap_or("default"), text(&metadata["uid"]));
    let selector = ListParams::default().fields(&format!("involvedObject.uid={uid}{further_fields}"));
    let events = cluster.collection("v1", "Event", Some(namespace))?.list_matching(selector)?;
    let last = events.iter().max_by_key(|event| event["lastTimestamp"].as_str().or(event["eventTime"].as_str()));
    Ok(last.map(explanation))
}

/// Returns the name of the pod's node if that node is missing or not ready.
pub fn node_that_is_down(cluster: &ApiClient, pod: &Value) -> Result<Option<String>> {
    let Some(name) = pod["spec"]["nodeName"].as_str() else { return Ok(None) };
    let node = cluster.collection("v1", "Node", None)?.get(name)?;
    let is_down = node.is_none_or(|node| condition(&node, "Ready").is_object() && !holds(&node, "Ready"));
    Ok(is_down.then(|| name.to_owned()))
}
