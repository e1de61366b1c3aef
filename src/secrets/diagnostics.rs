//! Prints diagnostics. Credentials in a message, a hint or a quoted source line are hidden.

use std::collections::BTreeSet;
use std::fmt::{self, Display};

use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet};
use indexmap::{IndexMap, IndexSet};

use super::{may_show_credential, without_credentials};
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
