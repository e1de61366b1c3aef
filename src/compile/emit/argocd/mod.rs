//! The Argo CD emitter. The root Application applies all Applications at once, and their gates order them.

mod child;
pub mod common;
pub mod gates;
mod handover;
mod health;
mod ignore;
pub mod keep_list;
pub mod objects;
pub(super) mod packing;
pub mod policies;
mod projects;
pub mod removal;
mod sync_policy;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::emitter::{Emitter, Staged};
use super::obsolete;
use crate::base::yaml;
use crate::compile::plan::Plan;
use crate::compile::plan::stage::{IgnoredFields, Stage};
use crate::compile::sources::link::{ChartLink, Link};
use crate::store::{Inventory, ObsoleteObject, Role, SYSTEM, Text};
use child::{Child, OnDelete};
use common::{API_VERSION, CASCADE, GENERATE_PATHS, add_user_metadata, chart_repository, git_source};
use packing::{Application, CRD_WAVE};

/// Packs the stages into Applications, and generates their manifests.
pub(super) fn stage(plan: &Plan, staged: &mut Staged) {
    let Staged { stages, manifests, records, applications, .. } = staged;
    let awaited: BTreeSet<_> = stages.iter().flat_map(|stage| stage.waits.keys()).collect();
    *applications = packing::pack(stages);
    for application in applications {
        application.gates = gates::of_application(stages, application);
        for stage in stages.iter().filter(|stage| application.stages.contains(&stage.id)) {
            if let Some(record) = records.get_mut(&stage.id).filter(|record| record.name != application.name) {
                record.application = Some(application.name.clone());
            }
            let mut written = Vec::new();
            for planned in stage.objects() {
                let digest = if awaited.contains(&planned.object.id) { gates::awaited_digest(planned) } else { None };
                written.push(objects::manifest(plan, stage, planned, application.wave_of(stage, planned), digest));
            }
            manifests.insert(stage.id.to_string(), written);
        }
    }
}

pub(super) fn emit(emitter: &mut Emitter, previous: Option<&Inventory>) {
    let staged = emitter.staged;
    let mut children: Vec<_> = staged.applications.iter().map(|application| live_child(emitter, application)).collect();
    emitter.carry_over(previous);
    handover::record(emitter, previous);
    projects::record_grants(emitter, previous);
    children.extend(removal::children(emitter));
    add_obsolete_objects(emitter, &mut children);
    children.push(system_child(emitter, &children));
    for child in &children {
        child.write(emitter);
    }
    projects::write(emitter, previous, &children);
    root(emitter);
    let patch = health::patch(emitter.options.project, &emitter.inventory.controller);
    emitter.output.files.insert("bootstrap/argocd-cm/patch.yaml".into(), Text::yaml(&patch));
}

fn live_child(emitter: &mut Emitter, application: &Application) -> Child {
    let mut child = Child::new(application.name.clone(), application.component.as_ref());
    for gate in &application.gates {
        child.add_gate(emitter, gate);
    }
    let staged = emitter.staged;
    for stage in staged.stages.iter().filter(|stage| application.stages.contains(&stage.id)) {
        let folder = &staged.folders[&stage.id];
        child.stage_folders.push((emitter.write_stage(stage, folder, emitter.inventory.layout), folder.digest.clone()));
        child.ignore_rules.extend(ignore::rules(stage));
        add_linked_chart(&mut child, stage);
        add_marker(emitter, application, stage, &mut child);
        child.objects.extend(keep_list::object(emitter, application, stage));
        if stage.is_orphaned {
            let wanted = if stage.id.role == Role::Operator { OnDelete::Keep } else { OnDelete::Orphan };
            child.on_delete = child.on_delete.max(wanted);
        }
    }
    child
}

/// Adds a stage's marker, even if no gate reads it. Pruning a marker later would make Argo CD swap sync waves.
fn add_marker(emitter: &Emitter, application: &Application, stage: &Stage, child: &mut Child) {
    let is_early_crds = application.is_early_crds(&stage.id);
    if application.component.is_none() || (!is_early_crds && stage.id != *application.main_stage()) {
        return;
    }
    let mut digest = Some(emitter.staged.digests[&stage.id].clone());
    if stage.content.linked_chart().is_some() {
        child.linked_digest = digest.take();
    }
    let wave = if is_early_crds { CRD_WAVE + 1 } else { application.last_wave() };
    child.objects.push(gates::marker(emitter, &gates::marker_name(application, &stage.id), wave, digest.as_deref()));
}

fn add_linked_chart(child: &mut Child, stage: &Stage) {
    let Some(linked_chart) = stage.content.linked_chart() else { return };
    // Linked charts use their own path. Otherwise a switch to `rendered` could reach the folder before the spec, and
    // the Application would prune the chart.
    child.folder = format!("linked/{}", child.name);
    match &linked_chart.link {
        Link::CrdFolders(folders) => {
            for path in &folders.paths {
                child.sources.push(json!({"repoURL": folders.repository, "targetRevision": folders.tag, "path": path}));
            }
            child.options.push("ServerSideApply=true");
        }
        Link::Chart(link) => {
            child.sources.push(chart_source(link));
            // With server-side apply, Argo CD can report a chart's custom resource as OutOfSync forever.
            let needs_client_side_apply = link.contract.small_crds && !link.resources.is_empty();
            if link.has_crds && !needs_client_side_apply {
                child.options.push("ServerSideApply=true");
            }
            let events = ["pre-delete", "post-delete"];
            child.delete_hooks.extend(events.into_iter().filter(|event| link.has_hook_for(event)));
        }
    }
}

fn chart_source(link: &ChartLink) -> Value {
    // The values are a string, because `valuesObject` loses nulls.
    let mut helm = json!({"releaseName": link.release, "values": yaml::write(&link.values)});
    if link.skips_crd_folders {
        helm["skipCrds"] = true.into();
    }
    json!({"repoURL": chart_repository(link), "chart": link.contract.chart, "targetRevision": link.contract.version, "helm": helm})
}

/// Adds each obsolete object to an Application of its component, so that the next `--tidy` deletes the object.
fn add_obsolete_objects(emitter: &Emitter, children: &mut [Child]) {
    let Inventory { obsolete, removed, retired, .. } = &emitter.inventory;
    for ObsoleteObject { component, object } in obsolete {
        // Removing an Application that has both an operator and its resources needs the old marker to stay in place.
        let is_combined =
            retired.iter().any(|stage| stage.role > Role::Guard && stage.deployed_by == component.as_str());
        if object.is("PodTemplate") && is_combined {
            continue;
        }
        let name =
            if removed.contains_key(component) { removal::guards_name(component) } else { component.to_string() };
        let Some(child) = children.iter_mut().find(|child| child.name == name) else { continue };
        child.objects.push(obsolete::inert(object));
        if object.is("batch/Job") {
            child.ignore_rules.push(ignore::rule(&IgnoredFields::of(object, vec!["/spec".into()])));
        }
    }
}

/// Returns the Application that deploys aicr's own namespace and admission policies.
fn system_child(emitter: &Emitter, others: &[Child]) -> Child {
    let mut child = Child::new(SYSTEM.into(), None);
    let parameters = others.iter().flat_map(|other| &other.parameters).cloned().collect();
    let has_operators = emitter.inventory.guard.is_some();
    child.objects = policies::objects(emitter, &parameters, has_operators);
    // A binding must stay until the policy that lists the known keys has dropped its key.
    child.options.push(objects::PRUNE_LAST);
    if others.iter().any(|other| other.on_delete != OnDelete::Cascade) {
        child.on_delete = OnDelete::OutliveRoot;
    }
    child
}

fn root(emitter: &mut Emitter) {
    let settings = &emitter.argocd().applications;
    let path = emitter.path("apps");
    let mut metadata = emitter.metadata("Application", emitter.name().as_str());
    metadata["annotations"] = json!({GENERATE_PATHS: format!("/{path}")});
    add_user_metadata(settings, &mut metadata);
    metadata["finalizers"] = json!([format!("{CASCADE}/background")]);
    let spec = json!({
        "project": settings.project.clone().unwrap_or_else(|| projects::root_name(emitter)),
        "destination": {"server": emitter.argocd().server, "namespace": emitter.inventory.controller},
        "source": git_source(emitter, &path),
        "syncPolicy": sync_policy::of_root(),
    });
    emitter.write("bootstrap/root.yaml", API_VERSION, "Application", metadata, spec);
}
