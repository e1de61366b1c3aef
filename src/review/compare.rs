//! Compares one cluster's new output with its deployed output.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::allowed::{allowed_fields, allowed_values};
use super::crd_changes::crd_changes;
use super::disruption::disruptions;
use super::findings::Findings;
use super::hazards::data::DataKinds;
use super::images::changed_images;
use super::note::Note;
use super::object_changes::object_changes;
use super::objects::{CONTEXT_KINDS, ObjectDiff};
use super::privileges::new_privileges;
use super::transition::{Transition, chart_version};
use super::{components, hazards};
use crate::base::diagnostic::Result;
use crate::base::digest::Digest;
use crate::base::memo::Memo;
use crate::base::yaml::Node;
use crate::compile::emit::Emitted;
use crate::compile::fleet::Change;
use crate::compile::load::project::Project;
use crate::compile::stack::Stack;
use crate::language::ClusterName;
use crate::secrets::{self, Mask};
use crate::store::baseline::OutputFolder;
use crate::store::left_behind::{LEFT_BEHIND_FILE, LeftBehind};
use crate::store::snapshot::Snapshot;
use crate::store::{Inventory, Lock};

/// Compares each distinct set of changed stages once, however many clusters share it.
pub struct Comparer<'a> {
    project: &'a Project,
    data_kinds: DataKinds,
    by_stages: Memo<Digest, Result<Findings>>,
    locks: Memo<Snapshot, Result<Arc<Lock>>>,
}

impl<'a> Comparer<'a> {
    pub fn new(project: &'a Project) -> Self {
        let holds_data = project.setting_by_kind(|facts| facts.holds_data);
        let data_kinds = holds_data.into_iter().map(|(kind, holds_data)| (kind.clone(), holds_data)).collect();
        Self { project, data_kinds, by_stages: Memo::default(), locks: Memo::default() }
    }

    pub fn compare(&self, change: Change) -> Result<Findings> {
        let Change { place, before, after: emitted, undone_edits } = change;
        let (transition, stack) = (Transition { before, after: &emitted.inventory }, &*emitted.stack);
        if transition.before == transition.after {
            return Ok(Findings::default());
        }
        let mut findings =
            self.by_stages.get(stages_key(transition, emitted), || self.compare_objects(transition, place, emitted))?;
        findings.hazards.extend(hazards::in_inventories(self.project, transition, emitted));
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
        findings.hazards.extend(hazards::hand_edit::undone_kustomizations(place, before, &undone_edits)?);
        if !undone_edits.is_empty() {
            findings.notes.push(Note::HandEditsUndone { paths: undone_edits });
        }
        if findings.is_empty() && transition.before.files != transition.after.files {
            findings.notes.push(Note::OnlyControllerObjectsChanged);
        }
        Ok(findings)
    }

    fn compare_objects(&self, transition: Transition, place: &OutputFolder, emitted: &Emitted) -> Result<Findings> {
        let left_behind = LeftBehind::read(place, transition.before)?;
        let diff = ObjectDiff::new(transition, place, &left_behind, emitted)?;
        let crds = crd_changes(self.project, transition, &diff, &left_behind);
        let payloads = payloads(transition, &diff, &emitted.stack);
        let mut findings = Findings {
            disruptions: disruptions(self.project, transition, &diff, &payloads),
            hazards: hazards::in_objects(transition, &diff, &emitted.stack, &self.data_kinds),
            versions: changed_images(self.project, transition, &diff, &emitted.stack),
            privileges: new_privileges(&diff),
            notes: hazards::crd::notes(&crds),
            objects: object_changes(transition, &diff, &payloads).into_iter().map(Arc::new).collect(),
        };
        findings.hazards.extend(hazards::crd::harmful_changes(&crds, &emitted.left_behind));
        hide_secrets(&mut findings, &Mask { payloads, ..Mask::default() });
        Ok(findings)
    }
}

/// Returns the cache key of [`Comparer::compare_objects`]. It must cover everything that the findings depend on.
fn stages_key(transition: Transition, emitted: &Emitted) -> Digest {
    let stack = &emitted.stack;
    let context = CONTEXT_KINDS.into_iter().flat_map(|kind| emitted.manifests_of_kind(kind));
    let ignored = stack.components.values().map(|component| component.spec.node.get("ignore").map(Node::to_value));
    Digest::of_unsorted(&(
        [transition.reversed(), transition].map(without_what_is_particular),
        Vec::from_iter(context.map(|manifest| manifest.text.digest())),
        Vec::from_iter(ignored),
        stack.settings.possibly_secret_vars(),
        [transition.before, transition.after].map(allowed_values),
    ))
}

/// Returns the new inventory without the fields that set a cluster apart but that no comparison of objects reads.
fn without_what_is_particular(transition: Transition) -> Inventory {
    let changed: BTreeSet<_> = transition.changed_stages().map(|stage| &stage.name).collect();
    let mut inventory = transition.after.clone();
    (inventory.cluster, inventory.destination, inventory.guard) = (ClusterName::new(""), Default::default(), None);
    inventory.files.retain(|path, _| path == LEFT_BEHIND_FILE);
    for record in inventory.components.values_mut() {
        (record.inputs, record.jobs, record.grants) = Default::default();
    }
    for stage in &mut inventory.stages {
        if !changed.contains(&stage.name) {
            (stage.digest, stage.shared, stage.objects, stage.values) = Default::default();
        } else if stage.values.is_some() {
            // The digest of a linked chart's stage also covers the cluster's name.
            stage.digest.clear();
        }
    }
    inventory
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

/// Hides secrets in the findings that did not pass through a [`super::present::Presenter`].
fn hide_secrets(findings: &mut Findings, mask: &Mask) {
    let details = findings.hazards.iter_mut().flat_map(|hazard| &mut hazard.details);
    let versions = findings.versions.iter_mut().flat_map(|each| [&mut each.name, &mut each.before, &mut each.after]);
    let gains = findings.privileges.iter_mut().flat_map(|each| &mut each.gains);
    for text in details.chain(versions).chain(gains) {
        *text = mask.words(text);
    }
}
