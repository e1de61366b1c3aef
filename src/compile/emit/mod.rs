//! Writes a plan as the files of one controller, giving an [`Output`] for each cluster.

mod application;
pub mod argocd;
pub mod emitter;
pub mod flux;
mod guard;
pub mod jobs;
pub mod left_behind;
pub mod manifest;
mod obsolete;
mod order;
pub mod previous;
mod readiness;
mod record;
mod removal;
mod retire;
pub mod stored;
mod undone_patches;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::load::project::Loaded;
use super::plan::Plan;
use super::stack::Stack;
use super::transform::Expanded;
use crate::base::diagnostic::{Report, Result};
use crate::base::memo::Memo;
use crate::language::{Cluster, Target};
use crate::store::left_behind::{LEFT_BEHIND_FILE, LeftBehind};
use crate::store::{Files, INVENTORY_FILE, INVENTORY_FORMAT, Inventory, Legacy, Output, Text};
use emitter::{EmitOptions, Emitter, Prepared, Staged};
use jobs::{JobHistory, JobNames};
use manifest::Manifest;
use previous::Previous;
use record::{component_record, stage_record};

/// One cluster's output, as files and as the typed values that the files were written from.
pub struct Emitted {
    pub inventory: Inventory,
    pub output: Output,
    pub stack: Arc<Stack>,
    pub staged: Arc<Staged>,
    pub left_behind: LeftBehind,
    /// The objects outside the stages: Applications, Kustomizations, gates, policies, guards and the like.
    pub own_objects: Vec<Value>,
}

impl Emitted {
    /// Returns the objects of a stage. A linked chart has none.
    pub fn manifests_in(&self, stage: &str) -> &[Manifest] {
        self.staged.manifests.get(stage).map_or(&[], Vec::as_slice)
    }

    pub fn manifests_of_kind<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Manifest> {
        self.staged.manifests.values().flatten().filter(move |manifest| manifest.object.id.is(kind))
    }
}

/// Returns the `apiVersion` and kind of the root Application or root Kustomization, and of its children.
pub fn child_kind(target: Target) -> (&'static str, &'static str) {
    match target {
        Target::ArgoCd => (argocd::common::API_VERSION, "Application"),
        Target::Flux => (flux::common::API_VERSION, "Kustomization"),
    }
}

pub fn prepare(
    target: Target,
    stack: Arc<Stack>,
    plan: Plan,
    expanded: &[Expanded],
    report: &mut Report,
) -> Result<Prepared> {
    if target == Target::ArgoCd {
        argocd::policies::refuse_old_kubernetes(&stack)?;
        argocd::objects::refuse_excluded_kinds(&stack, &plan)?;
    }
    let mut components = BTreeMap::new();
    for each in expanded {
        undone_patches::warn(&plan, each, report);
        components.insert(each.component.name.clone(), component_record(target, &stack, &plan, each));
    }
    Ok(Prepared { stack, plan, components, staged: Memo::default() })
}

fn stage(options: &EmitOptions, prepared: &Prepared, names: &JobNames) -> Staged {
    let stages = jobs::renamed(&prepared.plan.stages, names);
    let records = stages.iter().map(|stage| (stage.id.clone(), stage_record(&prepared.plan, stage))).collect();
    let mut staged = Staged { stages, records, ..Staged::default() };
    match options.target {
        Target::ArgoCd => argocd::stage(&prepared.plan, &mut staged),
        Target::Flux => flux::stage(&mut staged),
    }
    for stage in &staged.stages {
        if let Some(manifests) = staged.manifests.get(&stage.id.to_string()) {
            staged.folders.insert(stage.id.clone(), Arc::new(manifest::folder_of(manifests)));
        }
    }
    staged.digests = order::digests(&staged.stages, &staged.folders);
    staged
}

impl Prepared {
    /// Generates one cluster's files. `previous` is the cluster's last inventory, which shows what is being removed.
    /// Without that, `other_target` is its inventory for the other controller.
    pub fn emit(
        &self,
        options: &EmitOptions,
        cluster: &Loaded<Cluster>,
        previous: Option<Previous>,
        other_target: Option<&Inventory>,
    ) -> Result<Emitted> {
        let mut components = self.components.clone();
        let job_history = JobHistory {
            inventory: previous.map(|previous| previous.inventory).or(other_target),
            may_be_installed: options.is_outside_git || previous.is_none_or(|previous| previous.is_committed),
            is_tidying: options.is_tidying,
        };
        let names = jobs::name_jobs(&self.plan, previous, job_history, &mut components);
        let staged = self.staged.get(names.clone(), || Arc::new(stage(options, self, &names)));
        let (previous_output, previous) = (previous, previous.map(|previous| previous.inventory));
        if let Some(previous) = previous {
            for (name, record) in &mut components {
                record.stored_versions = record::stored_versions(&self.plan, name, Some(previous));
                record::keep_guards(&self.plan, name, previous, record);
            }
        }
        let inventory = Inventory { components, ..self.empty_inventory(options, cluster, previous) };
        let output = Output { files: Files::new(), shared: BTreeMap::new(), names: BTreeSet::new() };
        let mut emitter = Emitter {
            options,
            cluster,
            prepared: self,
            staged: &staged,
            inventory,
            output,
            own_objects: Vec::new(),
            report: Report::default(),
        };
        emitter.check_destination();
        match options.target {
            Target::ArgoCd => argocd::emit(&mut emitter, previous),
            Target::Flux => flux::emit(&mut emitter, previous),
        }
        let Emitter { mut inventory, mut output, own_objects, mut report, .. } = emitter;
        report.checkpoint()?;
        let left_behind =
            previous_output.map(|previous| options.left_behind.find(previous, &inventory, &staged.manifests));
        let left_behind = left_behind.transpose()?.unwrap_or_default();
        if left_behind != LeftBehind::default() {
            output.files.insert(LEFT_BEHIND_FILE.into(), Text::yaml(&left_behind));
        }
        output.files.insert(".gitattributes".into(), Text::generated(include_str!("gitattributes")));
        inventory.stages.sort_by_key(|stage| stage.wave);
        inventory.files = output.files.iter().map(|(path, text)| (path.clone(), text.digest().to_owned())).collect();
        output.files.insert(INVENTORY_FILE.into(), Text::generated(&inventory.to_yaml()));
        Ok(Emitted { inventory, output, stack: self.stack.clone(), staged, left_behind, own_objects })
    }

    fn empty_inventory(&self, options: &EmitOptions, cluster: &Cluster, previous: Option<&Inventory>) -> Inventory {
        let settings = &options.project.settings;
        Inventory {
            format: INVENTORY_FORMAT,
            cluster: cluster.name.clone(),
            target: options.target,
            layout: settings.layout.or(previous.map(|previous| previous.layout)).unwrap_or(options.default_layout),
            controller: match options.target {
                Target::ArgoCd => self.stack.settings.argocd.namespace.clone(),
                Target::Flux => self.stack.settings.flux.namespace.clone(),
            },
            kubernetes: cluster.kubernetes.clone(),
            destination: cluster.destination.clone(),
            settings: record::cluster_settings(options.target, &self.stack),
            guard: None,
            components: BTreeMap::new(),
            removed: BTreeMap::new(),
            stages: Vec::new(),
            retired: Vec::new(),
            obsolete: BTreeSet::new(),
            tidied: 0,
            files: BTreeMap::new(),
            legacy: Legacy::default(),
        }
    }
}
