//! Replaces the tokens in a rendered template with their values, and maps each line back to the template.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;

use super::parse::{CLOSE, OPEN};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::source::{SourceFile, Span};
use crate::base::yaml::{Content, Node};

/// The value of each token, or `None` for an empty `{{optional …}}`.
pub type Inserted = Vec<Option<Value>>;

pub struct Filler<'a> {
    source: &'a Arc<SourceFile>,
    printed: &'a Arc<SourceFile>,
    inserted: Inserted,
    lines: Vec<(usize, Range<usize>)>,
}

impl<'a> Filler<'a> {
    pub fn new(source: &'a Arc<SourceFile>, printed: &'a Arc<SourceFile>, inserted: Inserted) -> Self {
        Self { source, printed, inserted, lines: trace_lines(&source.text, &printed.text) }
    }

    /// Returns the node with its tokens replaced, or `None` if the node is an empty `{{optional …}}`.
    pub fn fill(&self, node: Node) -> Result<Option<Node>> {
        let span = self.trace(&node.span);
        let content = match node.content {
            Content::List(items) => {
                Content::List(items.into_iter().filter_map(|item| self.fill(item).transpose()).collect::<Result<_>>()?)
            }
            Content::Map(entries) => {
                let mut filled = indexmap::IndexMap::new();
                for (key, value) in entries {
                    let (Some(key), Some(value)) = (self.interpolate(&key, &span)?, self.fill(value)?) else {
                        continue;
                    };
                    if let Some(earlier) = filled.insert(key.clone(), value) {
                        return Diagnostic::error(format!("the key `{key}` is given twice"))
                            .at(&earlier.span)
                            .hint("remove one of the two entries")
                            .into();
                    }
                }
                Content::Map(filled)
            }
            Content::Scalar { value: Value::String(text), .. } => {
                let is_unquoted =
                    self.printed.text.get(..node.span.range.end).is_some_and(|before| before.ends_with(CLOSE));
                let filled = match self.whole_token(&text) {
                    Some(value) if is_unquoted => value.clone(),
                    _ => self.interpolate(&text, &span)?.map(Value::String),
                };
                return Ok(filled.map(|value| Node::new(value, &span)));
            }
            other => other,
        };
        Ok(Some(Node { content, span }))
    }

    fn whole_token(&self, text: &str) -> Option<&Option<Value>> {
        self.inserted.get(text.strip_prefix(OPEN)?.strip_suffix(CLOSE)?.parse::<usize>().ok()?)
    }

    fn interpolate(&self, text: &str, span: &Span) -> Result<Option<String>> {
        if self.whole_token(text) == Some(&None) {
            return Ok(None);
        }
        let mut filled = String::new();
        for part in text.split_inclusive(CLOSE) {
            let (literal, token) = part.split_at(part.rfind(OPEN).unwrap_or(part.len()));
            filled += literal;
            match self.whole_token(token) {
                None => filled += token,
                Some(None) => {}
                Some(Some(Value::String(text))) => filled += text,
                Some(Some(value @ (Value::Number(_) | Value::Bool(_)))) => filled += &value.to_string(),
                Some(Some(_)) => {
                    let error = Diagnostic::error("a null, list or mapping cannot be part of a string").at(span);
                    return error.hint("write `key: {{…}}`, alone and unquoted, to insert the whole value").into();
                }
            }
        }
        Ok(Some(filled))
    }

    /// Returns the template line that produced a span of the output.
    pub fn trace(&self, printed: &Span) -> Span {
        let line = self.lines.partition_point(|(start, _)| *start <= printed.range.start).saturating_sub(1);
        self.source.span(self.lines.get(line).map_or(0..0, |(_, range)| range.clone()))
    }
}

/// Returns each output line's offset, and the range of the template line that produced it. Handlebars blocks add and
/// remove lines, so this picks the next template line with the same prefix, or else the last such line.
fn trace_lines(template: &str, printed: &str) -> Vec<(usize, Range<usize>)> {
    let mut by_prefix: BTreeMap<&str, Vec<Range<usize>>> = BTreeMap::new();
    for (range, prefix) in line_prefixes(template) {
        by_prefix.entry(prefix).or_default().push(range);
    }
    let mut traced = Vec::new();
    let mut latest = 0..0;
    for (range, prefix) in line_prefixes(printed) {
        let candidates = by_prefix.get(prefix).map_or(&[][..], Vec::as_slice);
        let next = candidates.partition_point(|candidate| candidate.start < latest.end);
        if let Some(candidate) = candidates.get(next).or(candidates.last()) {
            latest = candidate.clone();
        }
        traced.push((range.start, latest.clone()));
    }
    traced
}

/// Returns each line's range without surrounding whitespace, and its prefix before any expression or token.
fn line_prefixes(text: &str) -> Vec<(Range<usize>, &str)> {
    let mut lines = Vec::new();
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        let indent = line.len() - line.trim_start_matches(' ').len();
        let prefix = line.split([OPEN, '{', '\\']).next().unwrap_or_default();
        lines.push((start + indent..start + line.trim_end().len().max(indent), prefix));
        start += line.len();
    }
    lines
}
