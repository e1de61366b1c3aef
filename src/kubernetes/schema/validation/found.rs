//! Patterns and checks that the validation rules share.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::base::json::{entries, items, text};
use crate::kubernetes::schema::formats::matches;
use crate::kubernetes::schema::violation::Violations;

pub const LABEL: &str = "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$";
pub const SUBDOMAIN: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
const LABEL_VALUE: &str = "^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$";
pub const LABEL_KEY: &str = "^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$";

/// Checks that no two `ports` have the same name. Unnamed ports are ignored.
pub fn check_port_names(value: &Value, found: &mut Violations) {
    let mut seen = BTreeSet::new();
    for name in items(&value["ports"]).iter().map(|port| text(&port["name"])).filter(|name| !name.is_empty()) {
        found.require(seen.insert(name), &["ports"], &format!("has two ports named {name}"));
    }
}

pub fn check_labels(value: &Value, field: &str, found: &mut Violations) {
    for (key, label) in entries(&value[field]) {
        found.require(matches(LABEL_KEY, key), &[field, key], "is not a valid label key");
        let problem = "must be at most 63 letters, digits, `-`, `_` or `.`, and start and end with a letter or digit";
        found.require(matches(LABEL_VALUE, text(label)), &[field, key], problem);
    }
}

pub fn is_missing(value: &Value) -> bool {
    value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty)
}
