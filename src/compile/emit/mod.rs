//! Writes a plan as the files of one controller, giving an [`Output`] for each cluster.

pub mod argocd;
pub mod emitter;
pub mod flux;
mod record;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::load::project::Loaded;
use super::plan::Plan;
use super::plan::stage::{Content, Stage, StageId};
use super::stack::Stack;
use super::transform::Expanded;
use crate::base::diagnostic::{Report, Result};
use crate::inventory::{Files, INVENTORY_FILE, INVENTORY_FORMAT, Inventory, Output, Role, Text};
use crate::kubernetes::Object;
use crate::language::{Cluster, Layout, Target};
use emitter::{EmitOptions, Emitter, Prepared};
use record::component_record;

pub fn prepare(target: Target, stack: Arc<Stack>, plan: Plan, expanded: &[Expanded]) -> Result<Prepared> {
    let mut report = Report::default();
    let mut folders = BTreeMap::new();
    for stage in plan.stages.iter().filter(|stage| stage.content.block().is_none() && stage.id.role != Role::Guard) {
        let folder = match target {
            Target::ArgoCd => argocd::objects::folder(&stack, stage),
            Target::Flux => Ok(flux::folder(stage.objects())),
        };
        if let Some(folder) = report.keep(folder) {
            folders.insert(stage.id.clone(), Arc::new(folder));
        }
    }
    report.checkpoint()?;
    let mut components = BTreeMap::new();
    for Expanded { component, inputs, .. } in expanded {
        components.insert(component.name.clone(), component_record(component, &plan, inputs));
    }
    Ok(Prepared { stack, plan, folders, components })
}

/// `previous` is the cluster's last inventory: a removal has to know what it removes.
pub fn emit(
    options: &EmitOptions,
    cluster: &Loaded<Cluster>,
    prepared: &Prepared,
    previous: Option<&Inventory>,
) -> Result<(Inventory, Output)> {
    const CLUSTERS_WORTH_SHARING: usize = 10;
    let settings = &options.project.settings;
    let by_size = if options.project.clusters.len() >= CLUSTERS_WORTH_SHARING { Layout::Shared } else { Layout::Own };
    let inventory = Inventory {
        format: INVENTORY_FORMAT,
        cluster: cluster.name.clone(),
        target: options.target,
        layout: settings.layout.or(previous.map(|previous| previous.layout)).unwrap_or(by_size),
        controller: match options.target {
            Target::ArgoCd => settings.argocd.namespace.clone(),
            Target::Flux => settings.flux.namespace.clone(),
        },
        kubernetes: cluster.kubernetes.clone(),
        destination: cluster.destination.clone(),
        components: prepared.components.clone(),
        removed: BTreeMap::new(),
        stages: Vec::new(),
        files: BTreeMap::new(),
    };
    let emptied = emptied_guards(options, prepared, previous);
    let stages = prepared.plan.stages.iter().chain(&emptied).collect();
    let output = Output { files: Files::new(), shared: BTreeMap::new(), names: BTreeSet::new() };
    let mut emitter = Emitter { options, cluster, prepared, stages, inventory, output, report: Report::default() };
    match options.target {
        Target::ArgoCd => argocd::emit(&mut emitter, previous),
        Target::Flux => flux::emit(&mut emitter),
    }
    let Emitter { mut inventory, mut output, mut report, .. } = emitter;
    report.checkpoint()?;
    inventory.stages.sort_by_key(|stage| stage.wave);
    inventory.files = output.files.iter().map(|(path, text)| (path.clone(), text.digest().to_owned())).collect();
    output.files.insert(INVENTORY_FILE.into(), Text::yaml(&inventory));
    Ok((inventory, output))
}

/// The guards that surviving components no longer need. Deleting one would set it off under Argo CD and
/// orphan its policies under Flux, so it stays, empty, until it is tidied away.
fn emptied_guards(options: &EmitOptions, prepared: &Prepared, previous: Option<&Inventory>) -> Vec<Stage> {
    let Some(previous) = previous else { return Vec::new() };
    let guards = previous.stages.iter().filter(|stage| stage.role == Role::Guard).filter_map(|stage| {
        let name = stage.component.as_ref().filter(|name| prepared.components.contains_key(*name))?;
        let id = StageId::of(name, Role::Guard);
        let is_forgotten = options.is_tidying && previous.components.get(name)?.guarded_kinds.is_empty();
        let is_needed = prepared.plan.stages.iter().any(|planned| planned.id == id);
        (!is_needed && !is_forgotten).then(|| Stage {
            id,
            wave: stage.wave,
            after: BTreeMap::new(),
            waits: BTreeMap::new(),
            essential: BTreeSet::new(),
            ignored: Vec::new(),
            content: Content::Objects(Vec::new()),
        })
    });
    guards.collect()
}

/// Whether an object, as a target wrote it, is protected from pruning and deletion.
pub fn is_retained(target: Target, object: &Object) -> bool {
    match target {
        Target::ArgoCd => argocd::objects::is_retained(object),
        Target::Flux => flux::is_retained(object),
    }
}
