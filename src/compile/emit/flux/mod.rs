//! The Flux emitter: a root Kustomization whose children are the stages, ordered by `dependsOn`.

pub mod common;
mod health;
pub(super) mod objects;
mod release;
mod removal;

use std::sync::Arc;

use serde_json::{Value, json};

use super::emitter::{Emitter, Staged};
use super::order;
use super::record::chart_link;
use crate::base::digest::Digest;
use crate::compile::plan::stage::{Content, Stage, StageId};
use crate::compile::sources::link::{CrdFolders, Link};
use crate::compile::sources::linked_summary::LinkedChartSummary;
use crate::language::Layout;
use crate::store::{Folder, Inventory, KUSTOMIZATION_FILE, Role, SHARED, StageRecord, Text};
use common::{
    API_VERSION, Child, SOURCE_API_VERSION, Side, TIMEOUT, add_access, add_identity, git_url, ignore_rule,
    retry_interval, source_name, write_child,
};

/// Generates the manifests that do not depend on the cluster's name.
pub(super) fn stage(staged: &mut Staged) {
    for stage in staged.stages.iter().filter(|stage| stage.content.linked_chart().is_none()) {
        staged.manifests.insert(stage.id.to_string(), stage.objects().iter().map(objects::manifest).collect());
    }
}

pub(super) fn emit(emitter: &mut Emitter, previous: Option<&Inventory>) {
    for stage in &emitter.staged.stages {
        kustomization(emitter, stage);
    }
    emitter.carry_over(previous);
    removal::write(emitter);
    removal::write_system(emitter);
    health::write(emitter, previous);
    bootstrap(emitter);
    for folder in ["apps/", "bootstrap/"] {
        let files = &mut emitter.output.files;
        let file = Text::kustomization(files.keys().filter_map(|path| path.strip_prefix(folder)));
        files.insert(format!("{folder}{KUSTOMIZATION_FILE}"), file);
    }
}

/// Returns a stage's dependencies. A `guard` stage needs only CRDs, so it installs in parallel with the operator.
fn dependencies<'a>(stages: &'a [Stage], stage: &'a Stage) -> Vec<&'a StageId> {
    let defines_its_kinds = |other: &&Stage| {
        let has_crds = chart_link(other).map_or(other.id.role == Role::Crds, |link| !link.skips_crd_folders);
        stage.id.role == Role::Guard && other.id.component == stage.id.component && has_crds
    };
    let with_crds: Vec<_> = stages.iter().filter(defines_its_kinds).map(|other| &other.id).collect();
    if with_crds.is_empty() { order::prerequisites(stages, stage).into_iter().collect() } else { with_crds }
}

fn kustomization(emitter: &mut Emitter, stage: &Stage) {
    let staged = emitter.staged;
    let mut fields = health::checks(emitter, stage.waits.iter().map(|(id, wait)| (id, wait.api_version.as_str())));
    let mut side = Side::Workload;
    let path = match &stage.content {
        Content::Objects(_) => {
            if !stage.ignored.is_empty() {
                fields["ignore"] = stage.ignored.iter().map(ignore_rule).collect();
            }
            if stage.id.role > Role::Crds
                && let Some(decryption) = emitter.kustomization_settings(stage.id.component.as_ref()).decryption
            {
                fields["decryption"] = json!(decryption);
            }
            Some(emitter.write_stage(stage, &staged.folders[&stage.id], emitter.inventory.layout))
        }
        Content::LinkedChartSummary(LinkedChartSummary { link: Link::Chart(link), .. }) => {
            (side, fields) = (Side::Controller, json!({"wait": true}));
            let folder = Arc::new(Folder::of_objects(&release::objects(emitter, stage, link)));
            Some(emitter.write_stage(stage, &folder, Layout::Own))
        }
        Content::LinkedChartSummary(LinkedChartSummary { link: Link::CrdFolders(folders), .. }) => {
            fields = json!({"sourceRef": {"name": crd_source(emitter, stage, folders)}, "wait": true});
            None
        }
    };
    if matches!(stage.id.role, Role::Namespaces | Role::Crds) && chart_link(stage).is_none() {
        json_patch::merge(&mut fields, &json!({"prune": false, "deletionPolicy": "Orphan"}));
    }
    if stage.is_orphaned {
        fields["deletionPolicy"] = "Orphan".into();
    }
    let after: Vec<_> = dependencies(&staged.stages, stage).iter().map(ToString::to_string).collect();
    // Flux checks a dependency only every 30 seconds, and every chain starts with these stages. They need not wait for
    // the root Kustomization, because their path changes with their content only in the shared layout.
    let can_skip_root = matches!(stage.id.role, Role::Namespaces | Role::Crds)
        && stage.content.linked_chart().is_none()
        && after.is_empty()
        && emitter.inventory.layout == Layout::Own;
    let child = Child {
        name: &stage.id.to_string(),
        component: stage.id.component.as_ref(),
        path: path.map(|inner| emitter.path(&inner)).unwrap_or_default(),
        after,
        digest: staged.digests[&stage.id].clone(),
        waits_for_root: !can_skip_root,
        outlives_root: stage.is_orphaned && stage.id.role == Role::Operator,
        side,
        fields,
    };
    write_child(emitter, child);
}

/// Writes a GitRepository for CRDs in an upstream repository, and returns its name. The name changes with the tag, so
/// that the stage's spec changes too and the operator waits for the new CRDs.
fn crd_source(emitter: &mut Emitter, stage: &Stage, folders: &CrdFolders) -> String {
    let kept = folders.paths.iter().map(|path| format!("!/{path}/\n"));
    let mut spec = json!({"url": git_url(&folders.repository), "ref": {"tag": folders.tag}, "interval": "24h", "ignore": format!("/*\n{}", kept.collect::<String>())});
    add_access(emitter, &folders.repository, true, &mut spec);
    let digest = Digest::of_data(&spec).short().to_owned();
    emitter.inventory.stages.push(StageRecord { digest, ..emitter.staged.records[&stage.id].clone() });
    let stem = stage.id.deployed_as(emitter.name());
    let name = Digest::of_data(&(&stem, &spec)).name_after(&stem);
    let metadata = emitter.metadata("GitRepository", &name);
    emitter.write(&format!("apps/{}.source.yaml", stage.id), SOURCE_API_VERSION, "GitRepository", metadata, spec);
    name
}

/// Returns the fields that keep other clusters, and the rest of the repository, out of a GitRepository's artifact.
fn only_own_paths(emitter: &Emitter) -> Value {
    let (folder, cluster) = (&emitter.options.path, emitter.name());
    // Without the trailing slash, `gpu-1` would also match `gpu-10`.
    if !emitter.output.shared.is_empty() {
        return json!({"sparseCheckout": [format!("{folder}/{cluster}/"), format!("{folder}/{SHARED}/")]});
    }
    // A sparse checkout fails on a missing folder. With `ignore`, the cluster can still switch to the shared layout.
    let literal = ["\\", "*", "?", "["]
        .iter()
        .fold(folder.clone(), |path, character| path.replace(character, &format!("\\{character}")));
    json!({"sparseCheckout": [format!("{folder}/")], "ignore": format!("/{literal}/*\n!/{literal}/{cluster}/\n!/{literal}/{SHARED}/\n")})
}

fn bootstrap(emitter: &mut Emitter) {
    let settings = emitter.settings();
    let name = emitter.name().as_str();
    if emitter.flux().source.is_none() {
        let mut spec =
            json!({"url": git_url(emitter.repository()), "ref": {"branch": settings.branch}, "interval": "1m"});
        json_patch::merge(&mut spec, &only_own_paths(emitter));
        if let Some(secret) = &emitter.flux().secret {
            spec["secretRef"] = json!({"name": secret});
        }
        let metadata = emitter.metadata("GitRepository", name);
        emitter.write("bootstrap/source.yaml", SOURCE_API_VERSION, "GitRepository", metadata, spec);
    }
    let source = json!({"kind": "GitRepository", "name": source_name(emitter)});
    if let Some(receiver) = &emitter.flux().receiver {
        let spec = json!({"type": receiver.sender, "secretRef": {"name": receiver.secret}, "resources": [source]});
        let metadata = emitter.metadata("Receiver", name);
        emitter.write("bootstrap/receiver.yaml", "notification.toolkit.fluxcd.io/v1", "Receiver", metadata, spec);
    }
    // The children wait for the root Kustomization, so it must not wait for them.
    let mut spec = json!({
        "sourceRef": source,
        "path": format!("./{}", emitter.path("apps")),
        "interval": emitter.flux().kustomizations.interval,
        "retryInterval": retry_interval(emitter, None),
        "timeout": TIMEOUT,
        "wait": false,
        "prune": true,
        // Ignores `flux.suspend`, because only the root Kustomization can resume its children.
        // Applying this file also undoes the suspension that `teardown` sets.
        "suspend": false,
    });
    add_identity(emitter, &emitter.flux().kustomizations, Side::Controller, &mut spec);
    let metadata = emitter.metadata("Kustomization", name);
    emitter.write("bootstrap/root.yaml", API_VERSION, "Kustomization", metadata, spec);
}
