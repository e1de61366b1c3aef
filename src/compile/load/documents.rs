//! Finds our documents in a file. Kubernetes manifests and values files may sit among them.

use std::sync::Arc;

use indexmap::IndexMap;

use super::conform;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::source::SourceFile;
use crate::base::words::nearest;
use crate::base::yaml::{self, Content, Node};
use crate::language::Kind;

pub fn read_documents(file: &Arc<SourceFile>, report: &mut Report) -> Result<Vec<(Kind, Node)>> {
    let is_manifest = file.text.lines().any(|line| line.starts_with("apiVersion:"));
    let names_our_kind = file.text.lines().any(is_our_kind_line);
    if is_manifest && !names_our_kind {
        return Ok(Vec::new());
    }
    let mut warnings = Report::default();
    let nodes = match yaml::read_nodes(file, &mut warnings) {
        Ok(nodes) => nodes,
        // A template is not YAML until it is rendered.
        Err(_) if file.text.contains("{{") && (is_manifest || !names_our_kind) => Vec::new(),
        Err(errors) => return Err(errors),
    };
    report.merge(warnings);
    let mut documents = Vec::new();
    for mut node in nodes {
        if let Some(api_version) = node.get("apiVersion") {
            refuse_if_meant_for_us(&node, api_version, report);
        } else if let Some(Some(kind)) = report.keep(take_kind(&mut node)) {
            expand_component_list(&mut node);
            conform::conform(&mut node, kind.schema(), report);
            documents.push((kind, node));
        }
    }
    Ok(documents)
}

fn is_our_kind_line(line: &str) -> bool {
    let Some(rest) = line.strip_prefix("kind:") else { return false };
    let before_comment = rest.split('#').next().unwrap_or_default();
    Kind::named(before_comment.trim().trim_matches(['"', '\''])).is_some()
}

/// Other tools have a `kind: Cluster` or `Component` too, but not with our fields.
fn refuse_if_meant_for_us(document: &Node, api_version: &Node, report: &mut Report) {
    let has_our_kind = document.get("kind").and_then(Node::as_str).and_then(Kind::named).is_some();
    let has_our_group = api_version.as_str().is_some_and(|text| text.starts_with("aicr.dev"));
    if has_our_kind && (has_our_fields(document) || has_our_group) {
        let error = Diagnostic::error("with an `apiVersion`, this would be taken for a Kubernetes object");
        report.push(error.at(&api_version.span).hint("remove the line"));
    }
}

fn has_our_fields(document: &Node) -> bool {
    document.get("name").is_some() || document.get("match").is_some()
}

/// A document's kind. One that looks like ours but names none is an error, since skipping it would drop a layer.
fn take_kind(document: &mut Node) -> Result<Option<Kind>> {
    const TELLING_FIELDS: [&str; 7] = ["match", "criteria", "recipe", "components", "chart", "manifests", "Kind"];
    let Some(field) = document.remove("kind") else {
        if TELLING_FIELDS.iter().all(|key| document.get(key).is_none()) {
            return Ok(None);
        }
        return Diagnostic::error("this document has no `kind`")
            .at(&document.span)
            .hint("start it with `kind: Component`, `Recipe`, `Overlay` or `Cluster`")
            .into();
    };
    let written = field.as_str().unwrap_or_default();
    if let Some(kind) = Kind::named(written) {
        return Ok(Some(kind));
    }
    let names = Kind::ALL.map(Kind::name);
    if has_our_fields(document) || nearest(written, names.iter().map(String::as_str)).is_some() {
        return Diagnostic::unknown("kind", written, names).at(&field.span).into();
    }
    Ok(None)
}

/// Turns `components: [a, b]` into `components: {a: {}, b: {}}`.
fn expand_component_list(document: &mut Node) {
    let Some(components) = document.get_mut("components") else { return };
    let Content::List(listed) = &components.content else { return };
    let mut by_name = IndexMap::new();
    for item in listed {
        let Some(name) = item.as_str() else { return };
        by_name.insert(name.to_owned(), Node::empty(&item.span));
    }
    components.content = Content::Map(by_name);
}
