//! An operator that would go before the resources that it must finalize.

use super::hazard::{Hazard, HazardKind};
use crate::base::words::join;
use crate::change::objects::Placed;
use crate::change::transition::{Transition, Update};
use crate::compile::emit;
use crate::inventory::{ComponentRecord, Role};
use crate::kubernetes::apis::ADMISSION_POLICIES_SINCE;
use crate::kubernetes::{GroupKind, Scope};
use crate::language::{ComponentName, Target};

/// A component stays, and no longer serves or guards some kinds.
pub fn unguarded_kinds(Update { name, before, after, .. }: Update) -> Option<Hazard> {
    let is_still_guarded = |kind: &GroupKind| after.guarded_kinds.iter().any(|guarded| guarded.kind == *kind);
    let released: Vec<_> = before.guarded_kinds.iter().filter(|guarded| !is_still_guarded(&guarded.kind)).collect();
    if released.is_empty() || after.retained {
        return None;
    }
    let kinds = join(released.iter().map(|guarded| guarded.kind.kind()));
    let summary = format!("{name} stops looking after {kinds}: any that are left could stay Terminating");
    let hazard = Hazard::new(HazardKind::Removal, name.as_str(), &released, summary)
        .details(released.iter().map(|guarded| format!("kubectl get {} -A", guarded.crd)))
        .step("first commit: change nothing else, and take the output's own out with `omit`")
        .step("second commit, once none is left on the cluster: make this change, and accept it");
    Some(hazard)
}

/// A component is removed under Flux, which deletes in no order.
pub fn unordered_removal(transition: Transition, name: &ComponentName, record: &ComponentRecord) -> Option<Hazard> {
    let after = transition.after;
    // An admission policy is the only guard, and it sees neither other namespaces nor other clusters.
    let has_policies = !after.destination.is_remote() && after.kubernetes.minor() >= ADMISSION_POLICIES_SINCE;
    let policies_see_all = record.guarded_kinds.iter().all(|guarded| has_policies && guarded.scope == Scope::Cluster);
    let is_safe = record.own_resources.is_empty() && (policies_see_all || record.resources_disabled);
    if after.target != Target::Flux || is_safe {
        return None;
    }
    let kinds = join(record.guarded_kinds.iter().map(|guarded| guarded.kind.kind()));
    let summary = format!(
        "{name} is removed while resources may still need it: Flux deletes in no order, so they could stay Terminating"
    );
    let hazard =
        Hazard::new(HazardKind::Removal, name.as_str(), &(&record.guarded_kinds, &record.own_resources), summary)
            .details([format!("kinds that need it: {kinds}")])
            .details(&record.own_resources)
            .step(format!("first commit: keep {name} and set `resources: false` on it"))
            .step(format!(
                "once that has synced, run `aicr preflight CLUSTER --component {name}` until it is clear: \
             the cluster alone cannot protect users' resources in other namespaces"
            ))
            .step(format!("second commit: remove {name}"));
    Some(hazard)
}

/// An operator's stage is updated before its resources' is, so a workload that it prunes cannot finalize them.
pub fn operator_before_its_resources(transition: Transition, Placed { stage, object }: &Placed) -> Option<Hazard> {
    let is_operator =
        stage.role == Role::Operator && (object.id.is("apps/Deployment") || object.id.is("apps/StatefulSet"));
    if !is_operator || emit::is_retained(transition.target(), object) {
        return None;
    }
    let resources = transition.resources_to_finalize(stage.component.as_ref()?);
    if resources.is_empty() {
        return None;
    }
    let summary = format!("{} would be deleted before resources that it may have to finalize", object.id);
    let hazard = Hazard::new(HazardKind::Removal, &object.id.selector(), &resources, summary)
        .objects([&object.id])
        .details(&resources)
        .step("first commit: take only those resources out, with `omit` or `resources: false`")
        .step("second commit: the rest");
    Some(hazard)
}
