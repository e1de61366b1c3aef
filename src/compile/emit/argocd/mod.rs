//! The Argo CD emitter: a root that applies an Application for each component, all at once.
//!
//! A retry takes the newest commit but keeps its sources. So an Application reads one path that never changes,
//! whose listing names the folders of its stages, and can retry for ever. Only a linked chart changes in the spec.

pub mod common;
mod folders;
mod gates;
mod handover;
mod health;
mod hooks;
mod ignore;
pub mod objects;
mod packing;
mod projects;
mod removal;
mod sync_policy;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::emitter::{Application, Emitter};
use super::retire::Leaving;
use crate::base::yaml;
use crate::compile::plan::stage::Stage;
use crate::compile::sources::link::{ChartLink, Link};
use crate::inventory::{Inventory, LISTING, StageOutline, Text};
use crate::language::{ApplicationSettings, ComponentName, SyncMode};
use common::{API_VERSION, CASCADE, WAVE, chart_repository, destination, git_source};
use sync_policy::Needs;

pub(super) use folders::stage;

/// What differs between the children.
#[derive(Default)]
struct Child<'a> {
    name: &'a str,
    component: Option<&'a ComponentName>,
    /// Its own folder, the folders of its stages, and any hooks that it has besides. Paths start at the cluster's folder.
    folder: String,
    stage_folders: Vec<String>,
    hooks: Vec<Value>,
    /// Those of a linked chart, and the patch for its marker.
    sources: Vec<Value>,
    block_marker: Option<&'a Value>,
    /// Whether a later commit may change its sources, which only the end of its retries lets through.
    has_changing_sources: bool,
    options: Vec<&'static str>,
    ignore_rules: Vec<Value>,
    /// `pre-delete` or `post-delete`, for the hooks that it has.
    delete_hooks: BTreeSet<&'static str>,
    /// Whether its guard needs its folder, so that the root must not prune it when a revert takes both away.
    is_guarded: bool,
    /// Whether its stages are gone from the plan.
    is_retired: bool,
    /// Whether it must neither sync nor delete anything.
    is_inert: bool,
}

pub(super) fn emit(emitter: &mut Emitter, previous: Option<&Inventory>) {
    common::refuse_unclear_destination(emitter);
    let staged = emitter.staged;
    let children: Vec<_> = staged.applications.iter().map(|application| live_child(emitter, application)).collect();
    emitter.carry_over(previous);
    handover::record(emitter, previous);
    projects::grant(emitter, previous);
    for child in children {
        write_application(emitter, child);
    }
    let mut retired = emitter.inventory.retired.clone();
    retired.sort_by(|a, b| a.deployed_by.cmp(&b.deployed_by));
    for stages in retired.chunk_by(|a, b| a.deployed_by == b.deployed_by) {
        let child = retired_child(emitter, stages);
        write_application(emitter, child);
    }
    projects::write(emitter, previous);
    root(emitter);
    let patch = health::patch(emitter.options.project, &emitter.inventory.controller);
    emitter.write("bootstrap/argocd-cm/patch.yaml", &patch);
}

fn live_child<'a>(emitter: &mut Emitter<'a>, application: &'a Application) -> Child<'a> {
    let mut child = Child {
        name: &application.name,
        component: application.component.as_ref(),
        is_guarded: application.is_guarded,
        block_marker: application.block_marker.as_ref(),
        ..Child::default()
    };
    if application.is_guarded {
        child.delete_hooks.insert("pre-delete");
    }
    let staged = emitter.staged;
    for stage in staged.stages.iter().filter(|stage| application.stages.contains(&stage.id)) {
        let path = emitter.place(stage, &staged.folders[&stage.id], emitter.inventory.layout);
        child.stage_folders.push(path);
        child.ignore_rules.extend(ignore::rules(application, stage));
        add_block(&mut child, stage);
    }
    // With the same path, an Application that sees a switch of delivery before its spec does would prune the chart.
    child.folder = if child.has_changing_sources { format!("linked/{}", child.name) } else { source_folder(&child) };
    child
}

/// Writes a child's own folder, and returns the source that reads it.
fn write_source(emitter: &mut Emitter, child: &Child) -> Value {
    let inside = format!("{}/", child.folder);
    let relative = |folder: &String| folder.strip_prefix(&inside).map_or(format!("../../{folder}"), str::to_owned);
    let mut entries: Vec<_> = child.stage_folders.iter().map(relative).collect();
    let stand_ins = handover::stand_ins(emitter, child.name);
    for (file, documents) in [(hooks::FILE, &child.hooks), (handover::FILE, &stand_ins)] {
        if !documents.is_empty() {
            emitter.output.files.insert(format!("{inside}{file}"), Text::documents(documents));
            entries.push(file.into());
        }
    }
    emitter.output.files.insert(format!("{inside}{LISTING}"), Text::listing(entries));
    // With Kustomize switched off, Argo CD would find no object here and prune them all. It stops at this file instead.
    let tripwire = "{\"error\": \"This folder needs Kustomize: take kustomize.enable out of argocd-cm.\"}\n";
    emitter.output.files.insert(format!("{inside}needs-kustomize.json"), Text::verbatim(tripwire));

    let mut source = git_source(emitter, &emitter.path(&child.folder));
    if let Some(marker) = child.block_marker {
        let target = json!({"kind": marker["kind"], "name": marker["metadata"]["name"]});
        source["kustomize"] = json!({"patches": [{"target": target, "patch": yaml::write(marker)}]});
    }
    source
}

/// A component's main Application reads the folder that has its stages.
fn source_folder(child: &Child) -> String {
    let is_main = child.component.is_some_and(|component| component.as_str() == child.name);
    format!("{}/{}", if is_main { "manifests" } else { "applications" }, child.name)
}

fn add_block(child: &mut Child, stage: &Stage) {
    let Some(block) = stage.content.block() else { return };
    child.has_changing_sources = true;
    match &block.link {
        Link::CrdFolders(folders) => {
            for path in &folders.paths {
                child.sources.push(json!({"repoURL": folders.repository, "targetRevision": folders.tag, "path": path}));
            }
            child.options.push("ServerSideApply=true");
        }
        Link::Chart(link) => {
            child.sources.push(chart_source(link));
            // Under a server-side apply, Argo CD can find a chart's custom resource out of sync for ever.
            let is_better_without = link.contract.small_crds && !link.resources.is_empty();
            child.options.extend((link.has_crds && !is_better_without).then_some("ServerSideApply=true"));
            child
                .delete_hooks
                .extend(["pre-delete", "post-delete"].into_iter().filter(|event| link.has_hook_for(event)));
        }
    }
}

fn chart_source(link: &ChartLink) -> Value {
    // As text, because `valuesObject` loses nulls.
    let mut helm = json!({"releaseName": link.release, "values": yaml::write(&link.values)});
    if link.skips_crd_folders {
        helm["skipCrds"] = true.into();
    }
    json!({"repoURL": chart_repository(link), "chart": link.contract.chart, "targetRevision": link.contract.version, "helm": helm})
}

/// The Application of stages that are gone. It prunes what is left of them, unless another has taken that over.
fn retired_child<'a>(emitter: &Emitter, stages: &'a [StageOutline]) -> Child<'a> {
    let (name, component) = (&stages[0].deployed_by, &stages[0].component);
    let is_linked = stages.iter().any(|stage| stage.linked);
    let is_inert = stages.iter().any(|stage| stage.handed_over);
    let mut child = Child {
        name,
        component: Some(component),
        has_changing_sources: is_linked,
        is_retired: true,
        is_inert,
        ..Child::default()
    };
    if let (false, Some(record)) = (is_inert, emitter.inventory.removed.get(component)) {
        let leaving = Leaving { components: &emitter.inventory.removed, stages: &emitter.inventory.retired };
        let waiter = emitter.waiter(record.home(), format!("aicr-remove-{name}"));
        let seconds = hooks::attempt_seconds(emitter.timeout(None), is_linked);
        child.hooks = removal::hooks(&leaving, component, name, &waiter, seconds);
        if !child.hooks.is_empty() {
            // A cluster may see the removal without ever having seen the component.
            child.options.push("CreateNamespace=true");
        }
    }
    // A retry that outlives a revert must find no folder: without the chart, it would prune the chart's objects.
    child.folder = if is_linked { format!("removed/{name}") } else { source_folder(&child) };
    child
}

/// It names no `manifest-generate-paths`: with those, a commit that lands during a sync can be synced without hooks.
fn write_application(emitter: &mut Emitter, mut child: Child) {
    let source = write_source(emitter, &child);
    child.sources.push(source);
    let settings = emitter.application_settings(child.component);
    let metadata = child_metadata(emitter, &child, &settings);
    let record = child.component.and_then(|name| emitter.inventory.component(name));
    let mut spec = json!({
        "project": settings.project.unwrap_or_else(|| projects::name(emitter, child.component)),
        "destination": destination(emitter, record.map_or(projects::NO_NAMESPACE, |record| record.namespace.as_str())),
    });
    match &mut child.sources[..] {
        [only] => spec["source"] = only.take(),
        all => spec["sources"] = json!(all),
    }
    let needs = Needs {
        mode: settings.sync,
        timeout: emitter.timeout(child.component),
        has_changing_sources: child.has_changing_sources,
        options: &child.options,
    };
    spec["syncPolicy"] = if child.is_inert { sync_policy::inert() } else { sync_policy::of_child(needs) };
    if !child.ignore_rules.is_empty() {
        spec["ignoreDifferences"] = child.ignore_rules.into();
    }
    emitter.write(
        format!("apps/{}.yaml", child.name),
        &json!({"apiVersion": API_VERSION, "kind": "Application", "metadata": metadata, "spec": spec}),
    );
}

fn child_metadata(emitter: &mut Emitter, child: &Child, settings: &ApplicationSettings) -> Value {
    let mut metadata = emitter.child_metadata("Application", child.name, child.component);
    // The root waits for neither. These only get a head start.
    let goes_first = child.component.is_none() || child.is_inert;
    metadata["annotations"] = json!({
        WAVE: if goes_first { "-1" } else { "0" },
        // The server would refuse to compare a resource with a field that only this commit's CRD has.
        "argocd.argoproj.io/compare-options": "ServerSideDiff=false",
    });
    add_own_metadata(settings, &mut metadata);
    // What is synced by hand must not be deleted by the root: neither after a revert, nor by tidying too soon.
    let is_manual = settings.sync == SyncMode::Manual;
    if child.is_guarded || (is_manual && !child.is_retired) {
        metadata["annotations"][objects::SYNC_OPTIONS] = "Prune=false".into();
    }
    if child.is_inert || (is_manual && child.is_retired) {
        return metadata;
    }
    // Argo CD adds those of hooks itself; listing them keeps the root from taking them for drift and removing them.
    let mut finalizers = vec![format!("{CASCADE}/background")];
    for event in &child.delete_hooks {
        finalizers.extend(["", "/cleanup"].map(|part| format!("{event}-finalizer.argocd.argoproj.io{part}")));
    }
    metadata["finalizers"] = finalizers.into();
    metadata
}

fn add_own_metadata(settings: &ApplicationSettings, metadata: &mut Value) {
    json_patch::merge(metadata, &json!({"labels": settings.labels, "annotations": settings.annotations}));
}

fn root(emitter: &mut Emitter) {
    let settings = &emitter.argocd().applications;
    let path = emitter.path("apps");
    let mut metadata = emitter.metadata("Application", emitter.name().as_str());
    metadata["annotations"] = json!({"argocd.argoproj.io/manifest-generate-paths": format!("/{path}")});
    add_own_metadata(settings, &mut metadata);
    metadata["finalizers"] = json!([format!("{CASCADE}/background")]);
    let spec = json!({
        "project": settings.project.clone().unwrap_or_else(|| projects::root_name(emitter)),
        "destination": {"server": emitter.argocd().server, "namespace": emitter.inventory.controller},
        "source": git_source(emitter, &path),
        "syncPolicy": sync_policy::of_root(emitter.timeout(None)),
    });
    emitter.write(
        "bootstrap/root.yaml",
        &json!({"apiVersion": API_VERSION, "kind": "Application", "metadata": metadata, "spec": spec}),
    );
}
