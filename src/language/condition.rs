//! What an overlay's `match` asks of one criterion.

use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use crate::base::words::join;

/// As in a Kubernetes label selector, `not` also matches a cluster that lacks the criterion.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum Condition {
    In(OneOrMore),
    Operators { not: Option<OneOrMore>, exists: Option<bool> },
}

#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub enum OneOrMore {
    One(String),
    More(Vec<String>),
}

impl OneOrMore {
    fn as_slice(&self) -> &[String] {
        match self {
            Self::One(value) => std::slice::from_ref(value),
            Self::More(values) => values,
        }
    }
}

impl Condition {
    /// `actual` has the cluster's value, if it sets the criterion. For `recipe`, it has each recipe of the cluster.
    pub fn holds(&self, actual: &[&String]) -> bool {
        let names_one = actual.iter().any(|value| self.values().contains(value));
        match self {
            Self::In(_) => names_one,
            Self::Operators { exists, .. } => !names_one && exists.is_none_or(|exists| exists != actual.is_empty()),
        }
    }

    /// Returns the values that the condition names, whether to select or to exclude them.
    pub fn values(&self) -> &[String] {
        match self {
            Self::In(values) | Self::Operators { not: Some(values), .. } => values.as_slice(),
            Self::Operators { not: None, .. } => &[],
        }
    }

    /// Whether the condition has a meaning for values that it does not name.
    pub fn is_open(&self) -> bool {
        matches!(self, Self::Operators { .. })
    }

    pub fn is_empty(&self) -> bool {
        self.values().is_empty() && !matches!(self, Self::Operators { exists: Some(_), .. })
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let values = match self.values() {
            [value] => value.clone(),
            values => format!("[{}]", join(values)),
        };
        let Self::Operators { not, exists } = self else { return f.write_str(&values) };
        let not = not.iter().map(|_| format!("not: {values}"));
        write!(f, "{{{}}}", join(not.chain(exists.map(|exists| format!("exists: {exists}")))))
    }
}

impl JsonSchema for Condition {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Condition".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": ["string", "array", "object"],
            "items": {"type": "string"},
            "properties": {
                "not": {
                    "description": "Matches a cluster that has none of these values, or that lacks the criterion.",
                    "type": ["string", "array"],
                    "items": {"type": "string"},
                },
                "exists": {"description": "Whether the cluster must have the criterion, or lack it.", "type": "boolean"},
            },
            "additionalProperties": false,
        })
    }
}
