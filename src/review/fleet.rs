//! Reviews each cluster as soon as it is compiled, and then the clusters that were deleted from the project.

use super::compare::Comparer;
use super::findings::{Findings, Review};
use super::hazard::Hazard;
use super::hazards::cluster::{removed_cluster, target_switch};
use super::note::Note;
use super::report::refusal::refuse_open_hazards;
use crate::base::diagnostic::{Report, Result};
use crate::compile::Compiler;
use crate::compile::fleet::{Fleet, Outcome, Reviewer};
use crate::compile::group::Group;
use crate::compile::load::project::Project;
use crate::language::{Cluster, ClusterName, HazardName, Target};
use crate::store::baseline::OutputFolder;
use crate::store::snapshot::Snapshot;
use crate::store::{TargetOutput, inventory_path, target_folder};

/// Returns the new output for one controller, and what that output changes on the clusters.
pub fn compile_and_review(
    compiler: &Compiler,
    published_folder: &str,
    report: &mut Report,
) -> Result<(TargetOutput, Review)> {
    let reviewer = FleetReviewer { compiler, comparer: Comparer::new(compiler.project) };
    let Fleet { output, mut findings } = compiler.compile_fleet(published_folder, &reviewer, report)?;
    if compiler.options.clusters.is_empty() {
        findings.extend(removed_clusters(compiler)?);
    }
    let review = Review::merge(compiler.target, findings);
    match output {
        Ok(output) => Ok((output, review)),
        // The hazards are listed with the errors, so that one run reports everything that there is to decide.
        Err(mut errors) => {
            errors.keep(refuse_open_hazards(&review));
            Err(errors)
        }
    }
}

struct FleetReviewer<'a> {
    compiler: &'a Compiler<'a>,
    comparer: Comparer<'a>,
}

impl Reviewer for FleetReviewer<'_> {
    type Findings = Findings;

    fn review(&self, group: &Group, cluster: &Cluster, outcome: Outcome) -> Result<Findings> {
        let mut findings = Findings::default();
        match outcome {
            Outcome::New => {
                findings.notes.push(Note::NewCluster { components: group.components.iter().cloned().collect() })
            }
            Outcome::Unchanged => {}
            Outcome::Changed(change) => findings = self.comparer.compare(change)?,
        }
        findings.hazards.extend(target_switches(self.compiler, &cluster.name)?);
        findings.accept(|hazard| group.accepts(cluster, hazard) || self.compiler.accepts_once(hazard));
        Ok(findings)
    }
}

/// Returns a hazard if the cluster has deployed output for another controller, and that output has been deleted.
fn target_switches(compiler: &Compiler, cluster: &ClusterName) -> Result<Vec<Hazard>> {
    let history = &compiler.history;
    let mut hazards = Vec::new();
    let is_replaced =
        |place: &&OutputFolder| !place.location.is_on_output_branch && history.replaced.snapshot == Snapshot::WorkTree;
    let Some(OutputFolder { location, store, .. }) = history.followed.places.first().filter(is_replaced) else {
        return Ok(hazards);
    };
    for other in Target::ALL.into_iter().filter(|other| *other != compiler.target) {
        let [old, new] = [&location.out, &compiler.project.settings.out]
            .map(|out| inventory_path(&target_folder(out, other), cluster.as_str()));
        let is_deleted = history.replaced.read(&old)?.is_none() && history.replaced.read(&new)?.is_none();
        if is_deleted && store.read(&old)?.is_some() {
            hazards.push(target_switch(other, compiler.target));
        }
    }
    Ok(hazards)
}

fn removed_clusters(compiler: &Compiler) -> Result<Vec<(ClusterName, Findings)>> {
    let Compiler { project, history, .. } = compiler;
    let mut removed = Vec::new();
    for name in history.followed.names()? {
        if !project.clusters.contains_key(name.as_str())
            && let Some(stored) = history.followed.find(&name, None)?
        {
            let inventory = stored.inventory()?;
            let mut findings = Findings { hazards: vec![removed_cluster(&inventory)], ..Findings::default() };
            findings.accept(|hazard| is_accepted_anywhere(project, hazard) || compiler.accepts_once(hazard));
            removed.push((inventory.cluster, findings));
        }
    }
    Ok(removed)
}

/// A deleted cluster matches no layer, so every layer of the project may accept its hazard.
fn is_accepted_anywhere(project: &Project, hazard: &HazardName) -> bool {
    let overlays = project.overlays.values().flat_map(|each| &each.accept);
    let recipes = project.recipes.values().flat_map(|each| &each.accept);
    let clusters = project.clusters.values().flat_map(|each| &each.accept);
    project.settings.accept.iter().chain(overlays).chain(recipes).chain(clusters).any(|each| each == hazard)
}
