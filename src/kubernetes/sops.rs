//! Recognizes documents that SOPS has encrypted.

use serde_json::Value;

/// The top-level field that SOPS adds.
pub const FIELD: &str = "sops";

const CIPHERTEXT: &str = "ENC[AES256_GCM,";

/// A quick check of a file's text before parsing.
pub fn may_be_encrypted(text: &str) -> bool {
    text.contains(CIPHERTEXT) && text.contains(FIELD)
}

pub fn is_encrypted(document: &Value) -> bool {
    document[FIELD]["mac"].is_string()
}

pub fn has_ciphertext(value: &Value) -> bool {
    value.to_string().contains(CIPHERTEXT)
}

/// Replaces each encrypted value with an empty string.
pub fn blank_ciphertext(value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                blank_ciphertext(item);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                blank_ciphertext(field);
            }
        }
        Value::String(string) if string.starts_with(CIPHERTEXT) => string.clear(),
        _ => {}
    }
}
