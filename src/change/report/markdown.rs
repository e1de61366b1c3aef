//! Reviews as a comment on a pull request.

use super::lines::{Line, disruption_lines, hazard_lines, headline, note_lines, object_lines, version_lines};
use crate::base::words::{cluster_list, count};
use crate::change::review::{Finding, Review};

/// What a comment on GitHub holds.
const COMMENT_LIMIT: usize = 65_536;
/// Lets a CI job find its own comment again.
const COMMENT_MARK: &str = "<!-- aicr diff -->";

/// How much of a review is shown.
struct Detail {
    fields_per_object: usize,
    lines_per_section: usize,
    explains_hazards: bool,
}

/// From the fullest to the shortest.
const LEVELS: [Detail; 7] = [
    Detail { fields_per_object: 12, lines_per_section: usize::MAX, explains_hazards: true },
    Detail { fields_per_object: 3, lines_per_section: usize::MAX, explains_hazards: true },
    Detail { fields_per_object: 0, lines_per_section: usize::MAX, explains_hazards: true },
    Detail { fields_per_object: 0, lines_per_section: 200, explains_hazards: true },
    Detail { fields_per_object: 0, lines_per_section: 20, explains_hazards: true },
    Detail { fields_per_object: 0, lines_per_section: 0, explains_hazards: true },
    Detail { fields_per_object: 0, lines_per_section: 0, explains_hazards: false },
];

/// The fullest version that fits a comment. Every hazard is named in all of them.
pub fn to_markdown(reviews: &[Review]) -> String {
    let mut comment = String::new();
    for detail in &LEVELS {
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
    let disruptions = Vec::from_iter(disruption_lines(review, detail.fields_per_object).iter().map(Line::to_string));
    if !disruptions.is_empty() {
        out += &format!("### :zap: Disruptive\n\n{}\n", fenced("diff", &disruptions));
    }
    out += &if detail.explains_hazards { explained_hazards(review) } else { named_hazards(review) };
    out += &section("Versions", "text", &version_lines(review), detail);
    out += &section("Notes", "text", &note_lines(review), detail);
    out += &section("Objects", "diff", &object_lines(review, detail.fields_per_object), detail);
    out
}

fn explained_hazards(review: &Review) -> String {
    let mut out = String::new();
    for hazard in &review.hazards {
        let label = if hazard.change.accepted { "Accepted" } else { ":warning: Hazard" };
        out += &format!("### {label} `{}`\n\n{}\n", hazard.change.name, fenced("text", &hazard_lines(review, hazard)));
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

fn section(title: &str, language: &str, lines: &[Line], detail: &Detail) -> String {
    const LONGEST_UNFOLDED: usize = 40;
    if lines.is_empty() {
        return String::new();
    }
    let mut shown: Vec<_> = lines.iter().take(detail.lines_per_section).map(Line::to_string).collect();
    if shown.len() < lines.len() {
        shown.push(format!("… {} cut; run `aicr diff` for all", count(lines.len() - shown.len(), "line")));
    }
    let block = fenced(language, &shown);
    if shown.len() <= LONGEST_UNFOLDED {
        format!("### {title}\n\n{block}\n")
    } else {
        format!("<details><summary>{title}</summary>\n\n{block}\n</details>\n\n")
    }
}

/// A code block whose fence is longer than any run of backticks in it, so that its content stays text.
fn fenced(language: &str, lines: &[String]) -> String {
    let body = lines.join("\n");
    let fence = "`".repeat(body.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}{language}\n{body}\n{fence}\n")
}
