//! The kinds of tree that the reader builds.

use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use crate::base::source::SourceFile;

/// A tree that the reader can build: plain values, or nodes with spans.
pub trait Tree: Clone + PartialEq {
    fn scalar(value: Value, unquoted: Option<&str>, source: &Arc<SourceFile>, range: Range<usize>) -> Self;
    fn list(items: Vec<Self>, source: &Arc<SourceFile>, range: Range<usize>) -> Self;
    fn map(entries: IndexMap<String, Self>, source: &Arc<SourceFile>, range: Range<usize>) -> Self;
    /// Records the span of the value's key.
    fn keyed(self, key: Range<usize>) -> Self;
    /// Returns the mappings that `<<` merges in, or `None` unless the value is a mapping or a list of mappings.
    fn into_merged(self) -> Option<Vec<IndexMap<String, Self>>>;
    fn is_null(&self) -> bool;
}

impl Tree for Value {
    fn scalar(value: Value, _: Option<&str>, _: &Arc<SourceFile>, _: Range<usize>) -> Self {
        value
    }
    fn list(items: Vec<Self>, _: &Arc<SourceFile>, _: Range<usize>) -> Self {
        Value::Array(items)
    }
    fn map(entries: IndexMap<String, Self>, _: &Arc<SourceFile>, _: Range<usize>) -> Self {
        Value::Object(entries.into_iter().collect())
    }
    fn keyed(self, _: Range<usize>) -> Self {
        self
    }
    fn into_merged(self) -> Option<Vec<IndexMap<String, Self>>> {
        match self {
            Value::Object(entries) => Some(vec![entries.into_iter().collect()]),
            Value::Array(items) => items.into_iter().map(|item| item.into_merged()?.pop()).collect(),
            _ => None,
        }
    }
    fn is_null(&self) -> bool {
        Value::is_null(self)
    }
}
