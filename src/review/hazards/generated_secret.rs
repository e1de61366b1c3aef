//! Finds Secrets that the controller would delete just after a Job has decided that they need not be generated.

use crate::kubernetes::{GroupKind, ObjectId};
use crate::language::{Delivery, Target};
use crate::review::hazard::{Hazard, HazardKind};
use crate::review::objects::ObjectDiff;
use crate::review::transition::Transition;
use crate::store::GENERATES;

pub fn pruned_though_generated(transition: Transition, diff: &ObjectDiff) -> Vec<Hazard> {
    let mut hazards = Vec::new();
    let is_gone = |id: &ObjectId| diff.removed.iter().any(|each| each.object.id == *id && !each.policy.is_retained);
    for job in diff.added.iter().chain(&diff.now_rendered) {
        for secret in job.object.annotation(GENERATES).into_iter().flat_map(|list| list.split(',')) {
            let (namespace, name) = secret.split_once('/').unwrap_or_default();
            let id = ObjectId { kind: GroupKind::new("Secret"), namespace: Some(namespace.into()), name: name.into() };
            let was_linked = transition.new_delivery(job.stage) == Some(Delivery::Rendered);
            let summary =
                format!("{id} would be deleted: it leaves Git, and is generated only if it is missing at first");
            let hazard = Hazard::new(HazardKind::Data, &id.selector(), &id, summary).objects([&id]);
            let hazard = if is_gone(&id) {
                hazard.first_commit_adds(job.component_name(), &format!("retain: [{}]", id.selector()))
            } else if was_linked && transition.target() == Target::ArgoCd {
                let keep =
                    "argocd.argoproj.io/sync-options=Prune=false argocd.argoproj.io/compare-options=IgnoreExtraneous";
                hazard.step(format!(
                    "run this, and then accept this hazard:  kubectl annotate secret {name} -n {namespace} {keep}"
                ))
            } else {
                continue;
            };
            if !hazards.contains(&hazard) {
                hazards.push(hazard);
            }
        }
    }
    hazards
}
