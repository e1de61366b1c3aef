//! Emits every cluster on top of its history, and compares the two.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use indexmap::IndexMap;

use super::baseline::{Place, Stored};
use super::compare::Comparer;
use super::hazards::cluster::{removed_cluster, target_switch};
use super::hazards::hazard::Hazard;
use super::hazards::meaning::changed_meanings;
use super::history::History;
use super::note::Note;
use super::recall::{Heritage, Made, OutputMemory};
use super::review::{Changed, Findings, ObjectAction, ObjectChange, Review};
use super::transition::Transition;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::parallel::in_parallel;
use crate::compile::build::{Builder, Group, Ingredients};
use crate::compile::emit;
use crate::compile::emit::emitter::{EmitOptions, Prepared};
use crate::compile::emit::jobs::Previous;
use crate::compile::load::project::{Loaded, Project};
use crate::compile::world::snapshot::Snapshot;
use crate::inventory::{INVENTORY_FILE, Inventory, Lock, Output, inventory_path, target_folder};
use crate::language::{Cluster, ClusterName, HazardName, Target};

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

pub struct Fleet<'a> {
    builder: &'a Builder<'a>,
    options: &'a EmitOptions<'a>,
    history: &'a History<'a>,
    comparer: Comparer<'a>,
    memory: OutputMemory<'a>,
}

/// A cluster, and its output in each part of the history.
struct Past<'a> {
    cluster: &'a Loaded<Cluster>,
    inherited: Option<Stored<'a>>,
    /// Only if it is not the inherited one.
    merged: Option<Stored<'a>>,
    followed: Option<Stored<'a>>,
}

impl Past<'_> {
    fn is_committed(&self) -> bool {
        self.inherited.as_ref().is_some_and(|stored| stored.place.store.snapshot != Snapshot::WorkTree)
    }

    fn heritage(&self) -> Heritage<'_> {
        let [inherited, merged] = [&self.inherited, &self.merged].map(|each| each.as_ref().map(|stored| &*stored.text));
        Heritage { inherited, merged, is_committed: self.is_committed() }
    }

    /// Whether there is nothing to compare an output with, or nothing in which it differs.
    fn needs_no_comparing(&self, output: &Output) -> bool {
        self.followed.as_ref().is_none_or(|followed| output.files[INVENTORY_FILE].is(&followed.text))
    }
}

impl<'a> Fleet<'a> {
    pub fn new(builder: &'a Builder, options: &'a EmitOptions, history: &'a History) -> Self {
        let (comparer, memory) = (Comparer::new(options.project), OutputMemory::new(builder, options));
        Self { builder, options, history, comparer, memory }
    }

    /// The output of the groups' clusters, and the pins of what it was made with.
    pub fn compile(&self, groups: &[Group], is_complete: bool, report: &mut Report) -> Result<(Compiled, Lock)> {
        let EmitOptions { project, target, .. } = *self.options;
        let (results, pins) =
            self.builder.for_all(groups, report, |group, report| self.compile_group(group, report))?;
        let names = groups.iter().flat_map(|group| &group.clusters).map(|cluster| &cluster.name);
        let by_name: BTreeMap<_, _> = names.zip(results.into_iter().flatten()).collect();

        let mut outputs = IndexMap::new();
        let mut all_findings = Vec::new();
        for (name, (output, findings)) in by_name {
            outputs.insert(name.clone(), output);
            all_findings.push((name.clone(), findings));
        }
        refuse_shared_names(project, &mut outputs, report);
        if is_complete {
            all_findings.extend(removed_clusters(project, self.history)?);
        }
        report.checkpoint()?;
        let (folder, review) = (target_folder(&project.settings.out, target), Review::merge(target, all_findings));
        Ok((Compiled { folder, outputs, review, is_complete }, pins))
    }

    fn compile_group(&self, group: &Group, report: &mut Report) -> Result<(Vec<(Output, Findings)>, Ingredients)> {
        let pasts = in_parallel(&Vec::from_iter(&group.clusters), report, |cluster, _| self.past_of(cluster))?;
        let heritages: Vec<_> = pasts.iter().map(Past::heritage).collect();
        let is_settled =
            |made: &Made| pasts.iter().zip(&made.outputs).all(|(past, each)| past.needs_no_comparing(each));
        let (made, mut all_findings) = match self.memory.recall(group, &heritages).filter(is_settled) {
            Some(made) => (made, Vec::from_iter(pasts.iter().map(|_| Findings::default()))),
            None => {
                let (prepared, mut made, findings) = self.make(group, &pasts)?;
                if OutputMemory::is_worthwhile_for(group) {
                    let mut fitting = Vec::from_iter(is_settled(&made).then_some(heritages));
                    let inventories = self.inventories_if_lasting(&prepared, &pasts, &made.outputs);
                    fitting.extend(inventories.as_ref().map(|all| all.iter().map(|each| Heritage::of(each)).collect()));
                    self.memory.remember(group, &fitting, &mut made);
                }
                (made, findings)
            }
        };
        for (Past { cluster, followed, .. }, findings) in pasts.iter().zip(&mut all_findings) {
            if followed.is_none() {
                findings.notes.push(Note::NewCluster { components: group.components.iter().cloned().collect() });
            }
            findings.hazards.extend(target_switches(self.options, self.history, &cluster.name)?);
            findings.accept(|hazard| group.accepts(cluster, hazard));
        }
        report.merge(made.warnings);
        Ok((made.outputs.into_iter().zip(all_findings).collect(), made.ingredients))
    }

    fn past_of<'c>(&'c self, cluster: &'c Loaded<Cluster>) -> Result<Past<'c>> {
        let (name, history) = (cluster.name.as_str(), self.history);
        let inherited = history.inherited.find(name, None)?;
        let merged = history.merged.find(name, inherited.as_ref())?;
        let merged = merged.filter(|merged| inherited.as_ref().is_some_and(|inherited| inherited.text != merged.text));
        Ok(Past { cluster, followed: history.followed.find(name, inherited.as_ref())?, inherited, merged })
    }

    fn make(&self, group: &Group, pasts: &[Past]) -> Result<(Prepared, Made, Vec<Findings>)> {
        let mut warnings = Report::default();
        let prepared = self.builder.prepare(group, &mut warnings);
        let Some((prepared, ingredients)) = warnings.keep(prepared) else { return Err(warnings) };
        // Each cluster is compared as soon as it is emitted, so that only a few inventories are in memory at a time.
        let results = in_parallel(pasts, &mut warnings, |past, _| self.emit_and_compare(&prepared, past))?;
        let (outputs, findings) = results.into_iter().unzip();
        Ok((prepared, Made { outputs, ingredients, warnings }, findings))
    }

    fn emit_and_compare(&self, prepared: &Prepared, past: &Past) -> Result<(Output, Findings)> {
        let parse = |stored: &Option<Stored>| stored.as_ref().map(Stored::inventory).transpose();
        let (inherited, merged) = (parse(&past.inherited)?, parse(&past.merged)?);
        let restored = inherited.as_ref().zip(merged).map(|(ours, theirs)| ours.with_lost(&theirs));
        let previous = restored.as_ref().or(inherited.as_ref());
        let previous = previous.map(|inventory| Previous { inventory, is_committed: past.is_committed() });
        let (after, output) = emit::emit(self.options, past.cluster, prepared, previous)?;

        let followed = match &past.followed {
            Some(followed) if !past.needs_no_comparing(&output) => followed,
            _ => return Ok((output, Findings::default())),
        };
        let before = match inherited {
            Some(inherited) if past.heritage().inherited == Some(&followed.text) => inherited,
            _ => followed.inventory()?,
        };
        let transition = Transition { before: &before, after: &after };
        let mut findings = self.comparer.compare(transition, followed.place, &output, &prepared.stack)?;
        if before.is_format_1() {
            let rereadings = [prepared.stack.rereadings(self.options.project)?, prepared.rereadings.clone()].concat();
            let meanings = changed_meanings(transition, &stages_that_change(&findings.objects), &rereadings);
            findings.hazards.extend(meanings);
        }
        Ok((output, findings))
    }

    /// The outputs' inventories, if emitting again once they are committed gives the same. The next run then need not.
    fn inventories_if_lasting(&self, prepared: &Prepared, pasts: &[Past], outputs: &[Output]) -> Option<Vec<String>> {
        let mut texts = Vec::new();
        for (past, output) in pasts.iter().zip(outputs) {
            let text = output.files[INVENTORY_FILE].whole();
            if past.heritage() != Heritage::of(&text) {
                let previous =
                    Previous { inventory: &Inventory::parse(INVENTORY_FILE, &text).ok()?, is_committed: true };
                let (_, next) = emit::emit(self.options, past.cluster, prepared, Some(previous)).ok()?;
                if !next.files[INVENTORY_FILE].is(&text) {
                    return None;
                }
            }
            texts.push(text);
        }
        Some(texts)
    }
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
            && let Some(stored) = history.followed.find(&name, None)?
        {
            let inventory = stored.inventory()?;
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
