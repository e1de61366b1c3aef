//! Compares one cluster's new output with its deployed output.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::allowed::{allowed_fields, allowed_values, patterns_for};
use super::disruption::disruptions;
use super::findings::{Changed, Findings, ObjectAction, ObjectChange};
use super::hazards::data::DataKinds;
use super::images::changed_images;
use super::note::Note;
use super::objects::{CONTEXT_KINDS, Edited, ObjectDiff, Placed};
use super::present::{Presenter, is_control_annotation, is_cosmetic};
use super::privileges::new_privileges;
use super::transition::{Transition, chart_version};
use super::{components, hazards};
use crate::base::diagnostic::Result;
use crate::base::digest::Digest;
use crate::base::fields::{self, Difference};
use crate::base::memo::Memo;
use crate::base::yaml::Node;
use crate::compile::emit::Emitted;
use crate::compile::load::project::Project;
use crate::compile::stack::Stack;
use crate::kubernetes::glob;
use crate::language::ValuePath;
use crate::secrets::{self, Mask};
use crate::store::baseline::OutputFolder;
use crate::store::snapshot::Snapshot;
use crate::store::{Inventory, Lock, StageRecord};

/// Compares each distinct set of changed stages once, however many clusters share it.
pub struct Comparer<'a> {
    project: &'a Project,
    data_kinds: DataKinds,
    by_stages: Memo<Digest, Result<Findings>>,
    locks: Memo<Snapshot, Result<Arc<Lock>>>,
}

impl<'a> Comparer<'a> {
    pub fn new(project: &'a Project) -> Self {
        let mut charts = Vec::from_iter(project.charts.values());
        // The project's `Chart` documents come last, so that they override the catalog's.
        charts.sort_by_key(|chart| !chart.is_built_in());
        let kinds = charts.into_iter().flat_map(|chart| chart.kinds.iter().flatten());
        let data_kinds = kinds.filter_map(|(kind, facts)| Some((kind.clone(), facts.holds_data?))).collect();
        Self { project, data_kinds, by_stages: Memo::default(), locks: Memo::default() }
    }

    /// Compares the deployed output in `place`, whose inventory is `before`, with `emitted`.
    pub fn compare(&self, place: &OutputFolder, before: &Inventory, emitted: &Emitted) -> Result<Findings> {
        let (transition, stack) = (Transition { before, after: &emitted.inventory }, &*emitted.stack);
        if transition.before == transition.after {
            return Ok(Findings::default());
        }
        let mut findings =
            self.by_stages.get(stages_key(transition, emitted), || self.compare_objects(transition, place, emitted))?;
        findings.hazards.extend(hazards::in_inventories(self.project, transition));
        findings.versions.extend(transition.updates().filter_map(chart_version));
        let lock = self.locks.get(place.store.snapshot.clone(), || place.store.lock().map(Arc::new))?;
        findings.hazards.extend(hazards::upgrade::changed_by_an_upgrade(
            self.project,
            transition,
            stack,
            &lock,
            &findings,
        ));
        findings.notes.extend(components::notes(transition));
        if findings.is_empty() && transition.before.files != transition.after.files {
            findings.notes.push(Note::OnlyControllerObjectsChanged);
        }
        Ok(findings)
    }

    fn compare_objects(&self, transition: Transition, place: &OutputFolder, emitted: &Emitted) -> Result<Findings> {
        let diff = ObjectDiff::new(transition, place, emitted)?;
        let payloads = payloads(transition, &diff, &emitted.stack);
        let mut findings = Findings {
            disruptions: disruptions(self.project, transition, &diff, &payloads),
            hazards: hazards::in_objects(transition, &diff, &emitted.stack, &self.data_kinds),
            versions: changed_images(self.project, transition, &diff, &emitted.stack),
            privileges: new_privileges(&diff),
            notes: Vec::new(),
            objects: object_changes(transition, &diff, &payloads).into_iter().map(Arc::new).collect(),
        };
        hide_secrets(&mut findings, &Mask { payloads, ..Mask::default() });
        Ok(findings)
    }
}

/// Returns the cache key of [`Comparer::compare_objects`]. It must cover everything that the findings depend on.
fn stages_key(transition: Transition, emitted: &Emitted) -> Digest {
    let stack = &emitted.stack;
    let mut sides = Vec::new();
    for side in [transition.reversed(), transition] {
        // A linked chart's stage is keyed by its values, because its digest also covers the cluster's name.
        let content = |stage: &StageRecord| stage.values.clone().unwrap_or_else(|| stage.digest.as_str().into());
        sides.push(Vec::from_iter(
            side.changed_stages().map(|stage| {
                (&stage.name, stage.deployed_by(), &stage.former_applications, stage.wave, content(stage))
            }),
        ));
    }
    let to_finalize = transition.updates().map(|update| transition.resources_to_finalize(update.name));
    let context = CONTEXT_KINDS.into_iter().flat_map(|kind| emitted.manifests_of_kind(kind));
    let ignored = stack.components.values().map(|component| component.spec.node.get("ignore").map(Node::to_value));
    Digest::of_data(&(
        sides,
        Vec::from_iter(context.map(|manifest| manifest.text.digest())),
        [transition.before, transition.after].map(|side| {
            Vec::from_iter(side.components.values().map(|record| (&record.stored_versions, &record.allow_secrets)))
        }),
        Vec::from_iter(ignored),
        stack.settings.possibly_secret_vars(),
        [transition.before, transition.after].map(allowed_values),
        [transition.before, transition.after].map(chart_versions),
        Vec::from_iter(transition.updates().map(|update| update.name)),
        transition.after.kubernetes.minor(),
        transition.before.format,
        Vec::from_iter(to_finalize.filter(|resources| !resources.is_empty())),
    ))
}

fn chart_versions(inventory: &Inventory) -> Vec<(&String, &String)> {
    let charts = inventory.components.values().filter_map(|record| record.chart.as_ref());
    charts.map(|chart| (&chart.name, &chart.version)).collect()
}

/// Returns the secret strings that a report must hide wherever they appear.
fn payloads(transition: Transition, diff: &ObjectDiff, stack: &Stack) -> BTreeSet<String> {
    let edited =
        diff.edited.iter().filter(|each| each.after.body.crd.is_none()).flat_map(|each| [&each.before, &each.after]);
    let mut payloads = stack.settings.possibly_secret_vars();
    payloads.extend([transition.before, transition.after].into_iter().flat_map(allowed_values));
    payloads.extend(diff.secrets.iter().chain(edited).flat_map(|object| secrets::payloads_in(&object.to_value())));
    let edited =
        diff.edited.iter().flat_map(|each| [&each.before, &each.after].map(|side| (each.stage, side, &each.policy)));
    let others = diff.added.iter().chain(&diff.removed).map(|each| (each.stage, &each.object, &each.policy));
    for (stage, object, policy) in edited.chain(others) {
        for side in [transition.before, transition.after] {
            let allowed = allowed_fields(side, stage, &object.id, policy);
            if !allowed.is_empty() {
                payloads.extend(allowed.strings_in(&object.to_value()));
            }
        }
    }
    payloads
}

/// Hides secrets in the findings that did not pass through a [`Presenter`].
fn hide_secrets(findings: &mut Findings, mask: &Mask) {
    let details = findings.hazards.iter_mut().flat_map(|hazard| &mut hazard.details);
    let versions = findings.versions.iter_mut().flat_map(|each| [&mut each.name, &mut each.before, &mut each.after]);
    let gains = findings.privileges.iter_mut().flat_map(|each| &mut each.gains);
    for text in details.chain(versions).chain(gains) {
        *text = mask.words(text);
    }
}

fn object_changes(transition: Transition, diff: &ObjectDiff, payloads: &BTreeSet<String>) -> Vec<ObjectChange> {
    let mut changes = Vec::new();
    for Placed { stage, object, .. } in &diff.added {
        changes.push(object_change(stage, Changed::Object(object.id.clone()), ObjectAction::Added));
    }
    for Placed { stage, object, policy } in &diff.removed {
        let action = if policy.is_retained { ObjectAction::Retained } else { ObjectAction::Removed };
        changes.push(object_change(stage, Changed::Object(object.id.clone()), action));
    }
    for Edited { stage, before, after, was_retained, policy, differences } in &diff.edited {
        let sides = if after.body.crd.is_some() { Vec::new() } else { vec![before.to_value(), after.to_value()] };
        let is_secret = [transition.before, transition.after]
            .iter()
            .any(|side| allowed_fields(side, stage, &after.id, policy).is_whole_object);
        let presenter = Presenter::new(payloads, &sides, is_secret);
        let mut change = object_change(stage, Changed::Object(after.id.clone()), ObjectAction::Changed);
        let own_fields = transition.before.legacy.own_fields;
        let is_own =
            |each: &Difference| is_control_annotation(each) || own_fields.iter().any(|field| each.path.is_under(field));
        // A Job is renamed when its spec changes in the chart, so under the same name only aicr's settings can differ.
        let is_same_job = policy.job_name.is_some() && !policy.is_replaced;
        let loses_protection = *was_retained && !policy.is_retained;
        change.is_bookkeeping = !loses_protection && (is_same_job || differences.iter().all(is_own));
        for difference in differences {
            if is_cosmetic(difference, after) {
                change.folded += 1;
            } else {
                change.fields.extend(presenter.object_fields(difference, after));
            }
        }
        changes.push(change);
    }
    changes.extend(transition.changed_stages().filter_map(|stage| changed_values(transition, stage, payloads)));
    changes
}

fn changed_values(transition: Transition, stage: &StageRecord, payloads: &BTreeSet<String>) -> Option<ObjectChange> {
    let before = transition.before.stage(&stage.name)?.values.as_ref()?;
    let after = stage.values.as_ref()?;
    if before == after {
        return None;
    }
    let allowed = [patterns_for(transition.before, stage), patterns_for(transition.after, stage)].concat();
    let presenter = Presenter::new(payloads, [before, after], false);
    let is_secret = |path: ValuePath| {
        let overlaps = |pattern: ValuePath| pattern.covers(&path) || path.covers(&pattern);
        allowed.iter().any(|pattern| glob(pattern, path.as_str()) || overlaps(ValuePath::new(pattern)))
    };
    let mut fields = Vec::new();
    for difference in fields::compare(before, after) {
        let path = ValuePath::from_keys(&Vec::from_iter(difference.path.names()));
        let may_have_been_allowed = transition.before.legacy.lacks_records && difference.before.is_some();
        fields.extend(presenter.fields(&difference, is_secret(path) || may_have_been_allowed));
    }
    Some(ObjectChange { fields, ..object_change(stage, Changed::ChartValues, ObjectAction::Changed) })
}

fn object_change(stage: &StageRecord, object: Changed, action: ObjectAction) -> ObjectChange {
    ObjectChange {
        wave: stage.wave,
        stage: stage.name.clone(),
        object,
        action,
        fields: Vec::new(),
        folded: 0,
        is_bookkeeping: false,
    }
}
