//! Hazards that affect a whole cluster: its deletion, and a new controller, destination or controller namespace.

use crate::compile::emit::child_kind;
use crate::language::Target;
use crate::review::hazard::{Hazard, HazardKind};
use crate::review::transition::Transition;
use crate::store::Inventory;

pub fn removed_cluster(before: &Inventory) -> Hazard {
    let name = before.cluster.as_str();
    let summary =
        format!("the Cluster {name} is deleted: its components would keep running, with nothing to manage them");
    Hazard::new(HazardKind::RemovedCluster, name, &before.stages, summary)
        .step(format!("run `aicr teardown {name}` while its output is still in Git, and then accept this hazard"))
        .step("renaming a Cluster counts as deleting it, so keep the old name if you can")
}

pub fn target_switch(old: Target, new: Target) -> Hazard {
    let summary =
        format!("the controller changes from {old} to {new}: cleaning up {old} would delete the cluster's components");
    Hazard::new(HazardKind::TargetSwitch, &format!("{old}-to-{new}"), &(old, new), summary)
        .step(how_to_detach(old, "NAMESPACE"))
        .step(format!("then accept this hazard, merge, and apply the cluster's bootstrap/ folder for {new}"))
}

pub(super) fn new_destination(Transition { before, after }: Transition) -> Option<Hazard> {
    if before.destination == after.destination {
        return None;
    }
    let summary =
        "`destination` changes: the components would be installed there, and left unmanaged where they run now".into();
    let destinations = (&before.destination, &after.destination);
    let hazard = Hazard::new(HazardKind::Destination, after.cluster.as_str(), &destinations, summary)
        .step(format!("to move to another cluster, add a new Cluster, and run `aicr teardown {}`", after.cluster))
        .step("if the new `destination` is the same cluster, accept this hazard");
    Some(hazard)
}

pub(super) fn new_controller_namespace(Transition { before, after }: Transition) -> Option<Hazard> {
    let (old, new) = (&before.controller, &after.controller);
    if old == new {
        return None;
    }
    let root = child_kind(after.target).1;
    let summary =
        format!("the controller's namespace changes from {old} to {new}: the old root {root} would prune every stage");
    let hazard = Hazard::new(HazardKind::Destination, new.as_str(), old, summary)
        .step(how_to_detach(after.target, old.as_str()))
        .step("then accept this hazard, merge, and apply the cluster's bootstrap/ folder again");
    Some(hazard)
}

fn how_to_detach(target: Target, namespace: &str) -> String {
    let (kinds, patch) = match target {
        Target::ArgoCd => ("Application", r#"{"metadata":{"finalizers":null}}"#),
        Target::Flux => ("Kustomization and HelmRelease", r#"{"spec":{"suspend":true}}"#),
    };
    format!(
        "first detach the components: for each {kinds} of the cluster, starting with the root {}, run:  \
         kubectl -n {namespace} patch KIND/NAME --type=merge -p '{patch}' && kubectl -n {namespace} delete KIND/NAME",
        child_kind(target).1
    )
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
