//! The Flux emitter: a root Kustomization whose children are the stages. They all read one
//! source, so `dependsOn` orders updates as well as installs.

pub mod common;
mod guard;
mod release;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::emitter::Emitter;
use super::record::chart_link;
use crate::base::digest::Digest;
use crate::compile::plan::stage::{Content, Planned, Policy, Stage, StageId};
use crate::compile::sources::block::Block;
use crate::compile::sources::link::{CrdFolders, Link};
use crate::inventory::{Files, Folder, Role, Text};
use crate::kubernetes::{InjectedField, Object, apis};
use crate::language::{Layout, Readiness};
use common::{API_VERSION, INTERVAL, SOURCE_API_VERSION, kubeconfig, timeouts};

const PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";

pub fn folder(objects: &[Planned]) -> Folder {
    let annotated = objects.iter().map(|planned| {
        let mut object = planned.object.clone();
        match planned.policy {
            Policy::Retained => object.annotate(PRUNE, "disabled"),
            Policy::Task => object.annotate("kustomize.toolkit.fluxcd.io/force", "enabled"),
            Policy::Managed | Policy::Exclusive => {}
        }
        if object.body.injected == Some(InjectedField::SecretData) {
            object.annotate("kustomize.toolkit.fluxcd.io/ssa", "IfNotPresent");
        }
        object
    });
    let mut files = Folder::files_of(annotated);
    files.insert("kustomization.yaml".into(), listing(files.keys().map(String::as_str)));
    Folder::new(files)
}

pub fn is_retained(object: &Object) -> bool {
    object.annotation(PRUNE) == Some("disabled")
}

fn listing<'a>(files: impl Iterator<Item = &'a str>) -> Text {
    Text::yaml(
        &json!({"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization", "resources": files.collect::<Value>()}),
    )
}

pub(super) fn emit(emitter: &mut Emitter) {
    let destination = &emitter.cluster.destination;
    if destination.is_remote() && destination.kubeconfig_secret.is_none() {
        emitter.refuse_destination("`kubeconfigSecret`");
    }
    for stage in emitter.stages.clone() {
        kustomization(emitter, stage);
    }
    bootstrap(emitter);
    for folder in ["apps/", "bootstrap/"] {
        let files: &mut Files = &mut emitter.output.files;
        let listing = listing(files.keys().filter_map(|path| path.strip_prefix(folder)));
        files.insert(format!("{folder}kustomization.yaml"), listing);
    }
}

fn source_name(emitter: &Emitter) -> String {
    emitter.options.project.settings.flux.source.clone().unwrap_or_else(|| emitter.name().to_string())
}

/// A guard needs only CRDs, so it installs beside the operator and adds no level to the chain.
fn dependencies<'a>(stages: &'a [Stage], stage: &'a Stage) -> BTreeSet<&'a StageId> {
    if stage.id.role == Role::Guard {
        let is_own = |other: &Stage| other.id.component == stage.id.component;
        let defines = |other: &&Stage| match chart_link(other) {
            Some(link) => is_own(other) && !link.skips_crd_folders,
            None => is_own(other) && other.id.role == Role::Crds,
        };
        let own: BTreeSet<_> = stages.iter().filter(defines).map(|other| &other.id).collect();
        return if own.is_empty() { stage.after.keys().collect() } else { own };
    }
    let behind_guards = stages
        .iter()
        .filter(|other| other.id.role == Role::Guard && stage.after.contains_key(&other.id))
        .flat_map(|guard| guard.after.keys());
    stage.after.keys().chain(behind_guards).collect()
}

fn kustomization(emitter: &mut Emitter, stage: &Stage) {
    let (timeout, retry) = timeouts(emitter);
    // A child that did not wait for the root could apply a new commit under its old spec.
    let earlier =
        dependencies(&emitter.prepared.plan.stages, stage).into_iter().map(|id| id.deployed_as(emitter.name()));
    let depends_on: Value =
        [emitter.name().to_string()].into_iter().chain(earlier).map(|name| json!({"name": name})).collect();
    let mut source = source_name(emitter);
    let path = match &stage.content {
        Content::Objects(_) if stage.id.role == Role::Guard => {
            let folder = Arc::new(folder(&guard::objects(emitter, stage)));
            emitter.place(stage, &folder, emitter.inventory.layout)
        }
        Content::Objects(_) => emitter.place(stage, &emitter.prepared.folders[&stage.id], emitter.inventory.layout),
        Content::Block(Block { link: Link::Chart(link), .. }) => {
            let folder = Arc::new(folder(&release::objects(emitter, stage, link)));
            emitter.place(stage, &folder, Layout::Own)
        }
        Content::Block(Block { link: Link::CrdFolders(folders), .. }) => {
            source = crd_source(emitter, stage, folders);
            String::new()
        }
    };
    let is_permanent = matches!(stage.id.role, Role::Namespaces | Role::Crds) && chart_link(stage).is_none();
    let mut spec = json!({
        "sourceRef": {"kind": "GitRepository", "name": source},
        "path": format!("./{path}"),
        "dependsOn": depends_on,
        "interval": INTERVAL,
        "retryInterval": retry,
        "timeout": timeout,
        "wait": true,
        "prune": !is_permanent,
        // A guard's policies must outlive the commit that removes it along with its operator.
        "deletionPolicy": if is_permanent || stage.id.role == Role::Guard { "Orphan" } else { "WaitForTermination" },
    });
    if let Some(kubeconfig) = kubeconfig(emitter)
        && chart_link(stage).is_none()
    {
        spec["kubeConfig"] = kubeconfig;
    } else if stage.objects().iter().any(|planned| apis::is_custom(&planned.object.id.kind)) {
        // The controller's own client learns an API group's versions once. If that was while its CRDs were
        // being created, health checks fail until a restart. Naming an account gets a fresh client each time.
        spec["serviceAccountName"] = json!(emitter.options.project.settings.flux.service_account);
    }
    let checks = health_checks(emitter, stage);
    if !checks.is_empty() {
        spec["healthCheckExprs"] = checks.into();
    }
    let metadata = emitter.stage_metadata("Kustomization", &stage.id.to_string(), stage.id.component.as_ref());
    emitter.write(
        format!("apps/{}.stage.yaml", stage.id),
        &json!({"apiVersion": API_VERSION, "kind": "Kustomization", "metadata": metadata, "spec": spec}),
    );
}

/// An expression for each of a stage's kinds whose readiness is known.
fn health_checks(emitter: &Emitter, stage: &Stage) -> Vec<Value> {
    let known = emitter.options.project.readiness();
    let mut checks = BTreeMap::new();
    for Planned { object, .. } in stage.objects() {
        let kind = &object.id.kind;
        if let Some(readiness) = known.get(kind) {
            checks.insert(
                kind,
                json!({"apiVersion": object.api_version, "kind": kind.kind(), "current": ready_expression(readiness)}),
            );
        }
    }
    checks.into_values().collect()
}

/// JSON's strings and lists are CEL's too, so the values stay text.
fn ready_expression(readiness: &Readiness) -> String {
    let by_field = readiness
        .field
        .iter()
        .map(|field| format!("(has(status.{field}) && status.{field} in {})", json!(readiness.equals)));
    let by_condition = readiness.condition.iter().map(|condition| {
        format!(
            "(has(status.conditions) && status.conditions.exists(c, c.type == {} && c.status == \"True\"))",
            json!(condition)
        )
    });
    by_field.chain(by_condition).collect::<Vec<_>>().join(" || ")
}

/// Writes a source for a publisher's CRDs, and returns its name. That changes with the tag, so
/// that the stage's spec changes too and the operator waits for it.
fn crd_source(emitter: &mut Emitter, stage: &Stage, folders: &CrdFolders) -> String {
    let kept = folders.paths.iter().map(|path| format!("!/{path}/\n"));
    let spec = json!({"url": folders.repository, "ref": {"tag": folders.tag}, "interval": "24h", "ignore": format!("/*\n{}", kept.collect::<String>())});
    emitter.record(stage, &spec);
    let stem = stage.id.deployed_as(emitter.name());
    let name = Digest::of_data(&(&stem, &spec)).name_after(&stem);
    let metadata = emitter.metadata("GitRepository", &name);
    emitter.write(
        format!("apps/{}.source.yaml", stage.id),
        &json!({"apiVersion": SOURCE_API_VERSION, "kind": "GitRepository", "metadata": metadata, "spec": spec}),
    );
    name
}

/// Flux does not take Git's short `user@host:path` form.
fn git_url(address: &str) -> String {
    match address.split_once(':') {
        Some((host, path)) if !address.contains("://") => format!("ssh://{host}/{path}"),
        _ => address.to_owned(),
    }
}

fn bootstrap(emitter: &mut Emitter) {
    let settings = &emitter.options.project.settings;
    let name = emitter.name().as_str();
    if settings.flux.source.is_none() {
        let mut spec =
            json!({"url": git_url(&settings.repository), "ref": {"branch": settings.branch}, "interval": "1m"});
        if let Some(secret) = &settings.flux.secret {
            spec["secretRef"] = json!({"name": secret});
        }
        let metadata = emitter.metadata("GitRepository", name);
        emitter.write(
            "bootstrap/source.yaml",
            &json!({"apiVersion": SOURCE_API_VERSION, "kind": "GitRepository", "metadata": metadata, "spec": spec}),
        );
    }
    let source = json!({"kind": "GitRepository", "name": source_name(emitter)});
    if let Some(receiver) = &settings.flux.receiver {
        let spec = json!({"type": receiver.sender, "secretRef": {"name": receiver.secret}, "resources": [source]});
        let metadata = emitter.metadata("Receiver", name);
        emitter.write("bootstrap/receiver.yaml", &json!({"apiVersion": "notification.toolkit.fluxcd.io/v1", "kind": "Receiver", "metadata": metadata, "spec": spec}));
    }
    let (timeout, retry) = timeouts(emitter);
    // The children wait for the root, so it must not wait for them.
    let spec = json!({
        "sourceRef": source,
        "path": format!("./{}", emitter.path("apps")),
        "interval": INTERVAL,
        "retryInterval": retry,
        "timeout": timeout,
        "wait": false,
        "prune": true,
        // So that applying the bootstrap again ends the pause that `teardown` sets.
        "suspend": false,
    });
    let metadata = emitter.metadata("Kustomization", name);
    emitter.write(
        "bootstrap/root.yaml",
        &json!({"apiVersion": API_VERSION, "kind": "Kustomization", "metadata": metadata, "spec": spec}),
    );
}
