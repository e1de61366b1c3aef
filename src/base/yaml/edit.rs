//! Sets one value in a hand-written file, and leaves every other byte as it is.

use std::sync::{Arc, LazyLock};

use regex::Regex;
use serde_json::{Value, json};

use super::{Content, Node, read_kubernetes_nodes, scalar, write_on_one_line};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::source::{SourceFile, Span};
use crate::base::words::pattern;

const QUOTED: &str = r#""(?:[^"\\]|\\.)*"|'(?:[^']|'')*'"#;

/// The address of a value. Unlike a span, it stays valid while other values of the file are set.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    pub file: String,
    /// The index of the document in the file.
    pub document: usize,
    pub keys: Vec<String>,
}

impl Address {
    /// Returns the address of the outermost value that starts at a span.
    pub fn of(span: &Span) -> Result<Self> {
        fn keys_to(node: &Node, start: usize) -> Option<Vec<String>> {
            if node.span.range.start == start {
                return Some(Vec::new());
            }
            node.entries().find_map(|(key, inner)| {
                let is_here = inner.span.range.start == start;
                let below = if is_here { Vec::new() } else { keys_to(inner, start)? };
                Some([vec![key.clone()], below].concat())
            })
        }
        for (document, node) in documents(&span.source)?.iter().enumerate() {
            // A block mapping starts where its first key does.
            let first =
                node.entries().next().filter(|(_, first)| first.span == *span && first.entries().next().is_none());
            if let Some(keys) = first.map(|(key, _)| vec![key.clone()]).or_else(|| keys_to(node, span.range.start)) {
                return Ok(Self { file: span.source.name.clone(), document, keys });
            }
        }
        Diagnostic::error("cannot edit this value").at(span).hint("set it by hand").into()
    }

    /// Returns the address of some keys in the document that has a span.
    pub fn in_document_of(span: &Span, keys: &[&str]) -> Result<Self> {
        let document = documents(&span.source)?.iter().rposition(|node| node.span.range.start <= span.range.start);
        let keys = keys.iter().map(|key| (*key).to_owned()).collect();
        Ok(Self { file: span.source.name.clone(), document: document.unwrap_or_default(), keys })
    }
}

fn documents(file: &Arc<SourceFile>) -> Result<Vec<Node>> {
    read_kubernetes_nodes(file, &mut Report::default())
}

/// Returns a file's text with a value set. Missing mappings are created. Only a scalar can be replaced.
pub fn set(written: &str, address: &Address, value: &Value) -> Result<String> {
    let file = SourceFile::detached(&address.file, written);
    let all = documents(&file)?;
    let keys = &address.keys[..];
    let edited = all.get(address.document).and_then(|document| {
        let (depth, node) = (0..=keys.len()).rev().find_map(|depth| Some((depth, document.find(&keys[..depth])?)))?;
        let nested = |keys: &[String]| keys.iter().rev().fold(value.clone(), |inner, key| json!({key: inner}));
        match (&node.content, &keys[depth..]) {
            (Content::Scalar { .. }, missing) => replace_scalar(node, &nested(missing)),
            (Content::Map(_), [key, missing @ ..]) => add_entry(node, depth == 0, key, &nested(missing)),
            _ => None,
        }
    });
    let has_value = |text: &String| {
        let reread = documents(&SourceFile::detached(&address.file, text)).unwrap_or_default();
        reread.len() == all.len() && reread[address.document].find(keys).is_some_and(|node| node.to_value() == *value)
    };
    let Some(edited) = edited.filter(has_value) else {
        let error = Diagnostic::error(format!("cannot edit `{}` in {}", keys.join("."), address.file));
        return error.hint(format!("set it to {} by hand", write_on_one_line(value))).into();
    };
    let byte_order_mark = if written.starts_with('\u{feff}') { "\u{feff}" } else { "" };
    Ok(byte_order_mark.to_owned() + &if written.contains("\r\n") { edited.replace('\n', "\r\n") } else { edited })
}

/// Returns the position after the colon of a node's key, and after the anchor of its value.
fn after_key(node: &Node) -> Option<usize> {
    static KEY: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!(r#"^(?:(?:{QUOTED})\s*:|[^\n]*?:\B)(?:[ \t]+&[^\s,{{}}]+)?"#)));
    let start = node.span.range.start;
    Some(start + KEY.find(&node.span.source.text[start..])?.end())
}

fn replace_scalar(node: &Node, value: &Value) -> Option<String> {
    static GAP: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:\s|#[^\n]*)*"));
    static ALIAS: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\*[^\s,}\]]+"));
    let (text, colon) = (&node.span.source.text, after_key(node)?);
    if node.is_left_empty() {
        return Some(format!("{} {}{}", &text[..colon], write_on_one_line(value), &text[colon..]));
    }
    let start = colon + GAP.find(&text[colon..])?.end();
    let end = ALIAS.find(&text[start..]).map_or(node.span.range.end, |alias| start + alias.end());
    let old = text.get(start..end)?;
    let line_breaks = &old[old.trim_end().len()..];
    Some(format!("{}{}{line_breaks}{}", &text[..start], in_style_of(old, value), &text[end..]))
}

/// Writes a string with the quotes of the value that it replaces, if those are safe for it.
fn in_style_of(old: &str, value: &Value) -> String {
    static VERSION: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\w+(?:[-+./:@]\w+)*$"));
    match value.as_str() {
        Some(_) if old.starts_with('"') => value.to_string(),
        Some(text) if VERSION.is_match(text) && old.starts_with('\'') => format!("'{text}'"),
        Some(text) if VERSION.is_match(text) && scalar::resolve(text).as_ref() == Some(value) => text.to_owned(),
        _ => write_on_one_line(value),
    }
}

fn add_entry(map: &Node, is_document: bool, key: &str, value: &Value) -> Option<String> {
    static FLOW: LazyLock<Regex> = LazyLock::new(|| pattern(r"^(?:\s|#[^\n]*)*\{"));
    let text = &map.span.source.text;
    let entry = format!("{}: {}", write_on_one_line(&key.into()), write_on_one_line(value));
    let start = if is_document { map.span.range.start } else { after_key(map)? };
    if let Some(brace) = FLOW.find(&text[start..]) {
        let (before, after) = text.split_at(start + brace.end());
        return Some(format!("{before}{entry}{}{after}", if map.entries().next().is_some() { ", " } else { "" }));
    }
    let last = map.entries().map(|(_, node)| node.span.range.start).max().filter(|last| *last >= start)?;
    let line_start = text[..last].rfind('\n').map_or(0, |newline| newline + 1);
    let (indent, mut position) = (last - line_start, line_start);
    let mut end = position;
    for (index, line) in text[line_start..].split_inclusive('\n').enumerate() {
        position += line.len();
        let (content, depth) = (line.trim(), line.len() - line.trim_start().len());
        if content.is_empty() || (content.starts_with('#') && depth <= indent) {
            continue;
        }
        if index > 0 && depth <= indent && !(depth == indent && (content == "-" || content.starts_with("- "))) {
            break;
        }
        end = position;
    }
    let line_break = if text[..end].ends_with('\n') { "" } else { "\n" };
    Some(format!("{}{line_break}{}{entry}\n{}", &text[..end], " ".repeat(indent), &text[end..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edited(text: &str, document: usize, path: &str, value: &str) -> Result<String> {
        let address = Address { file: "a.yaml".into(), document, keys: path.split('.').map(str::to_owned).collect() };
        set(text, &address, &value.into())
    }

    #[test]
    fn only_the_value_changes() {
        for (before, value, after) in [
            ("# top\na:\n  b:   1.0.0  # why\n", "2.0.0", "# top\na:\n  b:   2.0.0  # why\n"),
            ("a: { x: 1 ,b: old }\n", "580.126.20", "a: { x: 1 ,b: 580.126.20 }\n"),
            ("a: {b: '1'}\n", "2", "a: {b: '2'}\n"),
            ("\"a\": {\"b\":\"1\"}\n", "v2", "\"a\": {\"b\":\"v2\"}\n"),
            ("a: {b: old}\n", "1.10", "a: {b: \"1.10\"}\n"),
            ("a: {b: old}\n", "on", "a: {b: \"on\"}\n"),
            ("a: {b: old}\n", "x}, y: #", "a: {b: \"x}, y: #\"}\n"),
            ("a:\n  b: # é\n    old\nc: 1\n", "new", "a:\n  b: # é\n    new\nc: 1\n"),
            ("a:\n  b: &v old\nc: *v\n", "new", "a:\n  b: &v new\nc: *v\n"),
            ("c: &v old\na:\n  b: *v # same\n", "new", "c: &v old\na:\n  b: new # same\n"),
            ("\u{feff}a:\r\n  b: old\r\n", "new", "\u{feff}a:\r\n  b: new\r\n"),
            ("a: {}\n", "new", "a: {b: new}\n"),
            ("a: {c: 1}\n", "new", "a: {b: new, c: 1}\n"),
            ("a: # none\nc: 1\n", "new", "a: {b: new} # none\nc: 1\n"),
            (
                "a:\n  c:\n  - 1\n  - |\n    # x\n\n# next\nd: 1\n",
                "new",
                "a:\n  c:\n  - 1\n  - |\n    # x\n  b: new\n\n# next\nd: 1\n",
            ),
            ("c: 1", "new", "c: 1\na: {b: new}\n"),
            ("c: 1\n---\nd: 1\n", "new", "c: 1\na: {b: new}\n---\nd: 1\n"),
        ] {
            assert_eq!(edited(before, 0, "a.b", value).unwrap(), after);
        }
        assert_eq!(edited("a: 1\n---\n{c: 1}\n", 1, "a", "new").unwrap(), "a: 1\n---\n{a: new, c: 1}\n");
    }

    #[test]
    fn what_cannot_be_edited_is_refused() {
        assert!(edited("a: {b: [1]}\n", 0, "a.b", "new").is_err());
        assert!(edited("c: &m {x: 1}\na: *m\n", 0, "a.b", "new").is_err());
    }

    #[test]
    fn a_span_gives_its_address() {
        let file = SourceFile::detached("a.yaml", "x: 1\n---\ntag: a\nimage:\n  tag: b\n");
        let document = documents(&file).unwrap().remove(1);
        for keys in [&["tag"][..], &["image", "tag"]] {
            let address = Address::of(document.place(keys)).unwrap();
            assert_eq!((address.document, address.keys), (1, keys.iter().map(|key| key.to_string()).collect()));
        }
    }
}
