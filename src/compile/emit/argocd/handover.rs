//! Moves objects between two Applications of one component, without deleting them on the way.
//!
//! The old Application keeps a placeholder with the `Skip` hook for each object, so it neither prunes nor applies the
//! object. `--tidy` removes the placeholders.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::compile::emit::emitter::Emitter;
use crate::compile::emit::manifest::ARGOCD_HOOK;
use crate::language::Delivery;
use crate::store::{ComponentRecord, Inventory, Role, StageRecord};

pub const FILE: &str = "aicr-handed-over.yaml";

/// Fills in each stage's `former_applications`. Applications of format 1 are left out, because they never prune again.
pub fn record(emitter: &mut Emitter, previous: Option<&Inventory>) {
    let Some(previous) = previous.filter(|previous| !previous.legacy.has_old_stages) else { return };
    let Inventory { stages, components, .. } = &mut emitter.inventory;
    let is_unchanged =
        |before: &&StageRecord| stages.iter().any(|each| (&each.name, &each.digest) == (&before.name, &before.digest));
    let changed: BTreeSet<_> =
        previous.stages.iter().filter(|before| !is_unchanged(before)).map(|each| each.name.as_str()).collect();
    for stage in stages {
        let Some(component) = &stage.component else { continue };
        let mut former = BTreeSet::new();
        for before in previous.stages.iter().filter(|before| before.component == stage.component) {
            let is_same = before.name == stage.name;
            let has_changed = changed.contains(before.name.as_str());
            if is_same && !emitter.options.is_tidying {
                former.extend(before.former_applications.iter().cloned());
            }
            // The shared layout does not record a stage's objects, so assume that a new stage's objects have moved.
            // A move between two stages that both existed is still reported as a `move` hazard.
            let may_have_moved = if before.shared.is_some() || stage.shared.is_some() {
                previous.stage(&stage.name).is_none()
            } else {
                before.objects.iter().any(|id| stage.objects.contains(id))
            };
            if is_same || (has_changed && may_have_moved) {
                former.insert(before.deployed_by().to_owned());
            }
        }
        // The objects of a linked chart were all in its component's main Application.
        if is_linked(previous.component(component)) && !is_linked(components.get(component)) && stage.role > Role::Crds
        {
            former.insert(component.to_string());
        }
        former.remove(stage.deployed_by());
        stage.former_applications = former;
    }
}

fn is_linked(record: Option<&ComponentRecord>) -> bool {
    record.and_then(|record| record.chart.as_ref()).is_some_and(|chart| chart.delivery == Delivery::Linked)
}

/// Returns a placeholder for each object that has moved out of an Application.
pub fn placeholders(emitter: &Emitter, application: &str) -> Vec<Value> {
    let mut placeholders = Vec::new();
    for record in emitter.inventory.stages.iter().filter(|record| record.former_applications.contains(application)) {
        let stages = emitter.staged.stages.iter().filter(|stage| stage.id.to_string() == record.name);
        for object in stages.flat_map(|stage| stage.objects()).map(|planned| &planned.object) {
            let mut metadata = json!({"name": object.id.name, "annotations": {ARGOCD_HOOK: "Skip"}});
            if let Some(namespace) = &object.id.namespace {
                metadata["namespace"] = json!(namespace);
            }
            placeholders
                .push(json!({"apiVersion": object.api_version, "kind": object.id.kind.kind(), "metadata": metadata}));
        }
    }
    placeholders
}
