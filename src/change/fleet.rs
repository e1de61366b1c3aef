//! Emits every built cluster on top of its history, and compares the two.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use indexmap::IndexMap;

use super::baseline::{Place, Stored};
use super::compare::Comparer;
use super::hazards::cluster::{removed_cluster, target_switch};
use super::hazards::hazard::Hazard;
use super::hazards::meaning::changed_meanings;
use super::history::History;
use super::review::{Changed, Findings, ObjectAction, ObjectChange, Review};
use super::transition::Transition;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::parallel::in_parallel;
use crate::compile::build::Build;
use crate::compile::emit;
use crate::compile::emit::emitter::EmitOptions;
use crate::compile::emit::jobs::Previous;
use crate::compile::load::project::Project;
use crate::compile::world::snapshot::Snapshot;
use crate::inventory::{Output, inventory_path, target_folder};
use crate::language::{ClusterName, HazardName, Target};

/// A target's output for the built clusters, and what it changes on them.
pub struct Compiled {
    /// The target's folder, from the project's root.
    pub folder: String,
    pub outputs: IndexMap<ClusterName, Output>,
    pub review: Review,
    /// Whether these are all of the project's clusters, so that any other output is left over.
    pub is_complete: bool,
}

impl Compiled {
    /// Whether a path, from the project's root, is that of a file in a cluster's own folder.
    pub fn has_file(&self, path: &str) -> bool {
        let inner = path.strip_prefix(&format!("{}/", self.folder)).and_then(|inner| inner.split_once('/'));
        inner.is_some_and(|(cluster, file)| self.outputs.get(cluster).is_some_and(|each| each.files.contains_key(file)))
    }

    /// Whether a generated file at this path, from the project's root, is for this run to write or delete.
    pub fn replaces(&self, path: &str) -> bool {
        let Some(inner) = path.strip_prefix(&format!("{}/", self.folder)) else { return false };
        inner.split_once('/').is_some_and(|(cluster, _)| self.is_complete || self.outputs.contains_key(cluster))
    }
}

pub fn emit_and_compare(
    options: &EmitOptions,
    build: &Build,
    history: &History,
    report: &mut Report,
) -> Result<Compiled> {
    let project = options.project;
    let comparer = Comparer::new(project);
    // Each cluster is compared as soon as it is emitted, so that only a few inventories are in memory at a time.
    let results = in_parallel(&build.clusters, report, |(cluster, prepared), _| {
        let inherited = history.inherited.find(cluster.name.as_str(), None)?;
        let merged = history.merged.find(cluster.name.as_str(), inherited.as_ref())?;
        let restored = inherited.as_ref().zip(merged).map(|(ours, theirs)| ours.inventory.with_lost(&theirs.inventory));
        let previous = inherited.as_ref().map(|stored| Previous {
            inventory: restored.as_ref().unwrap_or(&stored.inventory),
            is_committed: stored.place.store.snapshot != Snapshot::WorkTree,
        });
        let (inventory, output) = emit::emit(options, cluster, prepared, previous)?;
        let followed = history.followed.find(cluster.name.as_str(), inherited.as_ref())?;
        let mut findings = comparer.compare(followed.as_ref(), &inventory, &output, &prepared.stack)?;
        findings.hazards.extend(target_switches(options, history, &cluster.name)?);
        if let Some(followed) = &followed {
            let transition = Transition { before: &followed.inventory, after: &inventory };
            findings.hazards.extend(changed_meanings(
                transition,
                &stages_that_change(&findings.objects),
                &prepared.rereadings,
            ));
        }
        findings.accept(|hazard| prepared.stack.accepted.contains(hazard) || cluster.accept.contains(hazard));
        Ok((output, findings))
    })?;

    let mut outputs = IndexMap::new();
    let mut all_findings = Vec::new();
    for ((cluster, _), (output, findings)) in build.clusters.iter().zip(results) {
        outputs.insert(cluster.name.clone(), output);
        all_findings.push((cluster.name.clone(), findings));
    }
    refuse_shared_names(project, &mut outputs, report);
    if build.is_complete {
        all_findings.extend(removed_clusters(project, history)?);
    }
    report.checkpoint()?;
    Ok(Compiled {
        folder: target_folder(&project.settings.out, options.target),
        outputs,
        review: Review::merge(options.target, all_findings),
        is_complete: build.is_complete,
    })
}

/// A new format rewrites Jobs by itself, so that does not count. One whose own spec changes gets a new name.
fn stages_that_change(changes: &[Arc<ObjectChange>]) -> BTreeSet<&str> {
    let is_rewritten_job = |change: &ObjectChange| {
        change.action == ObjectAction::Changed && matches!(&change.object, Changed::Object(id) if id.is("batch/Job"))
    };
    changes.iter().filter(|each| !is_rewritten_job(each)).map(|each| each.stage.as_str()).collect()
}

/// A hazard for each other target whose output for a cluster is followed, and has been deleted.
fn target_switches(options: &EmitOptions, history: &History, cluster: &ClusterName) -> Result<Vec<Hazard>> {
    let mut hazards = Vec::new();
    let is_replaced = |place: &&Place| !place.home.is_apart && history.replaced.snapshot == Snapshot::WorkTree;
    let Some(Place { home, store, .. }) = history.followed.places.first().filter(is_replaced) else {
        return Ok(hazards);
    };
    for other in Target::ALL.into_iter().filter(|other| *other != options.target) {
        let [then, now] = [&home.out, &options.project.settings.out]
            .map(|out| inventory_path(&target_folder(out, other), cluster.as_str()));
        let is_deleted = history.replaced.read(&then)?.is_none() && history.replaced.read(&now)?.is_none();
        if is_deleted && store.read(&then)?.is_some() {
            hazards.push(target_switch(other, options.target));
        }
    }
    Ok(hazards)
}

/// One controller may run all clusters, so what they create in its namespace must not collide.
fn refuse_shared_names(project: &Project, outputs: &mut IndexMap<ClusterName, Output>, report: &mut Report) {
    let mut creators = BTreeMap::new();
    for (cluster, output) in outputs {
        for name in std::mem::take(&mut output.names) {
            if let Some(other) = creators.insert(name.clone(), cluster) {
                report.push(
                    Diagnostic::error(format!("`{other}` and `{cluster}` would both create the {name}"))
                        .at(project.clusters[cluster].node.place(&["name"]))
                        .hint("rename one of the clusters"),
                );
            }
        }
    }
}

fn removed_clusters(project: &Project, history: &History) -> Result<Vec<(ClusterName, Findings)>> {
    let mut removed = Vec::new();
    for name in history.followed.names()? {
        if !project.clusters.contains_key(name.as_str())
            && let Some(Stored { inventory, .. }) = history.followed.find(&name, None)?
        {
            let mut findings = Findings { hazards: vec![removed_cluster(&inventory)], ..Findings::default() };
            findings.accept(|hazard| is_accepted_anywhere(project, hazard));
            removed.push((inventory.cluster, findings));
        }
    }
    Ok(removed)
}

/// A cluster that is gone matches no layer, so any layer may accept its going.
fn is_accepted_anywhere(project: &Project, hazard: &HazardName) -> bool {
    let overlays = project.overlays.values().flat_map(|each| &each.accept);
    let recipes = project.recipes.values().flat_map(|each| &each.accept);
    let clusters = project.clusters.values().flat_map(|each| &each.accept);
    project.settings.accept.iter().chain(overlays).chain(recipes).chain(clusters).any(|each| each == hazard)
}
