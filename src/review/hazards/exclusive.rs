//! Finds switches between mutually exclusive kinds that would deadlock, or that the vendor does not support.

use crate::compile::load::project::Project;
use crate::kubernetes::GroupKind;
use crate::language::Target;
use crate::review::hazard::{Hazard, HazardKind};
use crate::review::transition::Update;
use crate::store::Role;

/// A component's switch from one exclusive kind to another.
pub struct Switch<'a> {
    pub old_kind: &'a GroupKind,
    pub new_kind: &'a GroupKind,
    old_is_retained: bool,
    old_is_pruned_first: bool,
}

impl Switch<'_> {
    pub fn is_safe(&self) -> bool {
        self.old_is_pruned_first && !self.old_is_retained
    }
}

pub(crate) fn switches<'a>(Update { target, has_policies, before, after, .. }: Update<'a>) -> Vec<Switch<'a>> {
    let mut switches = Vec::new();
    for (old_kind, old) in before.exclusive.iter().filter(|(kind, _)| !after.exclusive.contains_key(*kind)) {
        for (new_kind, new) in after.exclusive.iter().filter(|(kind, _)| old.excludes.contains(*kind)) {
            // Under Flux the old kind's stage is emptied at once, and a policy denies the new kind until it is gone.
            let can_prune_alone = match target {
                Target::ArgoCd => new.role == Role::Exclusive,
                Target::Flux => has_policies,
            };
            let old_is_pruned_first = old.role < new.role || (old.role == Role::Exclusive && can_prune_alone);
            switches.push(Switch { old_kind, new_kind, old_is_retained: old.retained, old_is_pruned_first });
        }
    }
    switches
}

pub(super) fn unsafe_switches(update: Update) -> Vec<Hazard> {
    let name = update.name.as_str();
    let mut hazards = Vec::new();
    for switch in switches(update).iter().filter(|switch| !switch.is_safe()) {
        let (old, new) = (switch.old_kind.kind(), switch.new_kind.kind());
        hazards.push(if switch.old_is_retained {
            let summary = format!("the {old} is retained, so it would stay on the cluster and block the {new} forever");
            Hazard::new(HazardKind::ExclusiveSwitch, name, &(old, new, "retained"), summary).step(format!(
                "first commit: change nothing else in {name}, and stop retaining the {old} (see its `retain`)"
            ))
        } else {
            let summary = format!("the {new} would be applied before the {old} is pruned, and be rejected forever");
            Hazard::new(HazardKind::ExclusiveSwitch, name, &(old, new), summary)
                .first_commit_adds(name, &format!("omit: [{old}]"))
                .step(format!("second commit, once the {old} is gone: switch to the {new}, and remove `omit`"))
        });
    }
    hazards
}

pub(super) fn unsupported_switches(project: &Project, update: Update) -> Vec<Hazard> {
    let facts = update.after.chart.as_ref().and_then(|chart| project.chart_document_of(&chart.name));
    let Some(objection) = facts.and_then(|facts| facts.against_switching.as_ref()) else { return Vec::new() };
    let name = update.name.as_str();
    let mut hazards = Vec::new();
    for switch in switches(update) {
        let (old, new) = (switch.old_kind.kind(), switch.new_kind.kind());
        let summary = format!("{name} switches from a {old} to a {new}: {objection}");
        hazards.push(
            Hazard::new(HazardKind::UnsupportedSwitch, name, &(old, new), summary)
                .step(format!("create a new cluster with the {new}, and move the workloads there")),
        );
    }
    hazards
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::testing::objects::{crd, resource, widget_operator};
    use crate::testing::sandbox::Sandbox;

    fn template(kind: &str) -> String {
        widget_operator() + &crd("Gadget", "") + &resource(kind, "one", "")
    }

    /// Returns a project with a Widget. The arguments are the `stage` of each kind in the `Chart` document.
    fn project(widget: &str, gadget: &str) -> Sandbox {
        let kinds = format!("example.com/Widget: {{stage: {widget}}}, example.com/Gadget: {{stage: {gadget}}}");
        let facts = format!("kinds: {{{kinds}}}, exclusive: [[example.com/Widget, example.com/Gadget]]");
        Sandbox::new().chart("w", &template("Widget")).facts("w", &facts)
    }

    fn switch(project: Sandbox) -> Sandbox {
        project.chart("w", &template("Gadget")).set("w", "retain: null")
    }

    #[test]
    fn among_resources_one_commit_is_enough_if_flux_has_policies_to_help() {
        let project = project("resources", "resources");
        let review = project.review(switch);
        assert!(review.hazards.is_empty());
        assert_eq!(
            review.notes[0].change.to_string(),
            "the Widget is deleted and finalized, and then the Gadget is created"
        );
        let project = project.target(Target::Flux);
        project.assert_safe(switch);
        assert_eq!(project.cluster("kubernetes: '1.29'").hazard(switch).name.as_str(), "exclusive-switch/w@4f67e1b7");
    }

    #[test]
    fn across_stages_the_old_kind_must_be_in_the_earlier_one() {
        for target in Target::ALL {
            project("withOperator", "resources").target(target).assert_safe(switch);
            let beside_the_operator = project("withOperator", "withOperator").target(target);
            assert_eq!(beside_the_operator.hazard(switch).kind, HazardKind::ExclusiveSwitch);
        }
        assert_eq!(project("resources", "withOperator").hazard(switch).kind, HazardKind::ExclusiveSwitch);
        project("resources", "withOperator").target(Target::Flux).assert_safe(switch);
    }

    #[test]
    fn a_switch_that_the_vendor_does_not_support_is_a_hazard_in_either_direction() {
        for [from, to] in [["dra", "device-plugin"], ["device-plugin", "dra"]] {
            let mode = |project: Sandbox, mode: &str| project.cluster(&format!("criteria: {{gpuMode: {mode}}}"));
            let project = Sandbox::new().target(Target::Flux).set("gpu-operator", "charts: linked");
            let hazard = mode(project, from).hazard(|project| mode(project, to));
            assert!(hazard.kind == HazardKind::UnsupportedSwitch && hazard.summary.contains("NVIDIA supports"));
        }
    }

    #[test]
    fn a_retained_kind_never_goes() {
        let hazard = project("resources", "resources").set("w", "retain: [Widget]").hazard(switch);
        assert_eq!(hazard.name.as_str(), "exclusive-switch/w@44deffd3");
        assert!(hazard.steps[0].ends_with("stop retaining the Widget (see its `retain`)"));
    }

    #[test]
    fn kinds_of_different_sets_do_not_exclude_each_other() {
        let facts = "kinds: {}, exclusive: [[example.com/Widget, example.com/A], [example.com/Gadget, example.com/B]]";
        Sandbox::new().chart("w", &template("Widget")).facts("w", facts).target(Target::Flux).assert_safe(switch);
    }
}
