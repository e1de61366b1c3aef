//! Prints reviews as Markdown, for a comment on a pull request.

use super::lines::{
    Limits, Line, disruption_lines, hazard_lines, headline, note_lines, object_lines, privilege_lines, version_lines,
};
use crate::base::words::{cluster_list, count};
use crate::review::findings::{Finding, Review};

/// The maximum length of a GitHub comment.
const COMMENT_LIMIT: usize = 65_536;
/// Lets a CI job find its own comment again.
const COMMENT_MARK: &str = "<!-- aicr diff -->";

/// How much of a review is shown.
#[derive(Clone, Copy)]
struct Detail {
    limits: Limits,
    characters_per_line: usize,
    object_lines: usize,
    /// The most lines of each section that matters more than the objects.
    other_lines: usize,
    explains_hazards: bool,
}

/// Returns the levels of detail, from the fullest to the shortest.
fn levels() -> Vec<Detail> {
    const ALL: usize = usize::MAX;
    let mut detail = Detail {
        limits: Limits::NONE,
        characters_per_line: ALL,
        object_lines: ALL,
        other_lines: ALL,
        explains_hazards: true,
    };
    let mut levels = vec![detail];
    for (characters, lines) in [(2000, 200), (300, 12)] {
        (detail.characters_per_line, detail.limits.lines_per_value) = (characters, lines);
        levels.push(detail);
    }
    for fields in [200, 100, 50, 25, 12, 6, 3, 0] {
        detail.limits.fields_per_object = fields;
        levels.push(detail);
    }
    for lines in [400, 200, 100, 20, 0] {
        detail.object_lines = lines;
        levels.push(detail);
    }
    for lines in [400, 200, 100, 20, 0] {
        detail.other_lines = lines;
        levels.push(detail);
    }
    levels.push(Detail { explains_hazards: false, ..detail });
    levels
}

/// Returns the fullest report that fits in a comment. Even the shortest report names every hazard.
pub fn to_markdown(reviews: &[Review]) -> String {
    let mut comment = String::new();
    for detail in &levels() {
        comment = format!("{COMMENT_MARK}\n");
        for review in reviews {
            comment += &one_review(review, detail);
        }
        if comment.len() <= COMMENT_LIMIT {
            break;
        }
    }
    comment
}

fn one_review(review: &Review, detail: &Detail) -> String {
    let mut out = format!("## {}\n\n", headline(review));
    if !review.clusters.is_empty() {
        out += &format!("On {}.\n\n", cluster_list(&review.clusters));
    }
    let disruptions = disruption_lines(review, detail.limits);
    if !disruptions.is_empty() {
        out += &format!("### :zap: Disruptive\n\n{}\n", fenced("diff", &shortened(&disruptions, detail)));
    }
    out += &if detail.explains_hazards { explained_hazards(review, detail) } else { named_hazards(review) };
    out += &open("Versions", block("text", &version_lines(review), detail.other_lines, detail));
    out += &open("New privileges", block("diff", &privilege_lines(review), detail.other_lines, detail));
    out += &open("Notes", block("text", &note_lines(review), detail.other_lines, detail));
    out += &folded_if_long("Objects", block("diff", &object_lines(review, detail.limits), detail.object_lines, detail));
    out
}

fn explained_hazards(review: &Review, detail: &Detail) -> String {
    let mut out = String::new();
    for hazard in &review.hazards {
        let label = if hazard.change.accepted { "Accepted" } else { ":warning: Hazard" };
        let lines = shortened(&hazard_lines(review, hazard, detail.limits), detail);
        out += &format!("### {label} `{}`\n\n{}\n", hazard.change.name, fenced("text", &lines));
    }
    out
}

fn named_hazards(review: &Review) -> String {
    let mut names = Vec::new();
    for Finding { change: hazard, .. } in &review.hazards {
        names.push(format!("{}{}", hazard.name, if hazard.accepted { " (accepted)" } else { "" }));
    }
    format!("### :warning: Hazards\n\n{}\n", fenced("text", &names))
}

fn shortened(lines: &[impl ToString], detail: &Detail) -> Vec<String> {
    let shorten = |line: String| match line.char_indices().nth(detail.characters_per_line) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line,
    };
    lines.iter().map(ToString::to_string).map(shorten).collect()
}

/// Returns a code block of the first `most` lines, or `None` if there are no lines.
fn block(language: &str, lines: &[Line], most: usize, detail: &Detail) -> Option<String> {
    let mut shown = shortened(&lines[..lines.len().min(most)], detail);
    if shown.len() < lines.len() {
        shown.push(format!("… {} cut; run `aicr diff` to see them", count(lines.len() - shown.len(), "line")));
    }
    if lines.is_empty() { None } else { Some(fenced(language, &shown)) }
}

fn open(title: &str, block: Option<String>) -> String {
    block.map(|block| format!("### {title}\n\n{block}\n")).unwrap_or_default()
}

fn folded_if_long(title: &str, block: Option<String>) -> String {
    const LONGEST_UNFOLDED: usize = 42;
    match block {
        Some(block) if block.lines().count() > LONGEST_UNFOLDED => {
            format!("<details><summary>{title}</summary>\n\n{block}\n</details>\n\n")
        }
        short => open(title, short),
    }
}

/// Returns a code block whose fence is longer than any run of backticks in it, so that no line can end the block.
pub fn fenced(language: &str, lines: &[String]) -> String {
    let body = lines.join("\n");
    let fence = "`".repeat(body.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}{language}\n{body}\n{fence}\n")
}
