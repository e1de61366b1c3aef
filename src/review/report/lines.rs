//! Builds the lines that the terminal and Markdown reports share.

use std::fmt;

use crate::base::words::{cluster_list, count, printable};
use crate::language::ClusterName;
use crate::review::findings::{FieldChange, Finding, ObjectAction, ObjectChange, Review, Versioned};
use crate::review::hazard::{Hazard, HazardKind};
use crate::review::note::Note;

/// The prefix of a line, as in a diff.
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

pub fn line(mark: Mark, text: String) -> Line {
    Line { mark, text }
}

/// How much to show when space is limited.
#[derive(Clone, Copy)]
pub struct Limits {
    pub fields_per_object: usize,
    /// The most lines of one multi-line string, and of one hazard's details.
    pub lines_per_value: usize,
}

impl Limits {
    pub const NONE: Self = Self { fields_per_object: usize::MAX, lines_per_value: usize::MAX };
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

/// Returns a suffix that names the clusters, or an empty string if they are all of the changed clusters.
fn scope(review: &Review, clusters: &[ClusterName]) -> String {
    if clusters.len() == review.clusters.len() { String::new() } else { format!("  (on {})", cluster_list(clusters)) }
}

/// Returns a hazard's first details, and a line that counts the rest.
pub fn shown_details(hazard: &Hazard, most: usize) -> Vec<String> {
    let mut details = hazard.details.clone();
    if details.len() > most.saturating_add(1) {
        let more = details.split_off(most).len();
        details.push(format!("and {more} more"));
    }
    details
}

pub fn how_to_accept(hazard: &Hazard) -> String {
    let cluster = if hazard.kind == HazardKind::RemovedCluster { "" } else { "the Cluster, " };
    format!("to accept this hazard, add to {cluster}an overlay or aicr.yaml:  accept: [{}]", hazard.name)
}

pub fn hazard_lines(review: &Review, finding: &Finding<Hazard>, limits: Limits) -> Vec<String> {
    let Finding { change: hazard, clusters } = finding;
    let mut lines = vec![format!("{}{}", printable(&hazard.summary), scope(review, clusters))];
    if !hazard.accepted {
        let details = shown_details(hazard, limits.lines_per_value);
        lines.extend(details.iter().map(|detail| format!("  {}", printable(detail))));
        lines.extend(hazard.steps.iter().map(|step| format!("> {}", printable(step))));
        lines.push(format!("> {}", how_to_accept(hazard)));
    }
    lines
}

/// Unlike other findings, a disruption always names its clusters.
pub fn disruption_lines(review: &Review, limits: Limits) -> Vec<Line> {
    let mut lines = Vec::new();
    for Finding { change: disruption, clusters } in &review.disruptions {
        let (what, effect) = (printable(&disruption.what), printable(&disruption.effect));
        lines.push(line(Mark::None, format!("{what} changes on {}: {effect}", cluster_list(clusters))));
        for change in &disruption.changes {
            lines.push(line(Mark::Changed, printable(&change.object)));
            lines.extend(first_fields(&change.fields, limits));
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

pub fn privilege_lines(review: &Review) -> Vec<Line> {
    let mut lines = Vec::new();
    for Finding { change, clusters } in &review.privileges {
        lines.push(line(Mark::None, printable(&change.object) + &scope(review, clusters)));
        lines.extend(change.gains.iter().map(|gain| line(Mark::Added, printable(gain))));
    }
    lines
}

pub fn note_lines(review: &Review) -> Vec<Line> {
    let text = |note: &Finding<Note>| printable(&note.change.to_string()) + &scope(review, &note.clusters);
    review.notes.iter().map(|note| line(Mark::None, text(note))).collect()
}

/// Lists the changed objects in wave order.
pub fn object_lines(review: &Review, limits: Limits) -> Vec<Line> {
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
                lines.extend(one_object(change, &scope(review, clusters), limits));
            }
        }
        if folded > 0 {
            let objects = count(folded, "object");
            lines.push(line(Mark::Remark, format!("{objects} with only new version labels, descriptions or order")));
        }
    }
    lines
}

fn one_object(change: &ObjectChange, scope: &str, limits: Limits) -> Vec<Line> {
    let (mark, remark) = match change.action {
        ObjectAction::Added => (Mark::Added, ""),
        ObjectAction::Changed => (Mark::Changed, ""),
        ObjectAction::Removed => (Mark::Removed, ""),
        ObjectAction::Retained => (Mark::Remark, " leaves Git and stays on the cluster"),
    };
    let mut lines = vec![line(mark, format!("{}{remark}{scope}", printable(&change.object.to_string())))];
    lines.extend(first_fields(&change.fields, limits));
    lines
}

pub fn first_fields(fields: &[FieldChange], limits: Limits) -> Vec<Line> {
    let most = limits.fields_per_object;
    let mut lines: Vec<_> = fields.iter().take(most).flat_map(|field| field_lines(field, limits)).collect();
    if fields.len() > most {
        let noun = if most == 0 { "field" } else { "more field" };
        lines.push(line(Mark::None, format!("      … {}", count(fields.len() - most, noun))));
    }
    lines
}

fn field_lines(field: &FieldChange, limits: Limits) -> Vec<Line> {
    let path = printable(&field.path);
    if field.before.iter().chain(&field.after).any(|text| text.contains('\n')) {
        let mut lines = vec![line(Mark::None, format!("      {path}:"))];
        for (mark, side) in [(Mark::Removed, &field.before), (Mark::Added, &field.after)] {
            lines.extend(text_lines(mark, side.as_deref().unwrap_or_default(), limits.lines_per_value));
        }
        return lines;
    }
    vec![match (field.before.as_deref().map(printable), field.after.as_deref().map(printable)) {
        (Some(before), Some(after)) => line(Mark::None, format!("      {path}: {before} -> {after}")),
        (Some(before), None) => line(Mark::Removed, format!("    {path}: {before}")),
        (None, after) => line(Mark::Added, format!("    {path}: {}", after.unwrap_or_default())),
    }]
}

fn text_lines(mark: Mark, text: &str, most: usize) -> Vec<Line> {
    let mut lines: Vec<_> =
        text.lines().take(most).map(|each| line(mark, format!("      {}", printable(each)))).collect();
    let total = text.lines().count();
    if total > most {
        lines.push(line(mark, format!("      and {}", count(total - most, "more line"))));
    }
    lines
}
