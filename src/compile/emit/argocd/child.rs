//! Writes a child of the root Application, and the folder that the child reads.
//!
//! A retried sync uses the newest commit but keeps its old `sources`. So each Application reads one fixed path, whose
//! `kustomization.yaml` lists the folders of its stages. Only a linked chart changes the Application's spec.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::common::{
    API_VERSION, CASCADE, COMPARE_OPTIONS, GENERATE_PATHS, NO_NAMESPACE, WAVE, add_user_metadata, destination,
    git_source,
};
use super::gates::{self, Parameter};
use super::objects::PRUNE_LAST;
use super::packing::Gate;
use super::{handover, sync_policy};
use crate::base::digest::Digest;
use crate::base::paths::normal_path;
use crate::base::yaml;
use crate::compile::emit::emitter::Emitter;
use crate::compile::emit::manifest::ARGOCD_SYNC_OPTIONS;
use crate::language::{ApplicationSettings, ComponentName, SyncMode};
use crate::store::{DIGEST, KUSTOMIZATION_FILE, Text};

/// What happens when the Application is deleted, either with the root Application or by a commit.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum OnDelete {
    /// The Application's finalizer deletes its objects.
    #[default]
    Cascade,
    /// Like `Cascade`, but deleting the root Application does not delete this Application.
    OutliveRoot,
    /// Like `OutliveRoot`, but the Application has no finalizer, so its objects are never deleted with it.
    Orphan,
    /// Like `Orphan`, and the root Application does not prune it either, so `teardown` can still find the operator.
    Keep,
}

#[derive(Default)]
pub struct Child {
    /// The name without the cluster prefix.
    pub name: String,
    pub component: Option<ComponentName>,
    /// The folder that the Application reads, relative to the cluster's folder.
    pub folder: String,
    /// The path and the digest of each stage's folder.
    pub stage_folders: Vec<(String, Digest)>,
    /// The objects that aicr adds: gates, markers, admission policies and guard Jobs.
    pub objects: Vec<Value>,
    /// The objects that the API server reads to validate this Application's gates.
    pub parameters: BTreeSet<Parameter>,
    /// The sources of a linked chart.
    pub sources: Vec<Value>,
    /// The digest for a linked chart's marker. It goes in the Application's spec, so that it changes with the chart.
    pub linked_digest: Option<String>,
    pub options: Vec<&'static str>,
    pub ignore_rules: Vec<Value>,
    /// `pre-delete` and `post-delete`, if the linked chart has such hooks.
    pub delete_hooks: BTreeSet<&'static str>,
    pub on_delete: OnDelete,
    /// Whether the Application's stages are no longer in the plan.
    pub is_retired: bool,
    /// Whether the Application prunes, guards or cleans up for a removal.
    pub is_of_a_removal: bool,
    /// Whether the Application must neither sync nor delete anything.
    pub is_inert: bool,
}

impl Child {
    pub fn new(name: String, component: Option<&ComponentName>) -> Self {
        let is_main = component.is_some_and(|component| component.as_str() == name);
        let folder = format!("{}/{name}", if is_main { "manifests" } else { "applications" });
        Self { name, component: component.cloned(), folder, ..Self::default() }
    }

    /// Returns the AppProject's name without the cluster prefix. The Applications of a component share an AppProject.
    pub fn project(&self) -> &str {
        self.component.as_ref().map_or(&self.name, ComponentName::as_str)
    }

    pub fn add_gate(&mut self, emitter: &Emitter, gate: &Gate) {
        let entries = gate.entries(emitter);
        self.objects.push(gate.object(emitter, &entries));
        self.parameters.extend(entries.into_keys());
    }

    /// Writes the Application's folder. Returns the source that points at it, and a digest of everything it includes.
    fn write_source(&self, emitter: &mut Emitter) -> (Value, Digest) {
        let inside = format!("{}/", self.folder);
        let (mut entries, mut digests) = (Vec::new(), Vec::new());
        for (folder, digest) in &self.stage_folders {
            entries.push(folder.strip_prefix(&inside).map_or(format!("../../{folder}"), str::to_owned));
            digests.push(digest.short().to_owned());
        }
        let placeholders = handover::placeholders(emitter, &self.name);
        let files = [(gates::FILE, emitter.add_own(self.objects.iter().cloned())), (handover::FILE, &placeholders)];
        let texts = files.map(|(file, documents)| (!documents.is_empty()).then(|| (file, Text::documents(documents))));
        for (file, text) in texts.into_iter().flatten() {
            digests.push(text.digest().to_owned());
            emitter.output.files.insert(format!("{inside}{file}"), text);
            entries.push(file.into());
        }
        emitter.output.files.insert(format!("{inside}{KUSTOMIZATION_FILE}"), Text::kustomization(entries));
        // With Kustomize disabled, Argo CD would find no objects here and prune everything. This file makes it fail.
        let error_file = "{\"error\": \"This folder needs Kustomize: take kustomize.enable out of argocd-cm.\"}\n";
        emitter.output.files.insert(format!("{inside}needs-kustomize.json"), Text::verbatim(error_file));

        let mut source = git_source(emitter, &emitter.path(&self.folder));
        if let Some(digest) = &self.linked_digest {
            let metadata = json!({"name": self.name, "annotations": {DIGEST: digest}});
            let patch = yaml::write(&json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata}));
            source["kustomize"] =
                json!({"patches": [{"target": {"kind": "PodTemplate", "name": self.name}, "patch": patch}]});
        }
        (source, Digest::of(digests))
    }

    /// Returns the folders that the Application includes. A shared stage is renamed whenever an object in it changes.
    fn paths_read(&self, emitter: &Emitter) -> String {
        let stages = self.stage_folders.iter().map(|(folder, _)| folder);
        let outside = stages.filter(|folder| !folder.starts_with(&format!("{}/", self.folder)));
        let paths =
            [&self.folder].into_iter().chain(outside).map(|folder| format!("/{}", normal_path(&emitter.path(folder))));
        Vec::from_iter(paths).join(";")
    }

    fn settings(&self, emitter: &Emitter) -> ApplicationSettings {
        let mut settings = emitter.application_settings(self.component.as_ref());
        // A removal does nothing but delete, so it waits for a person as a whole.
        if self.is_of_a_removal && settings.prunes_by_hand() {
            settings.sync = SyncMode::Manual;
        }
        // The Applications without a component prune only objects of aicr's own.
        settings.prune |= self.component.is_none();
        settings
    }

    pub fn write(&self, emitter: &mut Emitter) {
        let (source, content) = self.write_source(emitter);
        let component = self.component.as_ref();
        let settings = self.settings(emitter);
        let record = component.and_then(|name| emitter.inventory.component(name));
        let mut spec = json!({
            "project": settings.project.clone().unwrap_or_else(|| format!("{}-{}", emitter.name(), self.project())),
            "destination": destination(emitter, record.map_or(NO_NAMESPACE, |record| record.namespace.as_str())),
        });
        if self.sources.is_empty() {
            spec["source"] = source;
        } else {
            spec["sources"] = self.sources.iter().cloned().chain([source]).collect();
        }
        spec["syncPolicy"] = if self.is_inert {
            json!({"syncOptions": ["Prune=false", "Delete=false"]})
        } else {
            sync_policy::of_child(&settings, emitter.timeout(component), &self.options)
        };
        if !self.ignore_rules.is_empty() {
            spec["ignoreDifferences"] = json!(self.ignore_rules);
        }
        let mut metadata = self.metadata(emitter, &settings);
        if self.is_replaced(&settings) {
            let digest = Digest::of_unsorted(&(&metadata, &spec, content));
            metadata["annotations"][DIGEST] = digest.short().into();
            // The replacement may end a sync of this very commit. Argo CD tries a commit again only for a new source.
            let source =
                if self.sources.is_empty() { &mut spec["source"] } else { &mut spec["sources"][self.sources.len()] };
            source["name"] = format!("content-{}", digest.short()).into();
        }
        emitter.write(&format!("apps/{}.yaml", self.name), API_VERSION, "Application", metadata, spec);
    }

    /// Whether the root Application replaces this one when its content changes, which aborts a sync of an older commit.
    /// A manual sync is never aborted, because someone has approved that commit.
    fn is_replaced(&self, settings: &ApplicationSettings) -> bool {
        settings.sync == SyncMode::Automated && !self.is_inert
    }

    /// Returns the sync options that stop the root Application from deleting this one. The AppProject needs them too.
    pub fn protections(&self, settings: &ApplicationSettings) -> Vec<&'static str> {
        let is_held = settings.sync == SyncMode::Manual || (!settings.prune && self.component.is_some());
        let mut options = Vec::new();
        if self.on_delete == OnDelete::Keep || (is_held && !self.stage_folders.is_empty()) {
            options.push("Prune=false");
        }
        if self.on_delete != OnDelete::Cascade {
            options.push("Delete=false");
        }
        options
    }

    fn metadata(&self, emitter: &mut Emitter, settings: &ApplicationSettings) -> Value {
        let mut metadata = emitter.child_metadata("Application", &self.name, self.component.as_ref());
        // With `PruneLast`, the root Application updates its other children without waiting for a deletion to finish.
        let mut options = vec![PRUNE_LAST];
        if self.is_replaced(settings) {
            options.push("Replace=true");
        }
        options.extend(self.protections(settings));
        metadata["annotations"] = json!({
            // An inert Application must stop pruning before its successor starts.
            WAVE: if self.is_inert { "-1" } else { "0" },
            // A server-side diff would fail on a resource with a field that only this commit's CRD has.
            COMPARE_OPTIONS: "ServerSideDiff=false",
            GENERATE_PATHS: self.paths_read(emitter),
        });
        if options.contains(&"Prune=false") {
            metadata["annotations"][COMPARE_OPTIONS] = "ServerSideDiff=false,IgnoreExtraneous".into();
        }
        add_user_metadata(settings, &mut metadata);
        metadata["annotations"][ARGOCD_SYNC_OPTIONS] = options.join(",").into();
        // `--tidy` must not carry out a removal that nobody has synced.
        let awaits_manual_sync = settings.sync == SyncMode::Manual && self.is_retired;
        if self.on_delete >= OnDelete::Orphan || self.is_inert || awaits_manual_sync {
            return metadata;
        }
        // Argo CD adds the finalizers for hooks itself. If they are not listed, the root Application reports drift.
        let mut finalizers = vec![format!("{CASCADE}/background")];
        for event in &self.delete_hooks {
            finalizers.extend(["", "/cleanup"].map(|part| format!("{event}-finalizer.argocd.argoproj.io{part}")));
        }
        metadata["finalizers"] = finalizers.into();
        metadata
    }
}
