//! Typed names, so that a cluster name cannot be passed as a component name.

use crate::base::string_type::string_type;

string_type!(ClusterName, {"type": "string", "format": "label"});
string_type!(ComponentName, {"type": "string", "format": "label"});
string_type!(ReleaseName, {"type": "string", "format": "label"});
string_type!(
    /// A path in a chart's values, as keys joined by dots. `\.` is a dot inside a key.
    ValuePath, {"type": "string"});
string_type!(
    /// The name of a hazard, as `aicr compile` and `aicr diff` print it.
    HazardName, {"type": "string"});

/// Whether `text` is a DNS label, which is safe as a folder name and in any Kubernetes name.
pub fn is_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
        && !text.starts_with('-')
        && !text.ends_with('-')
}

/// Whether Windows reserves this file name for a device.
pub fn is_device_name(text: &str) -> bool {
    match text.as_bytes() {
        [b'c', b'o', b'm', digit] | [b'l', b'p', b't', digit] => digit.is_ascii_digit(),
        _ => matches!(text, "con" | "prn" | "aux" | "nul"),
    }
}

impl ClusterName {
    pub fn parse(text: &str) -> Option<Self> {
        if is_label(text) { Some(Self::new(text)) } else { None }
    }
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

    /// Whether `other` is this path or is nested under it.
    pub fn covers(&self, other: &Self) -> bool {
        other.keys().starts_with(&self.keys())
    }
}
