//! Runs the compiler over a fleet: once for each group, in parallel, and not at all for a group that is unchanged.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use indexmap::IndexMap;
use rayon::prelude::*;

use super::Compiler;
use super::check::policies::check_own_objects;
use super::emit::Emitted;
use super::emit::emitter::{EmitOptions, Prepared};
use super::emit::previous::Previous;
use super::group::Group;
use super::helm::variants::Families;
use super::load::project::{Loaded, Project};
use super::plan::Plan;
use super::trace::Trace;
use super::transform::Expanded;
use super::unmet_requirements::report_unmet_requirements;
use super::world::group_output::{GroupOutput, PinnedInputs};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::parallel::in_parallel;
use crate::base::paths::join_path;
use crate::base::progress::{Progress, during};
use crate::base::source::{Location, SourceFile, Span};
use crate::kubernetes::parse_version;
use crate::language::{Cluster, ClusterName};
use crate::store::baseline::OutputFolder;
use crate::store::history::ClusterHistory;
use crate::store::left_behind::LEFT_BEHIND_FILE;
use crate::store::{INVENTORY_FILE, Inventory, Lock, Output, RELEASE, TargetOutput, archive_pin};

/// Predicting the output after a commit emits each cluster again, which costs a larger group more than it saves.
const LARGEST_PREDICTED_GROUP: usize = 8;

/// How a cluster's new output compares with its deployed output.
pub enum Outcome<'a> {
    New,
    Unchanged,
    Changed(Change<'a>),
}

pub struct Change<'a> {
    pub place: &'a OutputFolder<'a>,
    /// The deployed inventory. Its digests are those of the files as they are, after any edit by hand.
    pub before: &'a Inventory,
    pub after: &'a Emitted,
    /// The files that were edited by hand, and that the new output overwrites.
    pub undone_edits: Vec<String>,
}

/// Receives each cluster as soon as it is compiled. A fleet's plans and objects do not fit in memory together.
pub trait Reviewer: Sync {
    type Findings: Send;

    fn review(&self, group: &Group, cluster: &Cluster, outcome: Outcome) -> Result<Self::Findings>;
}

type WithFindings<T, R> = (T, <R as Reviewer>::Findings);

pub struct Fleet<R: Reviewer> {
    /// An error if anything is wrong with any cluster.
    pub output: Result<TargetOutput>,
    /// The findings for each cluster that could be compared, whether or not it has errors.
    pub findings: Vec<WithFindings<ClusterName, R>>,
}

impl Compiler<'_> {
    /// Compiles the chosen clusters. `published_folder` is the project's folder in the repository that the
    /// controller reads.
    pub fn compile_fleet<R: Reviewer>(
        &self,
        published_folder: &str,
        reviewer: &R,
        report: &mut Report,
    ) -> Result<Fleet<R>> {
        let all_groups = self.groups(report)?;
        report_unmet_requirements(&all_groups, &self.history, report)?;
        let (groups, skipped) = self.without_unchanged(all_groups);
        let options = self.emit_options(published_folder)?;
        let (results, mut lock) = self.for_each_group(&groups, report, |group, families, report| {
            self.group_output(&options, group, families, reviewer, report)
        });
        let mut by_name = BTreeMap::new();
        for (group, results) in groups.iter().zip(results) {
            by_name.extend(group.clusters.iter().map(|cluster| &cluster.name).zip(results.into_iter().flatten()));
        }
        let (mut outputs, mut all_findings) = (IndexMap::new(), Vec::new());
        for (name, (output, findings)) in by_name {
            outputs.insert(name.clone(), output);
            all_findings.push((name.clone(), findings));
        }
        refuse_shared_names(self.project, &mut outputs, report);
        let is_complete = self.options.clusters.is_empty() && skipped.clusters.is_empty();
        if !self.options.clusters.is_empty() {
            lock.keep_pins_of(&self.history.lock()?);
        }
        lock.keep_pins_of(&skipped.pins);
        self.has_skipped.store(!skipped.clusters.is_empty(), Ordering::Relaxed);
        let output = TargetOutput {
            target: self.target,
            folder: self.target_folder(),
            outputs,
            is_complete,
            skipped: skipped.clusters,
            lock,
        };
        Ok(Fleet { output: report.checkpoint().map(|()| output), findings: all_findings })
    }

    /// Plans the chosen clusters, and returns each group with the result of calling `inspect` on its plan.
    pub fn plans<T: Send>(
        &self,
        report: &mut Report,
        inspect: impl Fn(Prepared) -> T + Sync,
    ) -> Result<Vec<(Group, T)>> {
        let groups = self.groups(report)?;
        let (results, _) = self.for_each_group(&groups, report, |group, families, report| {
            let (prepared, pinned) = self.compile(group, families, &mut |_, _| (), report)?;
            Ok((inspect(prepared), pinned))
        });
        report.checkpoint()?;
        Ok(groups.into_iter().zip(results.into_iter().flatten()).collect())
    }

    /// Compiles the first chosen cluster, and returns its objects as well as its files.
    /// The trace covers whatever could be rendered, even if the compile fails.
    pub fn compile_one(&self, published_folder: &str, report: &mut Report) -> (Trace, Result<Emitted>) {
        let trace = OnceLock::new();
        let emitted = self.emit_one(published_folder, &trace, report);
        (trace.into_inner().unwrap_or_default(), emitted)
    }

    fn emit_one(&self, published_folder: &str, trace: &OnceLock<Trace>, report: &mut Report) -> Result<Emitted> {
        let mut groups = self.groups(report)?;
        let (mut results, _) = self.for_each_group(&groups[..1], report, |group, families, report| {
            let mut observe = |expanded: &[Expanded], plan: &Plan| drop(trace.set(Trace::of(expanded, plan)));
            self.compile(group, families, &mut observe, report)
        });
        let (group, Some(prepared)) = (groups.remove(0), results.remove(0)) else { return Err(std::mem::take(report)) };
        report_unmet_requirements(std::slice::from_ref(&group), &self.history, report)?;
        report.checkpoint()?;
        let history = self.history.of_cluster(group.clusters[0].name.as_str())?;
        let inventory = history.previous_inventory()?;
        let (options, cluster) = (self.emit_options(published_folder)?, &group.clusters[0]);
        let emitted =
            prepared.emit(&options, cluster, Previous::of(&history, &inventory), history.other_target.as_ref())?;
        check_own_objects(&prepared.stack, &prepared.plan, cluster, &emitted.own_objects, report);
        self.drop_accepted_warnings(std::slice::from_ref(&group), report);
        report.checkpoint()?;
        Ok(emitted)
    }

    fn emit_options(&self, published_folder: &str) -> Result<EmitOptions<'_>> {
        Ok(EmitOptions {
            project: self.project,
            target: self.target,
            path: join_path(published_folder, &self.target_folder()),
            default_layout: self.history.default_layout()?,
            is_tidying: self.options.is_tidying,
            is_outside_git: self.history.is_outside_git,
            left_behind: &self.left_behind,
        })
    }

    /// Runs `work` on each group, and returns the results with a lock that pins every input that they used.
    /// All errors go into `report`. A group that has no result is `None`.
    fn for_each_group<T: Send>(
        &self,
        groups: &[Group],
        report: &mut Report,
        work: impl Fn(&Group, &Families, &mut Report) -> Result<(T, PinnedInputs)> + Sync,
    ) -> (Vec<Option<T>>, Lock) {
        let (done, total) = (AtomicUsize::new(0), groups.iter().map(|group| group.clusters.len()).sum());
        let families = Families::of(groups.iter().flat_map(|group| &group.variants));
        let run = |group: &Group| {
            let mut own_report = Report::default();
            let result = self.for_clusters(&group.clusters, &mut own_report, |report| work(group, &families, report));
            let size = group.clusters.len();
            self.world.show(Progress::Clusters { done: done.fetch_add(size, Ordering::Relaxed) + size, total });
            (own_report.keep(result), own_report)
        };
        let results = during(&|progress| self.world.show(progress), "compiling", || {
            // The first group runs alone, because the other groups would only wait for the renders that they share.
            let mut results = Vec::from_iter(groups.first().map(run));
            results.par_extend(groups.par_iter().skip(1).map(run));
            results
        });
        let (mut values, mut pins) = (Vec::new(), Lock::default());
        for (group, (result, own_report)) in groups.iter().zip(results) {
            report.merge(own_report);
            let (value, pinned) = result.unzip();
            add_pins(group, &pinned.unwrap_or_default(), &mut pins);
            values.push(value);
        }
        self.drop_accepted_warnings(groups, report);
        pins.aicr = Some(RELEASE.into());
        pins.shadowed = self.project.shadowed.clone();
        pins.check_against(&self.locked, report);
        (values, pins)
    }

    /// Returns the output and the findings of each cluster in a group.
    fn group_output<R: Reviewer>(
        &self,
        options: &EmitOptions,
        group: &Group,
        families: &Families,
        reviewer: &R,
        report: &mut Report,
    ) -> Result<(Vec<WithFindings<Output, R>>, PinnedInputs)> {
        let histories =
            in_parallel(&group.clusters, report, |cluster, _| self.history.of_cluster(cluster.name.as_str()))?;
        let members = Vec::from_iter(group.clusters.iter().zip(&histories));
        let key = self.cache_key(options, group, histories.iter().map(previous_digest));
        // A review needs typed objects, which the cache does not have.
        let needs_no_review = |result: &GroupOutput| {
            histories
                .iter()
                .zip(&result.outputs)
                .all(|(history, new)| self.differs(history, new).is_ok_and(|differs| !differs))
        };
        if let Some(cached) = self.world.compiled_before(&key)
            && cached.warnings.diagnostics().iter().flat_map(|each| &each.spans).all(|span| self.is_current(span))
            && needs_no_review(&cached)
            && cached.pinned.is_current(self.world, &self.locked)
        {
            let findings = in_parallel(&members, report, |(cluster, history), _| {
                let outcome = if history.followed.is_some() { Outcome::Unchanged } else { Outcome::New };
                reviewer.review(group, cluster, outcome)
            })?;
            report.merge(cached.warnings);
            return Ok((cached.outputs.into_iter().zip(findings).collect(), cached.pinned));
        }

        let mut warnings = Report::default();
        let compiled = self.compile(group, families, &mut |_, _| (), &mut warnings);
        let Some((prepared, pinned)) = warnings.keep(compiled) else { return Err(warnings) };
        // `accept` may yet answer an error, so an error must not end the group as it would in `in_parallel`.
        let reported = in_parallel(&members, report, |(cluster, history), _| {
            let (review, mut own) = (|outcome: Outcome| reviewer.review(group, cluster, outcome), Report::default());
            let result = self.for_clusters(std::slice::from_ref(cluster), &mut own, |report| {
                self.emit_and_review(options, &prepared, (cluster, history), review, report)
            });
            Ok((own.keep(result), own))
        })?;
        let mut results = Vec::new();
        for (result, own) in reported {
            warnings.merge(own);
            results.extend(result);
        }
        if results.len() < members.len() {
            return Err(warnings);
        }
        let (outputs, findings): (_, Vec<_>) = results.into_iter().unzip();
        let mut result = GroupOutput { outputs, pinned, warnings };
        if !result.warnings.has_errors() {
            let mut keys = Vec::from_iter(needs_no_review(&result).then_some(key));
            if members.len() <= LARGEST_PREDICTED_GROUP {
                let once_committed = digests_once_committed(options, &prepared, &members, &result.outputs);
                keys.extend(once_committed.map(|digests| self.cache_key(options, group, digests.into_iter())));
            }
            if !keys.is_empty() {
                self.world.record_compiled(&keys, &mut result);
            }
        }
        report.merge(result.warnings);
        Ok((result.outputs.into_iter().zip(findings).collect(), result.pinned))
    }

    /// Hashes all inputs of a group, except for Helm and the charts. `previous` has a digest for each cluster.
    fn cache_key(&self, options: &EmitOptions, group: &Group, previous: impl Iterator<Item = Digest>) -> Digest {
        let EmitOptions { project, target, path, default_layout, is_tidying, is_outside_git, left_behind: _ } = options;
        let documents = group.clusters.iter().map(|cluster| (&cluster.name, cluster.node.span.source.digest()));
        let common = (
            &project.common_documents,
            self.options.overrides.digest(),
            target,
            path,
            default_layout,
            is_tidying,
            is_outside_git,
        );
        Digest::of_unsorted(&(common, &group.files_read, Vec::from_iter(documents.zip(previous))))
    }

    /// Whether a cached warning's place is still right. A comment may have moved it.
    fn is_current(&self, span: &Span) -> bool {
        let (old, end) = (&span.source, span.range.start + span.text().lines().next().unwrap_or_default().len());
        let is_same = |new: Arc<SourceFile>| new.text.get(..end) == old.text.get(..end);
        old.location != Location::Disk || self.world.read_file(&old.name).is_ok_and(is_same)
    }

    /// Whether the files that a cluster follows differ from `output`.
    fn differs(&self, history: &ClusterHistory, output: &Output) -> Result<bool> {
        let Some(followed) = &history.followed else { return Ok(false) };
        Ok(!output.files[INVENTORY_FILE].is(&followed.text)
            || !self.hand_edits.find(followed, output.shared.keys())?.is_empty())
    }

    fn emit_and_review<T>(
        &self,
        options: &EmitOptions,
        prepared: &Prepared,
        (cluster, history): (&Loaded<Cluster>, &ClusterHistory),
        review: impl Fn(Outcome) -> Result<T>,
        report: &mut Report,
    ) -> Result<(Output, T)> {
        let inventory = history.previous_inventory()?;
        let emitted =
            prepared.emit(options, cluster, Previous::of(history, &inventory), history.other_target.as_ref())?;
        check_own_objects(&prepared.stack, &prepared.plan, cluster, &emitted.own_objects, report);
        let findings = match &history.followed {
            None => review(Outcome::New)?,
            Some(_) if !self.differs(history, &emitted.output)? => review(Outcome::Unchanged)?,
            Some(followed) => {
                let is_parsed = history.merged.is_none()
                    && history.inherited.as_ref().is_some_and(|each| each.text == followed.text);
                let mut before = match inventory {
                    Some(inventory) if is_parsed => inventory,
                    _ => followed.inventory()?,
                };
                let edits = self.hand_edits.find(followed, before.stages.iter().flat_map(|stage| &stage.shared))?;
                edits.apply_to(&mut before);
                let undone_edits = edits.undone_by(&emitted.output);
                review(Outcome::Changed(Change {
                    place: followed.place,
                    before: &before,
                    after: &emitted,
                    undone_edits,
                }))?
            }
        };
        Ok((emitted.output, findings))
    }
}

/// Hashes the inventories that a cluster's new output builds on.
fn previous_digest(history: &ClusterHistory) -> Digest {
    let [inherited, merged] =
        [&history.inherited, &history.merged].map(|each| each.as_ref().map(|stored| &*stored.text));
    let other_target = history.other_target.as_ref().map(Inventory::to_yaml);
    inventories_digest(inherited, merged.or(other_target.as_deref()), history.is_committed())
}

fn inventories_digest(inherited: Option<&str>, merged: Option<&str>, is_committed: bool) -> Digest {
    Digest::of_unsorted(&([inherited, merged].map(|text| text.map(|text| Digest::of([text]))), is_committed))
}

/// Returns what [`previous_digest`] will be for each cluster once the outputs are committed. Returns `None` if a
/// compile would then give different output.
fn digests_once_committed(
    options: &EmitOptions,
    prepared: &Prepared,
    members: &[(&Arc<Loaded<Cluster>>, &ClusterHistory)],
    outputs: &[Output],
) -> Option<Vec<Digest>> {
    let mut digests = Vec::new();
    for ((cluster, history), output) in members.iter().zip(outputs) {
        let text = output.files[INVENTORY_FILE].whole();
        let digest = inventories_digest(Some(&text), None, true);
        if digest != previous_digest(history) {
            // The objects that are left behind cannot be read from output that is not stored yet.
            let inventory = Inventory::parse(INVENTORY_FILE, &text)
                .ok()
                .filter(|each| !each.files.contains_key(LEFT_BEHIND_FILE))?;
            let previous = Previous { inventory: &inventory, is_committed: true, place: None, merged: None };
            if !prepared.emit(options, cluster, Some(previous), None).ok()?.output.files[INVENTORY_FILE].is(&text) {
                return None;
            }
        }
        digests.push(digest);
    }
    Some(digests)
}

fn add_pins(group: &Group, pinned: &PinnedInputs, pins: &mut Lock) {
    group.add_pins(pins);
    if let Some(version) = pinned.helm.as_deref().and_then(parse_version) {
        pins.helm = Some(format!("{}.{}", version.major, version.minor));
    }
    for (chart, digest) in &pinned.charts {
        pins.charts.extend(chart.lock_key().map(|key| (key, archive_pin(digest))));
    }
}

/// Refuses two clusters that create the same object in the controller's namespace. One controller may manage both.
fn refuse_shared_names(project: &Project, outputs: &mut IndexMap<ClusterName, Output>, report: &mut Report) {
    let mut creators = BTreeMap::new();
    for (cluster, output) in outputs {
        for name in std::mem::take(&mut output.names) {
            if let Some(other) = creators.insert(name.clone(), cluster) {
                let error = Diagnostic::error(format!("`{other}` and `{cluster}` would both create the {name}"));
                let place = project.clusters[cluster].node.place(&["name"]);
                report.push(error.at(place).hint("rename one of the clusters"));
            }
        }
    }
}
