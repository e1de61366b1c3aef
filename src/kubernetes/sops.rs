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

fn is_ciphertext(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.starts_with(CIPHERTEXT))
}

pub fn has_ciphertext(value: &Value) -> bool {
    value.to_string().contains(CIPHERTEXT)
}

/// Leaves only what is in the clear.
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
        _ if is_ciphertext(value) => *value = "".into(),
        _ => {}
    }
}
