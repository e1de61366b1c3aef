//! The order in which a teardown deletes Applications or Kustomizations.

use std::collections::BTreeSet;

use crate::language::ComponentName;
use crate::store::{Inventory, Role, StageRecord, StageSummary};

/// A live Application or Kustomization below the root.
pub struct Child {
    /// The object's name, which starts with the cluster's name.
    pub name: String,
    pub component: Option<ComponentName>,
    /// The stages that it deploys. Empty if the inventory does not list it.
    pub stages: Vec<StageSummary>,
}

impl Child {
    pub fn new(inventory: &Inventory, name: &str, component: Option<ComponentName>) -> Self {
        let all = inventory.stages.iter().filter_map(StageRecord::summary).chain(inventory.retired.iter().cloned());
        let stages = all.filter(|stage| format!("{}-{}", inventory.cluster, stage.deployed_by) == name).collect();
        Self { name: name.to_owned(), component, stages }
    }

    /// Whether deleting this child may delete an operator, or an object that an operator needs.
    pub fn may_have_operator(&self) -> bool {
        self.stages.iter().any(|stage| (Role::Setup..=Role::Guard).contains(&stage.role))
    }

    /// Within a component, the highest rank is deleted first. A child that is not in the inventory ranks highest.
    fn rank(&self) -> (Role, usize, &str) {
        let role = self.stages.iter().map(|stage| stage.role).min().unwrap_or(Role::Ready);
        // Among children with the same role, the later stage has the longer or alphabetically later name.
        (role, self.name.len(), &self.name)
    }
}

/// Groups the children into rounds that are deleted together. A component is deleted after the components
/// that depend on it, and its own stages are deleted in reverse order.
pub fn rounds(inventory: &Inventory, children: Vec<Child>) -> Vec<Vec<Child>> {
    let (mut left, without_component): (Vec<_>, Vec<_>) =
        children.into_iter().partition(|child| child.component.is_some());
    let mut rounds = Vec::new();
    while !left.is_empty() {
        let records = left.iter().filter_map(|child| inventory.component(child.component.as_ref()?));
        let needed: BTreeSet<_> = records.flat_map(|record| &record.needs).collect();
        let is_last_of_its_component = |child: &&Child| {
            left.iter().all(|other| other.component != child.component || other.rank() <= child.rank())
        };
        let candidates: Vec<_> = left.iter().filter(is_last_of_its_component).collect();
        let mut due = candidates.clone();
        due.retain(|child| !child.component.as_ref().is_some_and(|name| needed.contains(name)));
        if due.is_empty() {
            // The remaining components depend on each other, so delete resources before operators.
            due.extend(candidates.into_iter().max_by_key(|child| child.rank()));
        }
        let names: Vec<_> = due.iter().map(|child| child.name.clone()).collect();
        rounds.push(left.extract_if(.., |child| names.contains(&child.name)).collect());
    }
    if !without_component.is_empty() {
        rounds.push(without_component);
    }
    rounds
}
