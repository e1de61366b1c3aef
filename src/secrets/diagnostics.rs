//! Prints diagnostics. Credentials in a message, a hint or a quoted source line are hidden.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet};
use indexmap::{IndexMap, IndexSet};

use super::{is_sensitive_name, mentions_secret, without_credentials, without_possible_secrets};
use crate::base::diagnostic::{Diagnostic, Report, Severity};
use crate::base::source::Span;
use crate::base::words::cluster_list;

impl Report {
    /// Renders the report like `Display`, with terminal colours.
    pub fn to_styled_text(&self) -> String {
        self.render(&Renderer::styled())
    }

    /// Renders each distinct diagnostic once and lists its clusters. Clusters that share a recipe share its errors.
    fn render(&self, renderer: &Renderer) -> String {
        const MAX_WARNING_LOCATIONS: usize = 5;
        let mut by_message: IndexMap<_, IndexMap<_, Vec<&Diagnostic>>> = IndexMap::new();
        for each in self.diagnostics() {
            let places = Vec::from_iter(each.spans.iter().map(|span| (&span.source.name, span.range.start)));
            let by_location = by_message.entry((each.severity, &each.message, &each.hints)).or_default();
            by_location.entry(places).or_default().push(each);
        }
        let mut texts = IndexSet::new();
        for by_location in by_message.values() {
            let first = by_location[0][0];
            if first.severity == Severity::Warning && by_location.len() > MAX_WARNING_LOCATIONS {
                let hint = format!("the same applies in {} more places", by_location.len() - 1);
                let all: Vec<_> = by_location.values().flatten().copied().collect();
                texts.insert(first.clone().hint(hint).render(renderer, &all));
            } else {
                texts.extend(by_location.values().map(|same| same[0].render(renderer, same)));
            }
        }
        texts.into_iter().map(|text| text + "\n").collect::<Vec<_>>().join("\n")
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.render(&Renderer::plain()))
    }
}

impl fmt::Debug for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl Diagnostic {
    /// Renders one diagnostic. The first line of the message is the title, and the other lines become a note.
    /// Lists the clusters of all diagnostics in `same`.
    fn render(&self, renderer: &Renderer, same: &[&Self]) -> String {
        let level = if self.severity == Severity::Warning { Level::WARNING } else { Level::ERROR };
        let message = without_credentials(&self.message);
        let mut lines = message.lines();
        let mut group = Group::with_title(level.primary_title(lines.next().unwrap_or_default()));
        for span in &self.spans {
            group = group.element(if self.shows_source { quote(span) } else { name(span) });
        }
        let detail = lines.collect::<Vec<_>>().join("\n");
        if !detail.is_empty() {
            group = group.element(Level::NOTE.message(detail));
        }
        let clusters = Vec::from_iter(BTreeSet::from_iter(same.iter().flat_map(|each| each.clusters.iter())));
        if !clusters.is_empty() {
            let label = if clusters.len() == 1 { "cluster" } else { "clusters" };
            group = group.element(Level::NOTE.with_name(label).message(cluster_list(&clusters)));
        }
        for hint in &self.hints {
            group = group.element(Level::HELP.with_name("hint").message(without_credentials(hint)));
        }
        renderer.render(&[group])
    }
}

fn name(span: &Span) -> Element<'_> {
    Origin::path(&span.source.name).line(span.line()).into()
}

/// Shows the first line of a span, underlined. If that line may contain a credential, shows only its location.
fn quote(span: &Span) -> Element<'_> {
    let text = &span.source.text;
    let start = text.floor_char_boundary(span.range.start.min(text.trim_end().len()));
    let document_start = text[..start].rfind("\n---").unwrap_or(0);
    let document_end = text[start..].find("\n---").map_or(text.len(), |offset| start + offset);
    let line_start = text[..start].rfind('\n').map_or(0, |end| end + 1);
    if may_show_credential(&text[document_start..document_end], line_start.saturating_sub(document_start)) {
        return name(span);
    }
    let line_end = text[start..].find('\n').map_or(text.len(), |offset| start + offset);
    let end = text.floor_char_boundary(span.range.end.clamp(start, line_end));
    Snippet::source(text).path(&span.source.name).annotation(AnnotationKind::Primary.span(start..end)).into()
}

/// Whether the line at offset `line_start` of a YAML document may show a credential, given the lines around it.
fn may_show_credential(document: &str, line_start: usize) -> bool {
    let line = document[line_start..].lines().next().unwrap_or_default();
    let indent_of = |line: &str| line.len() - line.trim_start_matches([' ', '-']).len();
    let name_in = |line: &str| line.split(':').next().unwrap_or_default().to_owned();
    let mut indent = indent_of(line);
    let has_content = |line: &&str| !line.trim().is_empty() && !line.trim_start().starts_with('#');
    let mut earlier = document[..line_start].lines().rev().filter(has_content).peekable();
    // An environment variable's name, or an argument's flag, is on a neighbouring line.
    let names = |other: &str| other.split([':', '#']).any(is_sensitive_name);
    let has_value = line.contains("value:") || line.contains("value\":");
    let before = earlier.peek().copied().unwrap_or_default();
    let after = document[line_start..].lines().nth(1).unwrap_or_default();
    let mut is_sensitive = (has_value && (names(before) || names(after))) || (before.contains("--") && names(before));
    for outer in earlier {
        if indent_of(outer) < indent {
            indent = indent_of(outer);
            let feeds_secrets = name_in(outer).trim() == "values" && document.contains("allowSecrets");
            is_sensitive |= feeds_secrets || is_sensitive_name(&name_in(outer));
        }
    }
    let has_variable = (has_value || line.contains("--")) && line.split([':', ',']).any(is_sensitive_name);
    // Catches `password:word`, which YAML does not read as a mapping.
    let mut parts = line.split([' ', '{', ',']).filter_map(|word| word.split_once(':'));
    is_sensitive |= parts.any(|(name, rest)| !rest.is_empty() && is_sensitive_name(name));
    let feeds_secrets = line.contains("values:") && document.contains("allowSecrets");
    is_sensitive
        || has_variable
        || feeds_secrets
        || mentions_secret(document)
        || (document.contains("Secret/") && document.contains("data:"))
        || without_possible_secrets(&line.replace("allowSecrets", "")) != line.replace("allowSecrets", "")
}
