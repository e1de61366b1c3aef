//! Prints the result of `aicr diff --live` as terminal text or Markdown.

use super::lines::{Limits, Line, Mark, first_fields, line};
use super::markdown::fenced;
use super::terminal::section;
use crate::base::words::{count, join, printable};
use crate::review::live::{LiveAction, LiveChange, LiveDiff};

impl LiveDiff {
    /// Returns the report for a terminal, with colours.
    pub fn to_text(&self) -> String {
        let (headline, sections) = parts(self);
        headline + "\n" + &String::from_iter(sections.iter().map(|(title, lines)| section(title, lines)))
    }

    pub fn to_markdown(&self) -> String {
        let (headline, sections) = parts(self);
        let mut out = format!("## {headline}\n\n");
        for (title, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
            out += &format!("### {title}\n\n{}\n", fenced("diff", &Vec::from_iter(lines.iter().map(Line::to_string))));
        }
        out
    }
}

/// Returns the headline, and each section with its title.
fn parts(diff: &LiveDiff) -> (String, [(&'static str, Vec<Line>); 4]) {
    let mut refused = Vec::new();
    for change in diff.objects.iter().filter(|each| each.action == LiveAction::Refused) {
        refused.push(line(Mark::Changed, printable(&change.object)));
        refused.extend(change.reason.iter().map(|reason| indented(reason)));
    }
    let mut unfit = Vec::new();
    for each in &diff.unfit {
        unfit.push(line(Mark::Changed, printable(&each.resource)));
        unfit.extend(each.problems.iter().map(|problem| indented(problem)));
    }
    let restarting = diff.objects.iter().filter(|each| each.restarts);
    let restarts = Vec::from_iter(restarting.map(|each| line(Mark::None, printable(&each.object))));
    let headline = format!("{} under {}: {}", diff.cluster, diff.target, headline(diff, restarts.len()));
    let unfit = ("Resources that do not fit the new CRDs", unfit);
    (headline, [("Refused", refused), unfit, ("Restarts", restarts), ("Objects", object_lines(diff))])
}

fn indented(text: &str) -> Line {
    line(Mark::None, format!("      {}", printable(text)))
}

fn headline(diff: &LiveDiff, restarts: usize) -> String {
    let is_all_seen = diff.unseen.is_empty() && diff.count(LiveAction::Unknown) == 0;
    let limit = if is_all_seen { "" } else { " (some objects could not be checked)" };
    if !diff.finds_anything() {
        return format!("no changes{limit}");
    }
    let words = [
        (LiveAction::Refused, "refused"),
        (LiveAction::Added, "added"),
        (LiveAction::Changed, "changed"),
        (LiveAction::Annotated, "only annotated"),
        (LiveAction::Replaced, "replaced"),
        (LiveAction::Removed, "removed"),
        (LiveAction::Abandoned, "only in a Helm release"),
        (LiveAction::Unknown, "not checked"),
    ];
    let counts = words.iter().filter(|(action, _)| diff.count(*action) > 0);
    let restarts = if restarts == 0 { "nothing".into() } else { count(restarts, "workload") };
    let counts = join(counts.map(|(action, word)| format!("{} {word}", diff.count(*action))));
    format!("{counts}; {restarts} would restart{limit}")
}

fn object_lines(diff: &LiveDiff) -> Vec<Line> {
    let mut lines = Vec::new();
    for in_stage in diff.objects.chunk_by(|a, b| a.stage == b.stage) {
        let mut own = Vec::from_iter(in_stage.iter().flat_map(one_object));
        let annotated = in_stage.iter().filter(|each| each.action == LiveAction::Annotated).count();
        if annotated > 0 {
            let objects = count(annotated, "object");
            own.push(line(Mark::Remark, format!("{objects} with only new annotations for the controller")));
        }
        if !own.is_empty() {
            lines.push(line(Mark::Stage, in_stage[0].stage.clone()));
            lines.extend(own);
        }
    }
    lines
}

fn one_object(change: &LiveChange) -> Vec<Line> {
    let (mark, remark) = match change.action {
        LiveAction::Refused | LiveAction::Annotated => return Vec::new(),
        LiveAction::Added => (Mark::Added, ""),
        LiveAction::Changed | LiveAction::Unknown => (Mark::Changed, ""),
        LiveAction::Replaced => (Mark::Changed, " is deleted and created again"),
        LiveAction::Removed => (Mark::Removed, ""),
        LiveAction::Abandoned => (Mark::Removed, " is not in the output"),
        LiveAction::Encrypted => (Mark::Remark, " exists, and was not compared because it is encrypted"),
    };
    let reason = change.reason.as_ref().map(|reason| format!("  ({reason})")).unwrap_or_default();
    let mut lines = vec![line(mark, printable(&format!("{}{remark}{reason}", change.object)))];
    lines.extend(first_fields(&change.fields, Limits::NONE));
    lines
}
