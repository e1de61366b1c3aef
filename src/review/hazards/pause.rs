//! Finds changes that would bypass a manual sync or a suspension.

use crate::language::ComponentName;
use crate::review::hazard::{Hazard, HazardKind};
use crate::review::transition::Transition;
use crate::store::{ComponentRecord, Role};

/// An Application may sync a commit before the root Application has switched it to manual.
pub fn changes_before_it_is_manual(transition: Transition) -> Vec<Hazard> {
    let mut hazards = Vec::new();
    for (name, before) in &transition.before.components {
        if transition.after.is_manual(name)
            && !transition.before.is_manual(name)
            && transition.changes_stages_of(name)
            && let Some(after) = transition.after.component(name)
        {
            let summary =
                format!("{name} changes in the commit that sets `sync: manual`: Argo CD may still auto-sync it");
            let hazard = Hazard::new(HazardKind::Pause, name.as_str(), &[&before.inputs, &after.inputs], summary);
            hazards.push(hazard.step("first commit only `argocd: {sync: manual}`, and let the root Application sync"));
        }
    }
    hazards
}

/// The Kustomization of a component's CRDs may apply a commit before the root Kustomization has suspended it.
pub fn crds_change_before_it_is_suspended(transition: Transition) -> Vec<Hazard> {
    let mut hazards = Vec::new();
    for stage in transition.changed_stages().filter(|stage| stage.role == Role::Crds && stage.folder.is_some()) {
        let Some(name) = stage.component.as_ref().filter(|name| transition.update_of(name).is_some()) else { continue };
        if transition.after.setting(name, "suspend") == true && transition.before.setting(name, "suspend") != true {
            let summary =
                format!("the CRDs of {name} change in the commit that suspends it: Flux may still apply them");
            let hazard = Hazard::new(HazardKind::Pause, name.as_str(), &stage.digest, summary);
            hazards.push(hazard.step("first commit only `flux: {suspend: true}`, and let the root Kustomization sync"));
        }
    }
    hazards
}

pub fn removed_while_suspended(name: &ComponentName, record: &ComponentRecord) -> Option<Hazard> {
    if record.settings.get("suspend")? != true {
        return None;
    }
    let summary = format!("removing {name} ends its suspension: its objects would be deleted at once");
    let hazard = Hazard::new(HazardKind::Pause, name.as_str(), &record.inputs, summary);
    Some(hazard.step(format!("first commit: keep the component {name}, and remove its `flux.suspend`")))
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::language::Target;
    use crate::testing::objects::{CONFIG_MAP, crd};
    use crate::testing::sandbox::Sandbox;

    #[test]
    fn a_switch_to_manual_needs_a_commit_of_its_own() {
        let manual = |project: Sandbox| project.cluster("argocd: {sync: manual}");
        let edited = |project: Sandbox| project.manifests("w", &CONFIG_MAP.replace("a: b", "a: c"));
        let project = Sandbox::of(CONFIG_MAP);
        project.assert_safe(manual);
        manual(project.clone()).assert_safe(edited);
        assert_eq!(project.hazard(|project| manual(edited(project))).kind, HazardKind::Pause);
        assert_eq!(project.hazard(|project| manual(project.without("w"))).kind, HazardKind::Pause);
    }

    #[test]
    fn a_suspension_cannot_share_a_commit_with_a_change_of_crds() {
        let project = Sandbox::of(&crd("Widget", "")).target(Target::Flux);
        let suspended = |project: Sandbox| project.cluster("flux: {suspend: true}");
        let edited = |project: Sandbox| project.manifests("w", &crd("Widget", "size: {type: string}"));
        suspended(project.clone()).assert_safe(edited);
        assert_eq!(project.hazard(|project| suspended(edited(project))).kind, HazardKind::Pause);
    }

    #[test]
    fn a_removal_ends_a_components_suspension_and_not_the_clusters() {
        let project = Sandbox::of(CONFIG_MAP).target(Target::Flux);
        project.clone().cluster("flux: {suspend: true}").assert_safe(|project| project.without("w"));
        assert_eq!(
            project.set("w", "flux: {suspend: true}").hazard(|project| project.without("w")).kind,
            HazardKind::Pause
        );
    }
}
