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

#[cfg(test)]
mod tests {

    use super::*;
    use crate::testing::objects::{CONFIG_MAP, deployment, resource, widget_operator};
    use crate::testing::sandbox::{Sandbox, widget_summary};

    fn remove(project: Sandbox) -> Sandbox {
        project.without("w")
    }

    #[test]
    fn a_component_that_stops_serving_a_kind_unless_it_is_retained() {
        let project = Sandbox::of(&widget_operator());
        let hazard = project.hazard(|project| project.set("w", "omit: [Deployment]"));
        assert_eq!(hazard.name.as_str(), "removal/w@ad17a396");
        project.assert_safe(|project| project.set("w", "retain: ['*']"));
        project.assert_safe(|project| project.set("w", "values: {a: 1}"));
    }

    #[test]
    fn under_flux_a_component_must_not_go_with_its_own_resources() {
        let project = Sandbox::of(&(widget_operator() + &resource("Widget", "one", "")));
        project.assert_safe(remove);
        let project = project.target(Target::Flux);
        assert_eq!(project.hazard(remove).name.as_str(), "removal/w@63ebad7b");
        project.set("w", "resources: false").assert_safe(remove);
    }

    #[test]
    fn under_flux_a_component_must_be_drained_where_a_policy_cannot_see_all_resources() {
        let guarded = Sandbox::of(&widget_operator()).target(Target::Flux);
        guarded.assert_safe(remove);
        guarded.clone().cluster("kubernetes: '1.30'").assert_safe(remove);
        let unguarded = [
            guarded.clone().manifests("w", &widget_operator().replace("scope: Cluster", "scope: Namespaced")),
            guarded.clone().cluster("destination: {kubeconfigSecret: edge}"),
            guarded.cluster("kubernetes: '1.29'"),
        ];
        for project in unguarded {
            assert_eq!(project.hazard(remove).kind, HazardKind::Removal);
            project.set("w", "resources: false").assert_safe(remove);
        }
    }

    #[test]
    fn a_workload_must_not_go_in_one_commit_with_resources_that_it_may_finalize() {
        let set = deployment("set", "").replace("Deployment", "StatefulSet");
        let manifests = [CONFIG_MAP, &widget_operator(), &set, &resource("Widget", "one", "")].concat();
        let project = Sandbox::of(&manifests);
        let omit = |objects: &'static str| {
            move |project: Sandbox| project.set("w", &format!("omit: [{objects}], retain: null"))
        };
        assert_eq!(project.hazard(omit("Deployment, Widget")).name.as_str(), "removal/Deployment/operator@d3088ac2");
        assert_eq!(project.hazard(omit("StatefulSet, Widget")).objects[0].selector(), "StatefulSet/set");
        for objects in ["Deployment", "Widget", "ConfigMap, Widget"] {
            project.assert_safe(omit(objects));
        }
        project.set("w", "retain: [Deployment]").assert_safe(omit("Deployment, Widget"));
    }

    #[test]
    fn a_workload_that_follows_its_operator_is_no_operator() {
        let manifests = deployment("client", "") + &resource("Widget", "one", "");
        let project = Sandbox::of(&manifests).linked("w", &format!("workloads: true, crds: [{}]", widget_summary("")));
        project.assert_safe(|project| project.set("w", "omit: [Deployment, Widget]"));
    }
}
