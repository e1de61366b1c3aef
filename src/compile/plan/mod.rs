//! Phase 4: sorts a stack's objects into stages and orders them, giving a [`Plan`].
//! Both emitters translate this one plan; neither decides an order or a policy.

pub mod admission;
pub mod edges;
pub mod graph;
pub mod hooks;
pub mod namespaces;
pub mod operators;
pub mod owners;
pub mod show;
pub mod stage;
pub mod usage;

use std::collections::BTreeMap;

use serde::Serialize;

use super::expand::Expanded;
use super::load::project::Project;
use super::resolve::Stack;
use crate::base::diagnostic::{Report, Result};
use crate::inventory::{Role, TASK_NAME};
use crate::kubernetes::apis::{self, CRD};
use crate::kubernetes::{Object, ObjectId};
use crate::language::{ComponentName, KindStage};
use hooks::{Kept, Timing};
use operators::Operators;
use stage::{Content, Planned, Policy, Stage, StageId};

pub struct Plan {
    /// In wave order.
    pub stages: Vec<Stage>,
    pub operators: Operators,
    /// Every hook, and every other object that is not written as it came.
    pub fates: Vec<Fate>,
}

/// What became of an object, and why.
#[derive(Serialize)]
pub struct Fate {
    pub component: ComponentName,
    pub object: ObjectId,
    /// Its Helm events, if it was a hook.
    pub hook: Option<String>,
    pub outcome: Outcome,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// Written as an ordinary object.
    Kept,
    /// Written as a Job that runs once for each spec.
    Run,
    Dropped,
    /// Left in a linked chart.
    Tolerated,
}

impl Plan {
    pub fn objects(&self) -> impl Iterator<Item = (&Stage, &Planned)> {
        self.stages.iter().flat_map(|stage| stage.objects().iter().map(move |planned| (stage, planned)))
    }
}

pub fn plan(project: &Project, stack: &Stack, expanded: &[Expanded], report: &mut Report) -> Result<Plan> {
    let mut fates = Vec::new();
    let mut kept: Vec<Vec<Kept>> = expanded.iter().map(|each| hooks::sort_out(each, &mut fates, report)).collect();
    let declared = namespaces::take(expanded, &mut kept);
    owners::settle(expanded, &mut kept, &mut fates, report);
    let operators = Operators::of(expanded, &kept);
    operators.refuse_misspelt_kinds(stack, report);

    let mut stages = BTreeMap::new();
    for (each, objects) in expanded.iter().zip(kept) {
        stage_component(project, &operators, each, objects, &mut stages, &mut fates);
    }
    for (component, policies) in operators.guards(stack, &stages, report) {
        stages.insert(StageId::of(&component, Role::Guard), Content::Objects(policies));
    }
    let namespaces = namespaces::stage(project, stack, declared, &stages, &mut fates, report);
    if !namespaces.is_empty() {
        stages.insert(StageId::NAMESPACES, Content::Objects(namespaces));
    }
    let graph = edges::infer(project, stack, &operators, &stages, report);
    report.checkpoint()?;
    fates.sort_by(|a, b| a.component.cmp(&b.component));
    Ok(Plan { stages: graph.into_stages(stack, stages)?, operators, fates })
}

fn stage_component(
    project: &Project,
    operators: &Operators,
    expanded: &Expanded,
    objects: Vec<Kept>,
    stages: &mut BTreeMap<StageId, Content>,
    fates: &mut Vec<Fate>,
) {
    let component = expanded.component;
    let id = |role| StageId::of(&component.name, role);
    if let Some(link) = &expanded.link {
        if let Some(folders) = &link.crd_folders {
            stages.insert(id(Role::Crds), Content::CrdFolders(folders.clone()));
        }
        let role = if link.contract.workloads || link.crd_folders.is_some() { Role::Operator } else { Role::Crds };
        stages.insert(id(role), Content::Chart(Box::new(link.clone())));
    }
    let is_linked = expanded.link.is_some();
    let has_workloads = is_linked || objects.iter().any(|each| each.object.pod_spec().is_some());
    for Kept { object, timing, is_marked_keep } in objects {
        let kind = &object.id.kind;
        let is_custom = apis::is_custom(kind);
        let starts_workloads = has_workloads
            && match project.kind_facts(kind).map(|facts| facts.stage).unwrap_or_default() {
                KindStage::Resources => false,
                KindStage::WithWorkload => !operators.servers(kind).any(|server| *server == component.name),
                KindStage::WithOperator => true,
            };
        let mut stage = match timing {
            _ if object.id.is(CRD) => id(Role::Crds),
            Timing::Before(step) => StageId { step, ..id(Role::Setup) },
            _ if is_custom && !starts_workloads => id(Role::Resources),
            // A linked chart is a stage to itself: what it may mount goes before it, and what may need it after.
            _ if is_linked && (is_custom || usage::is_configuration(&object)) => id(Role::Setup),
            // A Job makes Argo CD wait for all beside it, and a resource may never become ready.
            _ if is_linked => StageId { step: usize::from(object.is_task()), ..id(Role::Resources) },
            _ => id(Role::Operator),
        };
        if is_custom && stage.role == Role::Resources && component.spec.resources == Some(false) {
            fates.push(Fate::dropped(&component.name, &object.id, "`resources: false`"));
            continue;
        }
        if !matches!(stages.get(&stage), None | Some(Content::Objects(_))) {
            stage.step += 1;
        }
        let is_retained = component.spec.retain.iter().any(|pattern| object.id.matches(pattern));
        let policy = policy(operators, &object, is_retained, is_marked_keep);
        if let Content::Objects(all) = stages.entry(stage).or_insert(Content::Objects(Vec::new())) {
            all.push(Planned { object, policy });
        }
    }
}

fn policy(operators: &Operators, object: &Object, is_retained: bool, is_marked_keep: bool) -> Policy {
    let kind = &object.id.kind;
    if object.is_task() && object.annotation(TASK_NAME).is_some() {
        Policy::Task
    } else if is_retained || object.id.is(CRD) || apis::HOLD_DATA.contains(&kind.as_str()) {
        Policy::Retained
    } else if operators.is_exclusive(kind) {
        Policy::Exclusive
    } else if is_marked_keep && !operators.must_finalize(kind) {
        Policy::Retained
    } else {
        Policy::Managed
    }
}

impl Fate {
    fn dropped(component: &ComponentName, object: &ObjectId, reason: impl Into<String>) -> Self {
        Self {
            component: component.clone(),
            object: object.clone(),
            hook: None,
            outcome: Outcome::Dropped,
            reason: reason.into(),
        }
    }
}
