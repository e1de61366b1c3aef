//! A file that SOPS has encrypted, as it is written to the output.
//!
//! Its checksum covers every value and their order, but no comment. So what its objects need besides, such as a
//! namespace, is noted in comments above it, and the listing has Kustomize patch that in before Flux decrypts.

use serde_json::{Value, json};

use crate::base::json::text;
use crate::base::yaml;
use crate::kubernetes::{Object, ObjectId, Origin, sops};

const MARK: &str = "# Encrypted with SOPS.\n";
const PATCH: &str = "# Patched by the listing: ";

/// What follows our header, for the objects of one file.
pub fn text_of(file_text: &str, objects: &[Object]) -> String {
    let mut written = MARK.to_owned();
    for object in objects {
        let Origin::Encrypted(original) = &object.origin else { continue };
        let original = original.to_value();
        let [before, after] = [&original["metadata"], &json!(object.metadata)].map(|each| json!({"metadata": each}));
        let operations = json_patch::diff(&before, &after);
        if !operations.is_empty() {
            let note = json!({"target": target_of(&original), "patch": json!(operations).to_string()}).to_string();
            // To YAML these end a line, and so a comment.
            let note = note.replace('\u{85}', "\\u0085").replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029");
            written += &format!("{PATCH}{note}\n");
        }
    }
    written + file_text
}

/// Kustomize reads each part as a regular expression, and takes no namespace for `default`.
fn target_of(document: &Value) -> Value {
    let id = ObjectId::of(document);
    json!({"kind": id.kind.kind(), "name": id.name.replace('.', "\\."), "namespace": id.namespace.as_deref().unwrap_or("default")})
}

fn after_mark(written: &str) -> Option<&str> {
    written.split_once('\n')?.1.strip_prefix(MARK)
}

/// The entries that the listing of a file needs under `patches`.
pub fn patches_for(written: &str) -> Vec<Value> {
    let notes = after_mark(written).unwrap_or_default().lines().map_while(|line| line.strip_prefix(PATCH));
    notes.filter_map(|note| serde_json::from_str(note).ok()).collect()
}

/// The objects of a written file as Kustomize gives them, or `None` if it is not an encrypted one.
pub fn documents_in(written: &str) -> Option<Vec<Value>> {
    let mut documents = yaml::documents_in(after_mark(written)?);
    let patches = patches_for(written);
    for document in &mut documents {
        let own = patches.iter().find(|patch| patch["target"] == target_of(document));
        let operations: json_patch::Patch =
            own.and_then(|patch| serde_json::from_str(text(&patch["patch"])).ok()).unwrap_or_default();
        json_patch::patch(document, &operations).ok()?;
        json_patch::merge(document, &json!({sops::FIELD: null}));
    }
    Some(documents)
}
