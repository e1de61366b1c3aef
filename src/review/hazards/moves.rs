//! Finds objects that would be deleted while they move from one stage to another.

use std::collections::BTreeMap;

use crate::base::words::count;
use crate::compile::emit::manifest::ObjectPolicy;
use crate::language::{ComponentName, Delivery, Target};
use crate::review::hazard::{Hazard, HazardKind};
use crate::review::objects::{Moved, Placed};
use crate::review::transition::Transition;
use crate::store::{ComponentRecord, Role};

/// Whether pruning the object loses anything. A retained object is not pruned, and a Job just runs again.
pub fn is_lost_when_pruned(policy: &ObjectPolicy) -> bool {
    !policy.is_retained && policy.job_name.is_none()
}

/// Whether the new Application or Kustomization adopts the object before the old one prunes it.
fn is_adopted_in_time(transition: Transition, Moved { from, to }: &Moved) -> bool {
    if from.stage.component != to.stage.component {
        return false;
    }
    let old_owner = from.stage.deployed_by();
    let old_owner_stays = transition.after.stages.iter().any(|stage| stage.deployed_by() == old_owner);
    let goes_earlier = (to.stage.role, to.stage.wave) < (from.stage.role, from.stage.wave);
    // A stage waits for the earlier stages of its component, and an emptied stage waits for all of them.
    let waits = from.stage.role != Role::Exclusive && (goes_earlier || !old_owner_stays);
    match transition.target() {
        Target::ArgoCd => {
            (waits && !transition.before.legacy.prunes_before_gates) || to.stage.former_applications.contains(old_owner)
        }
        Target::Flux => waits && !to.policy.is_create_only,
    }
}

/// Returns one hazard for each pair of old and new owner.
pub fn moved_objects(transition: Transition, moved: &[Moved]) -> Vec<Hazard> {
    let mut by_stages: BTreeMap<(&str, &str), Vec<&Placed>> = BTreeMap::new();
    for each @ Moved { from, to } in moved {
        if is_lost_when_pruned(&from.policy) && !is_adopted_in_time(transition, each) {
            by_stages.entry((from.stage.deployed_by(), to.stage.deployed_by())).or_default().push(from);
        }
    }
    let mut hazards = Vec::new();
    for ((from, to), placed) in by_stages {
        let component = placed[0].stage.component.as_ref();
        let ids: Vec<_> = placed.iter().map(|each| &each.object.id).collect();
        // An operator's guard is skipped only if its whole component is retained.
        let pattern = match ids[..] {
            [only] if !is_removed_operator(transition, component) => only.selector(),
            _ => "*".into(),
        };
        let names: Vec<_> = ids.iter().map(ToString::to_string).collect();
        let summary = format!("{} would be deleted while moving from {from} to {to}", count(ids.len(), "object"));
        let mut hazard = Hazard::new(HazardKind::Move, from, &(to, &names), summary)
            .objects(ids)
            .details(&names)
            .first_commit_adds(placed[0].component_name(), &format!("retain: [\"{pattern}\"]"));
        if transition.before.is_outdated() {
            hazard = hazard.step("compile that first commit with the version of aicr that wrote the deployed output");
        }
        hazards.push(hazard.step("second commit, once the first has synced: make the move; then remove `retain`"));
    }
    hazards
}

fn is_removed_operator(transition: Transition, component: Option<&ComponentName>) -> bool {
    transition.removed_components().any(|(name, record)| Some(name) == component && !record.guarded_kinds.is_empty())
}

/// A linked chart's objects are not in Git, so adding a component with a removed component's chart counts as a rename.
pub fn renamed_linked_charts(transition: Transition, name: &ComponentName, removed: &ComponentRecord) -> Vec<Hazard> {
    let mut hazards = Vec::new();
    for (new_name, added) in transition.added_components() {
        if let (Some(old), Some(new)) = (&removed.chart, &added.chart)
            && old.name == new.name
            && [old.delivery, new.delivery].contains(&Delivery::Linked)
        {
            let summary =
                format!("{name} is renamed to {new_name}: its linked chart would be uninstalled and installed again");
            let hazard = Hazard::new(HazardKind::Move, name.as_str(), new_name, summary);
            hazards.push(hazard.step(format!("keep the component's old name, {name}")));
        }
    }
    hazards
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::kubernetes::{GroupKind, ObjectId};
    use crate::testing::objects::{CONFIG_MAP, crd, deployment, job, resource, widget_operator};
    use crate::testing::sandbox::Sandbox;

    fn rename(project: Sandbox) -> Sandbox {
        project.without("w").set("renamed", "namespace: w, manifests: [w.yaml]")
    }

    #[test]
    fn an_object_that_changes_stage_unless_it_was_retained_or_is_a_job() {
        for target in Target::ALL {
            let project = Sandbox::of(&(CONFIG_MAP.to_owned() + &job("j", "", ""))).target(target);
            let hazard = project.hazard(rename);
            assert_eq!(hazard.name.as_str(), "move/w@5a8b1786");
            let moved =
                ObjectId { kind: GroupKind::new("ConfigMap"), namespace: Some("w".into()), name: "settings".into() };
            assert_eq!(hazard.objects, [moved]);
            assert!(hazard.steps[0].ends_with("add to the component w:  retain: [\"ConfigMap/settings\"]"));
            project.set("w", "retain: [ConfigMap]").assert_safe(rename);
        }
    }

    #[test]
    fn within_a_component_only_a_move_to_a_later_stage_loses_and_argocd_can_hand_that_over() {
        let mount = "volumes: [{name: v, configMap: {name: settings}}]";
        let with_job =
            |pod: &str| CONFIG_MAP.to_owned() + &job("j", "pre-install,pre-upgrade", pod) + &widget_operator();
        let (early, late) = (with_job(mount), with_job(""));
        let flux = |manifests: &str| Sandbox::of(manifests).target(Target::Flux);
        Sandbox::of(&early).assert_safe(|project| project.manifests("w", &late));
        Sandbox::of(&late).assert_safe(|project| project.manifests("w", &early));
        let shared = Sandbox::of(&early).settings("layout: shared");
        assert_eq!(shared.hazard(|project| project.manifests("w", &late)).kind, HazardKind::Move);
        flux(&late).assert_safe(|project| project.manifests("w", &early));
        assert_eq!(flux(&early).hazard(|project| project.manifests("w", &late)).kind, HazardKind::Move);
    }

    #[test]
    fn argocd_hands_resources_over_when_they_get_an_application_of_their_own_or_lose_it() {
        let together = crd("Widget", "") + &resource("Widget", "one", "");
        let apart = together.clone() + &deployment("operator", "");
        for (from, to, old_folder) in
            [(&together, &apart, "manifests/w"), (&apart, &together, "applications/w-resources")]
        {
            let project = Sandbox::new().chart("w", from).facts("w", "kinds: {}");
            project.assert_safe(|project| project.chart("w", to));
            let changed = project.committed().chart("w", to).committed().committed();
            let stand_ins = &changed.world.commits["last"][&format!("out/argocd/c/{old_folder}/aicr-handed-over.yaml")];
            assert!(stand_ins.contains("name: one") && stand_ins.contains("hook: Skip"), "{stand_ins}");
        }
    }

    #[test]
    fn an_operator_must_be_retained_whole() {
        let hazard = Sandbox::of(&widget_operator()).hazard(rename);
        assert!(hazard.steps[0].ends_with("add to the component w:  retain: [\"*\"]"));
    }

    #[test]
    fn a_linked_chart_under_a_new_name() {
        let replace_by = |chart: &'static str| {
            move |project: Sandbox| {
                project
                    .without("w")
                    .linked("renamed", "workloads: true")
                    .set("renamed", &format!("chart: {{name: {chart}}}"))
            }
        };
        let project = Sandbox::new().linked("w", "workloads: true");
        assert_eq!(project.hazard(replace_by("w")).name.as_str(), "move/w@b88c871e");
        project.assert_safe(replace_by("renamed"));
        let retained = Sandbox::new().chart("w", CONFIG_MAP).set("w", "retain: ['*']");
        retained.assert_safe(|project| project.without("w").set("renamed", "namespace: w, chart: {path: w}"));
    }
}
