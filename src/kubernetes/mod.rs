//! Kubernetes objects, and what is true of Kubernetes itself.

pub mod apis;
mod body;
mod object;

use serde_json::Value;

pub use body::Body;
pub use object::{Object, ObjectId, Origin};

pub const CRD: &str = "apiextensions.k8s.io/CustomResourceDefinition";

pub const RBAC: &str = "rbac.authorization.k8s.io";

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

/// Drops the nulls that a schema does not allow, as the API server does on creation.
pub fn drop_forbidden_nulls(schema: &Value, value: &mut Value) {
    match value {
        Value::Array(all) => all.iter_mut().for_each(|item| drop_forbidden_nulls(&schema["items"], item)),
        Value::Object(fields) => fields.retain(|key, field| {
            let Some(schema) = field_schema(schema, key) else { return true };
            drop_forbidden_nulls(schema, field);
            !field.is_null() || schema["nullable"] == true
        }),
        _ => {}
    }
}
