//! Finds objects that would be deleted when a chart switches between rendered and linked.
//!
//! Argo CD keeps an object that stays in the same Application. Under Flux, the old HelmRelease or Kustomization deletes
//! the objects that the new owner takes over.

use std::collections::BTreeMap;

use super::moves::is_lost_when_pruned;
use crate::base::words::count;
use crate::kubernetes::ObjectId;
use crate::language::{ComponentName, Delivery, Target};
use crate::review::hazard::{Hazard, HazardKind};
use crate::review::objects::Placed;
use crate::review::transition::Transition;
use crate::store::{Role, StageRecord};

pub fn to_linked(transition: Transition, now_linked: &[Placed]) -> Vec<Hazard> {
    let is_lost = |Placed { stage, policy, .. }: &&Placed| {
        let changes_owner = transition.target() == Target::Flux || !is_in_main_application(stage);
        changes_owner && is_lost_when_pruned(policy)
    };
    charts_switches(Delivery::Linked, now_linked.iter().filter(is_lost))
}

pub fn to_rendered(transition: Transition, now_rendered: &[Placed]) -> Vec<Hazard> {
    // Under Argo CD, the main Application hands its objects over.
    if transition.target() == Target::ArgoCd {
        return Vec::new();
    }
    let is_lost = |Placed { stage, .. }: &&Placed| {
        stage.role != Role::Crds || transition.before.stage(&stage.name).is_some_and(|old| old.values.is_some())
    };
    charts_switches(Delivery::Rendered, now_rendered.iter().filter(is_lost))
}

/// A linked chart is in the Application that has its component's name.
fn is_in_main_application(stage: &StageRecord) -> bool {
    stage.component.as_ref().is_some_and(|component| component.as_str() == stage.deployed_by())
}

fn charts_switches<'a>(delivery: Delivery, lost: impl Iterator<Item = &'a Placed<'a>>) -> Vec<Hazard> {
    let mut by_component: BTreeMap<&ComponentName, Vec<&ObjectId>> = BTreeMap::new();
    for Placed { stage, object, .. } in lost {
        if let Some(component) = &stage.component {
            by_component.entry(component).or_default().push(&object.id);
        }
    }
    let mut hazards = Vec::new();
    for (component, ids) in by_component {
        let names: Vec<_> = ids.iter().map(ToString::to_string).collect();
        let summary =
            format!("switching {component} to a {delivery} chart could delete {}", count(ids.len(), "object"));
        let hazard = Hazard::new(HazardKind::ChartsSwitch, component.as_str(), &(delivery, &names), summary);
        let hazard = hazard.objects(ids).details(names);
        hazards.push(match delivery {
            Delivery::Linked => hazard
                .first_commit_adds(component.as_str(), r#"retain: ["*"]"#)
                .step("second commit, once the first has synced: set `charts: linked`, and remove `retain`"),
            Delivery::Rendered => hazard
                .step(format!("to keep the chart linked, add to the component {component}:  charts: linked"))
                .step("or accept this hazard at a time when Flux may delete and recreate these objects"),
        });
    }
    hazards
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::base::words::join;
    use crate::testing::objects::{resource, widget_operator};
    use crate::testing::sandbox::Sandbox;

    const CONTRACT: &str = "workloads: true";

    /// A chart with a CRD, a Deployment and, if asked for, a resource.
    fn rendered(project: Sandbox, has_resource: bool) -> Sandbox {
        let widget = if has_resource { resource("Widget", "one", "") } else { String::new() };
        project.chart("w", &(widget_operator() + &widget))
    }

    fn project(target: Target) -> Sandbox {
        Sandbox::new().target(target).facts("w", "kinds: {}")
    }

    fn lost(hazards: &[Hazard]) -> String {
        join(hazards.iter().flat_map(|hazard| &hazard.objects).map(ObjectId::selector))
    }

    #[test]
    fn linking_loses_what_changes_its_owner_and_is_not_retained() {
        let link = |project: Sandbox| project.linked("w", CONTRACT).set("w", "retain: null");
        rendered(project(Target::ArgoCd), false).assert_safe(link);
        let hazard = rendered(project(Target::ArgoCd), true).hazard(link);
        assert_eq!(hazard.name.as_str(), "charts-switch/w@61506c6f");
        assert_eq!(lost(&[hazard]), "Widget/one");
        assert_eq!(lost(&rendered(project(Target::Flux), false).hazards(link)), "Deployment/operator");
        rendered(project(Target::Flux), true).set("w", "retain: ['*']").assert_safe(link);
    }

    #[test]
    fn rendering_loses_what_changes_its_owner_but_no_crd() {
        let linked = |target| project(target).linked("w", CONTRACT);
        linked(Target::ArgoCd).assert_safe(|project| rendered(project, true));
        let switched = rendered(linked(Target::ArgoCd).committed(), true).committed();
        assert!(switched.world.commits["last"]["out/argocd/c/manifests/w/aicr-handed-over.yaml"].contains("name: one"));
        assert_eq!(lost(&linked(Target::Flux).hazards(|project| rendered(project, false))), "Deployment/operator");
    }
}
