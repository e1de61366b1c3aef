//! Reads the metadata and status of live objects.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use crate::base::json::{items, text};

pub fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn label<'a>(object: &'a Value, key: &str) -> &'a str {
    text(&object["metadata"]["labels"][key])
}

pub fn is_owned_by(metadata: &Value, uids: &BTreeSet<String>) -> bool {
    items(&metadata["ownerReferences"]).iter().any(|owner| uids.contains(text(&owner["uid"])))
}

/// Returns the status condition of the given type, or null.
pub fn condition<'a>(object: &'a Value, name: &str) -> &'a Value {
    items(&object["status"]["conditions"]).iter().find(|each| each["type"] == name).unwrap_or(&Value::Null)
}

pub fn holds(object: &Value, name: &str) -> bool {
    condition(object, name)["status"] == "True"
}

/// Whether the status reflects the current spec. True if the object has no `observedGeneration`.
pub fn is_observed(object: &Value) -> bool {
    let observed = &object["status"]["observedGeneration"];
    observed.is_null() || *observed == object["metadata"]["generation"]
}

/// Joins the `reason` and `message` of a condition, event or container state.
pub fn explanation(state: &Value) -> String {
    let parts = [text(&state["reason"]), text(&state["message"]).trim()];
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join(": ")
}

/// Parses a timestamp into Unix seconds.
pub fn time(timestamp: &Value) -> Option<i64> {
    text(timestamp).parse::<Timestamp>().ok().map(Timestamp::as_second)
}

/// Whether a workload has rolled out as in `kubectl rollout status`, or a Job is complete or suspended.
/// Up to `excused` pods may be outdated or unavailable.
pub fn has_rolled_out(workload: &Value, excused: i64) -> bool {
    let (spec, status) = (&workload["spec"], &workload["status"]);
    let number = |value: &Value| value.as_i64().unwrap_or(0);
    let (wanted, updated, available) = match text(&workload["kind"]) {
        "Job" => return holds(workload, "Complete") || spec["suspend"] == true,
        "DaemonSet" => (&status["desiredNumberScheduled"], "updatedNumberScheduled", "numberAvailable"),
        _ => (&spec["replicas"], "updatedReplicas", "availableReplicas"),
    };
    let needed = number(wanted) - excused;
    let strategy = &spec["updateStrategy"];
    let is_updated = strategy["type"] == "OnDelete"
        || number(&status[updated]) + number(&strategy["rollingUpdate"]["partition"]) >= needed;
    // While old pods remain, the available replicas may be old pods.
    let has_old_pods = workload["kind"] == "Deployment" && number(&status["replicas"]) > number(&status[updated]);
    status["observedGeneration"] == workload["metadata"]["generation"]
        && is_updated
        && !has_old_pods
        && number(&status[available]) >= needed
}

#[cfg(test)]
mod tests {

    use serde_json::json;

    use super::*;
    use crate::base::yaml;

    fn is_done(kind: &str, spec: &str, status: &str, excused: i64) -> bool {
        let [spec, status] = [spec, status].map(|text| yaml::read_value("test", &format!("{{{text}}}")).unwrap());
        let mut workload = json!({"kind": kind, "metadata": {"generation": 2}, "status": {"observedGeneration": 2}});
        json_patch::merge(&mut workload, &json!({"spec": spec, "status": status}));
        has_rolled_out(&workload, excused)
    }

    #[test]
    fn old_pods_do_not_count_as_updated() {
        let ready = "replicas: 1, updatedReplicas: 1, availableReplicas: 1";
        assert!(is_done("Deployment", "replicas: 1", ready, 0));
        assert!(!is_done("Deployment", "replicas: 1", &format!("{ready}, observedGeneration: 1"), 0));
        assert!(!is_done("Deployment", "replicas: 1", "replicas: 2, updatedReplicas: 1, availableReplicas: 1", 0));
        assert!(is_done("Deployment", "replicas: 0", "", 0));
    }

    #[test]
    fn on_delete_and_partitioned_rollouts_finish_with_old_pods() {
        let status = "updatedReplicas: 1, availableReplicas: 2";
        assert!(!is_done("StatefulSet", "replicas: 2", status, 0));
        assert!(is_done("StatefulSet", "replicas: 2, updateStrategy: {type: OnDelete}", status, 0));
        assert!(is_done("StatefulSet", "replicas: 2, updateStrategy: {rollingUpdate: {partition: 1}}", status, 0));
    }

    #[test]
    fn an_excused_pod_does_not_excuse_other_outdated_pods() {
        let status =
            |updated| format!("desiredNumberScheduled: 3, numberAvailable: 2, updatedNumberScheduled: {updated}");
        assert!(!is_done("DaemonSet", "", &status(3), 0));
        assert!(is_done("DaemonSet", "", &status(2), 1));
        assert!(!is_done("DaemonSet", "", &status(1), 1));
    }
}
