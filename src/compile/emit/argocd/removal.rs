//! Expresses the steps of a removal as Applications.
//!
//! A retired Application stays, with only a gate and a marker in its folder. Argo CD prunes the old objects after the
//! gate and before the marker. Guard Jobs are in an Application with a single wave, so Argo CD never waits for them.

use std::collections::BTreeMap;

use super::child::{Child, OnDelete};
use super::gates::{self, REMOVED};
use super::packing::{EMPTIED_WAVE, Gate, REMOVAL_GATE_WAVE, Wait};
use crate::base::json::text;
use crate::compile::emit::emitter::Emitter;
use crate::compile::emit::guard::Condition;
use crate::compile::emit::removal::{self, Action, Prerequisite, Step};
use crate::kubernetes::ObjectId;
use crate::language::ComponentName;
use crate::store::StageSummary;

/// In an Application of format 2 that has an operator and its resources, Argo CD prunes the resources in wave -200.
const WAVE_BEFORE_OPERATOR: i64 = -199;

/// How long a guard's result is valid under manual sync. The sync that uses the result may come days later.
const MANUAL_GUARD_SECONDS: u32 = 60;

pub fn children(emitter: &Emitter) -> Vec<Child> {
    let steps = removal::steps(&emitter.inventory, &emitter.staged.stages);
    let mut guard_children: BTreeMap<&ComponentName, Child> = BTreeMap::new();
    let mut jobs = BTreeMap::new();
    for step in &steps {
        let Action::Guard(guard) = &step.action else { continue };
        // The Job also waits for the earlier steps, so that it cannot complete long before its result is used.
        let mut guard = guard.clone();
        for earlier in &step.after {
            if let Prerequisite::Pruned(name) = earlier {
                let namespace = emitter.system_namespace();
                guard.conditions.insert(Condition::Emptied { namespace, marker: name.clone() });
            }
        }
        let mut objects = emitter.guard_objects(&guard, &step.name);
        let [.., job] = &mut objects;
        if emitter.application_settings(Some(step.component)).prunes_by_hand() {
            job["spec"]["ttlSecondsAfterFinished"] = MANUAL_GUARD_SECONDS.into();
        }
        let wait = Wait::Ready { id: ObjectId::of(job), api_version: "batch/v1".into(), digest: None };
        jobs.insert(step.name.clone(), wait);
        let application = || Child::new(guards_name(step.component), Some(step.component));
        guard_children.entry(step.component).or_insert_with(application).objects.extend(objects);
    }
    let mut children: Vec<_> = guard_children.into_values().collect();
    for step in &steps {
        if let Action::Cleanup(cleanup) = &step.action
            && let Some(job) = cleanup.objects.last()
        {
            let api_version = text(&job["apiVersion"]).to_owned();
            jobs.insert(step.name.clone(), Wait::Ready { id: ObjectId::of(job), api_version, digest: None });
        }
    }
    for step in &steps {
        match &step.action {
            Action::Prune(stages) => children.push(retired_child(emitter, step, stages, &jobs)),
            Action::Cleanup(cleanup) => {
                let mut child = Child::new(step.name.clone(), Some(step.component));
                child.add_gate(emitter, &gate_of(step, &jobs));
                child.objects.extend(cleanup.objects.iter().cloned());
                children.push(child);
            }
            Action::Guard(_) => {}
        }
    }
    children.into_iter().map(|child| Child { is_of_a_removal: true, ..child }).collect()
}

/// Returns the name of the Application that holds a component's guard Jobs.
pub fn guards_name(component: &ComponentName) -> String {
    format!("{component}-removal")
}

fn gate_of(step: &Step, jobs: &BTreeMap<String, Wait>) -> Gate {
    let mut waits = Vec::new();
    for earlier in &step.after {
        waits.push(match earlier {
            Prerequisite::Applied(stage) => Wait::Applied(stage.clone()),
            Prerequisite::Pruned(name) => Wait::Emptied(name.clone()),
            Prerequisite::Completed(name) => jobs[name].clone(),
        });
    }
    Gate { name: step.name.clone(), wave: REMOVAL_GATE_WAVE, waits }
}

/// Returns the Application that prunes retired stages. `jobs` maps each guard step to the wait for its Job.
fn retired_child(emitter: &Emitter, step: &Step, stages: &[&StageSummary], jobs: &BTreeMap<String, Wait>) -> Child {
    let mut child = Child::new(step.name.clone(), Some(step.component));
    child.is_retired = true;
    // Use a path that a revert deletes. Otherwise a sync still retrying without the chart would prune its objects.
    if stages.iter().any(|stage| stage.linked) {
        child.folder = format!("removed/{}", step.name);
    }
    if stages.iter().any(|stage| stage.handed_over) {
        child.is_inert = true;
        return child;
    }
    if stages.iter().any(|stage| stage.orphaned) {
        child.on_delete = OnDelete::Orphan;
    }
    child.add_gate(emitter, &gate_of(step, jobs));
    if removal::has_operator_and_resources(stages)
        && let Some(job) = jobs.get(&removal::last_guard_name(step.component))
    {
        let name = format!("{}.operator", step.name);
        child.add_gate(emitter, &Gate { name, wave: WAVE_BEFORE_OPERATOR, waits: vec![job.clone()] });
    }
    child.objects.push(gates::marker(emitter, &step.name, EMPTIED_WAVE, Some(REMOVED)));
    child
}
