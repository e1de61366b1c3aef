//! Kubernetes objects, and what is true of Kubernetes itself.

pub mod apis;
mod body;
mod object;

use serde_json::Value;

pub use body::Body;
pub use object::{Object, ObjectId, Origin};

pub const CRD: &str = "apiextensions.k8s.io/CustomResourceDefinition";

/// The first minor version that serves ValidatingAdmissionPolicy.
pub const ADMISSION_POLICIES_SINCE: u64 = 30;

pub fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}

/// The items of a list, and none of anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A string's text, and nothing for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The schema of a field of an object.
pub fn field_schema<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    schema["properties"].get(key).or(schema.get("additionalProperties").filter(|each| each.is_object()))
}
