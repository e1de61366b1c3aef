//! A YAML value with its source location.

use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use super::tree::Tree;
use crate::base::digest::Digest;
use crate::base::source::{SourceFile, Span};

#[derive(Clone, Debug)]
pub struct Node {
    pub content: Content,
    /// Starts at the value's key, if it has one.
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Content {
    /// `spelling` is the source text of an unquoted number or boolean, and `""` for a key with no value.
    Scalar {
        value: Value,
        spelling: Option<String>,
    },
    List(Vec<Node>),
    Map(IndexMap<String, Node>),
}

impl Node {
    /// Converts a value to a node, giving every nested value the same span.
    pub fn new(value: Value, span: &Span) -> Self {
        let content = match value {
            Value::Array(items) => Content::List(items.into_iter().map(|item| Self::new(item, span)).collect()),
            Value::Object(map) => {
                Content::Map(map.into_iter().map(|(key, item)| (key, Self::new(item, span))).collect())
            }
            value => Content::Scalar { value, spelling: None },
        };
        Self { content, span: span.clone() }
    }

    pub fn empty(span: &Span) -> Self {
        Self { content: Content::Map(IndexMap::new()), span: span.clone() }
    }

    /// Wraps this node in one mapping for each key of `path`.
    #[must_use]
    pub fn nested<S: AsRef<str>>(self, path: &[S]) -> Self {
        path.iter().rev().fold(self, |inner, key| Self {
            span: inner.span.clone(),
            content: Content::Map(IndexMap::from([(key.as_ref().to_owned(), inner)])),
        })
    }

    pub fn to_value(&self) -> Value {
        match &self.content {
            Content::Scalar { value, .. } => value.clone(),
            Content::List(items) => items.iter().map(Self::to_value).collect(),
            Content::Map(map) => map.iter().map(|(key, node)| (key.clone(), node.to_value())).collect(),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.content, Content::Scalar { value: Value::Null, .. })
    }

    /// Whether this is a key with no value, as when its only child is commented out.
    pub fn is_left_empty(&self) -> bool {
        matches!(self.content, Content::Scalar { value: Value::Null, spelling: Some(_) })
    }

    /// Returns the `spelling` of every scalar. It records what the values lose, such as `1.10` or an empty key.
    pub fn spellings(&self) -> Vec<Option<&str>> {
        if let Content::Scalar { spelling, .. } = &self.content {
            return vec![spelling.as_deref()];
        }
        self.items().iter().chain(self.entries().map(|(_, node)| node)).flat_map(Self::spellings).collect()
    }

    /// Hashes what the node says, including the order of its keys, but not its comments or layout.
    pub fn digest(&self) -> Digest {
        Digest::of_unsorted(&(self.to_value(), self.spellings()))
    }

    /// Returns a mapping with only these keys, and without any key below them that has no value.
    #[must_use]
    pub fn only(&self, keys: &[&str]) -> Self {
        let kept = keys.iter().filter_map(|key| Some(((*key).to_owned(), self.get(key)?.without_empty_keys())));
        Self { content: Content::Map(kept.collect()), span: self.span.clone() }
    }

    /// Removes keys that have no value. Only an explicit `null` deletes a lower layer's key.
    #[must_use]
    pub fn without_empty_keys(&self) -> Self {
        self.without_keys(Self::is_left_empty)
    }

    /// Like [`Self::without_empty_keys`], but also inside lists, for patches that merge list items.
    #[must_use]
    pub fn without_any_empty_key(&self) -> Self {
        let content = match self.without_empty_keys().content {
            Content::List(items) => Content::List(items.iter().map(Self::without_any_empty_key).collect()),
            Content::Map(map) => {
                Content::Map(map.into_iter().map(|(key, node)| (key, node.without_any_empty_key())).collect())
            }
            scalar => scalar,
        };
        Self { content, span: self.span.clone() }
    }

    /// Removes keys whose value is `null`. Used after layers are merged.
    #[must_use]
    pub fn without_nulls(&self) -> Self {
        self.without_keys(Self::is_null)
    }

    fn without_keys(&self, is_dropped: fn(&Self) -> bool) -> Self {
        let Content::Map(map) = &self.content else { return self.clone() };
        let kept = map.iter().filter(|(_, node)| !is_dropped(node));
        let content = Content::Map(kept.map(|(key, node)| (key.clone(), node.without_keys(is_dropped))).collect());
        Self { content, span: self.span.clone() }
    }

    pub fn as_str(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar { value, .. } => value.as_str(),
            _ => None,
        }
    }

    /// Returns a scalar as it was typed, even if YAML reads it as a number or a boolean.
    pub fn as_typed(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar { value, spelling } => spelling.as_deref().or(value.as_str()),
            _ => None,
        }
    }

    /// Returns the items of the list under `key`.
    pub fn items_of(&self, key: &str) -> &[Node] {
        self.get(key).map_or(&[], Node::items)
    }

    pub fn entries(&self) -> impl Iterator<Item = (&String, &Node)> {
        let map = if let Content::Map(map) = &self.content { Some(map) } else { None };
        map.into_iter().flatten()
    }

    pub fn items(&self) -> &[Node] {
        if let Content::List(items) = &self.content { items } else { &[] }
    }

    /// Returns the value of a mapping key, or the list item whose index is `key`.
    pub fn get(&self, key: &str) -> Option<&Node> {
        match &self.content {
            Content::Map(map) => map.get(key),
            Content::List(items) => items.get(key.parse::<usize>().ok()?),
            Content::Scalar { .. } => None,
        }
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Node> {
        if let Content::Map(map) = &mut self.content { map.get_mut(key) } else { None }
    }

    pub fn remove(&mut self, key: &str) -> Option<Node> {
        if let Content::Map(map) = &mut self.content { map.shift_remove(key) } else { None }
    }

    pub fn find<S: AsRef<str>>(&self, path: &[S]) -> Option<&Node> {
        path.iter().try_fold(self, |node, key| node.get(key.as_ref()))
    }

    /// Returns the span of the value at `path`, or of its closest existing ancestor.
    pub fn place<S: AsRef<str>>(&self, path: &[S]) -> &Span {
        let nearest = (0..=path.len()).rev().find_map(|length| self.find(&path[..length]));
        &nearest.unwrap_or(self).span
    }

    /// Overrides this node with `upper`. Mappings are merged recursively, and any other value is replaced.
    pub fn merge(&mut self, upper: &Node) {
        let (Content::Map(lower), Content::Map(entries)) = (&mut self.content, &upper.content) else {
            return self.clone_from(upper);
        };
        for (key, node) in entries {
            if let Some(existing) = lower.get_mut(key) {
                existing.merge(node);
            } else {
                lower.insert(key.clone(), node.clone());
            }
        }
    }

    /// Merges `value` in at `path`.
    pub fn set<S: AsRef<str>>(&mut self, path: &[S], value: Node) {
        self.merge(&value.nested(path));
    }

    /// Returns every scalar, list and empty mapping, with its key path. Does not descend into lists.
    pub fn leaves(&self) -> Vec<(Vec<&str>, &Node)> {
        let mut leaves = Vec::new();
        for (key, node) in self.entries() {
            let below = node.leaves();
            if below.is_empty() {
                leaves.push((vec![key.as_str()], node));
            }
            leaves.extend(below.into_iter().map(|(path, leaf)| ([&[key.as_str()], &path[..]].concat(), leaf)));
        }
        leaves
    }
}

impl PartialEq for Node {
    fn eq(&self, other: &Self) -> bool {
        self.to_value() == other.to_value()
    }
}

impl Tree for Node {
    fn scalar(value: Value, unquoted: Option<&str>, source: &Arc<SourceFile>, range: Range<usize>) -> Self {
        let spelling = match value {
            Value::Number(_) | Value::Bool(_) => unquoted.map(str::to_owned),
            Value::Null if !["null", "Null", "NULL", "~"].contains(&source.span(range.clone()).text()) => {
                Some(String::new())
            }
            _ => None,
        };
        Self { content: Content::Scalar { value, spelling }, span: source.span(range) }
    }
    fn list(items: Vec<Self>, source: &Arc<SourceFile>, range: Range<usize>) -> Self {
        Self { content: Content::List(items), span: source.span(range.start..usize::MAX) }
    }
    fn map(entries: IndexMap<String, Self>, source: &Arc<SourceFile>, range: Range<usize>) -> Self {
        Self { content: Content::Map(entries), span: source.span(range.start..usize::MAX) }
    }
    fn keyed(mut self, key: Range<usize>) -> Self {
        let is_scalar = matches!(self.content, Content::Scalar { .. });
        self.span.range = key.start..if is_scalar { self.span.range.end.max(key.end) } else { key.end };
        self
    }
    fn into_merged(self) -> Option<Vec<IndexMap<String, Self>>> {
        match self.content {
            Content::Map(entries) => Some(vec![entries]),
            Content::List(items) => items.into_iter().map(|item| item.into_merged()?.pop()).collect(),
            Content::Scalar { .. } => None,
        }
    }
    fn is_null(&self) -> bool {
        Node::is_null(self)
    }
}
