//! Writes one AppProject for each component, which allows only what the component needs or once needed.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::child::Child;
use super::common::{
    API_VERSION, CASCADE, COMPARE_OPTIONS, NO_NAMESPACE, PROJECT_WAVE, WAVE, chart_repository, destination,
};
use super::objects::PRUNE_LAST;
use super::policies::{BINDING, POLICY};
use crate::compile::emit::emitter::Emitter;
use crate::compile::emit::manifest::ARGOCD_SYNC_OPTIONS;
use crate::compile::plan::stage::Content;
use crate::compile::sources::link::Link;
use crate::compile::sources::linked_summary::LinkedChartSummary;
use crate::kubernetes::apis::{self, CRD, RBAC};
use crate::kubernetes::{GroupKind, Object, Scope};
use crate::language::{ComponentName, IN_CLUSTER};
use crate::store::{Grants, Inventory, SYSTEM};

pub fn root_name(emitter: &Emitter) -> String {
    format!("{}-root", emitter.name())
}

/// Records in the inventory the repositories, namespaces and cluster-scoped kinds that each component may use.
pub fn record_grants(emitter: &mut Emitter, previous: Option<&Inventory>) {
    grant_what_stages_need(emitter);
    if let Some(previous) = previous {
        keep_earlier_grants(emitter, previous);
    }
    let namespace = emitter.system_namespace();
    let Inventory { components, removed, retired, .. } = &mut emitter.inventory;
    for (name, record) in removed.iter_mut() {
        let has_resources = retired.iter().any(|stage| stage.component == *name && !stage.resources.is_empty());
        if has_resources || !record.guarded_kinds.is_empty() {
            let rbac_kinds = ["ClusterRole", "ClusterRoleBinding"].map(|kind| GroupKind::of(RBAC, kind));
            record.grants.cluster_kinds.extend(rbac_kinds);
        }
    }
    for record in components.values_mut().chain(removed.values_mut()) {
        record.grants.namespaces.insert(namespace.clone());
    }
}

fn grant_what_stages_need(emitter: &mut Emitter) {
    let plan = &emitter.prepared.plan;
    let inventory = &mut emitter.inventory;
    let may_be_cluster_scoped = |kind: &&GroupKind| {
        plan.operators.definitions.get(*kind).map(|each| each.crd.scope).or_else(|| apis::scope_of(kind))
            != Some(Scope::Namespaced)
    };
    for stage in &plan.stages {
        let Some(record) = stage.id.component.as_ref().and_then(|name| inventory.components.get_mut(name)) else {
            continue;
        };
        let own_namespaces = [record.namespace.to_string(), record.namespace_in_use().to_owned()];
        let grants = &mut record.grants;
        grants.namespaces.extend(own_namespaces);
        for Object { id, .. } in stage.id.component.iter().flat_map(|name| plan.cleanup_objects(name)) {
            grants.namespaces.extend(id.namespace.clone());
            grants.cluster_kinds.extend(Some(&id.kind).filter(may_be_cluster_scoped).cloned());
        }
        match &stage.content {
            Content::Objects(objects) => {
                grants.namespaces.extend(objects.iter().filter_map(|planned| planned.object.id.namespace.clone()));
                grants.cluster_kinds.extend(stage.content.kinds().into_iter().filter(may_be_cluster_scoped).cloned());
            }
            Content::LinkedChartSummary(LinkedChartSummary { link: Link::Chart(link), .. }) => {
                grants.repositories.insert(chart_repository(link).to_owned());
                grants.namespaces.extend(link.namespaces.iter().map(ToString::to_string));
                grants.cluster_kinds.extend(link.contract.cluster_kinds.iter().filter(may_be_cluster_scoped).cloned());
            }
            Content::LinkedChartSummary(LinkedChartSummary { link: Link::CrdFolders(folders), .. }) => {
                grants.repositories.insert(folders.repository.clone());
                grants.cluster_kinds.insert(GroupKind::new(CRD));
            }
        }
    }
}

fn keep_earlier_grants(emitter: &mut Emitter, previous: &Inventory) {
    let inventory = &mut emitter.inventory;
    // `--tidy` drops only the grants that an earlier commit made unnecessary, never those that this commit does.
    let is_tidying = emitter.options.is_tidying;
    let has_same_manifests = |name: &ComponentName| {
        let mut folders = emitter.staged.folders.iter().filter(|(id, _)| id.component.as_ref() == Some(name));
        folders.all(|(id, folder)| {
            previous.stage(&id.to_string()).is_some_and(|stage| stage.digest == folder.digest.short())
        })
    };
    for (name, record) in &mut inventory.components {
        let Some(before) = previous.component(name) else { continue };
        if is_tidying && record.inputs == before.inputs && has_same_manifests(name) {
            continue;
        }
        record.grants.repositories.extend(before.grants.repositories.iter().cloned());
        record.grants.namespaces.extend(before.grants.namespaces.iter().cloned());
        record.grants.cluster_kinds.extend(before.grants.cluster_kinds.iter().cloned());
    }
}

/// Sets `sourceNamespaces`, which a managed Argo CD requires. A managed Argo CD has no in-cluster server URL.
fn add_source_namespace(emitter: &Emitter, spec: &mut Value) {
    if emitter.argocd().server != IN_CLUSTER {
        spec["sourceNamespaces"] = json!([emitter.inventory.controller]);
    }
}

/// Whether to write an AppProject. If the `project` setting replaces it, it stays until `--tidy`. Otherwise the root
/// Application would wait for its deletion before updating the Applications that block that deletion.
fn is_project_needed(
    emitter: &Emitter,
    previous: Option<&Inventory>,
    component: Option<&ComponentName>,
    file: &str,
) -> bool {
    if emitter.application_settings(component).project.is_none() {
        return true;
    }
    let Some(previous) = previous.filter(|previous| previous.files.contains_key(file)) else { return false };
    let mut applications =
        emitter.output.files.iter().filter(|(path, _)| path.starts_with("apps/") && !path.ends_with(".project.yaml"));
    let are_applications_unchanged =
        applications.all(|(path, text)| previous.files.get(path).is_some_and(|old| old == text.digest()));
    !(emitter.options.is_tidying && are_applications_unchanged)
}

/// Writes the AppProjects. Call this after the Applications are written.
pub fn write(emitter: &mut Emitter, previous: Option<&Inventory>, children: &[Child]) {
    let mut by_project: BTreeMap<&str, Vec<&Child>> = BTreeMap::new();
    for child in children {
        by_project.entry(child.project()).or_default().push(child);
    }
    let repository = emitter.repository();
    for (short_name, children) in by_project {
        let component = children[0].component.as_ref();
        let file = format!("apps/{short_name}.project.yaml");
        if !is_project_needed(emitter, previous, component, &file) {
            continue;
        }
        let record = component.and_then(|name| emitter.inventory.component(name));
        let grants = record.map_or_else(|| grants_without_component(short_name), |record| record.grants.clone());
        let mut spec = json!({
            "sourceRepos": ([repository].into_iter().chain(grants.repositories.iter().map(String::as_str)).collect::<Vec<_>>()),
            "destinations": grants.namespaces.iter().map(|namespace| destination(emitter, namespace)).collect::<Value>(),
            "clusterResourceWhitelist": kinds(&grants.cluster_kinds),
        });
        add_source_namespace(emitter, &mut spec);
        if component.is_none() {
            spec["namespaceResourceBlacklist"] = json!([{"group": "*", "kind": "*"}]);
        }
        let mut metadata = emitter.metadata("AppProject", &format!("{}-{short_name}", emitter.name()));
        let settings = emitter.application_settings(component);
        let mut options = BTreeSet::from([PRUNE_LAST]);
        // If the `project` setting has replaced this AppProject, the next `--tidy` must be able to prune it.
        if settings.project.is_none() {
            options.extend(children.iter().flat_map(|child| child.protections(&settings)));
        }
        metadata["annotations"] = json!({WAVE: PROJECT_WAVE.to_string()});
        if options.contains("Prune=false") {
            metadata["annotations"][COMPARE_OPTIONS] = "IgnoreExtraneous".into();
        }
        metadata["annotations"][ARGOCD_SYNC_OPTIONS] = Vec::from_iter(options).join(",").into();
        // The finalizer makes the AppProject outlive its Applications, which cannot be deleted without it.
        metadata["finalizers"] = json!([CASCADE]);
        emitter.write(&file, API_VERSION, "AppProject", metadata, spec);
    }
    if emitter.argocd().applications.project.is_none() {
        write_root_project(emitter);
    }
}

/// Returns the grants of the Application that holds the Namespaces, or of the one that holds aicr's admission policies.
fn grants_without_component(application: &str) -> Grants {
    let mut cluster_kinds = BTreeSet::from([GroupKind::new("Namespace")]);
    if application == SYSTEM {
        cluster_kinds.extend([POLICY, BINDING].map(|kind| GroupKind::of("admissionregistration.k8s.io", kind)));
    }
    Grants { namespaces: [NO_NAMESPACE.into()].into(), cluster_kinds, ..Grants::default() }
}

fn write_root_project(emitter: &mut Emitter) {
    let repository = emitter.repository();
    let mut metadata = emitter.metadata("AppProject", &root_name(emitter));
    metadata["finalizers"] = json!([CASCADE]);
    let mut spec = json!({
        "sourceRepos": [repository],
        "destinations": [{"server": emitter.argocd().server, "namespace": emitter.inventory.controller}],
        "namespaceResourceWhitelist": kinds(&["AppProject", "Application"].map(|kind| GroupKind::of("argoproj.io", kind))),
    });
    add_source_namespace(emitter, &mut spec);
    emitter.write("bootstrap/project.yaml", API_VERSION, "AppProject", metadata, spec);
}

fn kinds<'a>(kinds: impl IntoIterator<Item = &'a GroupKind>) -> Value {
    kinds.into_iter().map(|kind| json!({"group": kind.group(), "kind": kind.kind()})).collect()
}
