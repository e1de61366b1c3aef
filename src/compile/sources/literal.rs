//! Parses plain manifests without templating, as kubectl does.

use std::sync::{Arc, LazyLock};

use super::encrypted;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::memo::Memo;
use crate::base::source::SourceFile;
use crate::base::yaml::{self, Node};
use crate::kubernetes::{Object, Origin, sops};
use crate::language::Kind;

/// Returns a file's objects. Each distinct file is parsed once, however many clusters use it.
pub fn objects_in(file: &Arc<SourceFile>, report: &mut Report) -> Vec<Object> {
    static PARSED: LazyLock<Memo<Digest, (Vec<Object>, Report)>> = LazyLock::new(Memo::default);
    let (objects, problems) = PARSED.get(Digest::of([&file.name, "\0", &file.text]), || {
        let mut problems = Report::default();
        let mut objects = parse(file, &mut problems);
        if file.text.lines().any(|line| line.starts_with("{{")) {
            objects = objects
                .map_err(|errors| errors.map(|error| error.hint("if this is a template, list it under `manifests`")));
        }
        (problems.keep(objects).unwrap_or_default(), problems)
    });
    report.merge(problems);
    objects
}

fn parse(file: &Arc<SourceFile>, warnings: &mut Report) -> Result<Vec<Object>> {
    let mut objects = Vec::new();
    for document in yaml::read_kubernetes_nodes(file, warnings)? {
        let kind = document.get("kind").and_then(Node::as_str);
        let is_aicr_document = document.get("apiVersion").is_none() && kind.and_then(Kind::named).is_some();
        let value = document.to_value();
        if sops::is_encrypted(&value) {
            objects.push(encrypted::object_of(document)?);
        } else if !is_aicr_document && value != serde_json::json!({}) {
            refuse_non_object(&document, kind)?;
            objects.extend(Object::all_in(value, &Origin::Manifest(Arc::new(document)))?);
        }
    }
    Ok(objects)
}

fn refuse_non_object(document: &Node, kind: Option<&str>) -> Result<()> {
    let api_version = document.get("apiVersion").and_then(Node::as_str).unwrap_or_default();
    let (what, hint) = if api_version.starts_with("kustomize.config.k8s.io/") {
        ("is Kustomize configuration", "name the folder under `kustomize` instead")
    } else if kind.is_none() && document.get("metadata").is_none() {
        ("is not a Kubernetes object", "remove the document, or put data such as a dashboard inside a ConfigMap")
    } else {
        return Ok(());
    };
    Diagnostic::error(format!("a document in {} {what}", document.span.source.name))
        .at(&document.span)
        .hint(hint)
        .into()
}
