//! What earlier output hands on: removed components, and stages that are gone from the plan.
//!
//! Deleting an Application or Kustomization would delete its objects in no safe order, so it stays, and
//! is emptied by an ordinary sync. `--tidy` forgets it in a later commit.

use std::collections::{BTreeMap, BTreeSet};

use super::waiter::{Condition, Waiting};
use crate::inventory::{ComponentRecord, Inventory, Role, StageOutline, StageRecord};
use crate::language::{ComponentName, Target};

/// Fills in `removed` and `retired`. Tidying forgets only what an earlier commit took away, never what this one does.
pub fn carry_over(inventory: &mut Inventory, previous: &Inventory, is_tidying: bool) {
    let mut components = Vec::from_iter(&previous.components);
    let mut stages = Vec::new();
    let forgets = is_tidying && !(previous.removed.is_empty() && previous.retired.is_empty());
    inventory.tidied = previous.tidied + u32::from(forgets);
    if !is_tidying {
        components.extend(&previous.removed);
        stages.extend(previous.retired.iter().cloned());
    }
    for mut stage in previous.stages.iter().filter_map(StageRecord::outline) {
        let stays = inventory.components.contains_key(&stage.component);
        stage.handed_over = stays && previous.is_format_1() && inventory.target == Target::ArgoCd;
        stages.push(stage);
    }
    for (name, record) in components {
        if !inventory.components.contains_key(name) {
            let mut record = record.clone();
            // Once it is out of the recipes, nothing could end a suspension of its own.
            record.settings.shift_remove("suspend");
            inventory.removed.insert(name.clone(), record);
        }
    }
    stages.retain(|stage| must_retire(inventory, stage));
    stages.sort_by(|a, b| (&a.component, a.role).cmp(&(&b.component, b.role)));
    inventory.retired = stages;
}

fn must_retire(inventory: &Inventory, stage: &StageOutline) -> bool {
    let is_in_use = inventory.stages.iter().any(|live| live.deployed_by() == stage.deployed_by);
    // Flux lets go of CRDs when their Kustomization is deleted, and would prune a publisher's if it were emptied.
    let is_harmless = stage.role == Role::Ready || (inventory.target == Target::Flux && stage.role == Role::Crds);
    !is_in_use && !is_harmless && inventory.component(&stage.component).is_some()
}

/// Components that go together, with their stages.
pub struct Leaving<'a> {
    pub components: &'a BTreeMap<ComponentName, ComponentRecord>,
    pub stages: &'a [StageOutline],
}

impl Leaving<'_> {
    /// The components that need one, and so go before it. Those that need each other cannot, and go together.
    pub fn dependants_of(&self, name: &ComponentName) -> Vec<&ComponentName> {
        let needed = self.needed_by(name);
        let all = self.components.iter();
        all.filter(|(other, record)| record.needs.contains(name) && !needed.contains(other))
            .map(|(other, _)| other)
            .collect()
    }

    fn needed_by<'n>(&'n self, name: &'n ComponentName) -> BTreeSet<&'n ComponentName> {
        let mut found = BTreeSet::new();
        let mut pending = vec![name];
        while let Some(next) = pending.pop() {
            for needed in self.components.get(next).into_iter().flat_map(|record| &record.needs) {
                if found.insert(needed) {
                    pending.push(needed);
                }
            }
        }
        found
    }

    /// Until users have no resource that needs a component's operator. The output's own do not count, nor
    /// what a resource of those kinds owns, since that owner is either ours or counted itself.
    pub fn users_resources(&self, name: &ComponentName) -> Waiting {
        let record = &self.components[name];
        Waiting {
            conditions: record.guarded_kinds.iter().map(Condition::unused).collect(),
            overlooked: record.own_resources.clone(),
            overlooked_owners: record.guarded_kinds.iter().map(|guarded| guarded.kind.kind().to_owned()).collect(),
        }
    }

    /// Until no resource needs a component's operator, but for those that cannot go before it: those of the
    /// stages for which `goes_with_it` holds, and those of the components that it needs.
    pub fn all_resources(&self, name: &ComponentName, goes_with_it: impl Fn(&StageOutline) -> bool) -> Waiting {
        let needed = self.needed_by(name);
        let is_later = |stage: &&StageOutline| {
            if stage.component == *name { goes_with_it(stage) } else { needed.contains(&stage.component) }
        };
        let later: BTreeSet<_> = self.stages.iter().filter(is_later).flat_map(|stage| &stage.resources).collect();
        let mut waiting = self.users_resources(name);
        waiting.overlooked.retain(|resource| later.contains(resource));
        if waiting.overlooked.is_empty() {
            waiting.overlooked_owners.clear();
        }
        waiting
    }
}
