//! `diff --live`: compares a cluster's output with the live cluster by server-side dry run. Changes nothing.

mod dry_run;
mod helm_release;
mod invalid_resources;
mod own_objects;

use std::collections::BTreeSet;

use crate::base::diagnostic::{Report, Result};
use crate::compile::BuildOptions;
use crate::compile::emit::Emitted;
use crate::compile::emit::manifest::Manifest;
use crate::compile::emit::stored::{StoredObject, stored_objects};
use crate::host::kubernetes::ApiClient;
use crate::host::workspace::Workspace;
use crate::language::Delivery;
use crate::publish::one_cluster::{OneCluster, compile_one};
use crate::review::allowed::allowed_fields;
use crate::review::live::{LiveAction, LiveChange, LiveDiff};
use crate::store::baseline::Baseline;
use crate::store::{ComponentRecord, Inventory, Role, StageRecord, file_name};
use dry_run::{Desired, DryRunner};

/// Compiles the one cluster in `options`, and dry-runs its objects against `api`.
pub fn diff_live(
    workspace: &Workspace,
    options: &BuildOptions,
    api: &ApiClient,
    report: &mut Report,
) -> Result<LiveDiff> {
    let host = workspace.host(options.chart_dir.as_deref());
    let project = workspace.load_with(&host, report)?;
    let OneCluster { trace, emitted, followed } = compile_one(&host, &project, options, report)?;
    let target = emitted.inventory.target;
    let inventory = &emitted.inventory;

    let desired = desired_objects(&emitted);
    let runner = DryRunner::new(api, target, &desired)?;
    let mut objects = Vec::new();
    for (desired, live) in &runner.objects {
        objects.extend(runner.change(desired, live.as_ref())?);
    }
    objects.extend(pruned(api, &Baseline::new(&host, &followed, target), inventory, &desired)?);
    let mut left_out = helm_release::left_out(api, &trace, inventory)?;
    left_out.retain(|each| objects.iter().all(|other| other.object != each.object));
    objects.extend(left_out);
    objects.extend(own_objects::refused(api, &emitted)?);
    let linked = inventory.components.iter().filter(|(_, record)| is_linked(record));
    Ok(LiveDiff {
        unfit: invalid_resources::resources(api, &runner)?,
        unseen: linked.map(|(name, _)| name.clone()).collect(),
        cluster: inventory.cluster.clone(),
        target,
        objects,
    })
}

fn is_linked(record: &ComponentRecord) -> bool {
    record.chart.as_ref().is_some_and(|chart| chart.delivery == Delivery::Linked)
}

/// Whether a stage holds the component's objects. Linked chart and guard stages only configure the controller.
fn has_own_objects(stage: &StageRecord) -> bool {
    stage.values.is_none() && stage.role != Role::Guard
}

fn desired_objects(emitted: &Emitted) -> Vec<Desired<'_>> {
    let mut desired = Vec::new();
    for record in emitted.inventory.stages.iter().filter(|stage| has_own_objects(stage)) {
        let Some(stage) = emitted.staged.stages.iter().find(|stage| stage.id.to_string() == record.name) else {
            continue;
        };
        let mut manifests = Vec::from_iter(emitted.manifests_in(&record.name));
        manifests.sort_by_cached_key(|manifest| file_name(&manifest.object.id));
        for Manifest { object, policy, .. } in manifests {
            let rules = stage.ignored.iter().filter(|rule| rule.selects(&object.id));
            let mut ignored_paths: Vec<_> = rules.flat_map(|rule| &rule.paths).map(String::as_str).collect();
            if policy.job_name.is_some() && !policy.is_replaced {
                ignored_paths.push("/spec");
            }
            let allowed = allowed_fields(&emitted.inventory, record, &object.id, policy);
            desired.push(Desired { stage: &record.name, object, policy, ignored_paths, allowed });
        }
    }
    desired
}

/// Returns the live objects that the deployed output has and that the new output would prune.
fn pruned(api: &ApiClient, followed: &Baseline, inventory: &Inventory, desired: &[Desired]) -> Result<Vec<LiveChange>> {
    let mut changes = Vec::new();
    let Some(stored) = followed.find(inventory.cluster.as_str(), None)? else { return Ok(changes) };
    let before = stored.inventory()?;
    let staying: BTreeSet<_> = desired.iter().map(|each| &each.object.id).collect();
    for stage in before.stages.iter().filter(|stage| has_own_objects(stage)) {
        let is_unchanged = inventory.stage(&stage.name).is_some_and(|new| new.digest == stage.digest);
        let now = stage.component.as_ref().and_then(|name| inventory.components.get(name));
        if is_unchanged || now.is_some_and(is_linked) {
            continue;
        }
        for (object, policy) in stored_objects(stored.place, &before, stage)?.values().filter_map(StoredObject::parse) {
            let is_pruned = !staying.contains(&object.id) && !policy.is_retained && !policy.is_hook;
            if is_pruned && api.get(&object.api_version, &object.id)?.is_some() {
                changes.push(LiveChange::new(&stage.name, &object, LiveAction::Removed));
            }
        }
    }
    Ok(changes)
}
