//! What SOPS makes of a document.

use serde_json::Value;

/// The field that it adds at the top.
pub const FIELD: &str = "sops";

const CIPHERTEXT: &str = "ENC[AES256_GCM,";

/// A quick test of a file's text, before it is parsed.
pub fn may_be_encrypted(text: &str) -> bool {
    text.contains(CIPHERTEXT) && text.contains(FIELD)
}

pub fn is_encrypted(document: &Value) -> bool {
    document[FIELD]["mac"].is_string()
}

pub fn has_ciphertext(value: &Value) -> bool {
    value.to_string().contains(CIPHERTEXT)
}

/// Leaves only what is in the clear.
pub fn blank_ciphertext(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(blank_ciphertext),
        Value::Object(fields) => fields.values_mut().for_each(blank_ciphertext),
        Value::String(string) if string.starts_with(CIPHERTEXT) => string.clear(),
        _ => {}
    }
}
