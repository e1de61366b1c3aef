//! A kind that would be applied while one that excludes it is still there.

use super::hazard::{Hazard, HazardKind};
use crate::change::transition::Update;
use crate::inventory::Role;
use crate::kubernetes::GroupKind;
use crate::language::Target;

/// A component goes from one exclusive kind to another.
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

pub(crate) fn switches<'a>(Update { target, before, after, .. }: Update<'a>) -> Vec<Switch<'a>> {
    let mut switches = Vec::new();
    for (old_kind, old) in before.exclusive.iter().filter(|(kind, _)| !after.exclusive.contains_key(*kind)) {
        for (new_kind, new) in after.exclusive.iter().filter(|(kind, _)| old.excludes.contains(*kind)) {
            // Within one stage, only Argo CD can be made to prune before it applies.
            let is_ordered_within_stage =
                target == Target::ArgoCd && old.role == Role::Resources && new.role == Role::Resources;
            let old_is_pruned_first = old.role < new.role || is_ordered_within_stage;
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
            let summary = format!("the {old} is retained, so it would stay and the {new} be denied for ever");
            Hazard::new(HazardKind::ExclusiveSwitch, name, &(old, new, "retained"), summary)
                .step(format!("first commit: change nothing else, and stop retaining the {old}"))
        } else {
            let summary = format!("the {new} would be applied before the {old} is pruned, and be denied for ever");
            Hazard::new(HazardKind::ExclusiveSwitch, name, &(old, new), summary)
                .step(format!("first commit: leave the mode as it is, add `omit: [{old}]` to {name}, and wait until the {old} is gone"))
                .step("second commit: switch the mode and take `omit` out")
        });
    }
    hazards
}
