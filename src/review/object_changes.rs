//! Lists each added, changed and removed object, with its changed fields and with secrets hidden.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::allowed::{allowed_fields, patterns_for};
use super::findings::{Changed, FieldChange, ObjectAction, ObjectChange};
use super::objects::{Edited, ObjectDiff, Placed, job_differences};
use super::present::{Presenter, is_control_annotation, is_cosmetic, without_control_annotations};
use super::transition::Transition;
use crate::base::fields::{self, Difference, FieldPath, Step};
use crate::base::json::{entries, items, text};
use crate::kubernetes::glob;
use crate::language::ValuePath;
use crate::secrets::HIDDEN;
use crate::store::StageRecord;

pub fn object_changes(transition: Transition, diff: &ObjectDiff, payloads: &BTreeSet<String>) -> Vec<ObjectChange> {
    let mut changes = Vec::new();
    for added in &diff.added {
        let change = object_change(added.stage, Changed::Object(added.object.id.clone()), ObjectAction::Added);
        changes.push(ObjectChange { fields: job_fields(transition, diff, added, payloads), ..change });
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
        if let [old, new] = &sides[..]
            && policy.job_name.is_none()
            && !after.id.is("Secret")
        {
            let operations = json_patch::diff(&without_control_annotations(new), &without_control_annotations(old));
            change.undo = presenter.unless_secret(&json!({"target": after.id.selector(), "json": operations}));
        }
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

/// Shows what a new Job will do: how it differs from its last run, or else its containers' commands.
fn job_fields(
    transition: Transition,
    diff: &ObjectDiff,
    job: &Placed,
    payloads: &BTreeSet<String>,
) -> Vec<FieldChange> {
    let Placed { stage, object, policy } = job;
    if policy.job_name.is_none() {
        return Vec::new();
    }
    let is_last_run =
        |old: &&Placed| old.policy.job_name == policy.job_name && old.object.id.namespace == object.id.namespace;
    let last_run = diff.removed.iter().find(is_last_run).map(|old| &old.object);
    let is_secret = [transition.before, transition.after]
        .iter()
        .any(|side| allowed_fields(side, stage, &object.id, policy).is_whole_object);
    let sides = Vec::from_iter(last_run.into_iter().chain([object]).map(|each| each.to_value()));
    let presenter = Presenter::new(payloads, &sides, is_secret);
    let Some(last_run) = last_run else {
        let mut fields = Vec::new();
        for container in items(&object.pod_spec().unwrap_or(&Value::Null)["containers"]) {
            for field in ["command", "args"].into_iter().filter(|field| container[field].is_array()) {
                let path = FieldPath(vec![
                    Step::Field("containers".into()),
                    Step::Item(text(&container["name"]).into()),
                    Step::Field(field.into()),
                ]);
                fields.push(
                    presenter.field(&Difference { path, before: None, after: Some(container[field].clone()) }, false),
                );
            }
        }
        return fields;
    };
    let differences = job_differences(last_run, object).into_iter().filter(|each| !is_cosmetic(each, object));
    differences.flat_map(|each| presenter.object_fields(&each, object)).collect()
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
    let is_hidden = |field: &FieldChange| field.before.as_ref().is_some_and(|before| before.contains(HIDDEN));
    let undo = if fields.iter().any(is_hidden) { None } else { presenter.unless_secret(&merge_patch(after, before)) };
    Some(ObjectChange { fields, undo, ..object_change(stage, Changed::ChartValues, ObjectAction::Changed) })
}

/// Returns the merge patch that turns `from` into `to`.
fn merge_patch(from: &Value, to: &Value) -> Value {
    if !from.is_object() || !to.is_object() {
        return to.clone();
    }
    let keys = entries(from).chain(entries(to)).map(|(key, _)| key).filter(|key| from[key] != to[key]);
    keys.map(|key| (key.clone(), merge_patch(&from[key], &to[key]))).collect()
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
        undo: None,
    }
}
