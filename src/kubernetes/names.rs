//! The names by which Kubernetes and its users refer to things.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::base::text_type::text_type;

text_type!(Namespace, {"type": "string", "format": "label"});
text_type!(
    /// A kind with its API group, as `example.com/Widget`. A core kind stands alone.
    GroupKind, {"type": "string", "format": "group-kind"});
text_type!(
    /// Objects by `Kind/name`, where `*` stands for any text. `Kind` alone means all of them.
    Pattern, {"type": "string"});

/// The first half of `group/version`; empty for the core group.
pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

impl GroupKind {
    pub fn of(group: &str, kind: &str) -> Self {
        Self(if group.is_empty() { kind.to_owned() } else { format!("{group}/{kind}") })
    }

    /// The `apiVersion` of one of its versions.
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

/// Whether `text` fits a pattern in which `*` stands for anything.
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
