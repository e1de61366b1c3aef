//! The lines that the reports for people share.

use std::fmt;

use crate::base::words::{cluster_list, count};
use crate::change::hazards::hazard::Hazard;
use crate::change::note::Note;
use crate::change::review::{FieldChange, Finding, ObjectAction, ObjectChange, Review, Versioned};
use crate::language::ClusterName;

/// The start of a line, as in a diff.
#[derive(Clone, Copy)]
pub enum Mark {
    None,
    Stage,
    Added,
    Removed,
    Changed,
    Remark,
}

pub struct Line {
    pub mark: Mark,
    pub text: String,
}

impl fmt::Display for Line {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.mark {
            Mark::None => f.write_str(&self.text),
            Mark::Stage => write!(f, "@@ {} @@", self.text),
            Mark::Added => write!(f, "+ {}", self.text),
            Mark::Removed => write!(f, "- {}", self.text),
            Mark::Changed => write!(f, "! {}", self.text),
            Mark::Remark => write!(f, "# {}", self.text),
        }
    }
}

fn line(mark: Mark, text: String) -> Line {
    Line { mark, text }
}

/// Text from a chart or a recipe on one line, unable to move a cursor or turn the text around.
fn printable(text: &str) -> String {
    const LONGEST: usize = 300;
    let mut printable = String::new();
    for (index, character) in text.chars().enumerate() {
        if index == LONGEST {
            printable.push('…');
            break;
        }
        if character.is_control() || ('\u{202a}'..='\u{202e}').contains(&character) {
            printable.extend(character.escape_default());
        } else {
            printable.push(character);
        }
    }
    printable
}

pub fn headline(review: &Review) -> String {
    let target = review.target;
    if review.clusters.is_empty() {
        return format!("{target}: no changes");
    }
    let open = review.open_hazards().count();
    let hazards = if open == 0 { "no open hazard".into() } else { count(open, "open hazard") };
    let mut headline = format!("{target}: changes on {}, {hazards}", count(review.clusters.len(), "cluster"));
    if review.hazards.len() > open {
        headline += &format!(", {} accepted", review.hazards.len() - open);
    }
    headline
}

/// Says where something applies, unless that is everywhere that anything does.
fn scope(review: &Review, clusters: &[ClusterName]) -> String {
    if clusters.len() == review.clusters.len() { String::new() } else { format!("  (on {})", cluster_list(clusters)) }
}

/// The first of a hazard's details, and the number of the others.
pub fn shown_details(hazard: &Hazard) -> Vec<String> {
    const MOST: usize = 12;
    let mut details = hazard.details.clone();
    if details.len() > MOST + 1 {
        let more = details.split_off(MOST).len();
        details.push(format!("and {more} more"));
    }
    details
}

pub fn how_to_accept(hazard: &Hazard) -> String {
    format!("to go ahead anyway, add to any layer:  accept: [{}]", hazard.name)
}

pub fn hazard_lines(review: &Review, Finding { change: hazard, clusters }: &Finding<Hazard>) -> Vec<String> {
    let mut lines = vec![format!("{}{}", printable(&hazard.summary), scope(review, clusters))];
    if !hazard.accepted {
        lines.extend(shown_details(hazard).iter().map(|detail| format!("  {}", printable(detail))));
        lines.extend(hazard.steps.iter().map(|step| format!("> {}", printable(step))));
        lines.push(format!("> {}", how_to_accept(hazard)));
    }
    lines
}

/// Each always names its clusters. An object shows at most `most_fields` fields.
pub fn disruption_lines(review: &Review, most_fields: usize) -> Vec<Line> {
    let mut lines = Vec::new();
    for Finding { change: disruption, clusters } in &review.disruptions {
        let (what, effect) = (printable(&disruption.what), printable(&disruption.effect));
        lines.push(line(Mark::None, format!("{what} changes on {}: {effect}", cluster_list(clusters))));
        for change in &disruption.changes {
            lines.push(line(Mark::Changed, printable(&change.object)));
            lines.extend(first_fields(&change.fields, most_fields));
        }
    }
    lines
}

pub fn version_lines(review: &Review) -> Vec<Line> {
    let mut lines = Vec::new();
    for Finding { change, clusters } in &review.versions {
        let kind = match change.kind {
            Versioned::Chart => "chart",
            Versioned::Image => "image",
        };
        let [name, before, after] = [&change.name, &change.before, &change.after].map(|text| printable(text));
        lines.push(line(Mark::None, format!("{kind} {name}: {before} -> {after}{}", scope(review, clusters))));
    }
    lines
}

pub fn note_lines(review: &Review) -> Vec<Line> {
    let text = |note: &Finding<Note>| printable(&note.change.to_string()) + &scope(review, &note.clusters);
    review.notes.iter().map(|note| line(Mark::None, text(note))).collect()
}

/// The objects in wave order. Each shows at most `most_fields` fields.
pub fn object_lines(review: &Review, most_fields: usize) -> Vec<Line> {
    let mut lines = Vec::new();
    for in_stage in review.objects.chunk_by(|a, b| (a.change.wave, &a.change.stage) == (b.change.wave, &b.change.stage))
    {
        let first = &in_stage[0].change;
        lines.push(line(Mark::Stage, format!("wave {}: {}", first.wave, first.stage)));
        let mut folded = 0;
        for Finding { change, clusters } in in_stage {
            if change.action == ObjectAction::Changed && change.fields.is_empty() {
                folded += 1;
            } else {
                lines.extend(one_object(change, &scope(review, clusters), most_fields));
            }
        }
        if folded > 0 {
            let objects = count(folded, "object");
            lines.push(line(Mark::Remark, format!("{objects} with only new version labels, descriptions or order")));
        }
    }
    lines
}

fn one_object(change: &ObjectChange, scope: &str, most_fields: usize) -> Vec<Line> {
    let (mark, remark) = match change.action {
        ObjectAction::Added => (Mark::Added, ""),
        ObjectAction::Changed => (Mark::Changed, ""),
        ObjectAction::Removed => (Mark::Removed, ""),
        ObjectAction::Retained => (Mark::Remark, " leaves Git and stays on the cluster"),
    };
    let mut lines = vec![line(mark, format!("{}{remark}{scope}", printable(&change.object.to_string())))];
    lines.extend(first_fields(&change.fields, most_fields));
    lines
}

fn first_fields(fields: &[FieldChange], most: usize) -> Vec<Line> {
    let mut lines: Vec<_> = fields.iter().take(most).flat_map(field_lines).collect();
    if fields.len() > most {
        let noun = if most == 0 { "field" } else { "more field" };
        lines.push(line(Mark::None, format!("      … {}", count(fields.len() - most, noun))));
    }
    lines
}

fn field_lines(field: &FieldChange) -> Vec<Line> {
    let path = printable(&field.path);
    match (&field.before, &field.after) {
        (Some(before), Some(after)) if before.contains('\n') || after.contains('\n') => {
            let mut lines = vec![line(Mark::None, format!("      {path}:"))];
            lines.extend(text_lines(Mark::Removed, before));
            lines.extend(text_lines(Mark::Added, after));
            lines
        }
        (Some(before), Some(after)) => {
            vec![line(Mark::None, format!("      {path}: {} -> {}", printable(before), printable(after)))]
        }
        (Some(before), None) => vec![line(Mark::Removed, format!("    {path}: {}", printable(before)))],
        (None, after) => {
            vec![line(Mark::Added, format!("    {path}: {}", printable(after.as_deref().unwrap_or_default())))]
        }
    }
}

fn text_lines(mark: Mark, text: &str) -> Vec<Line> {
    const MOST: usize = 8;
    let mut lines: Vec<_> =
        text.lines().take(MOST).map(|each| line(mark, format!("      {}", printable(each)))).collect();
    let total = text.lines().count();
    if total > MOST {
        lines.push(line(mark, format!("      and {}", count(total - MOST, "more line"))));
    }
    lines
}
