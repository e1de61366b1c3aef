//! Carries removed components, and stages that are no longer in the plan, over from the previous inventory.
//!
//! Deleting an Application or Kustomization would delete its objects in an unsafe order. So it stays as a retired
//! stage, and an ordinary sync prunes its objects. `--tidy` drops it in a later commit.

use super::record::guarded_keys;
use crate::compile::plan::Plan;
use crate::kubernetes::apis;
use crate::language::Target;
use crate::store::{ComponentRecord, Inventory, Role, StageRecord, StageSummary};

/// Fills in `removed`, `retired` and `obsolete`. `--tidy` drops only what an earlier commit removed, not this commit.
pub fn carry_over(inventory: &mut Inventory, previous: &Inventory, is_tidying: bool) {
    let mut components = Vec::from_iter(&previous.components);
    let mut stages = Vec::new();
    let forgets = is_tidying && !(previous.removed.is_empty() && previous.retired.is_empty());
    inventory.tidied = previous.tidied + u32::from(forgets);
    if !is_tidying {
        components.extend(&previous.removed);
        stages.extend(previous.retired.iter().cloned());
    }
    for mut stage in previous.stages.iter().filter_map(StageRecord::summary) {
        let stays = inventory.components.contains_key(&stage.component);
        stage.handed_over = stays && previous.legacy.has_old_stages && inventory.target == Target::ArgoCd;
        stages.push(stage);
    }
    for (name, record) in components {
        if !inventory.components.contains_key(name) {
            let mut record = record.clone();
            // The component is no longer in the recipes, so users could not unset its `suspend`.
            record.settings.shift_remove("suspend");
            if inventory.components.values().any(|live| takes_over(live, &record)) {
                record.cleanup.clear();
            }
            inventory.removed.insert(name.clone(), record);
        }
    }
    stages.retain(|stage| must_retire(inventory, stage));
    for stage in &mut stages {
        // An early `--tidy` must not delete objects that a guard still protects.
        stage.orphaned |= inventory.removed.get(&stage.component).is_some_and(|each| !each.guarded_kinds.is_empty());
    }
    stages.sort_by(|a, b| (&a.component, a.role).cmp(&(&b.component, b.role)));
    inventory.retired = stages;
    if !is_tidying || previous.is_outdated() {
        let known = previous.obsolete.iter().filter(|each| inventory.component(&each.component).is_some());
        inventory.obsolete = known.cloned().collect();
    }
}

/// Whether a live component runs the same release or serves the same CRDs. A clean-up hook would then destroy its state.
fn takes_over(live: &ComponentRecord, removed: &ComponentRecord) -> bool {
    let release =
        |record: &ComponentRecord| record.chart.as_ref().map(|chart| (record.namespace.clone(), chart.release.clone()));
    // A chart of only CRDs has neither.
    let is_operator = !live.guarded_kinds.is_empty() || !live.cleanup.is_empty();
    (release(live).is_some() && release(live) == release(removed))
        || (is_operator && !live.crds.is_disjoint(&removed.crds))
}

fn must_retire(inventory: &Inventory, stage: &StageSummary) -> bool {
    let is_in_use = inventory.stages.iter().any(|live| live.deployed_by() == stage.deployed_by);
    // Flux orphans CRDs when their Kustomization is deleted. Emptying it instead would prune linked upstream CRDs.
    let is_harmless = stage.role == Role::Ready || (inventory.target == Target::Flux && stage.role == Role::Crds);
    !is_in_use && !is_harmless && inventory.component(&stage.component).is_some()
}

/// Makes guards count a resource that is still in the plan like a user's, because no removal step will delete it.
pub fn drop_resources_still_planned(inventory: &mut Inventory, plan: &Plan) {
    if inventory.retired.is_empty() {
        return;
    }
    let records = inventory.components.values().chain(inventory.removed.values());
    let guarded_kinds: Vec<_> = records.flat_map(|record| &record.guarded_kinds).collect();
    let custom = plan.objects().map(|(_, planned)| planned).filter(|planned| apis::is_custom(&planned.object.id.kind));
    let staying = guarded_keys(custom, &guarded_kinds);
    for record in inventory.removed.values_mut() {
        record.own_resources.retain(|resource| !staying.contains(resource));
    }
    for stage in &mut inventory.retired {
        stage.resources.retain(|resource| !staying.contains(resource));
    }
}
