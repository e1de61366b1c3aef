//! Phase 6: writes a plan as the files of one controller, giving an [`Output`] for each cluster.

pub mod argocd;
pub mod files;
pub mod flux;
pub mod inventory;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::load::{Loaded, Project};
use super::plan::Plan;
use super::plan::stage::{Content, Role, Stage, StageId};
use super::resolve::Stack;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::kubernetes::Object;
use crate::language::{Cluster, ClusterName, ComponentName, Layout, Target};
use files::{Files, Folder, Text};
use inventory::{ComponentRecord, FORMAT, INVENTORY_FILE, Inventory, StageRecord};

/// The folder beside the clusters' that holds what they share. No cluster can have this name.
pub const SHARED: &str = "_shared";

/// The labels by which our health check and `teardown` know a stage's Application or Kustomization.
pub const CLUSTER_LABEL: &str = "aicr.dev/cluster";
pub const COMPONENT_LABEL: &str = "aicr.dev/component";
pub const STAGE_LABEL: &str = "aicr.dev/stage";

/// A checked plan, with the parts of its output that are the same for every cluster that runs it.
pub struct Prepared {
    pub stack: Arc<Stack>,
    pub plan: Plan,
    folders: BTreeMap<StageId, Arc<Folder>>,
    components: BTreeMap<ComponentName, ComponentRecord>,
}

pub fn prepare(
    target: Target,
    stack: Arc<Stack>,
    plan: Plan,
    inputs: &BTreeMap<ComponentName, Digest>,
) -> Result<Prepared> {
    let mut report = Report::default();
    let mut folders = BTreeMap::new();
    for stage in
        plan.stages.iter().filter(|stage| matches!(stage.content, Content::Objects(_)) && stage.id.role != Role::Guard)
    {
        let folder = match target {
            Target::ArgoCd => argocd::objects::folder(&stack, stage),
            Target::Flux => Ok(flux::folder(stage.objects())),
        };
        folders.extend(report.keep(folder).map(|folder| (stage.id.clone(), Arc::new(folder))));
    }
    report.checkpoint()?;
    let record =
        |(name, component): (&ComponentName, _)| (name.clone(), ComponentRecord::of(component, &plan, &inputs[name]));
    Ok(Prepared { components: stack.components.iter().map(record).collect(), stack, plan, folders })
}

/// What emitting depends on besides the plan.
pub struct Site<'a> {
    pub project: &'a Project,
    pub target: Target,
    /// The target's folder in the repository that the controller reads.
    pub path: String,
    /// Whether to forget removed components and permissions that are no longer needed.
    pub is_tidying: bool,
}

/// One cluster's files.
pub struct Output {
    /// By their path in the cluster's folder, the inventory among them.
    pub files: Files,
    /// The shared folders that it refers to, by name.
    pub shared: BTreeMap<String, Arc<Folder>>,
    /// The kind and name of everything that it creates in the controller's namespace.
    pub names: BTreeSet<String>,
}

/// `previous` is the cluster's last inventory: a removal has to know what it removes.
pub fn emit(
    site: &Site,
    cluster: &Loaded<Cluster>,
    prepared: &Prepared,
    previous: Option<&Inventory>,
) -> Result<(Inventory, Output)> {
    const CLUSTERS_WORTH_SHARING: usize = 10;
    let settings = &site.project.settings;
    let by_size = if site.project.clusters.len() >= CLUSTERS_WORTH_SHARING { Layout::Shared } else { Layout::Own };
    let inventory = Inventory {
        format: FORMAT,
        cluster: cluster.name.clone(),
        target: site.target,
        layout: settings.layout.or(previous.map(|previous| previous.layout)).unwrap_or(by_size),
        controller: match site.target {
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
    let emptied = emptied_guards(site, prepared, previous);
    let stages = prepared.plan.stages.iter().chain(&emptied).collect();
    let output = Output { files: Files::new(), shared: BTreeMap::new(), names: BTreeSet::new() };
    let mut emitter = Emitter { site, cluster, prepared, stages, inventory, output, report: Report::default() };
    match site.target {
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
fn emptied_guards(site: &Site, prepared: &Prepared, previous: Option<&Inventory>) -> Vec<Stage> {
    let Some(previous) = previous else { return Vec::new() };
    let guards = previous.stages.iter().filter(|stage| stage.role == Role::Guard).filter_map(|stage| {
        let name = stage.component.as_ref().filter(|name| prepared.components.contains_key(*name))?;
        let id = StageId::of(name, Role::Guard);
        let is_forgotten = site.is_tidying && previous.components.get(name)?.holds.is_empty();
        let is_needed = prepared.plan.stages.iter().any(|planned| planned.id == id);
        (!is_needed && !is_forgotten).then(|| Stage {
            id,
            wave: stage.wave,
            after: BTreeMap::new(),
            content: Content::Objects(Vec::new()),
        })
    });
    guards.collect()
}

/// What the two emitters share while they write one cluster.
pub struct Emitter<'a> {
    site: &'a Site<'a>,
    cluster: &'a Loaded<Cluster>,
    prepared: &'a Prepared,
    /// The plan's, and the guards that have been emptied.
    stages: Vec<&'a Stage>,
    inventory: Inventory,
    output: Output,
    report: Report,
}

impl<'a> Emitter<'a> {
    fn name(&self) -> &'a ClusterName {
        &self.cluster.name
    }

    /// The path, in the repository, of something in the cluster's folder.
    fn path(&self, inner: &str) -> String {
        format!("{}/{}/{inner}", self.site.path, self.name())
    }

    /// Writes a stage's manifests, records the stage, and returns their path in the repository.
    fn place(&mut self, stage: &Stage, folder: &Arc<Folder>, layout: Layout) -> String {
        let mut record = StageRecord::of(stage, folder.digest.short());
        let path = match layout {
            Layout::Shared => {
                let name = format!("{}-{}", stage.id, folder.digest.short());
                self.output.shared.insert(name.clone(), folder.clone());
                let path = format!("{}/{SHARED}/{name}", self.site.path);
                record.shared = Some(name);
                path
            }
            Layout::Own => {
                let inner = format!("manifests/{}", stage.id.folder());
                self.output
                    .files
                    .extend(folder.files.iter().map(|(name, text)| (format!("{inner}/{name}"), text.clone())));
                record.objects = stage.objects().iter().map(|planned| planned.object.id.to_string()).collect();
                let path = self.path(&inner);
                record.folder = Some(inner);
                path
            }
        };
        self.inventory.stages.push(record);
        path
    }

    /// Records a stage that has no folder.
    fn record(&mut self, stage: &Stage, content: &Value) {
        self.inventory.stages.push(StageRecord::of(stage, Digest::of_data(content).short()));
    }

    /// The metadata of an object in the controller's namespace.
    fn metadata(&mut self, kind: &str, name: &str) -> Value {
        const LONGEST_LABEL_VALUE: usize = 63;
        let place = self.cluster.node.place(&["name"]);
        if name.len() > LONGEST_LABEL_VALUE {
            let error = Diagnostic::error(format!(
                "the name {name} is longer than the {LONGEST_LABEL_VALUE} characters that controllers can track"
            ));
            self.report.push(error.at(place).hint("shorten the name of the cluster or of the component"));
        }
        if !self.output.names.insert(format!("{kind} {name}")) {
            self.report.push(
                Diagnostic::error(format!("two things would both be the {kind} {name}"))
                    .at(place)
                    .hint("rename one of the components"),
            );
        }
        json!({"name": name, "namespace": self.inventory.controller, "labels": {CLUSTER_LABEL: self.name()}})
    }

    /// The metadata of a stage's Application or Kustomization.
    fn stage_metadata(&mut self, kind: &str, stage: &str, component: Option<&ComponentName>) -> Value {
        let mut metadata = self.metadata(kind, &format!("{}-{stage}", self.name()));
        metadata["labels"][STAGE_LABEL] = stage.into();
        component.into_iter().for_each(|component| metadata["labels"][COMPONENT_LABEL] = json!(component));
        metadata
    }

    fn write(&mut self, path: impl Into<String>, document: &Value) {
        self.output.files.insert(path.into(), Text::yaml(document));
    }

    fn refuse_destination(&mut self, needed: &str) {
        let error = Diagnostic::error(format!(
            "`{}` is a remote cluster, and {} needs {needed} to reach it",
            self.name(),
            self.site.target
        ));
        self.report.push(
            error
                .at(self.cluster.node.place(&["destination"]))
                .hint("without that, the stack would land on the controller's own cluster"),
        );
    }
}

/// Whether an object, as a target wrote it, is protected from pruning and deletion.
pub fn is_retained(target: Target, object: &Object) -> bool {
    match target {
        Target::ArgoCd => argocd::objects::is_retained(object),
        Target::Flux => flux::is_retained(object),
    }
}
