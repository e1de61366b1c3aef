//! The steps in which retired stages are emptied. Both targets carry out these same steps.
//!
//! A removed component goes in this order: wait for users' resources, prune ours, wait for their finalizers, and prune
//! the operator and what it needed.

use std::collections::{BTreeMap, BTreeSet};

use super::guard::{Condition, Guard};
use crate::compile::plan::stage::{Stage, StageId};
use crate::language::ComponentName;
use crate::store::{ComponentRecord, Inventory, Role, StageOutline, resource_in_key};

pub struct Step<'a> {
    /// Without the cluster's name in front.
    pub name: String,
    pub component: &'a ComponentName,
    pub after: Vec<Earlier>,
    pub action: Action<'a>,
}

pub enum Action<'a> {
    /// Empties the Application or Kustomization that deployed these stages.
    Prune(Vec<&'a StageOutline>),
    Guard(Guard),
}

/// What a step waits for.
#[derive(Clone)]
pub enum Earlier {
    /// A stage that stays has been applied.
    Applied(StageId),
    /// The step with this name has pruned its objects.
    Pruned(String),
    /// The Job of the step with this name has completed.
    Guard(String),
}

impl Step<'_> {
    fn as_earlier(&self) -> Earlier {
        match self.action {
            Action::Prune(_) => Earlier::Pruned(self.name.clone()),
            Action::Guard(_) => Earlier::Guard(self.name.clone()),
        }
    }
}

/// The name of the step that waits until no resource needs a component's operator.
pub fn last_guard_name(component: &ComponentName) -> String {
    format!("{component}-guard")
}

/// Whether one Application has an operator and its resources. Only format 2 wrote such Applications.
pub fn has_operator_and_resources(stages: &[&StageOutline]) -> bool {
    role_of(stages) == Role::Operator && stages.iter().any(|stage| stage.role > Role::Guard)
}

/// `live` has the stages of the plan.
pub fn steps<'a>(inventory: &'a Inventory, live: &[Stage]) -> Vec<Step<'a>> {
    let mut by_component = BTreeMap::new();
    for stages in inventory.retired.chunk_by(|a, b| a.component == b.component) {
        let component = &stages[0].component;
        let groups = in_removal_order(stages);
        let steps = if inventory.removed.contains_key(component) {
            remove_component(inventory, component, groups)
        } else {
            groups.into_iter().map(|stages| retire(live, stages)).collect()
        };
        by_component.insert(component, steps);
    }
    let last_steps: BTreeMap<_, _> =
        by_component.iter().filter_map(|(name, steps)| Some((*name, steps.last()?.as_earlier()))).collect();
    for (name, steps) in by_component.iter_mut().filter(|(name, _)| inventory.removed.contains_key(**name)) {
        let of_dependants = dependants_of(inventory, name).filter_map(|dependant| last_steps.get(dependant));
        steps[0].after.extend(of_dependants.cloned());
    }
    by_component.into_values().flatten().collect()
}

/// A component's stages, grouped by their Application or Kustomization.
fn in_removal_order(stages: &[StageOutline]) -> Vec<Vec<&StageOutline>> {
    let mut groups: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for stage in stages {
        groups.entry(&stage.deployed_by).or_default().push(stage);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    // Of two stages with one role, the later one has the longer or higher name.
    groups.sort_by_key(|group| (role_of(group), group[0].name.len()));
    groups.reverse();
    groups
}

fn role_of(stages: &[&StageOutline]) -> Role {
    let roles = stages.iter().map(|stage| stage.role);
    roles.max_by_key(|role| (*role == Role::Operator, *role)).unwrap_or(Role::Crds)
}

fn prune(stages: Vec<&StageOutline>) -> Step<'_> {
    let StageOutline { deployed_by, component, .. } = stages[0];
    Step { name: deployed_by.clone(), component, after: Vec::new(), action: Action::Prune(stages) }
}

/// A stage of a component that stays is emptied after the other stages have taken over what moved to them.
/// An exclusive kind cannot wait for that, because its successor is denied until it is gone.
fn retire<'a>(live: &[Stage], stages: Vec<&'a StageOutline>) -> Step<'a> {
    let must_wait = !matches!(role_of(&stages), Role::Exclusive | Role::Guard);
    let mut step = prune(stages);
    if must_wait {
        let own = live.iter().map(|stage| &stage.id).filter(|id| id.component.as_ref() == Some(step.component));
        let last = own.filter(|id| !matches!(id.role, Role::Guard | Role::Ready)).max();
        step.after.extend(last.cloned().map(Earlier::Applied));
    }
    step
}

fn remove_component<'a>(
    inventory: &'a Inventory,
    component: &'a ComponentName,
    groups: Vec<Vec<&'a StageOutline>>,
) -> Vec<Step<'a>> {
    let guard_step = |name, guard| Step { name, component, after: Vec::new(), action: Action::Guard(guard) };
    let guarded_kinds = &inventory.removed[component].guarded_kinds;
    let mut waits = 0;
    let mut wait_step = |conditions| {
        waits += 1;
        let name = if waits == 1 { format!("{component}-wait") } else { format!("{component}-wait-{waits}") };
        guard_step(name, Guard { conditions, ..Guard::default() })
    };
    let mut steps = Vec::new();
    if !guarded_kinds.is_empty() && groups.iter().flatten().any(|stage| stage.role > Role::Guard) {
        steps.push(guard_step(format!("{component}-removal"), users_resources(inventory, component)));
    }
    let mut last_guard = if guarded_kinds.is_empty() { None } else { Some(all_resources(inventory, component)) };
    let mut unchained = Vec::new();
    // The resources of other operators that the step before has deleted.
    let mut finalizing = BTreeSet::new();
    for stages in groups {
        let role = role_of(&stages);
        if role <= Role::Guard
            && let Some(mut guard) = last_guard.take()
        {
            guard.conditions.append(&mut finalizing);
            let list = if has_operator_and_resources(&stages) { &mut unchained } else { &mut steps };
            list.push(guard_step(last_guard_name(component), guard));
        }
        if role > Role::Crds && !finalizing.is_empty() {
            steps.push(wait_step(std::mem::take(&mut finalizing)));
        }
        for resource in stages.iter().flat_map(|stage| &stage.resources) {
            if guarded_kinds.iter().all(|guarded| guarded.crd != resource_in_key(resource).0) {
                finalizing.insert(Condition::Gone(resource.clone()));
            }
        }
        steps.push(prune(stages));
    }
    // A finalizer may also need a component that is removed after this one. An operator has a guard of its own.
    let goes_unguarded =
        |needed: &&ComponentName| inventory.removed.get(*needed).is_some_and(|record| !guards_all(record, &finalizing));
    if needed_by(inventory, component).iter().any(goes_unguarded) {
        steps.push(wait_step(finalizing));
    }
    for index in 1..steps.len() {
        steps[index].after = vec![steps[index - 1].as_earlier()];
    }
    steps.splice(1..1, unchained);
    steps
}

/// Whether a component's own guard waits for all of these resources.
fn guards_all(record: &ComponentRecord, conditions: &BTreeSet<Condition>) -> bool {
    let is_guarded = |resource| record.guarded_kinds.iter().any(|guarded| guarded.crd == resource_in_key(resource).0);
    conditions.iter().all(|condition| matches!(condition, Condition::Gone(resource) if is_guarded(resource)))
}

/// The removed components that need this one, and so go before it. Components that need each other go together.
fn dependants_of<'a>(inventory: &'a Inventory, name: &'a ComponentName) -> impl Iterator<Item = &'a ComponentName> {
    let needed = needed_by(inventory, name);
    let all = inventory.removed.iter();
    all.filter(move |(other, record)| record.needs.contains(name) && !needed.contains(other)).map(|(other, _)| other)
}

fn needed_by<'a>(inventory: &'a Inventory, name: &'a ComponentName) -> BTreeSet<&'a ComponentName> {
    let mut found = BTreeSet::new();
    let mut pending = vec![name];
    while let Some(next) = pending.pop() {
        for needed in inventory.removed.get(next).into_iter().flat_map(|record| &record.needs) {
            if found.insert(needed) {
                pending.push(needed);
            }
        }
    }
    found
}

/// Waits until users have no resource that needs a component's operator. The output's own resources do not count.
/// Neither does what a resource of those kinds owns, because that owner is either ours or counted itself.
fn users_resources(inventory: &Inventory, name: &ComponentName) -> Guard {
    let record = &inventory.removed[name];
    let mut guard = Guard { ignored: record.own_resources.clone(), ..Guard::default() };
    for guarded in &record.guarded_kinds {
        guard.conditions.insert(Condition::Unused { crd: guarded.crd.clone(), if_finalized: guarded.if_finalized });
        guard.ignored_owners.push(guarded.kind.kind().to_owned());
    }
    guard
}

/// Waits until no resource needs a component's operator, except resources that cannot go before the operator.
/// Those are in its own stage or an earlier one, or in a component that it needs.
fn all_resources(inventory: &Inventory, name: &ComponentName) -> Guard {
    let needed = needed_by(inventory, name);
    let goes_later = |stage: &&StageOutline| {
        if stage.component == *name { stage.role <= Role::Operator } else { needed.contains(&stage.component) }
    };
    let later: BTreeSet<_> = inventory.retired.iter().filter(goes_later).flat_map(|stage| &stage.resources).collect();
    let mut guard = users_resources(inventory, name);
    guard.ignored.retain(|resource| later.contains(resource));
    if guard.ignored.is_empty() {
        guard.ignored_owners.clear();
    }
    guard
}
