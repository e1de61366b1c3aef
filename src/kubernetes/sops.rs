//! Recognizes documents that SOPS has encrypted.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::base::yaml;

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

/// Whether a file is an encrypted list of `NAME=value` lines.
pub fn is_env_file(text: &str) -> bool {
    text.lines().any(|line| line.starts_with("sops_mac=ENC["))
}

/// Returns the lines of an env file as names and values, including those that SOPS has added.
pub fn variables_in(text: &str) -> Vec<(&str, &str)> {
    text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('=')).collect()
}

/// Returns the keys that a Secret gets from an encrypted env file, with their ciphertext.
pub fn data_of_env_file(text: &str) -> Value {
    variables_in(text).into_iter().filter(|(name, _)| !name.starts_with("sops_")).collect()
}

/// Whether a value in a Secret's `data` is a whole encrypted file, which Flux decrypts before it applies the Secret.
pub fn is_encoded_file(value: &Value) -> bool {
    let bytes = STANDARD.decode(value.as_str().unwrap_or_default().replace('\n', "")).unwrap_or_default();
    let text = String::from_utf8_lossy(&bytes);
    let has_checksum = || is_env_file(&text) || yaml::documents_in(&text).iter().any(is_encrypted);
    may_be_encrypted(&text) && has_checksum()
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
