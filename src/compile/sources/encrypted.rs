//! Reads the objects of a file encrypted with SOPS.

use std::sync::Arc;

use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::yaml::Node;
use crate::kubernetes::{Object, ObjectId, Origin, apis, sops};

pub fn object_of(mut document: Node) -> Result<Object> {
    let name = document.span.source.name.clone();
    let head = ["apiVersion", "kind", "metadata"].map(|field| document.get(field).map(Node::to_value));
    if head.iter().any(|field| field.as_ref().is_none_or(sops::has_ciphertext)) {
        return Diagnostic::error(format!("{name} has no unencrypted `apiVersion`, `kind` and `metadata`"))
            .hint("encrypt a Secret's manifest with `sops encrypt --encrypted-regex '^(data|stringData)$'`")
            .into();
    }
    let id = ObjectId::of(&document.to_value());
    // An operator decrypts such a resource in the cluster, so it is treated as a plain manifest.
    if apis::generates_secret(&id.kind) {
        return Object::new(document.to_value(), Origin::Manifest(Arc::new(document)));
    }
    if !id.is("Secret") && !id.is("ConfigMap") {
        return Diagnostic::error(format!("{id} in {name} is encrypted, so it cannot be ordered or validated"))
            .hint("encrypt only Secrets and ConfigMaps, in a file of their own")
            .into();
    }
    document.remove(sops::FIELD);
    Object::new(document.to_value(), Origin::Encrypted(Arc::new(document)))
}
