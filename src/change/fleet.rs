//! Runs the phases from `resolve` to `emit` over a fleet, doing each distinct thing once.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;

use super::baseline::{Baseline, Stored};
use super::compare::Comparer;
use super::hazards::cluster::{removed_cluster, target_switch};
use super::review::{Findings, Review};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::parallel::in_parallel;
use crate::compile::build::Build;
use crate::compile::emit;
use crate::compile::emit::emitter::EmitOptions;
use crate::compile::load::project::Project;
use crate::host::store::Store;
use crate::inventory::{INVENTORY_FILE, Output, target_folder};
use crate::language::{ClusterName, HazardName, Target};

/// A target's output for the built clusters, and how it differs from what was there.
pub struct Compiled {
    /// The target's folder, from the project's root.
    pub folder: String,
    pub outputs: IndexMap<ClusterName, Output>,
    pub review: Review,
    pub is_complete: bool,
}

impl Compiled {
    /// Whether a generated file at this path, from the project's root, is for this run to write or delete.
    pub fn replaces(&self, path: &str) -> bool {
        let inner = path.strip_prefix(&self.folder).and_then(|rest| rest.strip_prefix('/')?.split_once('/'));
        inner.is_some_and(|(cluster, _)| self.is_complete || self.outputs.contains_key(cluster))
    }
}

/// Emits on top of `history`, and compares with `base` if that is given and else with `history`.
/// `current` is where the output goes.
pub fn compile(
    options: &EmitOptions,
    build: &Build,
    history: &Baseline,
    base: Option<&Baseline>,
    current: &Store,
    report: &mut Report,
) -> Result<Compiled> {
    let project = options.project;
    let folder = target_folder(&project.settings.out, options.target);
    let comparer = Comparer::default();
    let compared = base.unwrap_or(history);
    let results = in_parallel(&build.clusters, report, |(cluster, prepared), _| {
        let name = cluster.name.as_str();
        let previous = history.find(name, None)?;
        let (inventory, output) =
            emit::emit(options, cluster, prepared, previous.as_ref().map(|stored| &stored.inventory))?;
        let before = match base {
            Some(base) => base.find(name, previous.as_ref())?,
            None => previous,
        };
        let mut findings = comparer.compare(before.as_ref(), &inventory, &output)?;
        for other in Target::ALL.into_iter().filter(|other| *other != options.target) {
            let there = format!("{}/{name}/{}", target_folder(&project.settings.out, other), INVENTORY_FILE);
            if compared.has(&there)? && current.read(&there)?.is_none() {
                findings.hazards.push(target_switch(other, options.target));
            }
        }
        findings.accept(|hazard| prepared.stack.accepted.contains(hazard) || cluster.accept.contains(hazard));
        Ok((cluster.name.clone(), output, findings))
    })?;

    let mut compiled = Compiled {
        folder,
        outputs: IndexMap::new(),
        review: Review::merge(options.target, Vec::new()),
        is_complete: build.is_complete,
    };
    let mut all_findings = Vec::new();
    let mut names: BTreeMap<String, ClusterName> = BTreeMap::new();
    for (cluster, mut output, findings) in results {
        for name in std::mem::take(&mut output.names) {
            if let Some(other) = names.insert(name.clone(), cluster.clone()) {
                let error = Diagnostic::error(format!("`{other}` and `{cluster}` would both create the {name}"));
                report.push(
                    error.at(project.clusters[&cluster].node.place(&["name"])).hint("rename one of the clusters"),
                );
            }
        }
        all_findings.push((cluster.clone(), findings));
        compiled.outputs.insert(cluster, output);
    }
    let stored = if build.is_complete { compared.names()? } else { BTreeSet::new() };
    for name in stored.iter().filter(|name| !project.clusters.contains_key(name.as_str())) {
        if let Some(Stored { inventory, .. }) = compared.find(name, None)? {
            let mut findings = Findings { hazards: vec![removed_cluster(&inventory)], ..Findings::default() };
            findings.accept(|hazard| is_accepted_anywhere(project, hazard));
            all_findings.push((inventory.cluster, findings));
        }
    }
    report.checkpoint()?;
    compiled.review = Review::merge(options.target, all_findings);
    Ok(compiled)
}

/// A cluster that is gone matches no layer, so any layer may accept its going.
fn is_accepted_anywhere(project: &Project, hazard: &HazardName) -> bool {
    let overlays = project.overlays.values().flat_map(|each| &each.accept);
    let recipes = project.recipes.values().flat_map(|each| &each.accept);
    let clusters = project.clusters.values().flat_map(|each| &each.accept);
    project.settings.accept.iter().chain(overlays).chain(recipes).chain(clusters).any(|each| each == hazard)
}
