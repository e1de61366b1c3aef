//! What the rules are written with.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::base::json::{entries, items, text};
use crate::kubernetes::schema::formats::matches;
use crate::kubernetes::schema::violation::Violation;

pub const LABEL: &str = "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$";
pub const SUBDOMAIN: &str = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
const LABEL_VALUE: &str = "^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$";
pub const LABEL_KEY: &str = "^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$";

#[derive(Default)]
pub struct Found(pub Vec<Violation>);

impl Found {
    pub fn require(&mut self, holds: bool, path: &[&str], problem: &str) {
        if !holds {
            let path = path.iter().map(|key| (*key).to_owned()).collect();
            self.0.push(Violation { path, problem: problem.into(), hint: None });
        }
    }

    /// Items without a name do not count.
    pub fn unique_names(&mut self, value: &Value, list: &str) {
        let mut seen = BTreeSet::new();
        for name in items(&value[list]).iter().map(|item| text(&item["name"])).filter(|name| !name.is_empty()) {
            self.require(seen.insert(name), &[list], &format!("has the name {name} twice"));
        }
    }

    pub fn labels(&mut self, value: &Value, field: &str) {
        for (key, label) in entries(&value[field]) {
            self.require(matches(LABEL_KEY, key), &[field, key], "is not a valid name for a label");
            let problem = "must be at most 63 letters, digits and inner `-`, `_` or `.`";
            self.require(matches(LABEL_VALUE, text(label)), &[field, key], problem);
        }
    }
}

pub fn is_missing(value: &Value) -> bool {
    value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty)
}
