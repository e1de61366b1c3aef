//! Finds the notes of a review by comparing two inventories, without reading any object.

use serde_json::{Value, json};

use super::hazards::exclusive;
use super::note::Note;
use super::transition::{Transition, Update};
use crate::base::{fields, yaml};
use crate::secrets::{Mask, without_login};
use crate::store::Inventory;

pub fn notes(transition: Transition) -> Vec<Note> {
    let mut notes = Vec::new();
    if bootstrap_files(transition.before) != bootstrap_files(transition.after) {
        notes.push(Note::BootstrapChanged);
    }
    if transition.before.is_outdated() {
        notes.push(Note::FormatChanged);
    }
    for (name, record) in transition.added_components() {
        let version = record.chart.as_ref().map(|chart| chart.version.clone());
        notes.push(Note::ComponentAdded { component: name.clone(), version });
    }
    for (name, record) in transition.removed_components() {
        let waits_for = record.guarded_kinds.iter().map(|guarded| guarded.kind.clone()).collect();
        notes.push(Note::ComponentRemoved { component: name.clone(), waits_for, is_retained: record.retained });
        for cleanup in transition.after.removed.get(name).into_iter().flat_map(|record| &record.cleanup) {
            notes.push(Note::CleanupJobRuns { component: name.clone(), job: cleanup.selector() });
        }
    }
    for name in transition.before.removed.keys().filter(|name| transition.after.component(name).is_none()) {
        notes.push(Note::RemovalUntracked { component: name.clone() });
    }
    for update in transition.updates() {
        notes.extend(chart_notes(update));
        if !transition.before.legacy.lacks_records {
            for (job, _) in update.skipped_jobs() {
                notes.push(Note::InstallJobNotRun { component: update.name.clone(), job: job.clone() });
            }
        }
        for (job, now) in &update.after.jobs {
            if now.is_for_upgrades && now.deployed.is_some() && update.before.jobs.get(job) != Some(now) {
                notes.push(Note::UpgradeJobRuns { job: job.clone() });
            }
        }
        for switch in exclusive::switches(update).iter().filter(|switch| switch.is_safe()) {
            notes.push(Note::ExclusiveKindReplaced { before: switch.old_kind.clone(), after: switch.new_kind.clone() });
        }
    }
    notes.extend(controller_notes(transition));
    notes
}

fn controller_notes(transition: Transition) -> Vec<Note> {
    let Transition { before, after } = transition;
    let mut notes = Vec::new();
    let of_components =
        transition.updates().map(|update| (Some(update.name), &update.before.settings, &update.after.settings));
    for (component, old, new) in [(None, &before.settings, &after.settings)].into_iter().chain(of_components) {
        for difference in fields::compare(&json!(old), &json!(new)) {
            let show = |value: Option<Value>| {
                value.map_or("unset".into(), |value| yaml::write_on_one_line(&Mask::default().value(&value)))
            };
            notes.push(Note::SettingChanged {
                component: component.cloned(),
                name: format!("{}.{}", transition.target(), difference.path),
                before: show(difference.before),
                after: show(difference.after),
            });
        }
    }
    for name in after.components.keys().chain(after.removed.keys()) {
        let is_suspended = after.setting(name, "suspend") == true;
        if (is_suspended || after.is_manual(name)) && transition.changes_stages_of(name) {
            let component = name.clone();
            notes.push(if is_suspended { Note::Suspended { component } } else { Note::AwaitsManualSync { component } });
        } else if after.setting(name, "prune") == false && transition.changes_stages_of(name) {
            notes.push(Note::AwaitsManualPrune { component: name.clone() });
        }
    }
    notes
}

fn bootstrap_files(inventory: &Inventory) -> Vec<(&String, &String)> {
    inventory.files.iter().filter(|(path, _)| path.starts_with("bootstrap/")).collect()
}

fn chart_notes(update: Update) -> Vec<Note> {
    let mut notes = Vec::new();
    let Some((old, new)) = update.charts() else { return notes };
    let component = || update.name.clone();
    if old.delivery != new.delivery {
        notes.push(Note::DeliveryChanged { component: component(), before: old.delivery, after: new.delivery });
    }
    if old.source != new.source {
        let (before, after) = (without_login(&old.source), without_login(&new.source));
        notes.push(Note::ChartSourceChanged { component: component(), before, after });
    }
    if old.release != new.release {
        let (before, after) = (old.release.clone(), new.release.clone());
        notes.push(Note::ReleaseChanged { component: component(), before, after });
    }
    notes
}
