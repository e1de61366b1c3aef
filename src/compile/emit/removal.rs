//! Orders the steps that prune retired stages, which are stages no longer in the plan. Both emitters use these steps.
//!
//! A component is removed in this order: wait for users' resources to go, prune the generated resources, wait for their
//! finalizers, and prune the operator and what it needed. The chart's delete hooks run before and after the pruning.

use std::collections::{BTreeMap, BTreeSet};

use super::guard::{Condition, Guard};
use crate::compile::plan::stage::{Stage, StageId};
use crate::language::ComponentName;
use crate::store::{CleanupJob, CleanupMoment, ComponentRecord, Inventory, Role, StageSummary, resource_in_key};

pub struct Step<'a> {
    /// The name without the cluster prefix.
    pub name: String,
    pub component: &'a ComponentName,
    pub after: Vec<Prerequisite>,
    pub action: Action<'a>,
}

pub enum Action<'a> {
    /// Prunes all objects of the Application or Kustomization that deployed these stages.
    Prune(Vec<&'a StageSummary>),
    Guard(Guard),
    /// Runs a Job of the chart's delete hooks.
    Cleanup(&'a CleanupJob),
}

/// What a step waits for.
#[derive(Clone)]
pub enum Prerequisite {
    /// A stage that is still in the plan has been applied.
    Applied(StageId),
    /// The step with this name has pruned its objects.
    Pruned(String),
    /// The Job of the step with this name has completed.
    Completed(String),
}

impl Step<'_> {
    fn as_prerequisite(&self) -> Prerequisite {
        match self.action {
            Action::Prune(_) => Prerequisite::Pruned(self.name.clone()),
            Action::Guard(_) | Action::Cleanup(_) => Prerequisite::Completed(self.name.clone()),
        }
    }
}

/// Returns the name of the step that waits until no resource needs a component's operator.
pub fn last_guard_name(component: &ComponentName) -> String {
    format!("{component}-guard")
}

/// Whether one Application has an operator and its resources. Only format 2 wrote such Applications.
pub fn has_operator_and_resources(stages: &[&StageSummary]) -> bool {
    role_of(stages) == Role::Operator && stages.iter().any(|stage| stage.role > Role::Guard)
}

/// Returns the removal steps of all retired stages. `live` holds the stages of the plan.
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
    let mut endings = BTreeMap::new();
    for (name, steps) in &by_component {
        let is_cleanup = |step: &&Step| matches!(step.action, Action::Cleanup(_));
        let last = [steps.iter().rfind(|step| !is_cleanup(step)), steps.last().filter(is_cleanup)];
        endings.insert(*name, last.map(|step| step.map(Step::as_prerequisite)));
    }
    for (name, steps) in by_component.iter_mut().filter(|(name, _)| inventory.removed.contains_key(**name)) {
        // Under Argo CD a guard cannot wait for another Job, so the first step that changes anything does.
        let changes = |step: &Step| !matches!(step.action, Action::Guard(_)) && step.name != last_guard_name(name);
        let first_change = steps.iter().position(changes).unwrap_or(0);
        for [last_step, cleanup] in removed_dependents(inventory, name).filter_map(|dependent| endings.get(dependent)) {
            steps[0].after.extend(last_step.clone());
            steps[first_change].after.extend(cleanup.clone());
        }
    }
    by_component.into_values().flatten().collect()
}

/// Groups a component's stages by their Application or Kustomization, and returns the groups in removal order.
fn in_removal_order(stages: &[StageSummary]) -> Vec<Vec<&StageSummary>> {
    let mut groups: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for stage in stages {
        groups.entry(&stage.deployed_by).or_default().push(stage);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    // Of two stages with the same role, the later stage has the longer name or the name that sorts higher.
    groups.sort_by_key(|group| (role_of(group), group[0].name.len()));
    groups.reverse();
    groups
}

fn role_of(stages: &[&StageSummary]) -> Role {
    let roles = stages.iter().map(|stage| stage.role);
    roles.max_by_key(|role| (*role == Role::Operator, *role)).unwrap_or(Role::Crds)
}

fn prune(stages: Vec<&StageSummary>) -> Step<'_> {
    let StageSummary { deployed_by, component, .. } = stages[0];
    Step { name: deployed_by.clone(), component, after: Vec::new(), action: Action::Prune(stages) }
}

/// Returns the step that prunes a stage of a live component, after the other stages have adopted any moved objects. An
/// exclusive kind cannot wait for that, because its successor is denied until it is gone.
fn retire<'a>(live: &[Stage], stages: Vec<&'a StageSummary>) -> Step<'a> {
    let must_wait = !matches!(role_of(&stages), Role::Exclusive | Role::Guard);
    let mut step = prune(stages);
    if must_wait {
        let own = live.iter().map(|stage| &stage.id).filter(|id| id.component.as_ref() == Some(step.component));
        let last = own.filter(|id| !matches!(id.role, Role::Guard | Role::Ready)).max();
        step.after.extend(last.cloned().map(Prerequisite::Applied));
    }
    step
}

fn remove_component<'a>(
    inventory: &'a Inventory,
    component: &'a ComponentName,
    groups: Vec<Vec<&'a StageSummary>>,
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
        steps.push(guard_step(format!("{component}-removal"), guard_for_user_resources(inventory, component)));
    }
    let mut cleanup = inventory.removed[component].cleanup.iter().enumerate().peekable();
    let mut add_cleanup = |steps: &mut Vec<Step<'a>>, moment| {
        while let Some((index, job)) = cleanup.next_if(|(_, job)| job.runs <= moment) {
            let name =
                if index == 0 { format!("{component}-cleanup") } else { format!("{component}-cleanup-{}", index + 1) };
            steps.push(Step { name, component, after: Vec::new(), action: Action::Cleanup(job) });
        }
    };
    add_cleanup(&mut steps, CleanupMoment::BeforeResources);
    let mut last_guard =
        if guarded_kinds.is_empty() { None } else { Some(guard_for_all_resources(inventory, component)) };
    let mut unchained = Vec::new();
    // The resources that the previous step deleted, and that another component's operator must finalize.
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
        if role <= Role::Operator {
            add_cleanup(&mut steps, CleanupMoment::BeforeWorkloads);
        }
        for resource in stages.iter().flat_map(|stage| &stage.resources) {
            if guarded_kinds.iter().all(|guarded| guarded.crd != resource_in_key(resource).0) {
                finalizing.insert(Condition::Gone(resource.clone()));
            }
        }
        steps.push(prune(stages));
    }
    // A finalizer may also need a component that is removed after this one. Wait, unless that component's guard does.
    let goes_unguarded =
        |needed: &&ComponentName| inventory.removed.get(*needed).is_some_and(|record| !guards_all(record, &finalizing));
    if transitive_dependencies(inventory, component).iter().any(goes_unguarded) {
        steps.push(wait_step(finalizing));
    }
    add_cleanup(&mut steps, CleanupMoment::AfterWorkloads);
    for index in 1..steps.len() {
        steps[index].after = vec![steps[index - 1].as_prerequisite()];
    }
    steps.splice(1..1, unchained);
    steps
}

/// Whether a component's own guard waits for all of these resources.
fn guards_all(record: &ComponentRecord, conditions: &BTreeSet<Condition>) -> bool {
    let is_guarded = |resource| record.guarded_kinds.iter().any(|guarded| guarded.crd == resource_in_key(resource).0);
    conditions.iter().all(|condition| matches!(condition, Condition::Gone(resource) if is_guarded(resource)))
}

/// Returns the removed components that need `name`, and so go before it. Components in a cycle are removed together.
fn removed_dependents<'a>(
    inventory: &'a Inventory,
    name: &'a ComponentName,
) -> impl Iterator<Item = &'a ComponentName> {
    let needed = transitive_dependencies(inventory, name);
    let all = inventory.removed.iter();
    all.filter(move |(other, record)| record.needs.contains(name) && !needed.contains(other)).map(|(other, _)| other)
}

fn transitive_dependencies<'a>(inventory: &'a Inventory, name: &'a ComponentName) -> BTreeSet<&'a ComponentName> {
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

/// Returns a guard that waits until no user-created resource needs a component's operator. Generated resources do not
/// count. Nor does a resource with an owner of a guarded kind, because that owner is generated or is counted itself.
fn guard_for_user_resources(inventory: &Inventory, name: &ComponentName) -> Guard {
    let record = &inventory.removed[name];
    let mut guard = Guard { ignored: record.own_resources.clone(), ..Guard::default() };
    for guarded in &record.guarded_kinds {
        guard.conditions.insert(Condition::Unused { crd: guarded.crd.clone(), if_finalized: guarded.if_finalized });
        guard.ignored_owners.push(guarded.kind.kind().to_owned());
    }
    guard
}

/// Returns a guard that waits until no resource needs a component's operator. It ignores resources that are pruned
/// later: those in the operator's stage, in an earlier stage, or in a component that this component needs.
fn guard_for_all_resources(inventory: &Inventory, name: &ComponentName) -> Guard {
    let needed = transitive_dependencies(inventory, name);
    let is_pruned_later = |stage: &&StageSummary| {
        if stage.component == *name { stage.role <= Role::Operator } else { needed.contains(&stage.component) }
    };
    let later: BTreeSet<_> =
        inventory.retired.iter().filter(is_pruned_later).flat_map(|stage| &stage.resources).collect();
    let mut guard = guard_for_user_resources(inventory, name);
    guard.ignored.retain(|resource| later.contains(resource));
    if guard.ignored.is_empty() {
        guard.ignored_owners.clear();
    }
    guard
}
