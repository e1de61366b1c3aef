//! What the emitters of both targets work with.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::record::stage_record;
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::digest::Digest;
use crate::compile::load::project::{Loaded, Project};
use crate::compile::plan::Plan;
use crate::compile::plan::stage::{Stage, StageId};
use crate::compile::stack::Stack;
use crate::inventory::{
    CLUSTER_LABEL, COMPONENT_LABEL, ComponentRecord, Folder, Inventory, Output, SHARED, STAGE_LABEL, Text,
};
use crate::language::{Cluster, ClusterName, ComponentName, Layout, Target};

/// A checked plan, with the parts of its output that are the same for every cluster that runs it.
pub struct Prepared {
    pub stack: Arc<Stack>,
    pub plan: Plan,
    pub folders: BTreeMap<StageId, Arc<Folder>>,
    pub components: BTreeMap<ComponentName, ComponentRecord>,
}

/// What emitting depends on besides the plan.
pub struct EmitOptions<'a> {
    pub project: &'a Project,
    pub target: Target,
    /// The target's folder in the repository that the controller reads.
    pub path: String,
    /// Whether to forget removed components and permissions that are no longer needed.
    pub is_tidying: bool,
}

/// What the two emitters share while they write one cluster.
pub struct Emitter<'a> {
    pub options: &'a EmitOptions<'a>,
    pub cluster: &'a Loaded<Cluster>,
    pub prepared: &'a Prepared,
    /// The plan's, and the guards that have been emptied.
    pub stages: Vec<&'a Stage>,
    pub inventory: Inventory,
    pub output: Output,
    pub report: Report,
}

impl<'a> Emitter<'a> {
    pub fn name(&self) -> &'a ClusterName {
        &self.cluster.name
    }

    /// The path, in the repository, of something in the cluster's folder.
    pub fn path(&self, inner: &str) -> String {
        format!("{}/{}/{inner}", self.options.path, self.name())
    }

    /// Writes a stage's manifests, records the stage, and returns their path in the repository.
    pub fn place(&mut self, stage: &Stage, folder: &Arc<Folder>, layout: Layout) -> String {
        let mut record = stage_record(stage, folder.digest.short());
        let path = match layout {
            Layout::Shared => {
                let name = format!("{}-{}", stage.id, folder.digest.short());
                self.output.shared.insert(name.clone(), folder.clone());
                let path = format!("{}/{SHARED}/{name}", self.options.path);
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
    pub fn record(&mut self, stage: &Stage, content: &Value) {
        self.inventory.stages.push(stage_record(stage, Digest::of_data(content).short()));
    }

    /// The metadata of an object in the controller's namespace.
    pub fn metadata(&mut self, kind: &str, name: &str) -> Value {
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
    pub fn stage_metadata(&mut self, kind: &str, stage: &str, component: Option<&ComponentName>) -> Value {
        let mut metadata = self.metadata(kind, &format!("{}-{stage}", self.name()));
        metadata["labels"][STAGE_LABEL] = stage.into();
        if let Some(component) = component {
            metadata["labels"][COMPONENT_LABEL] = json!(component);
        }
        metadata
    }

    pub fn write(&mut self, path: impl Into<String>, document: &Value) {
        self.output.files.insert(path.into(), Text::yaml(document));
    }

    pub fn refuse_destination(&mut self, needed: &str) {
        let error = Diagnostic::error(format!(
            "`{}` is a remote cluster, and {} needs {needed} to reach it",
            self.name(),
            self.options.target
        ));
        self.report.push(
            error
                .at(self.cluster.node.place(&["destination"]))
                .hint("without that, the stack would land on the controller's own cluster"),
        );
    }
}
