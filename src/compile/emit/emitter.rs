//! The state and helpers that the Argo CD and Flux emitters share.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::application::Application;
use super::guard::Guard;
use super::jobs::JobNames;
use super::left_behind::LeftBehindFinder;
use super::manifest::Manifest;
use super::retire;
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::memo::Memo;
use crate::compile::load::project::{Loaded, Project};
use crate::compile::plan::Plan;
use crate::compile::plan::stage::{Stage, StageId};
use crate::compile::stack::Stack;
use crate::kubernetes::add_labels;
use crate::language::{
    ApplicationSettings, ArgoCdSettings, Cluster, ClusterName, ComponentName, Destination, FluxSettings,
    KustomizationSettings, Layout, Settings, Target, with_overrides,
};
use crate::store::{
    CLUSTER_LABEL, COMPONENT_LABEL, ComponentRecord, Folder, GuardPod, Inventory, Output, SHARED, StageRecord, Text,
    system_namespace,
};

/// A checked plan, with the parts of its output that are the same for every cluster that runs it.
pub struct Prepared {
    pub stack: Arc<Stack>,
    pub plan: Plan,
    pub components: BTreeMap<ComponentName, ComponentRecord>,
    /// Cached by Job names, the only difference between the stages of clusters that share a plan.
    pub(super) staged: Memo<JobNames, Arc<Staged>>,
}

/// A plan's stages, converted for one controller.
#[derive(Default)]
pub struct Staged {
    /// The stages in wave order, with the Job names that this cluster uses.
    pub stages: Vec<Stage>,
    /// Each stage's objects, by stage name. Objects that depend on the cluster's name are not included.
    pub manifests: BTreeMap<String, Vec<Manifest>>,
    /// The files for `manifests`.
    pub folders: BTreeMap<StageId, Arc<Folder>>,
    /// Each stage's inventory record, still without its folder and digest.
    pub records: BTreeMap<StageId, StageRecord>,
    /// A digest of each stage's content and of the earlier stages of its component.
    pub digests: BTreeMap<StageId, String>,
    /// Empty under Flux.
    pub applications: Vec<Application>,
}

/// The inputs of the emitters, besides the plan.
pub struct EmitOptions<'a> {
    pub project: &'a Project,
    pub target: Target,
    /// The controller's output folder, such as `out/flux`, relative to the repository that the controller reads.
    pub path: String,
    /// The layout of a new cluster, unless the settings name one.
    pub default_layout: Layout,
    /// Whether to drop removed components, and AppProject permissions that are no longer needed (`--tidy`).
    pub is_tidying: bool,
    pub is_outside_git: bool,
    pub left_behind: &'a LeftBehindFinder<'a>,
}

/// The state of writing one cluster's output.
pub struct Emitter<'a> {
    pub options: &'a EmitOptions<'a>,
    pub cluster: &'a Loaded<Cluster>,
    pub prepared: &'a Prepared,
    pub staged: &'a Staged,
    pub inventory: Inventory,
    pub output: Output,
    /// See [`super::Emitted::own_objects`].
    pub own_objects: Vec<Value>,
    pub report: Report,
}

impl<'a> Emitter<'a> {
    pub fn name(&self) -> &'a ClusterName {
        &self.cluster.name
    }

    /// Converts a path relative to the cluster's folder into a path relative to the repository.
    pub fn path(&self, inner: &str) -> String {
        match inner.strip_prefix("../") {
            Some(beside) => format!("{}/{beside}", self.options.path),
            None => format!("{}/{}/{inner}", self.options.path, self.name()),
        }
    }

    pub fn settings(&self) -> &'a Settings {
        &self.options.project.settings
    }

    /// Returns the URL of the Git repository that this cluster's controller reads.
    pub fn repository(&self) -> &'a str {
        &self.prepared.stack.settings.repository
    }

    pub fn argocd(&self) -> &'a ArgoCdSettings {
        &self.prepared.stack.settings.argocd
    }

    pub fn flux(&self) -> &'a FluxSettings {
        &self.prepared.stack.settings.flux
    }

    /// Returns the settings of a live or removed component, or the cluster's settings if `component` is `None`.
    pub fn application_settings(&self, component: Option<&ComponentName>) -> ApplicationSettings {
        with_overrides(&self.argocd().applications, &self.own_settings(component))
    }

    pub fn kustomization_settings(&self, component: Option<&ComponentName>) -> KustomizationSettings {
        with_overrides(&self.flux().kustomizations, &self.own_settings(component))
    }

    fn own_settings(&self, component: Option<&ComponentName>) -> Map<String, Value> {
        let record = component.and_then(|name| self.inventory.component(name));
        record.map(|record| record.settings.clone()).unwrap_or_default()
    }

    /// Returns the timeout of one wait, in seconds. `None` and removed components get the project's timeout.
    pub fn timeout(&self, component: Option<&ComponentName>) -> u32 {
        let component = component.and_then(|name| self.prepared.stack.components.get(name));
        component.map_or(self.settings().timeout_seconds, |component| component.timeout(self.settings()))
    }

    pub fn system_namespace(&self) -> String {
        system_namespace(self.name())
    }

    pub fn system_namespace_object(&self) -> Value {
        let labels = json!({"app.kubernetes.io/managed-by": "aicr", CLUSTER_LABEL: self.name()});
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.system_namespace(), "labels": labels}})
    }

    fn guard_pod(&self) -> GuardPod {
        GuardPod::new(self.prepared.stack.settings.guard(self.options.target), &self.prepared.stack.cluster)
    }

    /// Returns the objects of a removal's guard step. The Job is last.
    pub(super) fn guard_objects(&self, guard: &Guard, step: &str) -> [Value; 4] {
        guard.objects(&self.guard_pod(), &self.system_namespace(), step)
    }

    /// Writes a stage's manifests and records the stage. Returns the folder, relative to the cluster's folder.
    pub fn write_stage(&mut self, stage: &Stage, folder: &Arc<Folder>, layout: Layout) -> String {
        let mut record = self.staged.records[&stage.id].clone();
        record.digest = folder.digest.short().to_owned();
        let path = match layout {
            Layout::Shared => {
                let name = format!("{}_{}", stage.id, folder.digest.short());
                self.output.shared.insert(name.clone(), folder.clone());
                let path = format!("../{SHARED}/{name}");
                record.shared = Some(name);
                path
            }
            Layout::Own => {
                let inner = format!("manifests/{}", stage.id.folder());
                self.write_folder(&inner, folder);
                record.objects = stage.objects().iter().map(|planned| planned.object.id.to_string()).collect();
                record.folder = Some(inner.clone());
                inner
            }
        };
        self.inventory.stages.push(record);
        path
    }

    pub fn write_folder(&mut self, path: &str, folder: &Folder) {
        self.output.files.extend(folder.files.iter().map(|(name, text)| (format!("{path}/{name}"), text.clone())));
    }

    /// Copies removed components and retired stages from `previous`. Call this after all planned stages are recorded.
    pub fn carry_over(&mut self, previous: Option<&Inventory>) {
        if let Some(previous) = previous {
            retire::carry_over(&mut self.inventory, previous, self.options.is_tidying);
            retire::drop_resources_still_planned(&mut self.inventory, &self.prepared.plan);
        }
        let Inventory { components, removed, retired, .. } = &self.inventory;
        let has_operators = components.values().chain(removed.values()).any(|record| !record.guarded_kinds.is_empty());
        if has_operators || retired.iter().any(|stage| !stage.resources.is_empty()) {
            self.inventory.guard = Some(self.guard_pod());
        }
    }

    /// Returns the metadata of an object in the controller's namespace. Reports a name that is too long or in use.
    pub fn metadata(&mut self, kind: &str, name: &str) -> Value {
        const LONGEST_LABEL_VALUE: usize = 63;
        let place = self.cluster.node.place(&["name"]);
        // Argo CD tracks objects by annotation, so Application names may be longer. AppProject names are still limited.
        if name.len() > LONGEST_LABEL_VALUE && kind != "Application" {
            let message = format!(
                "the name {name} is longer than the {LONGEST_LABEL_VALUE} characters that controllers can track"
            );
            let hint = "shorten the name of the cluster or of the component";
            self.report.push(Diagnostic::error(message).at(place).hint(hint));
        }
        if !self.output.names.insert(format!("{kind} {name}")) {
            let error = Diagnostic::error(format!("two generated objects would both be the {kind} {name}"));
            self.report.push(
                error
                    .at(place)
                    .hint("such names are CLUSTER-COMPONENT or CLUSTER-COMPONENT-STAGE, so rename the component"),
            );
        }
        json!({"name": name, "namespace": self.inventory.controller, "labels": {CLUSTER_LABEL: self.name()}})
    }

    /// Returns the metadata of a child of the root Application or root Kustomization.
    pub fn child_metadata(&mut self, kind: &str, name: &str, component: Option<&ComponentName>) -> Value {
        let mut metadata = self.metadata(kind, &format!("{}-{name}", self.name()));
        if let Some(component) = component {
            metadata["labels"][COMPONENT_LABEL] = json!(component);
        }
        metadata
    }

    pub fn write(&mut self, path: &str, api_version: &str, kind: &str, metadata: Value, spec: Value) {
        let document = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec});
        let text = Text::yaml(&self.add_own([document])[0]);
        self.output.files.insert(path.into(), text);
    }

    /// Records objects of aicr's own, and returns them with the cluster's `labels`.
    pub fn add_own(&mut self, objects: impl IntoIterator<Item = Value>) -> &[Value] {
        let start = self.own_objects.len();
        for mut object in objects {
            if let Some(metadata) = object["metadata"].as_object_mut() {
                add_labels(metadata, &self.prepared.stack.settings.labels);
            }
            self.own_objects.push(object);
        }
        &self.own_objects[start..]
    }

    pub fn check_destination(&mut self) {
        let (target, destination) = (self.options.target, &self.cluster.destination);
        let Destination { server, name, kubeconfig_secret } = destination;
        let cluster = self.name();
        let error = match (target, server, name, kubeconfig_secret) {
            (Target::ArgoCd, Some(_), Some(_), _) => {
                Diagnostic::error(format!("the destination of `{cluster}` has both `server` and `name`"))
                    .hint("Argo CD accepts only one of these fields, so remove the other")
            }
            (Target::ArgoCd, None, None, Some(_)) => Diagnostic::error(format!(
                "`{cluster}` is a remote cluster, and Argo CD needs `server` or `name` to reach it"
            ))
            .hint("add the URL of its API server under `destination`:  server: https://HOST")
            .hint("or add the name that it is registered under in Argo CD:  name: NAME"),
            (Target::Flux, _, _, None) if destination.is_remote() => Diagnostic::error(format!(
                "`{cluster}` is a remote cluster, and Flux needs `kubeconfigSecret` to reach it"
            ))
            .hint("name the Secret that holds its kubeconfig under `destination`:  kubeconfigSecret: NAME"),
            _ => return,
        };
        self.report.push(error.at(self.cluster.node.place(&["destination"])));
    }
}
