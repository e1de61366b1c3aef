//! Types for namespaces, kinds and object patterns.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::string_type::string_type;

string_type!(Namespace, {"type": "string", "format": "label"});
string_type!(
    /// A kind with its API group, such as `example.com/Widget`. A core kind has no prefix.
    GroupKind, {"type": "string", "format": "group-kind"});
string_type!(
    /// Selects objects by `Kind/name`, where `*` is a wildcard. `Kind` alone selects every object of the kind.
    Pattern, {"type": "string"});

/// Returns the group of an `apiVersion`, which is empty for the core group.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

impl GroupKind {
    pub fn of(group: &str, kind: &str) -> Self {
        Self(if group.is_empty() { kind.to_owned() } else { format!("{group}/{kind}") })
    }

    /// Returns the `apiVersion` for a version of this kind.
    pub fn api_version(&self, version: &str) -> String {
        if self.group().is_empty() { version.to_owned() } else { format!("{}/{version}", self.group()) }
    }

    pub fn group(&self) -> &str {
        group_of(&self.0)
    }

    pub fn kind(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }
}

impl Pattern {
    pub fn matches(&self, kind: &str, name: &str) -> bool {
        let (kinds, names) = self.0.split_once('/').unwrap_or((&self.0, "*"));
        glob(kinds, kind) && glob(names, name)
    }
}

/// Whether `text` matches a pattern in which `*` is a wildcard.
pub fn glob(pattern: &str, text: &str) -> bool {
    let Some((first, others)) = pattern.split_once('*') else { return pattern == text };
    let (middle, last) = others.rsplit_once('*').unwrap_or(("", others));
    let Some(mut rest) = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last)) else { return false };
    for part in middle.split('*') {
        let Some((_, after)) = rest.split_once(part) else { return false };
        rest = after;
    }
    true
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Scope {
    Cluster,
    Namespaced,
}
