//! Gives each object its stage and its policy.

use super::decision::Decision;
use super::member::{Kept, Member};
use super::operators::Operators;
use super::stage::{Content, Contents, Planned, Policy, StageId};
use super::usage;
use crate::compile::load::project::Project;
use crate::compile::stack::Component;
use crate::inventory::{Role, TASK_NAME};
use crate::kubernetes::GroupKind;
use crate::kubernetes::apis::{self, CRD};
use crate::language::KindStage;

pub fn assign_stages(
    project: &Project,
    operators: &Operators,
    member: Member,
    contents: &mut Contents,
    decisions: &mut Vec<Decision>,
) {
    let component = member.component;
    for block in member.blocks() {
        contents.insert(StageId::of(&component.name, block.role), Content::Block(block.clone()));
    }
    let has_block = !member.blocks().is_empty();
    let rules = Rules { project, operators, component, has_block, has_workloads: has_block || member.has_workloads() };
    for kept in member.objects {
        let mut stage = rules.stage_of(&kept);
        let is_resource = stage.role == Role::Resources && apis::is_custom(&kept.object.id.kind);
        if is_resource && component.spec.resources == Some(false) {
            decisions.push(Decision::dropped(&component.name, &kept.object.id, "`resources: false`"));
            continue;
        }
        // A block is a stage to itself.
        if let Some(Content::Block(_)) = contents.get(&stage) {
            stage.step += 1;
        }
        let policy = rules.policy_of(&kept);
        if let Content::Objects(objects) = contents.entry(stage).or_insert(Content::Objects(Vec::new())) {
            objects.push(Planned { object: kept.object, policy });
        }
    }
}

/// What decides the stages and policies of one component.
struct Rules<'a> {
    project: &'a Project,
    operators: &'a Operators,
    component: &'a Component,
    has_block: bool,
    has_workloads: bool,
}

impl Rules<'_> {
    fn stage_of(&self, kept: &Kept) -> StageId {
        let stage = |role, step| StageId { step, ..StageId::of(&self.component.name, role) };
        let object = &kept.object;
        let is_custom = apis::is_custom(&object.id.kind);
        if object.id.is(CRD) {
            return stage(Role::Crds, 0);
        }
        if let Some(step) = kept.setup_step {
            return stage(Role::Setup, step);
        }
        if is_custom && !self.workloads_need(&object.id.kind) {
            return stage(Role::Resources, 0);
        }
        if !self.has_block {
            return stage(Role::Operator, 0);
        }
        // What a block may mount goes before it, and what may need it goes after.
        if is_custom || usage::is_configuration(object) {
            return stage(Role::Setup, 0);
        }
        // A Job makes Argo CD wait for all beside it, and a resource may never become ready.
        stage(Role::Resources, if object.is_task() { 1 } else { 0 })
    }

    /// Whether the component's workloads need resources of this kind in order to start.
    fn workloads_need(&self, kind: &GroupKind) -> bool {
        if !self.has_workloads {
            return false;
        }
        match self.project.kind_facts(kind).map(|facts| facts.stage).unwrap_or_default() {
            KindStage::Resources => false,
            KindStage::WithWorkload => !self.operators.serves(&self.component.name, kind),
            KindStage::WithOperator => true,
        }
    }

    fn policy_of(&self, kept: &Kept) -> Policy {
        let object = &kept.object;
        let kind = &object.id.kind;
        let is_listed_under_retain = self.component.spec.retain.iter().any(|pattern| object.id.matches(pattern));
        if object.is_task() && object.annotation(TASK_NAME).is_some() {
            Policy::Task
        } else if is_listed_under_retain || object.id.is(CRD) || apis::holds_data(kind) {
            Policy::Retained
        } else if self.operators.is_exclusive(kind) {
            Policy::Exclusive
        } else if kept.is_marked_keep && !self.operators.must_finalize(kind) {
            Policy::Retained
        } else {
            Policy::Managed
        }
    }
}
