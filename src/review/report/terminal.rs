//! Prints a review as coloured text.

use anstyle::{AnsiColor, Style};

use super::lines::{
    Limits, Line, Mark, disruption_lines, hazard_lines, headline, note_lines, object_lines, privilege_lines,
    version_lines,
};
use crate::base::words::cluster_list;
use crate::review::findings::Review;

const BOLD: Style = Style::new().bold();

pub fn to_text(review: &Review) -> String {
    let mut out = format!("{BOLD}{}{BOLD:#}\n", headline(review));
    if !review.clusters.is_empty() {
        out += &format!("on {}\n", cluster_list(&review.clusters));
    }
    out += &section("Disruptive", &disruption_lines(review, Limits::NONE));
    for hazard in &review.hazards {
        let (label, style) = if hazard.change.accepted {
            ("accepted", AnsiColor::Yellow.on_default())
        } else {
            ("HAZARD", AnsiColor::Red.on_default().bold())
        };
        out += &format!("\n{style}{label} {}{style:#}\n", hazard.change.name);
        for line in hazard_lines(review, hazard, Limits::NONE) {
            out += &format!("  {line}\n");
        }
    }
    out += &section("Versions", &version_lines(review));
    out += &section("New privileges", &privilege_lines(review));
    out += &section("Notes", &note_lines(review));
    out += &section("Objects", &object_lines(review, Limits::NONE));
    out
}

pub fn section(title: &str, lines: &[Line]) -> String {
    if lines.is_empty() {
        return String::new();
    }
    let mut out = format!("\n{BOLD}{title}{BOLD:#}\n");
    for line in lines {
        let style = match line.mark {
            Mark::None => Style::new(),
            Mark::Stage => AnsiColor::Cyan.on_default(),
            Mark::Added => AnsiColor::Green.on_default(),
            Mark::Removed => AnsiColor::Red.on_default(),
            Mark::Changed => AnsiColor::Yellow.on_default(),
            Mark::Remark => Style::new().dimmed(),
        };
        out += &format!("  {style}{line}{style:#}\n");
    }
    out
}
