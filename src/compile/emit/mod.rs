//! Writes a plan as the files of one controller, giving an [`Output`] for each cluster.

mod application;
pub mod argocd;
pub mod emitter;
pub mod flux;
mod guard;
pub mod jobs;
mod obsolete;
mod order;
mod readiness;
mod record;
mod removal;
mod retire;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::load::project::Loaded;
use super::plan::Plan;
use super::stack::Stack;
use super::transform::Expanded;
use crate::base::diagnostic::{Report, Result};
use crate::base::memo::Memo;
use crate::inventory::{Files, INVENTORY_FILE, INVENTORY_FORMAT, Inventory, Output, Text};
use crate::kubernetes::Object;
use crate::language::{Cluster, Target};
use emitter::{EmitOptions, Emitter, Prepared, Staged};
use jobs::{JobNames, Previous};
use record::{component_record, stage_record};

pub fn prepare(target: Target, stack: Arc<Stack>, plan: Plan, expanded: &[Expanded]) -> Result<Prepared> {
    if target == Target::ArgoCd {
        argocd::policies::refuse_old_kubernetes(&stack)?;
        argocd::objects::refuse_excluded_kinds(&stack, &plan)?;
    }
    let mut components = BTreeMap::new();
    for each in expanded {
        components.insert(each.component.name.clone(), component_record(target, &stack, &plan, each));
    }
    let rereadings = expanded.iter().flat_map(|each| &each.rereadings).cloned().collect();
    Ok(Prepared { stack, plan, components, rereadings, staged: Memo::default() })
}

fn stage(options: &EmitOptions, prepared: &Prepared, names: &JobNames) -> Staged {
    let stages = jobs::renamed(&prepared.plan.stages, names);
    let records = stages.iter().map(|stage| (stage.id.clone(), stage_record(&prepared.plan, stage))).collect();
    let mut staged =
        Staged { stages, records, folders: BTreeMap::new(), digests: BTreeMap::new(), applications: Vec::new() };
    match options.target {
        Target::ArgoCd => argocd::stage(&prepared.plan, &mut staged),
        Target::Flux => flux::stage(&mut staged),
    }
    staged.digests = order::digests(&staged.stages, &staged.folders);
    staged
}

/// `previous` is the cluster's last inventory: a removal has to know what it removes.
pub fn emit(
    options: &EmitOptions,
    cluster: &Loaded<Cluster>,
    prepared: &Prepared,
    previous: Option<Previous>,
) -> Result<(Inventory, Output)> {
    let settings = &options.project.settings;
    let mut components = prepared.components.clone();
    let names = jobs::name_jobs(&prepared.plan, previous, &mut components);
    let staged = prepared.staged.get(names.clone(), || Arc::new(stage(options, prepared, &names)));
    let previous = previous.map(|previous| previous.inventory);
    if let Some(previous) = previous {
        record::add_earlier_stored_versions(&prepared.plan, previous, &mut components);
    }
    let inventory = Inventory {
        format: INVENTORY_FORMAT,
        cluster: cluster.name.clone(),
        target: options.target,
        layout: settings.layout.or(previous.map(|previous| previous.layout)).unwrap_or(options.layout_by_size()),
        controller: match options.target {
            Target::ArgoCd => prepared.stack.settings.argocd.namespace.clone(),
            Target::Flux => prepared.stack.settings.flux.namespace.clone(),
        },
        kubernetes: cluster.kubernetes.clone(),
        destination: cluster.destination.clone(),
        settings: record::cluster_settings(options.target, &prepared.stack),
        guard: None,
        components,
        removed: BTreeMap::new(),
        stages: Vec::new(),
        retired: Vec::new(),
        obsolete: BTreeSet::new(),
        tidied: 0,
        files: BTreeMap::new(),
    };
    let output = Output { files: Files::new(), shared: BTreeMap::new(), names: BTreeSet::new() };
    let mut emitter =
        Emitter { options, cluster, prepared, staged: &staged, inventory, output, report: Report::default() };
    match options.target {
        Target::ArgoCd => argocd::emit(&mut emitter, previous),
        Target::Flux => flux::emit(&mut emitter, previous),
    }
    let Emitter { mut inventory, mut output, mut report, .. } = emitter;
    report.checkpoint()?;
    output.files.insert(".gitattributes".into(), Text::generated(include_str!("gitattributes")));
    inventory.stages.sort_by_key(|stage| stage.wave);
    inventory.files = output.files.iter().map(|(path, text)| (path.clone(), text.digest().to_owned())).collect();
    output.files.insert(INVENTORY_FILE.into(), Text::generated(&inventory.to_yaml()));
    Ok((inventory, output))
}

/// Whether an object, as a target wrote it, is protected from pruning and deletion.
pub fn is_retained(target: Target, object: &Object) -> bool {
    match target {
        Target::ArgoCd => argocd::objects::is_retained(object),
        Target::Flux => flux::objects::is_retained(object),
    }
}

/// Whether the controller deletes an object that leaves the output. Argo CD leaves its hooks.
pub fn is_pruned(target: Target, object: &Object) -> bool {
    !is_retained(target, object) && object.annotation(argocd::objects::HOOK).is_none()
}

/// Whether the controller deletes an object and makes it anew, where the server refuses to update it.
pub fn is_replaced(target: Target, object: &Object) -> bool {
    match target {
        Target::ArgoCd => {
            object.annotation(argocd::objects::SYNC_OPTIONS).is_some_and(|all| all.contains("Force=true"))
        }
        Target::Flux => object.annotation(flux::objects::FORCE) == Some("enabled"),
    }
}

/// Whether the controller leaves an object as it is once it exists.
pub fn is_never_updated(target: Target, object: &Object) -> bool {
    target == Target::Flux && object.annotation(flux::objects::APPLY) == Some(flux::objects::ONLY_CREATE)
}

pub fn is_applied_on_the_server(target: Target, object: &Object) -> bool {
    let options = object.annotation(argocd::objects::SYNC_OPTIONS).unwrap_or_default();
    target == Target::Flux || options.contains("ServerSideApply=true")
}
