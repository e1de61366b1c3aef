//! Sorts a stack's objects into stages and orders them, giving a [`Plan`].
//! Both emitters translate this one plan; neither decides an order or a policy.

pub mod admission;
pub mod decision;
mod edges;
mod graph;
mod guards;
mod hook_table;
mod hooks;
mod member;
mod missing_api;
mod namespaces;
pub mod operators;
mod owners;
pub mod show;
pub mod stage;
mod staging;
mod usage;

use super::load::project::Project;
use super::stack::Stack;
use super::transform::Expanded;
use crate::base::diagnostic::{Report, Result};
use decision::Decision;
use operators::Operators;
use stage::{Contents, Planned, Stage};

pub struct Plan {
    /// In wave order.
    pub stages: Vec<Stage>,
    pub operators: Operators,
    /// Every hook, and every other object that is not written as it came.
    pub decisions: Vec<Decision>,
}

impl Plan {
    pub fn objects(&self) -> impl Iterator<Item = (&Stage, &Planned)> {
        self.stages.iter().flat_map(|stage| stage.objects().iter().map(move |planned| (stage, planned)))
    }
}

pub fn plan(project: &Project, stack: &Stack, expanded: &[Expanded], report: &mut Report) -> Result<Plan> {
    let mut decisions = Vec::new();
    let mut members: Vec<_> = expanded.iter().map(|each| hooks::replace_hooks(each, &mut decisions, report)).collect();
    let declared_namespaces = namespaces::take_declared(&mut members);
    owners::drop_copies(&mut members, &mut decisions, report);
    let operators = Operators::find(&members);
    operators.refuse_misspelt_kinds(stack, report);

    let mut contents = Contents::new();
    for member in members {
        staging::assign_stages(project, &operators, member, &mut contents, &mut decisions);
    }
    guards::add_guards(stack, &operators, &mut contents, report);
    namespaces::add_stage(project, stack, declared_namespaces, &mut contents, &mut decisions, report);

    missing_api::refuse_missing_apis(project, stack, &operators, &contents, report);
    report.checkpoint()?;
    let stages = edges::infer(stack, &operators, &contents).into_stages(stack, contents)?;
    decisions.sort_by(|a, b| a.component.cmp(&b.component));
    Ok(Plan { stages, operators, decisions })
}
