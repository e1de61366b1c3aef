//! A review as text for a terminal, as Markdown for a pull request, and as JSON.

use std::collections::BTreeMap;
use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use serde_json::{Value, json};

use super::hazard::Hazard;
use super::{Action, FieldChange, ObjectChange, Review, Versioned};
use crate::base::words::{count, join};
use crate::language::{ClusterName, Target};

/// What a comment on GitHub holds.
pub const COMMENT_LIMIT: usize = 65_536;
/// Lets a CI job find its own comment again.
pub const COMMENT_MARK: &str = "<!-- aicr diff -->";

pub fn cluster_list(clusters: &[ClusterName]) -> String {
    const MOST: usize = 8;
    match clusters.len().checked_sub(MOST) {
        Some(more @ 2..) => format!("{} and {more} more", join(&clusters[..MOST])),
        _ => join(clusters),
    }
}

/// Text from a chart or a recipe on one line, unable to move a cursor.
fn printable(text: &str) -> String {
    const LONGEST: usize = 300;
    let escaped = text.chars().take(LONGEST).map(|c| {
        if c.is_control() || ('\u{202a}'..='\u{202e}').contains(&c) {
            c.escape_default().to_string()
        } else {
            c.to_string()
        }
    });
    escaped.chain(text.chars().nth(LONGEST).map(|_| "…".into())).collect()
}

fn headline(target: Target, review: &Review) -> String {
    let (open, all) = (review.open_hazards().count(), review.hazards.len());
    let accepted = if all > open { format!(", {} accepted", all - open) } else { String::new() };
    match (review.clusters.len(), open) {
        (0, _) => format!("{target}: no changes"),
        (changed, 0) => format!("{target}: changes on {}, no open hazard{accepted}", count(changed, "cluster")),
        (changed, _) => {
            format!("{target}: changes on {}, {}{accepted}", count(changed, "cluster"), count(open, "open hazard"))
        }
    }
}

/// Says where something applies, unless that is everywhere that anything does.
fn scope(review: &Review, clusters: &[ClusterName]) -> String {
    if clusters.len() == review.clusters.len() { String::new() } else { format!("  (on {})", cluster_list(clusters)) }
}

fn hazard_lines(review: &Review, hazard: &Hazard, clusters: &[ClusterName]) -> Vec<String> {
    let mut lines = vec![format!("{}{}", printable(&hazard.summary), scope(review, clusters))];
    if !hazard.accepted {
        lines.extend(hazard.details.iter().map(|detail| format!("  {}", printable(detail))));
        lines.extend(hazard.steps.iter().map(|step| format!("> {}", printable(step))));
        lines.push(format!("> to go ahead anyway, add to any layer:  accept: [{}]", hazard.name));
    }
    lines
}

fn version_lines(review: &Review) -> Vec<String> {
    let lines = review.versions.iter().map(|(change, clusters)| {
        let kind = if change.kind == Versioned::Chart { "chart" } else { "image" };
        format!(
            "{kind} {}: {} -> {}{}",
            printable(&change.name),
            printable(&change.before),
            printable(&change.after),
            scope(review, clusters)
        )
    });
    lines.collect()
}

fn note_lines(review: &Review) -> Vec<String> {
    review.notes.iter().map(|(note, clusters)| format!("{}{}", printable(note), scope(review, clusters))).collect()
}

fn field_lines(field: &FieldChange) -> Vec<String> {
    const MOST_LINES: usize = 8;
    let path = printable(&field.path);
    match (&field.before, &field.after) {
        (Some(before), Some(after)) if before.contains('\n') || after.contains('\n') => {
            let side = |sign: char, text: &str| {
                let shown = text.lines().take(MOST_LINES).map(|line| format!("{sign}       {}", printable(line)));
                let more = text.lines().count().checked_sub(MOST_LINES).filter(|more| *more > 0);
                shown
                    .chain(more.map(|more| format!("{sign}       and {}", count(more, "more line"))))
                    .collect::<Vec<_>>()
            };
            [vec![format!("      {path}:")], side('-', before), side('+', after)].concat()
        }
        (Some(before), Some(after)) => vec![format!("      {path}: {} -> {}", printable(before), printable(after))],
        (Some(before), None) => vec![format!("-     {path}: {}", printable(before))],
        (None, after) => vec![format!("+     {path}: {}", printable(after.as_deref().unwrap_or_default()))],
    }
}

/// The objects in wave order, as lines that start like a diff's. Each shows at most `most_fields` fields.
fn object_lines(review: &Review, most_fields: usize) -> Vec<String> {
    let mut lines = Vec::new();
    let all: Vec<_> = review.objects.iter().collect();
    let is_churn = |change: &ObjectChange| change.action == Action::Changed && change.fields.is_empty();
    for stage in all.chunk_by(|a, b| (a.0.wave, &a.0.stage) == (b.0.wave, &b.0.stage)) {
        lines.push(format!("@@ wave {}: {} @@", stage[0].0.wave, stage[0].0.stage));
        for (change, clusters) in stage.iter().filter(|(change, _)| !is_churn(change)) {
            let (sign, remark) = match change.action {
                Action::Added => ('+', ""),
                Action::Changed => ('!', ""),
                Action::Removed => ('-', ""),
                Action::Retained => ('#', " leaves Git and stays on the cluster"),
            };
            lines.push(format!("{sign} {}{remark}{}", printable(&change.object), scope(review, clusters)));
            lines.extend(change.fields.iter().take(most_fields).flat_map(field_lines));
            let more = change.fields.len().saturating_sub(most_fields);
            lines
                .extend((more > 0).then(|| {
                    format!("      … {}", count(more, if most_fields == 0 { "field" } else { "more field" }))
                }));
        }
        let folded = stage.iter().filter(|(change, _)| is_churn(change)).count();
        lines.extend(
            (folded > 0)
                .then(|| format!("# {} with only new version labels, descriptions or order", count(folded, "object"))),
        );
    }
    lines
}

pub fn text(reviews: &[(Target, Review)]) -> String {
    const MOST_FIELDS: usize = 12;
    let (bold, colour) = (Style::new().bold(), |colour: AnsiColor| colour.on_default());
    let mut out = String::new();
    for (target, review) in reviews {
        let _ = writeln!(out, "{bold}{}{bold:#}", headline(*target, review));
        if !review.clusters.is_empty() {
            let _ = writeln!(out, "on {}", cluster_list(&review.clusters));
        }
        for (hazard, clusters) in &review.hazards {
            let (label, style) = if hazard.accepted {
                ("accepted", colour(AnsiColor::Yellow))
            } else {
                ("HAZARD", colour(AnsiColor::Red).bold())
            };
            let _ = writeln!(
                out,
                "\n{style}{label} {}{style:#}\n  {}",
                hazard.name,
                hazard_lines(review, hazard, clusters).join("\n  ")
            );
        }
        for (title, lines) in [
            ("Versions", version_lines(review)),
            ("Notes", note_lines(review)),
            ("Objects", object_lines(review, MOST_FIELDS)),
        ] {
            if !lines.is_empty() {
                let _ = writeln!(out, "\n{bold}{title}{bold:#}");
            }
            for line in lines {
                let style = match line.chars().next() {
                    Some('+') => colour(AnsiColor::Green),
                    Some('-') => colour(AnsiColor::Red),
                    Some('!') => colour(AnsiColor::Yellow),
                    Some('@') => colour(AnsiColor::Cyan),
                    Some('#') => Style::new().dimmed(),
                    _ => Style::new(),
                };
                let _ = writeln!(out, "  {style}{line}{style:#}");
            }
        }
    }
    out
}

/// A code block whose fence is longer than any run of backticks in it, so that its content stays text.
fn fenced(language: &str, lines: &[String]) -> String {
    let body = lines.join("\n");
    let fence = "`".repeat(body.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}{language}\n{body}\n{fence}\n")
}

/// How much of a review a comment has room for.
struct Room {
    fields: usize,
    lines: usize,
    hazard_details: bool,
}

/// The fullest version that fits a comment. Every hazard is named in all of them.
pub fn markdown(reviews: &[(Target, Review)]) -> String {
    let rooms = [
        (12, usize::MAX, true),
        (3, usize::MAX, true),
        (0, usize::MAX, true),
        (0, 200, true),
        (0, 20, true),
        (0, 0, true),
        (0, 0, false),
    ];
    let mut comment = String::new();
    for (fields, lines, hazard_details) in rooms {
        let sections = reviews
            .iter()
            .map(|(target, review)| markdown_section(*target, review, &Room { fields, lines, hazard_details }));
        comment = format!("{COMMENT_MARK}\n{}", sections.collect::<String>());
        if comment.len() <= COMMENT_LIMIT {
            break;
        }
    }
    comment
}

fn markdown_section(target: Target, review: &Review, room: &Room) -> String {
    let mut out = format!("## {}\n\n", headline(target, review));
    if !review.clusters.is_empty() {
        let _ = writeln!(out, "On {}.\n", cluster_list(&review.clusters));
    }
    if room.hazard_details {
        for (hazard, clusters) in &review.hazards {
            let label = if hazard.accepted { "Accepted" } else { ":warning: Hazard" };
            let _ = writeln!(
                out,
                "### {label} `{}`\n\n{}",
                hazard.name,
                fenced("text", &hazard_lines(review, hazard, clusters))
            );
        }
    } else {
        let names = review
            .hazards
            .keys()
            .map(|hazard| format!("{}{}", hazard.name, if hazard.accepted { " (accepted)" } else { "" }));
        let _ = writeln!(out, "### :warning: Hazards\n\n{}", fenced("text", &names.collect::<Vec<_>>()));
    }
    let sections = [
        ("Versions", "text", version_lines(review)),
        ("Notes", "text", note_lines(review)),
        ("Objects", "diff", object_lines(review, room.fields)),
    ];
    for (title, language, mut lines) in sections.into_iter().filter(|(.., lines)| !lines.is_empty()) {
        if lines.len() > room.lines {
            let cut = lines.split_off(room.lines).len();
            lines.push(format!("… {} cut; run `aicr diff` for all", count(cut, "line")));
        }
        let block = fenced(language, &lines);
        let _ = match lines.len() {
            0..=40 => writeln!(out, "### {title}\n\n{block}"),
            _ => writeln!(out, "<details><summary>{title}</summary>\n\n{block}\n</details>\n"),
        };
    }
    out
}

pub fn json(reviews: &[(Target, Review)]) -> Value {
    fn with_clusters<T: Serialize>(
        target: Target,
        groups: &BTreeMap<T, Vec<ClusterName>>,
    ) -> impl Iterator<Item = Value> {
        groups.iter().map(move |(item, clusters)| {
            let mut entry = match json!(item) {
                Value::String(text) => json!({"text": text}),
                other => other,
            };
            entry["target"] = json!(target);
            entry["clusters"] = json!(clusters);
            entry
        })
    }
    let all = || reviews.iter().map(|(target, review)| (*target, review));
    json!({
        "openHazards": all().map(|(_, review)| review.open_hazards().count()).sum::<usize>(),
        "hazards": all().flat_map(|(target, review)| with_clusters(target, &review.hazards)).collect::<Value>(),
        "versions": all().flat_map(|(target, review)| with_clusters(target, &review.versions)).collect::<Value>(),
        "notes": all().flat_map(|(target, review)| with_clusters(target, &review.notes)).collect::<Value>(),
        "objects": all().flat_map(|(target, review)| with_clusters(target, &review.objects)).collect::<Value>(),
    })
}
