//! The versions and notes that two inventories give, apart from their objects.

use super::hazards::exclusive;
use super::note::Note;
use super::review::{VersionChange, Versioned};
use super::transition::{Transition, Update};
use crate::inventory::Inventory;
use crate::language::Target;

pub fn chart_version(update: Update) -> Option<VersionChange> {
    let (old, new) = update.charts()?;
    let (before, after) = if old.name != new.name {
        (format!("{} {}", old.name, old.version), format!("{} {}", new.name, new.version))
    } else if old.version != new.version {
        (old.version.clone(), new.version.clone())
    } else {
        return None;
    };
    Some(VersionChange { kind: Versioned::Chart, name: update.name.to_string(), before, after })
}

pub fn notes(transition: Transition) -> Vec<Note> {
    let mut notes = Vec::new();
    if bootstrap_files(transition.before) != bootstrap_files(transition.after) {
        notes.push(Note::BootstrapChanged);
    }
    for (name, record) in transition.added_components() {
        let version = record.chart.as_ref().map(|chart| chart.version.clone());
        notes.push(Note::ComponentAdded { component: name.clone(), version });
    }
    for (name, record) in transition.removed_components() {
        let waits_for = match transition.target() {
            Target::ArgoCd => record.guarded_kinds.iter().map(|guarded| guarded.kind.clone()).collect(),
            Target::Flux => Vec::new(),
        };
        notes.push(Note::ComponentRemoved { component: name.clone(), waits_for });
    }
    for update in transition.updates() {
        notes.extend(chart_notes(update));
        for switch in exclusive::switches(update).iter().filter(|switch| switch.is_safe()) {
            notes.push(Note::ExclusiveKindReplaced { before: switch.old_kind.clone(), after: switch.new_kind.clone() });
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
    let component = update.name;
    if old.delivery != new.delivery {
        notes.push(Note::DeliveryChanged { component: component.clone(), before: old.delivery, after: new.delivery });
    }
    if old.source != new.source {
        notes.push(Note::ChartSourceChanged {
            component: component.clone(),
            before: old.source.clone(),
            after: new.source.clone(),
        });
    }
    if old.release != new.release {
        notes.push(Note::ReleaseChanged {
            component: component.clone(),
            before: old.release.clone(),
            after: new.release.clone(),
        });
    }
    notes
}
