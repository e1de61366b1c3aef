//! Helpers for Helm values as plain JSON.

use serde_json::Value;

use crate::base::json::entries;
use crate::language::references_in;

/// Merges values as Helm merges two values files. Unlike in a merge patch, a `null` stays.
pub fn merge_values(lower: &mut Value, upper: &Value) {
    match (lower, upper) {
        (Value::Object(fields), Value::Object(_)) => {
            for (key, value) in entries(upper) {
                merge_values(fields.entry(key).or_insert(Value::Null), value);
            }
        }
        (lower, _) => *lower = upper.clone(),
    }
}

/// Returns every scalar, list and empty mapping of a mapping, with its keys.
pub fn leaves(mapping: &Value) -> Vec<(Vec<String>, &Value)> {
    let mut found = Vec::new();
    for (key, value) in entries(mapping) {
        let below = leaves(value);
        found.extend(below.is_empty().then(|| (vec![key.clone()], value)));
        found.extend(below.into_iter().map(|(path, leaf)| ([vec![key.clone()], path].concat(), leaf)));
    }
    found
}

/// Returns a value with each of its strings changed.
pub fn map_strings(value: &Value, change: &mut dyn FnMut(&str) -> Value) -> Value {
    match value {
        Value::String(text) => change(text),
        Value::Array(all) => all.iter().map(|item| map_strings(item, change)).collect(),
        Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), map_strings(field, change))).collect(),
        other => other.clone(),
    }
}

/// Keeps text that looks like a reference to a variable as text.
pub fn escaped(value: &Value) -> Value {
    map_strings(value, &mut |text| {
        let mut kept = text.to_owned();
        for reference in references_in(text).iter().rev() {
            kept.insert(reference.range.start + usize::from(reference.is_escaped), '\\');
        }
        kept.into()
    })
}

/// Replaces a part of each string, but not within a reference to a variable.
pub fn replace_outside_references(value: &Value, from: &str, to: &str) -> Value {
    map_strings(value, &mut |text| {
        let (mut result, mut done) = (String::new(), 0);
        for reference in references_in(text) {
            result += &(text[done..reference.range.start].replace(from, to) + &text[reference.range.clone()]);
            done = reference.range.end;
        }
        (result + &text[done..].replace(from, to)).into()
    })
}
