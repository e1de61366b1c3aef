//! Builds trees from the parser's events, within fixed limits.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use granit_parser::{Event, Options, Parser, ScalarStyle, Tag};
use indexmap::IndexMap;
use serde_json::Value;

use super::scalar;
use super::tree::Tree;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::source::SourceFile;

/// The deepest CRD in the tested charts has about 35 levels.
pub const MAX_DEPTH: usize = 100;
/// The limit for one document. The largest CRD in the tested charts has under a tenth of this.
pub const MAX_VALUES: usize = 500_000;
const MAX_ALIASED_NODES: usize = 250_000;
const MAX_ALIASED_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// Keys keep their spelling, and a repeated key is an error.
    HandWritten,
    /// As in kubectl: the key `on` means `true`, and the last duplicate key wins, even if it comes from `<<`.
    Kubernetes,
}

/// The size of a parsed tree. An alias counts as the full size of its anchor.
#[derive(Clone, Copy, Default)]
struct Size {
    nodes: usize,
    bytes: usize,
}

struct Anchor<T> {
    value: T,
    size: Size,
    height: usize,
}

struct Reader<'a, T> {
    source: &'a Arc<SourceFile>,
    parser: Parser<'a, granit_parser::StrInput<'a>>,
    dialect: Dialect,
    anchors: BTreeMap<usize, Anchor<T>>,
    built: Size,
    aliased: Size,
    /// The total size of all anchors. Each anchor stores a copy of its value, and anchors may nest.
    anchored: Size,
    deepest: usize,
    warnings: &'a mut Report,
}

/// Parses the non-empty documents of a source.
pub fn documents<T: Tree>(source: &Arc<SourceFile>, dialect: Dialect, warnings: &mut Report) -> Result<Vec<T>> {
    let mut options = Options::default();
    options.set_emit_comments(false);
    options.block_scalar_eof_without_line_feed = true;
    let mut reader = Reader::<T> {
        source,
        parser: Parser::new_from_str_with_options(&source.text, options),
        dialect,
        anchors: BTreeMap::new(),
        built: Size::default(),
        aliased: Size::default(),
        anchored: Size::default(),
        deepest: 0,
        warnings,
    };
    let mut documents = Vec::new();
    loop {
        let (event, range) = reader.next()?;
        if matches!(event, Event::StreamEnd { .. }) {
            return Ok(documents);
        }
        if event.is_node() {
            reader.built = Size::default();
            let root = reader.value(event, range, 0)?;
            if !root.is_null() {
                documents.push(root);
            }
        }
    }
}

impl<'a, T: Tree> Reader<'a, T> {
    fn refuse<R>(&self, message: &str, hint: &str, range: Range<usize>) -> Result<R> {
        Diagnostic::error(message).at(&self.source.span(range)).hint(hint).into()
    }

    fn next(&mut self) -> Result<(Event<'a>, Range<usize>)> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, span.byte_range().unwrap_or_default())),
            Some(Err(error)) => Diagnostic::error(format!("invalid YAML: {}", error.info()))
                .at(&self.source.line_span(error.marker().line()))
                .hint("indent with spaces, and quote any string that contains `: ` or starts with a symbol")
                .into(),
            None => self.refuse("invalid YAML: the file ends too early", "close any open quote or bracket", 0..0),
        }
    }

    fn descend(&mut self, depth: usize, range: &Range<usize>) -> Result<()> {
        self.deepest = self.deepest.max(depth);
        if depth > MAX_DEPTH {
            let message = format!("nesting is deeper than the limit of {MAX_DEPTH} levels");
            return self.refuse(&message, "flatten the data", range.clone());
        }
        Ok(())
    }

    fn value(&mut self, event: Event<'a>, range: Range<usize>, depth: usize) -> Result<T> {
        let (before, deepest_before) = (self.built, std::mem::replace(&mut self.deepest, 0));
        self.descend(depth, &range)?;
        self.built.nodes += 1;
        if self.built.nodes > MAX_VALUES {
            let message = format!("a document has more than the limit of {MAX_VALUES} values");
            return self.refuse(&message, "split it into smaller documents", range);
        }
        let start = range.clone();
        let anchor = event.anchor_id();
        let value = match event {
            Event::Alias { anchor_id, .. } => self.alias(anchor_id, range, depth)?,
            Event::Scalar { value: text, style, tag, .. } => {
                self.built.bytes += text.len();
                let (value, unquoted) = self.scalar(&text, style, tag.as_deref(), &range)?;
                T::scalar(value, unquoted.then_some(&text), self.source, range)
            }
            Event::SequenceStart { .. } => {
                let mut items = Vec::new();
                loop {
                    match self.next()? {
                        (Event::SequenceEnd { .. }, _) => break T::list(items, self.source, range),
                        (event, range) => items.push(self.value(event, range, depth + 1)?),
                    }
                }
            }
            _ => T::map(self.entries(depth)?, self.source, range),
        };
        if let Some(id) = anchor {
            let size = Size { nodes: self.built.nodes - before.nodes, bytes: self.built.bytes - before.bytes };
            self.anchored.nodes += size.nodes;
            self.anchored.bytes += size.bytes;
            if self.anchored.nodes > MAX_VALUES || self.anchored.bytes > 4 * MAX_ALIASED_BYTES {
                let megabytes = (4 * MAX_ALIASED_BYTES) >> 20;
                let message = format!("anchors hold more than the limit of {MAX_VALUES} values or {megabytes} MiB");
                return self.refuse(&message, "use fewer nested anchors", start);
            }
            self.anchors.insert(id, Anchor { value: value.clone(), size, height: self.deepest - depth });
        }
        self.deepest = self.deepest.max(deepest_before);
        Ok(value)
    }

    fn alias(&mut self, id: usize, range: Range<usize>, depth: usize) -> Result<T> {
        let Some((size, height)) = self.anchors.get(&id).map(|anchor| (anchor.size, anchor.height)) else {
            let hint = "replace the alias with the value";
            return self.refuse("an alias refers to a value that contains it", hint, range);
        };
        self.descend(depth + height, &range)?;
        for total in [&mut self.built, &mut self.aliased] {
            total.nodes += size.nodes;
            total.bytes += size.bytes;
        }
        if self.aliased.nodes > MAX_ALIASED_NODES || self.aliased.bytes > MAX_ALIASED_BYTES {
            let megabytes = MAX_ALIASED_BYTES >> 20;
            let message = format!("aliases expand past the limit of {MAX_ALIASED_NODES} values or {megabytes} MiB");
            return self.refuse(&message, "use fewer nested aliases", range);
        }
        Ok(self.anchors[&id].value.clone())
    }

    /// Returns a scalar's value, and whether its type was inferred from its spelling.
    fn scalar(&self, text: &str, style: ScalarStyle, tag: Option<&Tag>, range: &Range<usize>) -> Result<(Value, bool)> {
        let is_inferred = match tag.map(Tag::core_suffix) {
            None => matches!(style, ScalarStyle::Plain { .. }),
            Some(Some("int" | "float" | "bool" | "null")) => true,
            _ if tag.is_some_and(|tag| tag.to_string().ends_with("binary")) && self.dialect == Dialect::Kubernetes => {
                let Ok(bytes) = BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()) else {
                    return self.refuse("this value is not valid base64", "remove the `!!binary` tag", range.clone());
                };
                return Ok((String::from_utf8_lossy(&bytes).into(), false));
            }
            Some(None) if self.dialect == Dialect::HandWritten => {
                let hint = "quote the string if it starts with `!`";
                return self.refuse("custom YAML tags are not supported", hint, range.clone());
            }
            Some(_) => false,
        };
        match if is_inferred { scalar::resolve(text) } else { Some(text.into()) } {
            Some(value) => Ok((value, is_inferred)),
            None => self.refuse("Kubernetes cannot store infinity or NaN", "quote it to get a string", range.clone()),
        }
    }

    fn entries(&mut self, depth: usize) -> Result<IndexMap<String, T>> {
        let mut entries: IndexMap<String, T> = IndexMap::new();
        let mut merged = Vec::new();
        loop {
            let (text, unquoted, at) = match self.next()? {
                (Event::MappingEnd { .. }, _) => break,
                (Event::Scalar { value, style, .. }, at) => (value, matches!(style, ScalarStyle::Plain { .. }), at),
                (_, at) => {
                    return self.refuse("a key must be a string", "quote a string that starts with `{` or `[`", at);
                }
            };
            let lacks_its_colon = || !self.source.text[at.end..].trim_start().starts_with(':');
            if unquoted && self.dialect == Dialect::HandWritten && text.contains(':') && lacks_its_colon() {
                return self.refuse("YAML reads this as one key without a value", "put a space after the colon", at);
            }
            self.built.bytes += text.len();
            let (event, range) = self.next()?;
            let value = self.value(event, range, depth + 1)?;
            if unquoted && text == "<<" {
                let Some(maps) = value.into_merged() else {
                    return self.refuse("`<<` merges only mappings", "quote it to make it a key", at);
                };
                if self.dialect == Dialect::Kubernetes {
                    entries.retain(|key, _| !maps.iter().any(|map| map.contains_key(key)));
                    merged.splice(..0, maps);
                } else {
                    merged.extend(maps);
                }
                continue;
            }
            let key = self.key(&text, unquoted);
            self.insert(&mut entries, key, value, at)?;
        }
        for (key, value) in merged.into_iter().flatten() {
            entries.entry(key).or_insert(value);
        }
        Ok(entries)
    }

    fn key(&self, text: &str, is_unquoted: bool) -> String {
        if is_unquoted
            && self.dialect == Dialect::Kubernetes
            && let Some(other @ (Value::Bool(_) | Value::Number(_))) = scalar::resolve(text)
        {
            return other.to_string();
        }
        text.to_owned()
    }

    /// Adds a mapping entry. The dialect decides whether a duplicate key is an error.
    fn insert(&mut self, entries: &mut IndexMap<String, T>, key: String, value: T, at: Range<usize>) -> Result<()> {
        if let Some(earlier) = entries.get(&key) {
            if self.dialect == Dialect::HandWritten {
                let hint = "remove one of the two entries, or merge them";
                return self.refuse(&format!("the key `{key}` is given twice"), hint, at);
            }
            if *earlier != value {
                let message = format!("{} gives the key `{key}` two values; the last wins", self.source.name);
                self.warnings.push(Diagnostic::warning(message));
            }
        }
        entries.insert(key, value.keyed(at));
        Ok(())
    }
}
