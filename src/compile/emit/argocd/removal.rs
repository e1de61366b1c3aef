//! What holds up a removal under Argo CD.
//!
//! A removed component keeps its Application, whose folder has nothing but hooks. Argo CD then prunes the
//! waves in reverse, and waits for each to be gone. It does that by swapping the waves that still have
//! something to prune, so the last wave's objects go in the first wave, and the others later only for as
//! long as the last has anything left. A marker there, which is never pruned, sees to that.

use serde_json::Value;

use super::hooks::{self, Phase};
use super::packing::FIRST_WAVE;
use crate::compile::emit::retire::Leaving;
use crate::compile::emit::waiter::{Condition, Waiter, Waiting};
use crate::inventory::Role;
use crate::language::ComponentName;

fn roles_in(leaving: &Leaving, application: &str) -> Vec<Role> {
    leaving.stages.iter().filter(|stage| stage.deployed_by == application).map(|stage| stage.role).collect()
}

pub fn has_operator_and_resources(leaving: &Leaving, component: &ComponentName, application: &str) -> bool {
    let roles = roles_in(leaving, application);
    let is_guarded = !leaving.components[component].guarded_kinds.is_empty();
    is_guarded && roles.contains(&Role::Operator) && roles.iter().any(|role| *role > Role::Guard)
}

/// What must hold before anything of an Application is deleted.
pub fn before_removing(leaving: &Leaving, component: &ComponentName, application: &str) -> Waiting {
    let roles = roles_in(leaving, application);
    if roles.iter().all(|role| *role == Role::Crds) {
        return Waiting::default();
    }
    let mut waiting = if roles.iter().all(|role| *role > Role::Guard) {
        leaving.users_resources(component)
    } else {
        leaving.all_resources(component, |stage| stage.deployed_by == application || stage.role <= Role::Operator)
    };
    for dependant in leaving.dependants_of(component) {
        waiting.conditions.insert(Condition::Removed(hooks::presence(dependant, &leaving.components[dependant])));
    }
    waiting
}

/// The hooks of a removed component's Application.
pub fn hooks(
    leaving: &Leaving,
    component: &ComponentName,
    application: &str,
    waiter: &Waiter,
    seconds: u32,
) -> Vec<Value> {
    let waiting = before_removing(leaving, component, application);
    if waiting.conditions.is_empty() {
        return Vec::new();
    }
    let access = waiter.access(&waiting.conditions).into_iter();
    let mut objects: Vec<_> = access.map(|each| hooks::hook(each, Phase::BeforeSync(0))).collect();
    objects.push(hooks::attempt(waiter.job(&waiting), &waiter.name, Phase::BeforeSync(1), seconds));
    if has_operator_and_resources(leaving, component, application) {
        // What our resources owned may have finalizers too.
        let job = waiter.job(&leaving.all_resources(component, |stage| stage.role <= Role::Operator));
        objects.push(hooks::attempt(job, &format!("{}-last", waiter.name), Phase::During(FIRST_WAVE + 1), seconds));
    }
    objects
}
