//! Checks that a guard Job's pod could run, before a removal needs it. Changes nothing.

use serde_json::{Value, json};

use super::selection::Removal;
use crate::base::diagnostic::Result;
use crate::base::json::{items, text};
use crate::host::kubernetes::{ApiClient, DryRun};
use crate::kubernetes::status::name_of;
use crate::store::GUARD;
use crate::store::{GUARD_JOB, GuardPod, system_namespace};

#[derive(Default)]
pub struct GuardCheck {
    /// Why a guard Job could not run. Any of these would block a removal indefinitely.
    pub problems: Vec<String>,
    /// What could not be checked, and why.
    pub unchecked: Vec<String>,
}

/// Returns `None` if the removal needs no guard Job. The image pull is not checked, since that needs a real pod.
pub fn check_guard(api: &ApiClient, removal: &Removal) -> Result<Option<GuardCheck>> {
    let has_operator = removal.components.values().any(|record| !record.guarded_kinds.is_empty());
    let (Some(pod), true) = (&removal.inventory.guard, has_operator) else { return Ok(None) };
    let namespace = system_namespace(&removal.inventory.cluster);
    let mut results = vec![("node taints", node_problems(api, pod))];
    let mut check = GuardCheck::default();
    match api.collection("v1", "Namespace", None).and_then(|all| all.get(&namespace)) {
        Ok(None) => {
            check.unchecked.push(format!("admission and pull Secrets: the namespace {namespace} does not exist yet"))
        }
        _ => {
            results.push(("admission", admission_problems(api, pod, &namespace)));
            results.push(("pull Secrets", missing_pull_secrets(api, pod, &namespace)));
        }
    }
    // The rest of `preflight` only needs to list custom resources, so a lack of other permissions is not an error.
    for (subject, result) in results {
        match result {
            Ok(problems) => check.problems.extend(problems),
            Err(_) => check.unchecked.push(format!("{subject}: the request failed or was denied")),
        }
    }
    Ok(Some(check))
}

/// Asks the API server, by dry run, whether it would admit the Job and its pod.
fn admission_problems(api: &ApiClient, pod: &GuardPod, namespace: &str) -> Result<Vec<String>> {
    let name = format!("{GUARD_JOB}preflight");
    let template = pod.template(GUARD);
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"labels": pod.labels(GUARD)}, "spec": {"template": template}});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"], "spec": template["spec"]});
    let mut problems = Vec::new();
    for mut object in [job, pod] {
        object["metadata"]["name"] = json!(name);
        let collection = api.collection(text(&object["apiVersion"]), text(&object["kind"]), Some(namespace))?;
        if let DryRun::Refused(reason) = collection.try_apply(&name, &object, "aicr")? {
            problems.push(format!("the API server would reject its {}: {reason}", text(&object["kind"])));
        }
    }
    Ok(problems)
}

fn missing_pull_secrets(api: &ApiClient, pod: &GuardPod, namespace: &str) -> Result<Vec<String>> {
    if pod.pull_secrets.is_empty() {
        return Ok(Vec::new());
    }
    let existing = api.collection("v1", "Secret", Some(namespace))?.list_metadata()?;
    let missing = pod.pull_secrets.iter().filter(|name| existing.iter().all(|secret| name_of(secret) != *name));
    Ok(missing.map(|name| format!("its pull Secret {name} is not in the namespace {namespace}")).collect())
}

/// Reports if taints keep the pod off every node. Having no matching node is fine, since an autoscaler can add one.
fn node_problems(api: &ApiClient, pod: &GuardPod) -> Result<Vec<String>> {
    let labels = Vec::from_iter(pod.node_selector.iter().map(|(key, value)| format!("{key}={value}"))).join(",");
    let tolerations = json!(pod.tolerations);
    let mut problems = Vec::new();
    for node in api.collection("v1", "Node", None)?.list_labelled(&labels)? {
        let repels = |taint: &&Value| {
            taint["effect"] != "PreferNoSchedule" && !items(&tolerations).iter().any(|each| tolerates(each, taint))
        };
        let Some(taint) = items(&node["spec"]["taints"]).iter().find(repels) else { return Ok(Vec::new()) };
        let (node, key) = (name_of(&node), text(&taint["key"]));
        problems =
            vec![format!("every eligible node has a taint that its pod does not tolerate, such as {key} on {node}")];
    }
    Ok(problems)
}

fn tolerates(toleration: &Value, taint: &Value) -> bool {
    let matches = |field: &str| text(&toleration[field]).is_empty() || toleration[field] == taint[field];
    let matches_value = toleration["operator"] == "Exists" || text(&toleration["value"]) == text(&taint["value"]);
    matches("key") && matches("effect") && matches_value
}
