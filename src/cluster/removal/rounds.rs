//! The order in which a teardown deletes Applications or Kustomizations.

use std::collections::BTreeSet;

use crate::language::ComponentName;
use crate::store::{Inventory, Role, StageOutline, StageRecord};

/// One of them that is on the cluster.
pub struct Child {
    /// With the cluster's name in front.
    pub name: String,
    pub component: Option<ComponentName>,
    /// Those that it deploys, as far as the inventory knows it.
    pub stages: Vec<StageOutline>,
}

impl Child {
    pub fn new(inventory: &Inventory, name: &str, component: Option<ComponentName>) -> Self {
        let all = inventory.stages.iter().filter_map(StageRecord::outline).chain(inventory.retired.iter().cloned());
        let stages = all.filter(|stage| format!("{}-{}", inventory.cluster, stage.deployed_by) == name).collect();
        Self { name: name.to_owned(), component, stages }
    }

    /// Whether an operator, or what it may need, goes with it.
    pub fn may_have_operator(&self) -> bool {
        self.stages.iter().any(|stage| (Role::Setup..=Role::Guard).contains(&stage.role))
    }

    /// The higher, the earlier it goes within its component. One that the inventory does not know goes first.
    fn rank(&self) -> (Role, usize, &str) {
        let role = self.stages.iter().map(|stage| stage.role).min().unwrap_or(Role::Ready);
        // Of one role, the later step has the longer or higher name.
        (role, self.name.len(), &self.name)
    }
}

/// A component goes after those that need it, and its own stages go in reverse. Those of one round go together.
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
            // Components that need each other: resources go before operators.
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
