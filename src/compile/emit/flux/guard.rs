//! Admission policies that keep an operator's Kustomization while its resources exist.
//! They are for the deletion of the root, which Flux carries out in no order; but it tries a denied deletion again.

use std::collections::BTreeSet;

use serde_json::json;

use crate::compile::emit::emitter::Emitter;
use crate::compile::plan::admission;
use crate::compile::plan::stage::{Planned, Policy, Stage};
use crate::inventory::{CLUSTER_LABEL, COMPONENT_LABEL, Role, STAGE_LABEL};
use crate::kubernetes::Scope;
use crate::kubernetes::apis::ADMISSION_POLICIES_SINCE;

/// The plan's own policies, and ours.
pub fn objects(emitter: &Emitter, stage: &Stage) -> Vec<Planned> {
    let mut objects = [stage.objects().to_vec(), deletion_policies(emitter, stage)].concat();
    // Flux orphans them, so `teardown` has to find them.
    for planned in &mut objects {
        planned
            .object
            .metadata
            .insert("labels".into(), json!({CLUSTER_LABEL: emitter.name(), COMPONENT_LABEL: stage.id.component}));
    }
    objects
}

fn deletion_policies(emitter: &Emitter, stage: &Stage) -> Vec<Planned> {
    let mut objects = Vec::new();
    let plan = &emitter.prepared.plan;
    // A policy sees one API server, and a remote cluster's Kustomizations are on another.
    let can_guard =
        !emitter.cluster.destination.is_remote() && emitter.cluster.kubernetes.minor() >= ADMISSION_POLICIES_SINCE;
    let (Some(component), true) = (&stage.id.component, can_guard) else { return objects };
    let kept = plan.stages.iter().filter(|other| {
        other.id.component == stage.id.component && matches!(other.id.role, Role::Setup | Role::Operator)
    });
    let rules = json!({
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": emitter.inventory.controller}},
        "objectSelector": {
            "matchLabels": {CLUSTER_LABEL: emitter.name()},
            "matchExpressions": [{"key": STAGE_LABEL, "operator": "In", "values": kept.map(|other| other.id.to_string()).collect::<Vec<_>>()}],
        },
        "resourceRules": [{"apiGroups": ["kustomize.toolkit.fluxcd.io"], "apiVersions": ["*"], "operations": ["DELETE"], "resources": ["kustomizations"]}],
    });
    for guarded in plan.operators.guarded_kinds.get(component).into_iter().flatten() {
        // A policy can look into named namespaces only: the operator's, and those of our own resources.
        let ours = plan
            .objects()
            .map(|(_, planned)| &planned.object.id)
            .filter(|id| id.kind == guarded.kind)
            .filter_map(|id| id.namespace.as_deref());
        let home = emitter.inventory.components[component].namespace.as_str();
        let namespaces = match guarded.scope {
            Scope::Namespaced => ours.chain([home]).collect(),
            Scope::Cluster => BTreeSet::new(),
        };
        let is_clear =
            if guarded.if_finalized { "params == null || !has(params.metadata.finalizers)" } else { "params == null" };
        let message = format!("{component} stays until no {} is left for it to finalize", guarded.kind.kind());
        let crd = &plan.operators.definitions[&guarded.kind].crd;
        let name = format!("aicr-keep-{component}-for-{}", guarded.crd);
        for object in admission::denial(&name, crd, &Vec::from_iter(namespaces), &rules, is_clear, &message) {
            // A binding stays when its namespace leaves the output: its resources may still be terminating.
            let policy = if object.id.kind.kind().ends_with("Binding") { Policy::Retained } else { Policy::Managed };
            objects.push(Planned::new(object, policy));
        }
    }
    objects
}
