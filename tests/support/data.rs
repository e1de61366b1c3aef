//! YAML and Kubernetes objects, read without the product's code so that its mistakes cannot cancel out.

use serde_json::Value;
use serde_saphyr::DuplicateKeyPolicy;
use sha2::{Digest, Sha256};

/// The first document, or null if there is none.
#[track_caller]
pub fn parse(text: &str) -> Value {
    parse_all(text).into_iter().next().unwrap_or_default()
}

/// The documents that are not empty, read as kubectl reads them.
#[track_caller]
pub fn parse_all(text: &str) -> Vec<Value> {
    let mut options = serde_saphyr::Options::default();
    options.budget = None;
    options.duplicate_keys = DuplicateKeyPolicy::LastWins;
    options.legacy_octal_numbers = true;
    let documents: Vec<Value> = serde_saphyr::from_str_multiple_with_options(text, options).unwrap();
    documents.into_iter().filter(|document| !document.is_null()).collect()
}

pub fn to_yaml(document: &Value) -> String {
    serde_saphyr::to_string(document).unwrap()
}

/// The items of a list, and none of anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A string's text, and nothing for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// An object's kind as `group/Kind`, or alone if it is a core kind.
pub fn group_kind(object: &Value) -> String {
    match text(&object["apiVersion"]).split_once('/') {
        Some((group, _)) => format!("{group}/{}", text(&object["kind"])),
        None => text(&object["kind"]).to_owned(),
    }
}

/// What makes two objects the same one to the API server.
pub fn identity(object: &Value) -> String {
    let metadata = &object["metadata"];
    format!("{} {}/{}", group_kind(object), text(&metadata["namespace"]), text(&metadata["name"]))
}

pub const SYNC_WAVE: &str = "argocd.argoproj.io/sync-wave";

#[track_caller]
pub fn sync_wave(object: &Value) -> i64 {
    text(&object["metadata"]["annotations"][SYNC_WAVE]).parse().unwrap()
}

pub fn annotation_keys(object: &Value) -> Vec<String> {
    object["metadata"]["annotations"].as_object().map(|all| all.keys().cloned().collect()).unwrap_or_default()
}
