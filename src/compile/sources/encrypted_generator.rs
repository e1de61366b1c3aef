//! Finds the Secrets that a Kustomize `secretGenerator` has built from SOPS-encrypted files.
//! Flux decrypts a whole file in a Secret's key by itself. An env file must stay a file, with a generator for it.

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::json::entries;
use crate::base::source::SourceFile;
use crate::base::yaml::Node;
use crate::kubernetes::{Object, Origin, sops};

/// Gives each Secret that was built from an encrypted env file that file as its origin.
/// Returns whether any Secret was built from the file, either as an env file or whole.
pub fn trace_to(file: &Arc<SourceFile>, objects: &mut [Object]) -> Result<bool> {
    let variables = sops::variables_in(&file.text);
    let mut is_used = false;
    for secret in objects.iter_mut().filter(|object| object.id.is("Secret")) {
        let data: Vec<_> = entries(secret.field("data")).map(|(key, value)| (key.as_str(), decoded(value))).collect();
        is_used |= data.iter().any(|(_, value)| value.replace("\r\n", "\n") == file.text.replace("\r\n", "\n"));
        let has = |(name, value): &(&str, &str)| data.iter().any(|(key, built)| key == name && built == value);
        if !sops::is_env_file(&file.text) || !variables.iter().filter(|(name, _)| *name == "sops_mac").all(has) {
            continue;
        }
        if data.len() != variables.len() || !variables.iter().all(has) {
            let message = format!("{} has other keys besides those of the encrypted {}", secret.id, file.name);
            return Diagnostic::error(message).hint("move all keys of that Secret into the one env file").into();
        }
        let mut document = secret.head();
        document["type"] = secret.field("type").clone();
        document["stringData"] = sops::data_of_env_file(&file.text);
        let origin = Origin::Encrypted(Arc::new(Node::new(json!(document), &file.line_span(1))));
        (*secret, is_used) = (Object::new(document, origin)?, true);
    }
    Ok(is_used)
}

fn decoded(base64: &Value) -> String {
    let bytes = STANDARD.decode(base64.as_str().unwrap_or_default().replace('\n', ""));
    String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
}
