//! Prints the result of `aicr diff --against` as terminal text or Markdown.

use indexmap::IndexMap;

use super::lines::{Limits, Line, Mark, first_fields, line};
use super::markdown::fenced;
use super::terminal::section;
use crate::base::words::{count, join, printable};
use crate::review::against::{Comparison, MismatchKind};

impl Comparison {
    pub fn headline(&self) -> String {
        let differences = match self.differences.len() {
            0 => "no difference".into(),
            number => count(number, "difference"),
        };
        format!("{}: {differences}; {} the same", self.cluster, count(self.same, "object"))
    }

    /// Returns the report for a terminal, with colours.
    pub fn to_text(&self) -> String {
        self.headline() + "\n" + &String::from_iter(self.sections().iter().map(|(title, lines)| section(title, lines)))
    }

    pub fn to_markdown(&self) -> String {
        let mut out = format!("## {}\n\n", self.headline());
        for (title, lines) in self.sections().iter().filter(|(_, lines)| !lines.is_empty()) {
            out += &format!("### {title}\n\n{}\n", fenced("diff", &Vec::from_iter(lines.iter().map(Line::to_string))));
        }
        out
    }

    fn sections(&self) -> [(&'static str, Vec<Line>); 2] {
        const MOST_NAMES: usize = 4;
        let mut differences = Vec::new();
        for of_component in self.differences.chunk_by(|a, b| a.component == b.component) {
            differences.extend(of_component[0].component.iter().map(|name| line(Mark::Stage, name.to_string())));
            for each in of_component {
                let (mark, remark) = match each.action {
                    MismatchKind::Added => (Mark::Added, " is only in aicr's output"),
                    MismatchKind::Removed => (Mark::Removed, " is only in the other tool's manifests"),
                    MismatchKind::Changed => (Mark::Changed, ""),
                };
                differences.push(line(mark, printable(&each.object) + remark));
                differences.extend(first_fields(&each.fields, Limits::NONE));
            }
        }
        let mut by_reason: IndexMap<&str, Vec<&str>> = IndexMap::new();
        for each in &self.allowed {
            by_reason.entry(&each.reason).or_default().push(&each.object);
        }
        let mut allowed = Vec::new();
        for (reason, objects) in by_reason {
            let more = objects.len().saturating_sub(MOST_NAMES);
            let more = if more == 0 { String::new() } else { format!(" and {more} more") };
            allowed.push(line(Mark::None, printable(&format!("{}{more}", join(objects.iter().take(MOST_NAMES))))));
            allowed.push(line(Mark::None, format!("      {}", printable(reason))));
        }
        [("Differences, from the other tool's manifests to aicr's", differences), ("Allowed", allowed)]
    }
}
