//! Compares one cluster's new output with what it follows.

use std::sync::Arc;

use super::baseline::Stored;
use super::note::Note;
use super::objects::{Edited, ObjectDiff, Placed};
use super::present::{Presenter, is_cosmetic};
use super::review::{Changed, Findings, ObjectAction, ObjectChange};
use super::transition::Transition;
use super::{components, hazards};
use crate::base::diagnostic::Result;
use crate::base::digest::Digest;
use crate::base::fields;
use crate::base::memo::Memo;
use crate::compile::emit;
use crate::inventory::{Inventory, Output, StageRecord};

/// Reads each distinct set of changed stages once, however many clusters have it.
#[derive(Default)]
pub struct Comparer {
    by_stages: Memo<Digest, Result<Findings>>,
}

impl Comparer {
    pub fn compare(&self, before: Option<&Stored>, after: &Inventory, output: &Output) -> Result<Findings> {
        let Some(stored) = before else {
            let note = Note::NewCluster { components: after.components.keys().cloned().collect() };
            return Ok(Findings { notes: vec![note], ..Findings::default() });
        };
        if stored.inventory == *after {
            return Ok(Findings::default());
        }
        let transition = Transition { before: &stored.inventory, after };
        let mut findings = self.by_stages.get(stages_key(transition), || {
            let diff = ObjectDiff::new(transition, stored.place, output)?;
            Ok(object_findings(transition, &diff))
        })?;
        findings.hazards.extend(hazards::in_inventories(transition));
        findings.versions.extend(transition.updates().filter_map(components::chart_version));
        findings.notes.extend(components::notes(transition));
        if findings.is_empty() && stored.inventory.files != after.files {
            findings.notes.push(Note::OnlyControllerObjectsChanged);
        }
        Ok(findings)
    }
}

/// Equal for clusters on which [`object_findings`] finds the same.
fn stages_key(transition: Transition) -> Digest {
    let mut sides = Vec::new();
    for side in [transition.reversed(), transition] {
        // The digest of a stage with values covers the cluster's name too.
        let content = |stage: &StageRecord| stage.values.clone().unwrap_or_else(|| stage.digest.as_str().into());
        sides.push(Vec::from_iter(
            side.changed_stages().map(|stage| {
                (&stage.name, stage.deployed_by(), &stage.former_applications, stage.wave, content(stage))
            }),
        ));
    }
    let to_finalize = transition.updates().map(|update| transition.resources_to_finalize(update.name));
    Digest::of_data(&(
        sides,
        transition.is_migration(),
        Vec::from_iter(to_finalize.filter(|resources| !resources.is_empty())),
    ))
}

fn object_findings(transition: Transition, diff: &ObjectDiff) -> Findings {
    let presenter = Presenter::hiding(&diff.secrets);
    let mut findings = Findings { hazards: hazards::in_objects(transition, diff), ..Findings::default() };
    let mut changes = Vec::new();
    for Placed { stage, object } in &diff.added {
        changes.push(object_change(stage, Changed::Object(object.id.clone()), ObjectAction::Added));
    }
    for Placed { stage, object } in &diff.removed {
        let action =
            if emit::is_retained(transition.target(), object) { ObjectAction::Retained } else { ObjectAction::Removed };
        changes.push(object_change(stage, Changed::Object(object.id.clone()), action));
    }
    for Edited { stage, after, differences, .. } in &diff.edited {
        let mut change = object_change(stage, Changed::Object(after.id.clone()), ObjectAction::Changed);
        for difference in differences {
            findings.versions.extend(presenter.image(difference, after));
            if is_cosmetic(difference, after) {
                change.folded += 1;
            } else {
                change.fields.push(presenter.object_field(difference, after));
            }
        }
        changes.push(change);
    }
    changes.extend(transition.changed_stages().filter_map(|stage| changed_values(transition, stage, &presenter)));
    findings.objects = changes.into_iter().map(Arc::new).collect();
    findings
}

fn changed_values(transition: Transition, stage: &StageRecord, presenter: &Presenter) -> Option<ObjectChange> {
    let before = transition.before.stage(&stage.name)?.values.as_ref()?;
    let after = stage.values.as_ref()?;
    if before == after {
        return None;
    }
    let fields = fields::compare(before, after).iter().map(|difference| presenter.field(difference, false)).collect();
    Some(ObjectChange { fields, ..object_change(stage, Changed::ChartValues, ObjectAction::Changed) })
}

fn object_change(stage: &StageRecord, object: Changed, action: ObjectAction) -> ObjectChange {
    ObjectChange { wave: stage.wave, stage: stage.name.clone(), object, action, fields: Vec::new(), folded: 0 }
}
