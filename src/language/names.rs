//! Names with types, so that a cluster's does not fit where a component's belongs.

use std::borrow::{Borrow, Cow};
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

macro_rules! text_type {
    ($(#[$doc:meta])* $name:ident, $schema:tt) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(String);

        impl $name {
            pub fn new(text: impl Into<String>) -> Self {
                Self(text.into())
            }
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }
        impl AsRef<str> for $name {
            fn as_ref(&self) -> &str {
                &self.0
            }
        }
        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }
            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!($schema)
            }
        }
    };
}

text_type!(ClusterName, {"type": "string", "format": "label"});
text_type!(ComponentName, {"type": "string", "format": "label"});
text_type!(Namespace, {"type": "string", "format": "label"});
text_type!(ReleaseName, {"type": "string", "format": "label"});
text_type!(
    /// A kind with its API group, as `example.com/Widget`. A core kind stands alone.
    GroupKind, {"type": "string", "format": "group-kind"});
text_type!(
    /// Objects by `Kind/name`, where `*` stands for any text. `Kind` alone means all of them.
    Pattern, {"type": "string"});
text_type!(
    /// Keys into a chart's values, joined by dots. `\.` is a dot inside a key.
    ValuePath, {"type": "string"});
text_type!(
    /// One hazard of one transition, as `compile` and `diff` name it.
    HazardName, {"type": "string"});

/// Whether text is a DNS label, which is safe as a folder name and in any Kubernetes name.
pub fn is_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
        && !text.starts_with('-')
        && !text.ends_with('-')
}

/// Whether Windows takes a file or folder of this name for a device.
pub fn is_device_name(text: &str) -> bool {
    match text.as_bytes() {
        [b'c', b'o', b'm', digit] | [b'l', b'p', b't', digit] => digit.is_ascii_digit(),
        _ => matches!(text, "con" | "prn" | "aux" | "nul"),
    }
}

impl GroupKind {
    pub fn of(group: &str, kind: &str) -> Self {
        Self(if group.is_empty() { kind.to_owned() } else { format!("{group}/{kind}") })
    }

    pub fn group(&self) -> &str {
        self.0.split_once('/').map_or("", |(group, _)| group)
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
    let inner = text.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    inner.is_some_and(|inner| middle.split('*').try_fold(inner, |rest, part| Some(rest.split_once(part)?.1)).is_some())
}

impl ValuePath {
    pub fn from_keys<S: AsRef<str>>(keys: &[S]) -> Self {
        Self(keys.iter().map(|key| key.as_ref().replace('.', "\\.")).collect::<Vec<_>>().join("."))
    }

    pub fn keys(&self) -> Vec<String> {
        self.0.replace("\\.", "\0").split('.').map(|key| key.replace('\0', ".")).collect()
    }

    pub fn find<'a>(&self, values: &'a serde_json::Value) -> Option<&'a serde_json::Value> {
        self.keys().iter().try_fold(values, |value, key| value.get(key))
    }

    /// Whether `other` is this path or lies under it.
    pub fn covers(&self, other: &Self) -> bool {
        other.keys().starts_with(&self.keys())
    }
}
