//! Stops a partial sync from pruning an operator.
//!
//! A partial sync, such as a self-heal, skips the gate. So an operator's Application also has a keep list: a
//! PodTemplate that names the objects which the API server must refuse to delete. Only a full sync prunes the list,
//! after the gate.

use serde_json::{Value, json};

use super::gates;
use super::packing::Application;
use crate::base::digest::Digest;
use crate::compile::emit::emitter::Emitter;
use crate::compile::plan::stage::{Planned, Policy, Stage};
use crate::kubernetes::apis::RBAC;
use crate::store::Role;

/// The label of a keep list, and the annotation that names the protected objects and the users who may delete them.
pub const KEEPS: &str = "aicr.dev/keeps";
const ALLOW_DELETE: &str = "aicr.dev/allow-delete";

/// Returns a stage's keep list, or `None` if the stage has none of an operator's workloads, ServiceAccounts or RBAC.
///
/// A changed list gets a new name. Argo CD prunes before it applies, so an upgrade could not update the list in time.
pub fn object(emitter: &Emitter, application: &Application, stage: &Stage) -> Option<Value> {
    let record = &emitter.prepared.components[application.component.as_ref()?];
    if record.guarded_kinds.is_empty() || !matches!(stage.id.role, Role::Setup | Role::Operator) {
        return None;
    }
    let is_kept = |Planned { object, policy, .. }: &&Planned| {
        *policy == Policy::Managed
            && (object.is_service_workload() || object.id.is("apps/DaemonSet") || object.is_rbac())
    };
    let mut lines: String =
        stage.objects().iter().filter(is_kept).map(|each| format!("{}\n", each.object.id)).collect();
    if lines.is_empty() {
        return None;
    }
    // A delete hook may stop the operator, so that the operator cannot undo the clean-up.
    for job in emitter.prepared.plan.cleanup_objects(application.component.as_ref()?) {
        if let Some((namespace, account)) =
            job.id.namespace.as_ref().zip(job.pod_spec().and_then(|pod| pod["serviceAccountName"].as_str()))
        {
            lines += &format!("system:serviceaccount:{namespace}:{account}\n");
        }
    }
    let name = format!("{}.keep-{}", application.name, Digest::of([&lines]).prefix(8));
    let mut list = gates::marker(emitter, &name, application.last_wave(), None);
    list["metadata"]["labels"][KEEPS] = "true".into();
    list["metadata"]["annotations"][KEEPS] = lines.into();
    Some(list)
}

/// Returns the specs of the admission policy that enforces all keep lists in a namespace, and of its binding.
pub fn policy_and_binding(name: &str, namespace: &str) -> (Value, Value) {
    let rule = |group: &str, resources: &[&str]| json!({"apiGroups": [group], "apiVersions": ["v1"], "operations": ["DELETE"], "resources": resources});
    let id = "request.kind.kind + '/' + oldObject.metadata.name +\n\
              (has(oldObject.metadata.namespace) ? ' in ' + oldObject.metadata.namespace : '')";
    let expression = format!(
        "!(variables.id in variables.listed) || request.userInfo.username in variables.listed ||\n\
         '{ALLOW_DELETE}' in oldObject.metadata.?annotations.orValue({{}}) ||\n\
         (namespaceObject != null && namespaceObject.status.phase == 'Terminating')"
    );
    let message = format!(
        "an operator needs this object. Remove the component from the recipes, or annotate the object with {ALLOW_DELETE}=true"
    );
    let policy = json!({
        // The policy sees every deletion of these kinds on the cluster, so an error in it must not block them all.
        "failurePolicy": "Ignore",
        "paramKind": {"apiVersion": "v1", "kind": "PodTemplate"},
        "matchConstraints": {"resourceRules": [
            rule("apps", &["deployments", "statefulsets", "daemonsets"]),
            rule("", &["serviceaccounts"]),
            rule(RBAC, &["roles", "rolebindings", "clusterroles", "clusterrolebindings"]),
        ]},
        "variables": [
            {"name": "id", "expression": id},
            {"name": "listed", "expression": format!("params.metadata.annotations['{KEEPS}'].split('\\n')")},
        ],
        "validations": [{"expression": expression, "message": message}],
    });
    let reference = json!({"namespace": namespace, "selector": {"matchLabels": {KEEPS: "true"}}, "parameterNotFoundAction": "Allow"});
    (policy, json!({"policyName": name, "validationActions": ["Deny"], "paramRef": reference}))
}
