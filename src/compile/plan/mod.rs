//! Sorts a cluster's objects into stages and orders them, giving a [`Plan`].
//! The Argo CD and Flux emitters both translate this plan; neither decides an order or a policy.

mod brought_kinds;
pub mod cleanup;
pub mod decision;
mod edges;
mod exclusions;
mod graph;
mod hook_table;
mod hooks;
mod ignored;
pub mod inputs;
mod jobs;
pub mod lookup;
mod member;
mod mentions;
mod missing_api;
pub mod namespaces;
pub mod operators;
mod orphans;
mod owners;
mod pod_webhooks;
pub mod retries;
pub mod roles;
mod servers;
pub mod show;
pub mod stage;
mod staging;
pub mod usage;
mod waits;
mod weights;

use std::collections::{BTreeMap, BTreeSet};

use super::load::project::Project;
use super::stack::Stack;
use super::transform::Expanded;
use crate::base::diagnostic::{Report, Result};
use crate::kubernetes::Object;
use crate::language::{ComponentName, Target};
use crate::store::Role;
use brought_kinds::BroughtKinds;
use cleanup::Cleanup;
use decision::Decision;
use edges::Rules;
use operators::Operators;
use servers::Index;
use stage::{Content, Contents, Planned, Stage, StageId, move_objects};
use waits::Waiting;

pub struct Plan {
    pub target: Target,
    /// In wave order.
    pub stages: Vec<Stage>,
    pub operators: Operators,
    /// What was done with each hook, Job and dropped object.
    pub decisions: Vec<Decision>,
    /// The Jobs to run when each component is removed.
    pub cleanup: BTreeMap<ComponentName, Vec<Cleanup>>,
    /// The APIs that resources need and nothing provides. Each is an error.
    pub missing_apis: BTreeSet<String>,
}

impl Plan {
    /// Whether any stage depends on `stage`. A `guard` stage does not count, because it needs no running workload.
    pub fn is_followed(&self, stage: &StageId) -> bool {
        self.stages.iter().any(|later| later.id.role != Role::Guard && later.after.contains_key(stage))
    }

    /// Returns the objects that a component's removal creates.
    pub fn cleanup_objects(&self, component: &ComponentName) -> impl Iterator<Item = &Object> {
        self.cleanup.get(component).into_iter().flatten().flat_map(|cleanup| &cleanup.objects)
    }

    pub fn objects(&self) -> impl Iterator<Item = (&Stage, &Planned)> {
        self.stages.iter().flat_map(|stage| stage.objects().iter().map(move |planned| (stage, planned)))
    }
}

/// Fails only if the stages cannot be ordered. Other errors go into `report`, so that later phases can add theirs.
pub fn plan(
    project: &Project,
    target: Target,
    stack: &Stack,
    expanded: &[Expanded],
    report: &mut Report,
) -> Result<Plan> {
    let mut decisions = Vec::new();
    let awaited_jobs = jobs::awaited_jobs(expanded);
    let mut members: Vec<_> =
        expanded.iter().map(|each| hooks::replace_hooks(each, &awaited_jobs, &mut decisions, report)).collect();
    let cleanup = members.iter().map(|member| (member.component.name.clone(), member.cleanup.clone())).collect();
    let declared_namespaces = namespaces::take_declared(&mut members);
    owners::drop_copies(&mut members, &mut decisions, report);
    let operators = Operators::find(&members);
    operators.refuse_misspelt_kinds(stack, report);

    let mut contents = Contents::new();
    for member in members {
        staging::assign_stages(project, &operators, member, &mut contents, &mut decisions);
    }
    inputs::move_what_finalizers_need(&operators, &mut contents);
    inputs::move_what_webhooks_read(&operators, &mut contents);
    exclusions::add_policies(stack, &operators, &mut contents, report);
    namespaces::add_stage(stack, target, declared_namespaces, &mut contents, &mut decisions, report);

    for content in contents.values_mut() {
        // The objects that aicr adds need the cluster's labels too.
        if let Content::Objects(objects) = content {
            for planned in objects {
                planned.object.add_labels(&stack.settings.labels);
            }
        }
    }
    let brought = BroughtKinds::find(project, stack, &operators, &contents);
    let missing_apis = missing_api::refuse_missing_apis(project, stack, (&operators, &brought), &contents, report);
    let mut stages = order(project, target, stack, (&operators, &brought), contents)?;
    retries::retry_awaited_jobs(stack, &mut stages, &mut decisions);
    ignored::find(project, expanded, &mut stages, report);
    decisions.sort_by(|a, b| a.component.cmp(&b.component));
    Ok(Plan { target, stages, operators, decisions, cleanup, missing_apis })
}

/// Returns each component as one stage, with no order. That is enough for the checks, when no real plan can be made.
pub fn unordered(target: Target, expanded: &[Expanded], report: &mut Report) -> Plan {
    let (mut stages, mut decisions) = (Vec::new(), Vec::new());
    for each in expanded {
        let member = hooks::replace_hooks(each, &Default::default(), &mut decisions, report);
        let objects = member
            .objects
            .into_iter()
            .map(|kept| Planned { job_policy: kept.job_policy, ..Planned::new(kept.object, stage::Policy::Managed) });
        let (id, content) = (StageId::of(&each.component.name, Role::Operator), Content::Objects(objects.collect()));
        let (after, waits, ignored) = Default::default();
        stages.push(Stage { id, wave: 0, after, waits, is_orphaned: false, ignored, content });
    }
    let (operators, cleanup, missing_apis) = Default::default();
    Plan { target, stages, operators, decisions, cleanup, missing_apis }
}

/// Returns the stages with their dependencies and waits, earliest first.
fn order(
    project: &Project,
    target: Target,
    stack: &Stack,
    (operators, brought): (&Operators, &BroughtKinds),
    mut contents: Contents,
) -> Result<Vec<Stage>> {
    let (index, inferred) = loop {
        while brought.move_after_bringers(&mut contents) {}
        let index = Index::new(&contents);
        let inferred = Rules { project, stack, operators, brought, contents: &contents, index: &index }.infer();
        if let Some((stage, kind)) = inferred.misplaced() {
            let resources = StageId { role: Role::Resources, step: 0, ..stage.clone() };
            move_objects(&mut contents, resources, |id, object| id == stage && object.id.kind == *kind);
            continue;
        }
        if target == Target::ArgoCd && inputs::move_pvcs_out_of_gated_stages(&inferred.graph, &mut contents) {
            continue;
        }
        break (index, inferred);
    };
    let graph = &inferred.graph;
    for ready in graph.followers().filter(|id| id.role == Role::Ready) {
        contents.insert(ready.clone(), Content::Objects(Vec::new()));
    }
    let waves = graph.waves(stack, &contents)?;
    let mut granted = Waiting { operators, contents: &contents, index: &index, graph }.grant(inferred.waits);
    let orphaned = orphans::orphaned_stages(target, operators, graph, &contents);

    let mut stages = Vec::new();
    for (id, content) in contents {
        let waits = granted.remove(&id).unwrap_or_default();
        let (wave, after, is_orphaned) = (waves[&id], graph.edges_of(&id), orphaned.contains(&id));
        stages.push(Stage { id, wave, after, waits, is_orphaned, ignored: Vec::new(), content });
    }
    stages.sort_by_key(|stage| stage.wave);
    Ok(stages)
}

#[cfg(test)]
mod properties;
