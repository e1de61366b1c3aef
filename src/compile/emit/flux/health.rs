//! Generates Flux's health checks. A stage checks only what the plan waits for, and one Kustomization checks the rest.
//!
//! A check occupies one of Flux's four workers until it passes or times out. If every stage checked all its workloads,
//! one node that is down would block all workers.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::common::{Child, child_file, write_child};
use crate::compile::emit::emitter::Emitter;
use crate::compile::emit::readiness;
use crate::compile::plan::stage::Planned;
use crate::kubernetes::{ObjectId, apis};
use crate::language::ComponentName;
use crate::store::{Folder, HEALTH, Inventory, Role};

/// No component has a dot in its name.
const OTHER_NAME: &str = "aicr.health";

/// Matches a Deployment that is not rolling out and has no replica up. The check fails at once, freeing the worker.
const HAS_CRASHED: &str = "status.?availableReplicas.orValue(0) == 0 && status.?updatedReplicas.orValue(0) > 0 &&\n\
    status.?conditions.orValue([]).exists(c, c.?reason.orValue('') in ['NewReplicaSetAvailable', 'ProgressDeadlineExceeded'])";

/// Returns the spec fields that make Flux wait for these objects. Each object comes with its `apiVersion`.
pub fn checks<'o>(emitter: &Emitter, objects: impl IntoIterator<Item = (&'o ObjectId, &'o str)>) -> Value {
    let (mut checks, mut expressions) = (Vec::new(), BTreeMap::new());
    for (id, api_version) in objects {
        let mut check = json!({"apiVersion": api_version, "kind": id.kind.kind(), "name": id.name});
        if let Some(namespace) = &id.namespace {
            check["namespace"] = json!(namespace);
        }
        checks.push(check);
        // Flux's own checks suit the other built-in kinds.
        if (apis::is_custom(&id.kind) || id.is("apps/Deployment"))
            && let Some(ready) = readiness::expression(emitter.options.project, &id.kind, "")
        {
            let mut expression = json!({"apiVersion": api_version, "kind": id.kind.kind(), "current": ready});
            if id.is("apps/Deployment") {
                expression["failed"] = HAS_CRASHED.into();
            }
            expressions.insert(&id.kind, expression);
        }
    }
    let mut fields = json!({});
    if !checks.is_empty() {
        fields["healthChecks"] = checks.into();
    }
    if !expressions.is_empty() {
        fields["healthCheckExprs"] = expressions.into_values().collect();
    }
    fields
}

/// Writes the `health` Kustomization, which is Ready when every workload and resource is. Nothing depends on it.
pub fn write(emitter: &mut Emitter, previous: Option<&Inventory>) {
    let (stages, known) = (&emitter.staged.stages, emitter.options.project.readiness());
    let mut watched = Vec::new();
    for Planned { object, job_policy, .. } in stages.iter().flat_map(|stage| stage.objects()) {
        let runs = object.is_service_workload() || object.id.is("apps/DaemonSet") || job_policy.is_some();
        if runs || known.contains_key(&object.id.kind) {
            watched.push((&object.id, object.api_version.as_str()));
        }
    }
    if watched.is_empty() {
        return;
    }
    // A component may have the usual name. The other name is kept afterwards, or this Kustomization would take over
    // the component's Kustomization and prune its objects.
    let was_taken = previous.is_some_and(|previous| previous.files.contains_key(&child_file(OTHER_NAME)));
    let is_taken = was_taken || emitter.inventory.component(&ComponentName::new(HEALTH)).is_some();
    let name = if is_taken { OTHER_NAME } else { HEALTH };
    let mut child = Child { path: emitter.path(HEALTH), fields: checks(emitter, watched), ..Child::new(name, None) };
    // Use Flux's own check for Deployments here, which requires all replicas.
    if let Some(Value::Array(expressions)) = child.fields.get_mut("healthCheckExprs") {
        expressions.retain(|each| each["apiVersion"] != "apps/v1");
        if expressions.is_empty() {
            child.fields["healthCheckExprs"] = Value::Null;
        }
    }
    child.fields["retryInterval"] = format!("{}s", emitter.timeout(None).div_ceil(5)).into();
    emitter.write_folder(HEALTH, &Folder::of_objects(&[]));
    let plan = &emitter.prepared.plan;
    let last = stages.iter().filter(|stage| stage.id.role != Role::Guard && !plan.is_followed(&stage.id));
    child.after = last.map(|stage| stage.id.to_string()).collect();
    write_child(emitter, child);
}
