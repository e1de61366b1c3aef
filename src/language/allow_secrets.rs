//! The patterns of `allowSecrets`, which name an object, one field of an object, or a linked chart's value.

use serde_json::Value;

use super::names::ValuePath;
use crate::base::json::{entries, items};
use crate::kubernetes::{ObjectId, glob};
use crate::secrets::all_strings_in;

/// Whether any pattern matches a linked chart's value or one of its parents.
pub fn allows_secret_value(patterns: &[String], path: &ValuePath) -> bool {
    patterns.iter().any(|pattern| glob(pattern, path.as_str()) || ValuePath::new(pattern).covers(path))
}

/// The parts of one object that may hold a credential.
#[derive(Default)]
pub struct AllowedFields {
    pub is_whole_object: bool,
    /// The part after `#` of each pattern.
    fields: Vec<String>,
}

impl AllowedFields {
    /// A Secret can be named without its kind.
    pub fn of(patterns: &[String], id: &ObjectId) -> Self {
        let mut allowed = Self::default();
        for pattern in patterns {
            let (object, field) = pattern.split_once('#').unwrap_or((pattern, ""));
            if (glob(object, &id.name) && id.is("Secret")) || (object.contains('/') && glob(object, &id.selector())) {
                allowed.is_whole_object |= object == pattern;
                allowed.fields.push(field.to_owned());
            }
        }
        allowed
    }

    pub fn is_empty(&self) -> bool {
        self.fields.is_empty()
    }

    /// Whether the field at `path` may hold a credential. `path` has an index for each list item.
    pub fn covers(&self, document: &Value, path: &[String]) -> bool {
        let matches = |length| self.fields.iter().any(|field| glob(field, &field_name(document, &path[..length])));
        self.is_whole_object || (1..=path.len()).any(matches)
    }

    /// Returns the strings in the fields that are allowed one by one.
    pub fn strings_in(&self, document: &Value) -> Vec<String> {
        let mut strings = Vec::new();
        let mut pending =
            if self.is_whole_object || self.is_empty() { Vec::new() } else { vec![(Vec::new(), document)] };
        while let Some((path, value)) = pending.pop() {
            if self.covers(document, &path) {
                strings.extend(all_strings_in(value));
                continue;
            }
            let by_index = items(value).iter().enumerate().map(|(index, item)| (index.to_string(), item));
            for (key, inner) in entries(value).map(|(key, field)| (key.clone(), field)).chain(by_index) {
                pending.push(([&path[..], &[key]].concat(), inner));
            }
        }
        strings
    }
}

/// Returns a field as `allowSecrets` names it: its keys joined by dots, with a list item's `name` in place of its index.
pub fn field_name(document: &Value, path: &[String]) -> String {
    let (mut value, mut steps) = (document, Vec::new());
    for key in path {
        let item = key.parse().ok().and_then(|index: usize| items(value).get(index));
        steps.push(item.and_then(|item| item["name"].as_str()).unwrap_or(key));
        value = item.unwrap_or(&value[key]);
    }
    steps.join(".")
}
