//! Reports the entries under `accept` that no longer match anything.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use super::findings::Review;
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::source::Location;
use crate::base::yaml::Node;
use crate::compile::Compiler;
use crate::language::{HazardName, Target};

/// `runs` must have compared with the output that the clusters follow. Otherwise an entry may be for a change that is
/// committed but not yet merged. Reports nothing unless `runs` cover every cluster and controller.
pub fn report_unused_accepts(runs: &[(&Compiler, &Review)], report: &mut Report) {
    let Some((Compiler { project, options, history, .. }, _)) = runs.first() else { return };
    let is_left_out = |target: &Target| {
        let folder = crate::store::target_folder(&project.settings.out, *target);
        runs.iter().all(|(compiler, _)| compiler.target != *target) && history.has_anything_in(&folder).unwrap_or(true)
    };
    if !options.clusters.is_empty() || !options.overrides.is_empty() || Target::ALL.iter().any(is_left_out) {
        return;
    }
    let mut used = BTreeSet::new();
    for (compiler, review) in runs {
        used.extend(compiler.answered());
        used.extend(review.hazards.iter().map(|hazard| hazard.change.name.clone()));
    }
    // A cluster that was skipped has no hazard, but it may have a warning. Only a hazard's name has a hash.
    let has_skipped = runs.iter().any(|(compiler, _)| compiler.has_skipped.load(Ordering::Relaxed));
    let is_unused = |name: &&str| !used.contains(&HazardName::new(*name)) && (!has_skipped || name.contains('@'));
    let documents = [&project.settings.node]
        .into_iter()
        .chain(project.components.values().map(|each| &each.node))
        .chain(project.recipes.values().map(|each| &each.node))
        .chain(project.overlays.values().map(|each| &each.node))
        .chain(project.clusters.values().map(|each| &each.node));
    for document in documents.filter(|document| document.span.source.location != Location::Catalog) {
        let components = document.get("components").into_iter().flat_map(Node::entries).map(|(_, entry)| entry);
        for entry in components.chain([document]).flat_map(|owner| owner.items_of("accept")) {
            if let Some(name) = entry.as_str().filter(is_unused) {
                let warning = Diagnostic::warning(format!("the accepted `{name}` no longer matches anything"));
                report.push(warning.at(&entry.span).hint("delete this entry"));
            }
        }
    }
}
