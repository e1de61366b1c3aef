//! Hides credentials in the values and messages of a report.

use std::collections::BTreeSet;

use serde_json::Value;

use super::redact::without_possible_secrets;
use super::shapes::{HIDDEN, SHORTEST_SECRET, is_setting, looks_like_secret, without_credentials};

/// Hides known secrets, and anything else that looks like a credential.
#[derive(Clone, Default)]
pub struct Mask {
    /// Strings that are hidden only where they are the whole value.
    pub values: BTreeSet<String>,
    /// Strings that are also hidden as substrings.
    pub payloads: BTreeSet<String>,
}

impl Mask {
    /// Hides the known payloads, URL passwords and recognizable tokens in a name or message.
    pub fn words(&self, text: &str) -> String {
        let mut payloads = Vec::new();
        for payload in &self.payloads {
            // A message may quote one line of a file, or a password without a symbol that YAML read as syntax.
            let parts = payload.split(|each: char| each.is_whitespace() || "\"'=*&!".contains(each));
            payloads.extend(parts.filter(|part| looks_like_secret(part)));
            payloads.push(payload.trim());
        }
        payloads.retain(|payload| payload.len() >= SHORTEST_SECRET && text.contains(payload));
        payloads.sort_by_key(|payload| std::cmp::Reverse(payload.len()));
        without_credentials(&payloads.into_iter().fold(text.to_owned(), |text, payload| text.replace(payload, HIDDEN)))
    }

    pub fn value(&self, value: &Value) -> Value {
        match value {
            Value::String(text) if self.values.contains(text) => HIDDEN.into(),
            Value::String(text) if self.payloads.contains(text) && !is_setting(text) => HIDDEN.into(),
            Value::Number(number) if self.values.contains(&number.to_string()) => HIDDEN.into(),
            Value::String(text) => without_possible_secrets(&self.words(text)).into(),
            Value::Array(all) => all.iter().map(|item| self.value(item)).collect(),
            Value::Object(fields) => fields.iter().map(|(key, field)| (self.words(key), self.value(field))).collect(),
            other => other.clone(),
        }
    }
}
