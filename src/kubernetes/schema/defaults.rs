//! The defaulting and null pruning that the API server applies before it validates a resource.

use serde_json::Value;

use crate::base::json::entries;

/// Returns the schema of an object's field, from `properties` or `additionalProperties`.
pub fn field_schema<'a>(schema: &'a Value, key: &str) -> Option<&'a Value> {
    schema["properties"].get(key).or(schema.get("additionalProperties").filter(|each| each.is_object()))
}

/// Drops the nulls that a schema does not allow.
pub fn drop_forbidden_nulls(schema: &Value, value: &mut Value) {
    match value {
        Value::Array(list) => {
            for item in list {
                drop_forbidden_nulls(&schema["items"], item);
            }
        }
        Value::Object(fields) => fields.retain(|key, field| {
            let Some(schema) = field_schema(schema, key) else { return true };
            drop_forbidden_nulls(schema, field);
            !field.is_null() || schema["nullable"] == true
        }),
        _ => {}
    }
}

pub fn fill_defaults(schema: &Value, value: &mut Value) {
    match value {
        Value::Array(list) => {
            for item in list {
                fill_defaults(&schema["items"], item);
            }
        }
        Value::Object(fields) => {
            for (key, property) in entries(&schema["properties"]) {
                if let Some(default) = property.get("default") {
                    fields.entry(key).or_insert_with(|| default.clone());
                }
            }
            for (key, field) in fields {
                if let Some(schema) = field_schema(schema, key) {
                    fill_defaults(schema, field);
                }
            }
        }
        _ => {}
    }
}
