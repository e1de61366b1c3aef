//! Hazards of a cluster as a whole.

use crate::language::Target;
use crate::review::hazard::{Hazard, HazardKind};
use crate::review::transition::Transition;
use crate::store::Inventory;

pub fn removed_cluster(before: &Inventory) -> Hazard {
    let name = before.cluster.as_str();
    let summary =
        format!("the cluster {name} is removed: its stack would run on, with nothing to update or safely remove it");
    Hazard::new(HazardKind::RemovedCluster, name, &before.stages, summary)
        .step(format!("run `aicr teardown {name}` first, while its output is still in Git, and then accept this"))
        .step("a renamed cluster is a removed one: keep the old name if you can")
}

pub fn target_switch(old: Target, new: Target) -> Hazard {
    let summary = format!(
        "the {old} output is gone while {new} takes over: deleting what is left of {old} would delete the stack"
    );
    Hazard::new(HazardKind::TargetSwitch, &format!("{old}-to-{new}"), &(old, new), summary)
        .step(how_to_detach(old))
        .step(format!("then accept this, merge, and bootstrap {new}"))
}

pub(super) fn new_destination(Transition { before, after }: Transition) -> Option<Hazard> {
    if before.destination == after.destination {
        return None;
    }
    let summary = "the destination changes: the stack would be installed there, and left unmanaged where it is".into();
    let destinations = (&before.destination, &after.destination);
    let hazard = Hazard::new(HazardKind::Destination, after.cluster.as_str(), &destinations, summary);
    Some(hazard.step(
        "for another cluster, add a new Cluster and tear this one down; for a new address of the same one, accept this",
    ))
}

pub(super) fn new_controller_namespace(Transition { before, after }: Transition) -> Option<Hazard> {
    let (old, new) = (&before.controller, &after.controller);
    if old == new {
        return None;
    }
    let summary =
        format!("the controller's namespace changes from {old} to {new}: the root in {old} would prune every stage");
    let hazard = Hazard::new(HazardKind::Destination, new.as_str(), old, summary);
    Some(hazard.step(how_to_detach(after.target)).step("then accept this, merge, and bootstrap again"))
}

fn how_to_detach(target: Target) -> String {
    let how = match target {
        Target::ArgoCd => "take the finalizers off each Application and delete it",
        Target::Flux => "suspend each Kustomization and HelmRelease and delete it",
    };
    format!("first let go of the stack without deleting it: starting with the root, {how}")
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::testing::objects::CONFIG_MAP;
    use crate::testing::sandbox::Sandbox;

    #[test]
    fn a_renamed_cluster_is_a_removed_one() {
        let hazard = Sandbox::of(CONFIG_MAP).hazard(|project| project.cluster("name: d"));
        assert_eq!(hazard.name.as_str(), "removed-cluster/c@91c4d141");
    }

    #[test]
    fn a_switch_of_target_is_a_hazard_once_the_old_output_is_deleted() {
        let project = Sandbox::of(CONFIG_MAP);
        assert_eq!(
            project.hazard(|project| project.target(Target::Flux)).name.as_str(),
            "target-switch/argocd-to-flux@fa639c34"
        );
        project.assert_safe(|mut project| {
            project.world.work_tree.extend(project.output());
            project.target(Target::Flux)
        });
    }

    #[test]
    fn a_new_destination() {
        let hazard = Sandbox::of(CONFIG_MAP).hazard(|project| project.cluster("destination: {name: edge}"));
        assert_eq!(hazard.name.as_str(), "destination/c@d3f57e46");
    }

    #[test]
    fn a_new_namespace_for_the_controller_but_not_for_the_other_one() {
        let project = Sandbox::of(CONFIG_MAP);
        let hazard = project.hazard(|project| project.settings("argocd: {namespace: gitops}"));
        assert_eq!(hazard.name.as_str(), "destination/gitops@c54caca3");
        project.assert_safe(|project| project.settings("flux: {namespace: gitops}"));
    }
}
