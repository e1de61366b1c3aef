//! `diff --live`: what the API server says to a cluster's output, by dry run. Nothing is stored.

mod dry_run;
mod unfit;

use std::collections::BTreeSet;

use serde_json::Value;

use super::earlier::Finder;
use super::run::Run;
use super::workspace::{BuildOptions, Workspace, published_folder, targets_in_use};
use crate::base::diagnostic::{Report, Result};
use crate::base::yaml;
use crate::change::allowed::is_allowed;
use crate::change::baseline::{Baseline, Home};
use crate::change::history::Situation;
use crate::change::live::{LiveAction, LiveChange, LiveDiff};
use crate::change::stage_files::{self, parse_object};
use crate::compile::emit;
use crate::host::discovery::Discovery;
use crate::host::git::repository::Git;
use crate::host::kubernetes::ApiClient;
use crate::inventory::{ComponentRecord, INVENTORY_FILE, Inventory, Output, Role, StageRecord};
use crate::language::{Delivery, Target};
use dry_run::{Trial, Wanted};

/// Compiles the one cluster that `options` names, and asks the server that runs its stack.
pub fn diff_live(
    workspace: &Workspace,
    options: &BuildOptions,
    api: &ApiClient,
    report: &mut Report,
) -> Result<LiveDiff> {
    let host = workspace.host(options.chart_dir.as_deref());
    let project = workspace.load_with(&host, report)?;
    let git = Git::discover(&workspace.root)?;
    let (mut situation, mut followed) = (Situation::default(), Vec::new());
    if let Some(git) = &git {
        let finder = Finder::new(&host, git, &project);
        situation.committed = finder.as_of(git.head(), options)?;
        followed.extend(finder.in_commit(git.fetched_tip(&project.settings.branch))?);
        followed.extend(finder.in_commit(git.local_tip(&project.settings.branch))?);
    }
    followed.extend(situation.committed.iter().cloned().chain([Home::work_tree(&project.settings.out)]));
    let target = options.target.unwrap_or_else(|| targets_in_use(&host, &project, &followed)[0]);
    let run = Run::new(&host, &project, options, target, &situation);
    let (compiled, _) = run.compile(published_folder(&project, git.as_ref()), report)?;
    let output = &compiled.outputs[0];
    let inventory = Inventory::parse(INVENTORY_FILE, &output.files[INVENTORY_FILE].whole())?;

    let cluster = Discovery::of(api)?;
    let children = Vec::from_iter(inventory.stages.iter().map(|stage| child_of(output, target, stage)));
    let wanted = wanted_objects(&inventory, output, &children);
    let trial = Trial::new(&cluster, target, &wanted)?;
    let mut objects = trial.changes()?;
    objects.extend(pruned(&cluster, &Baseline::new(&host, &followed, target), &inventory, &wanted)?);
    let linked = inventory.components.iter().filter(|(_, record)| is_linked(record));
    Ok(LiveDiff {
        unfit: unfit::resources(&cluster, &trial)?,
        unseen: linked.map(|(name, _)| name.clone()).collect(),
        cluster: inventory.cluster.clone(),
        target,
        objects,
    })
}

fn is_linked(record: &ComponentRecord) -> bool {
    record.chart.as_ref().is_some_and(|chart| chart.delivery == Delivery::Linked)
}

/// The Application or Kustomization of a stage.
fn child_of(output: &Output, target: Target, stage: &StageRecord) -> Value {
    let ending = if target == Target::Flux { "stage.yaml" } else { "yaml" };
    let file = output.files.get(&format!("apps/{}.{ending}", stage.deployed_by()));
    file.and_then(|text| yaml::read_value("output", &text.whole()).ok()).unwrap_or_default()
}

/// The files of other stages only steer the controller.
fn has_own_objects(stage: &StageRecord) -> bool {
    stage.values.is_none() && stage.role != Role::Guard
}

fn wanted_objects<'a>(inventory: &'a Inventory, output: &Output, children: &'a [Value]) -> Vec<Wanted<'a>> {
    let mut wanted = Vec::new();
    for (stage, child) in inventory.stages.iter().zip(children).filter(|(stage, _)| has_own_objects(stage)) {
        for file in stage_files::compiled(output, stage).into_values() {
            let object = parse_object(&file.text);
            wanted.extend(object.map(|object| Wanted {
                stage: &stage.name,
                child,
                is_allowed_secrets: is_allowed(inventory, stage, &object),
                object,
                is_encrypted: file.is_encrypted,
            }));
        }
    }
    wanted
}

/// What the followed output has put on the cluster, and the new one lets go of.
fn pruned(
    cluster: &Discovery,
    followed: &Baseline,
    inventory: &Inventory,
    wanted: &[Wanted],
) -> Result<Vec<LiveChange>> {
    let mut changes = Vec::new();
    let Some(stored) = followed.find(inventory.cluster.as_str(), None)? else { return Ok(changes) };
    let before = stored.inventory()?;
    let staying: BTreeSet<_> = wanted.iter().map(|each| &each.object.id).collect();
    for stage in before.stages.iter().filter(|stage| has_own_objects(stage)) {
        let is_unchanged = inventory.stage(&stage.name).is_some_and(|new| new.digest == stage.digest);
        let now = stage.component.as_ref().and_then(|name| inventory.components.get(name));
        if is_unchanged || now.is_some_and(is_linked) {
            continue;
        }
        for file in stage_files::stored(stored.place, &inventory.cluster, stage)?.into_values() {
            let Some(object) = parse_object(&file.text).filter(|object| !staying.contains(&object.id)) else {
                continue;
            };
            if emit::is_pruned(inventory.target, &object) && cluster.get(&object.api_version, &object.id)?.is_some() {
                changes.push(LiveChange::new(&stage.name, &object, LiveAction::Removed));
            }
        }
    }
    Ok(changes)
}
