//! Redeclares the objects that earlier formats left on a cluster, so that the controller can prune them later.

use serde_json::{Value, json};

use crate::kubernetes::ObjectId;
use crate::kubernetes::apis::RBAC;

/// Returns an object with this identity that does nothing, whether it updates the old object or is newly created.
pub fn inert(id: &ObjectId) -> Value {
    let mut object =
        json!({"apiVersion": id.kind.api_version("v1"), "kind": id.kind.kind(), "metadata": {"name": id.name}});
    if let Some(namespace) = &id.namespace {
        object["metadata"]["namespace"] = json!(namespace);
    }
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "marker", "image": "none"}]}});
    let fields = match id.kind.kind() {
        "PodTemplate" => json!({"template": pod}),
        // The old Job fails at its deadline, so Argo CD must ignore its health.
        "Job" => json!({
            "metadata": {"annotations": {"argocd.argoproj.io/ignore-healthcheck": "true"}},
            "spec": {"completions": 0, "template": pod},
        }),
        "ClusterRoleBinding" => json!({"roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": id.name}}),
        "ValidatingAdmissionPolicyBinding" => {
            json!({"spec": {"policyName": "aicr-none", "validationActions": ["Deny"]}})
        }
        _ => json!({}),
    };
    json_patch::merge(&mut object, &fields);
    object
}
