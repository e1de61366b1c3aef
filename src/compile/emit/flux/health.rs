//! What Flux checks: a stage only what the plan waits for, and one Kustomization all the rest.
//!
//! A check holds one of Flux's four workers until it passes or times out. With a check in every stage, one
//! node that is down would take them all.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::common::{Child, SHORTEST_TIMEOUT, Side, write_child};
use crate::compile::emit::emitter::Emitter;
use crate::compile::plan::stage::Planned;
use crate::inventory::{Files, Folder, HEALTH, Role, Text};
use crate::kubernetes::ObjectId;
use crate::language::Readiness;

/// The fields of a spec that has Flux wait for these objects, each given with its `apiVersion`.
pub fn checks<'o>(emitter: &Emitter, objects: impl IntoIterator<Item = (&'o ObjectId, &'o str)>) -> Value {
    let known = emitter.options.project.readiness();
    let (mut checks, mut expressions) = (Vec::new(), BTreeMap::new());
    for (id, api_version) in objects {
        let mut check = json!({"apiVersion": api_version, "kind": id.kind.kind(), "name": id.name});
        if let Some(namespace) = &id.namespace {
            check["namespace"] = json!(namespace);
        }
        checks.push(check);
        if let Some(readiness) = known.get(&id.kind) {
            let expression =
                json!({"apiVersion": api_version, "kind": id.kind.kind(), "current": ready_expression(readiness)});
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

/// JSON's strings and lists are CEL's too, so the values stay text.
fn ready_expression(readiness: &Readiness) -> String {
    let by_field = readiness
        .field
        .iter()
        .map(|field| format!("(has(status.{field}) && status.{field} in {})", json!(readiness.equals)));
    let by_condition = readiness.condition.iter().map(|condition| {
        format!(
            "(has(status.conditions) && status.conditions.exists(c, c.type == {} && c.status == \"True\"))",
            json!(condition)
        )
    });
    by_field.chain(by_condition).collect::<Vec<_>>().join(" || ")
}

/// The Kustomization that nothing follows, and that is Ready when every workload and resource is. It also
/// has the Jobs that show that each guard could run.
pub fn write(emitter: &mut Emitter) {
    let (stages, known) = (&emitter.staged.stages, emitter.options.project.readiness());
    let mut rehearsals = Vec::new();
    for (name, record) in emitter.inventory.components.iter().filter(|(_, record)| !record.guarded_kinds.is_empty()) {
        rehearsals.extend(emitter.waiter(record.home(), format!("aicr-guard-{name}")).rehearsal(&record.guarded_kinds));
    }
    let rehearsal_jobs: Vec<_> = rehearsals.iter().filter(|each| each["kind"] == "Job").map(ObjectId::of).collect();
    let mut watched: Vec<_> = rehearsal_jobs.iter().map(|id| (id, "batch/v1")).collect();
    for Planned { object, task, .. } in stages.iter().flat_map(|stage| stage.objects()) {
        let runs = object.is_service_workload() || object.id.is("apps/DaemonSet") || task.is_some();
        if runs || known.contains_key(&object.id.kind) {
            watched.push((&object.id, &object.api_version));
        }
    }
    if watched.is_empty() {
        return;
    }
    let mut fields = checks(emitter, watched);
    let longest = stages.iter().map(|stage| emitter.timeout(stage.id.component.as_ref())).max();
    // One controller may run many remote clusters, and has no worker to spare for each.
    let seconds = if emitter.cluster.destination.is_remote() { None } else { longest };
    fields["timeout"] = format!("{}s", seconds.unwrap_or(SHORTEST_TIMEOUT)).into();
    fields["retryInterval"] = format!("{}s", emitter.timeout(None).div_ceil(5)).into();

    let mut files = Files::new();
    if !rehearsals.is_empty() {
        files.insert("guards.yaml".into(), Text::documents(&rehearsals));
    }
    emitter.write_folder(HEALTH, &Folder::new(files));
    let plan = &emitter.prepared.plan;
    let last = stages.iter().filter(|stage| stage.id.role != Role::Guard && !plan.is_followed(&stage.id));
    let after = last.map(|stage| stage.id.to_string()).collect();
    write_child(
        emitter,
        Child { name: HEALTH, component: None, path: emitter.path(HEALTH), after, side: Side::Stack, fields },
    );
}
