//! Writes and reads SOPS-encrypted files in the output.
//!
//! The SOPS checksum covers every value and their order, but no comments. So added metadata, such as a namespace, is
//! recorded in comments above the content. The `kustomization.yaml` patches it in before Flux decrypts the file.
//! For an env file, the comment holds an entry of `secretGenerator` instead of a patch.

use serde_json::{Value, json};

use crate::base::json::text;
use crate::base::yaml;
use crate::kubernetes::{Object, ObjectId, Origin, sops};

const MARK: &str = "# Encrypted with SOPS.\n";
const PATCH: &str = "# Patched by the listing: ";

/// Returns a Kustomize patch, as one line of JSON, for each object whose metadata differs from the file's.
pub fn patches_for(objects: &[&Object]) -> Vec<String> {
    let mut patches = Vec::new();
    for object in objects {
        let Origin::Encrypted(original) = &object.origin else { continue };
        if sops::is_env_file(&original.span.source.text) {
            patches.push(in_comment(&generator_of(object)));
            continue;
        }
        let original = original.to_value();
        let [before, after] = [&original["metadata"], &json!(object.metadata)].map(|each| json!({"metadata": each}));
        let operations = json_patch::diff(&before, &after);
        if !operations.is_empty() {
            patches.push(in_comment(&json!({"target": target_of(&original), "patch": json!(operations).to_string()})));
        }
    }
    patches
}

/// In YAML these characters end a line, and would end the comment.
fn in_comment(entry: &Value) -> String {
    entry.to_string().replace('\u{85}', "\\u0085").replace('\u{2028}', "\\u2028").replace('\u{2029}', "\\u2029")
}

/// The Secret's name already has any hash that its base appends.
fn generator_of(secret: &Object) -> Value {
    let metadata = json!(secret.metadata);
    let options =
        json!({"disableNameSuffixHash": true, "labels": metadata["labels"], "annotations": metadata["annotations"]});
    let mut generator = json!({});
    let fields = json!({"name": secret.id.name, "namespace": secret.id.namespace, "type": secret.field("type"), "options": options});
    json_patch::merge(&mut generator, &fields);
    generator
}

fn secret_of(generator: &Value, env_file: &str) -> Value {
    let Value::Object(options) = &generator["options"] else { return Value::Null };
    let metadata = json!({
        "name": generator["name"], "namespace": generator["namespace"],
        "labels": options.get("labels"), "annotations": options.get("annotations"),
    });
    let mut secret = json!({"apiVersion": "v1", "kind": "Secret"});
    let data = sops::data_of_env_file(env_file);
    json_patch::merge(&mut secret, &json!({"metadata": metadata, "type": generator["type"], "stringData": data}));
    secret
}

/// Returns the text that follows the header of the generated file.
pub fn text_of(file_text: &str, patches: &[String]) -> String {
    let comments: String = patches.iter().map(|patch| format!("{PATCH}{patch}\n")).collect();
    format!("{MARK}{comments}{file_text}")
}

/// Returns a patch's `target`. Kustomize reads each field as a regular expression, and no namespace as `default`.
fn target_of(document: &Value) -> Value {
    let id = ObjectId::of(document);
    json!({"kind": id.kind.kind(), "name": id.name.replace('.', "\\."), "namespace": id.namespace.as_deref().unwrap_or("default")})
}

/// Returns the patches that a generated file records below its header and its mark.
pub fn patches_in(written: &str) -> impl Iterator<Item = &str> {
    written.lines().skip(2).map_while(|line| line.strip_prefix(PATCH))
}

/// Returns the objects of a generated file as Kustomize would build them, or `None` if the file is not encrypted.
pub fn documents_in(written: &str) -> Option<Vec<Value>> {
    let text_after_mark = written.split_once('\n')?.1.strip_prefix(MARK)?;
    let patches: Vec<Value> = patches_in(written).flat_map(serde_json::from_str).collect();
    if sops::is_env_file(text_after_mark) {
        return Some(patches.iter().map(|generator| secret_of(generator, text_after_mark)).collect());
    }
    let mut documents = yaml::documents_in(text_after_mark);
    for document in &mut documents {
        let own = patches.iter().find(|patch| patch["target"] == target_of(document));
        let operations: json_patch::Patch =
            own.and_then(|patch| serde_json::from_str(text(&patch["patch"])).ok()).unwrap_or_default();
        json_patch::patch(document, &operations).ok()?;
        json_patch::merge(document, &json!({sops::FIELD: null}));
    }
    Some(documents)
}
