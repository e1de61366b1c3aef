//! Finds operators that would be deleted before the resources that they must finalize.

use std::collections::BTreeSet;

use crate::base::words::join;
use crate::compile::plan::inputs::collect_strings;
use crate::kubernetes::GroupKind;
use crate::kubernetes::apis::RBAC;
use crate::language::{ComponentName, Target};
use crate::review::hazard::{Hazard, HazardKind};
use crate::review::objects::Placed;
use crate::review::transition::{Transition, Update};
use crate::store::{ComponentRecord, Role, resource_in_key};

/// Returns a hazard if a component stays, but no longer serves or guards some of its kinds.
pub fn unguarded_kinds(Update { name, before, after, .. }: Update) -> Option<Hazard> {
    let is_still_guarded = |kind: &GroupKind| after.guarded_kinds.iter().any(|guarded| guarded.kind == *kind);
    let released: Vec<_> = before.guarded_kinds.iter().filter(|guarded| !is_still_guarded(&guarded.kind)).collect();
    if released.is_empty() || after.retained {
        return None;
    }
    let kinds = join(released.iter().map(|guarded| guarded.kind.kind()));
    let summary = format!("{name} would stop finalizing {kinds}: leftover resources could get stuck in Terminating");
    let hazard = Hazard::new(HazardKind::Removal, name.as_str(), &released, summary)
        .details(released.iter().map(|guarded| format!("kubectl get {} -A", guarded.crd)))
        .step(format!("first commit, if {name} deploys such resources: add only this to it:  omit: [{kinds}]"))
        .step("second commit, once the commands above find no resource with a finalizer: make this change, and accept this hazard");
    Some(hazard)
}

/// Returns a hazard if an operator's output vanishes with no ordered removal, as when its first commit is reverted.
pub fn unordered_removal(transition: Transition, name: &ComponentName, record: &ComponentRecord) -> Option<Hazard> {
    if record.guarded_kinds.is_empty() || transition.after.removed.contains_key(name) {
        return None;
    }
    let kinds = join(record.guarded_kinds.iter().map(|guarded| guarded.kind.kind()));
    let summary =
        format!("the output of {name} is deleted without a compiled removal: its operator would keep running");
    let hazard =
        Hazard::new(HazardKind::Removal, name.as_str(), &(&record.guarded_kinds, &record.own_resources), summary)
            .details([format!("kinds that need the operator: {kinds}")])
            .step("restore and commit the output that the cluster runs, and run `aicr compile` to write the removal")
            .step("revert only recipes, never output; run `aicr compile --tidy` only in a change of its own");
    Some(hazard)
}

/// The controller cannot remove itself: its guard would wait forever for the Applications or Kustomizations.
pub fn removed_controller(transition: Transition, name: &ComponentName, record: &ComponentRecord) -> Option<Hazard> {
    let own_kind = match transition.target() {
        Target::ArgoCd => "argoproj.io/Application",
        Target::Flux => "kustomize.toolkit.fluxcd.io/Kustomization",
    };
    let is_controller = !transition.after.destination.is_remote()
        && record.namespace == transition.after.controller
        && record.guarded_kinds.iter().any(|guarded| guarded.kind.as_str() == own_kind);
    if !is_controller {
        return None;
    }
    let summary = format!("{name} is the controller that deploys this cluster, so its removal could never finish");
    let hazard = Hazard::new(HazardKind::Removal, name.as_str(), &own_kind, summary)
        .first_commit_adds(name.as_str(), r#"retain: ["*"]"#)
        .step("second commit: remove the component; the controller keeps running, and you can uninstall it by hand");
    Some(hazard)
}

/// An operator's stage syncs before its resources' stage, so a workload that is pruned there cannot finalize them.
pub fn operator_before_its_resources(transition: Transition, operator: &Placed) -> Option<Hazard> {
    let Placed { stage, object, policy } = operator;
    let is_operator = stage.role == Role::Operator && object.is_service_workload();
    if !is_operator || policy.is_retained {
        return None;
    }
    let component = stage.component.as_ref()?;
    let resources = transition.resources_to_finalize(component);
    if resources.is_empty() {
        return None;
    }
    let summary = format!("{} would be deleted before resources that it may have to finalize", object.id);
    let hazard = Hazard::new(HazardKind::Removal, &object.id.selector(), &resources, summary)
        .objects([&object.id])
        .details(&resources)
        .step(format!("first commit: remove only these resources from {component}, with `omit` or `resources: false`"))
        .step(format!("second commit, once the resources are gone: remove {}", object.id.selector()));
    Some(hazard)
}

/// The `-inputs` stage syncs before the resources, so an object that is pruned there is gone when finalizers run.
pub fn input_before_its_resources(transition: Transition, input: &Placed, removed: &[Placed]) -> Option<Hazard> {
    let Placed { stage, object, policy } = input;
    let component = stage.component.as_ref().filter(|name| transition.after.components.contains_key(*name))?;
    if stage.role != Role::Inputs || policy.is_retained {
        return None;
    }
    let mut resources = Vec::new();
    for other in removed.iter().filter(|other| other.stage.component.as_ref() == Some(component)) {
        let id = &other.object.id;
        let is_this_resource = |key: &String| {
            let (crd, namespace, name) = resource_in_key(key);
            crd.ends_with(&format!(".{}", id.kind.group())) && (namespace, name) == (id.namespace.as_deref(), &id.name)
        };
        let mut names = BTreeSet::new();
        collect_strings(other.object.field("spec"), &mut names);
        let may_need_it = object.id.kind.group() == RBAC || names.contains(object.id.name.as_str());
        if may_need_it && other.stage.role > Role::Inputs && other.stage.resources.iter().any(is_this_resource) {
            resources.push(id.to_string());
        }
    }
    if resources.is_empty() {
        return None;
    }
    let summary = format!("{} would be deleted before resources whose finalizers may need it", object.id);
    let hazard = Hazard::new(HazardKind::Removal, &object.id.selector(), &resources, summary)
        .objects([&object.id])
        .details(&resources)
        .step(format!("first commit: remove only these resources from {component}"))
        .step(format!("second commit, once the resources are gone: remove {}", object.id.selector()));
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
    fn the_controller_cannot_remove_itself_but_can_be_retained() {
        let crd = widget_operator()
            .replace("example.com}", "argoproj.io}")
            .replace("group: example.com", "group: argoproj.io");
        let argocd = Sandbox::of(&crd.replace("Widget", "Application").replace("widgets", "applications"));
        let own = argocd.clone().set("w", "namespace: argocd");
        assert!(own.hazard(remove).summary.contains("its removal could never finish"));
        own.set("w", "retain: ['*']").assert_safe(remove);
        argocd.assert_safe(remove);
    }

    #[test]
    fn an_operator_goes_with_its_resources_in_one_commit_under_both_targets() {
        let manifests =
            widget_operator().replace("scope: Cluster", "scope: Namespaced") + &resource("Widget", "one", "");
        for target in Target::ALL {
            let project = Sandbox::of(&manifests).target(target);
            project.assert_safe(remove);
            project.cluster("destination: {name: edge, kubeconfigSecret: edge}").assert_safe(remove);
        }
    }

    #[test]
    fn a_workload_must_not_go_in_one_commit_with_resources_that_it_may_finalize() {
        let set = deployment("set", "").replace("Deployment", "StatefulSet");
        let manifests = [CONFIG_MAP, &widget_operator(), &set, &resource("Widget", "one", "")].concat();
        let project = Sandbox::of(&manifests).target(Target::Flux);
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
