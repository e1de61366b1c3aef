//! Finds changes that a controller cannot carry out safely. Each hazard has one function, with its tests beside it.
//! Most are called from here. Those in [`cluster`] and [`upgrade`] that need more input are called by the reviewer.

mod awaited_job;
mod charts_switch;
mod cleanup;
pub mod cluster;
pub mod crd;
pub mod data;
mod downgrade;
pub mod exclusive;
mod generated_secret;
pub mod hand_edit;
mod immutable;
mod migration;
mod moves;
mod pause;
mod reinstall;
mod removal;
pub mod upgrade;

use super::hazard::Hazard;
use super::objects::ObjectDiff;
use super::transition::Transition;
use crate::compile::emit::Emitted;
use crate::compile::load::project::Project;
use crate::compile::stack::Stack;
use data::DataKinds;

/// Returns the hazards that can be found without reading the deployed objects.
pub(super) fn in_inventories(project: &Project, transition: Transition, emitted: &Emitted) -> Vec<Hazard> {
    let mut hazards = Vec::new();
    hazards.extend(cluster::new_destination(transition));
    hazards.extend(cluster::new_controller_namespace(transition));
    hazards.extend(pause::changes_before_it_is_manual(transition));
    hazards.extend(pause::crds_change_before_it_is_suspended(transition));
    for update in transition.updates() {
        hazards.extend(downgrade::downgrade(project, emitted, update));
        hazards.extend(crd::missing_contract(project, update));
        hazards.extend(reinstall::reinstall(update));
        hazards.extend(removal::unguarded_kinds(update));
        hazards.extend(awaited_job::job_under_another_name(update));
        hazards.extend(exclusive::unsafe_switches(update));
        hazards.extend(exclusive::unsupported_switches(project, update));
    }
    for (name, record) in transition.removed_components() {
        hazards.extend(removal::unordered_removal(transition, name, record));
        hazards.extend(removal::removed_controller(transition, name, record));
        hazards.extend(cleanup::deleting_data(transition, name));
        hazards.extend(pause::removed_while_suspended(name, record));
        hazards.extend(moves::renamed_linked_charts(transition, name, record));
    }
    hazards
}

/// Returns the hazards that can only be found by comparing objects.
pub(super) fn in_objects(
    transition: Transition,
    diff: &ObjectDiff,
    stack: &Stack,
    data_kinds: &DataKinds,
) -> Vec<Hazard> {
    let mut hazards = Vec::new();
    for edited in diff.edited.iter().chain(&diff.returning) {
        hazards.extend(immutable::immutable_field(transition, diff, stack, edited));
        let crd = diff.crds.get(&edited.after.id.kind);
        hazards.extend(crd.and_then(|crd| immutable::broken_transition_rule(crd, edited)));
        hazards.extend(data::pvcs_deleted_by_scaling(edited));
        hazards.extend(data::volumes_removed(data_kinds, edited));
    }
    for removed in &diff.removed {
        hazards.extend(removal::operator_before_its_resources(transition, removed));
        hazards.extend(removal::input_before_its_resources(transition, removed, &diff.removed));
        hazards.extend(data::deleted_with_its_data(data_kinds, removed));
    }
    hazards.extend(generated_secret::pruned_though_generated(transition, diff));
    hazards.extend(moves::moved_objects(transition, &diff.moved));
    hazards.extend(migration::removed_while_migrating(transition, diff));
    hazards.extend(migration::jobs_that_move(transition, &diff.moved));
    hazards.extend(charts_switch::to_linked(transition, &diff.now_linked));
    hazards.extend(charts_switch::to_rendered(transition, &diff.now_rendered));
    hazards
}
