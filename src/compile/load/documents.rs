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
    let is_manifest = |text: &str| text.lines().any(|line| line.starts_with("apiVersion:"));
    if file.text.split("\n---").all(|part| (is_manifest(part) && !looks_like_ours(part)) || is_blank(part)) {
        return Ok(Vec::new());
    }
    let mut warnings = Report::default();
    let nodes = match yaml::read_nodes(file, &mut warnings) {
        Ok(nodes) => nodes,
        // A template is not YAML until it is rendered.
        Err(_) if file.text.contains("{{") && !file.text.split("\n---").any(looks_like_ours) => Vec::new(),
        Err(errors) => return Err(errors),
    };
    report.merge(warnings);
    let mut documents = Vec::new();
    for mut node in nodes {
        if let Some(item) = node.items().iter().find(|item| has_our_kind(item) && item.get("apiVersion").is_none()) {
            let error = Diagnostic::error("a document cannot be an item of a list").at(&item.span);
            report.push(error.hint("put `---` between documents"));
        } else if let Some(api_version) = node.get("apiVersion") {
            refuse_if_meant_for_us(&node, api_version, report);
        } else if let Some(Some(kind)) = report.keep(take_kind(&mut node)) {
            expand_short_forms(&mut node);
            conform::refuse_idle_references(&node, report);
            conform::conform(&mut node, kind.schema(), report);
            documents.push((kind, node));
        }
    }
    Ok(documents)
}

fn is_blank(text: &str) -> bool {
    text.lines().all(|line| line.trim().is_empty() || line.starts_with(['#', '-']) && !line.starts_with("- "))
}

/// By its text alone, for one document that may not be YAML or may not be read. Other tools have a
/// `kind: Cluster` or `Component` too, but with an `apiVersion` and without our fields.
fn looks_like_ours(text: &str) -> bool {
    let has = |name: &str| top_fields(text).any(|(key, _)| key == name);
    let names_our_kind = top_fields(text).any(is_our_kind);
    if has("apiVersion") {
        return names_our_kind
            && (!has("metadata") || OUR_FIELDS.into_iter().any(has) || text.contains("apiVersion: aicr"));
    }
    names_our_kind || has("components") || has("match")
}

/// Whether any document in a text has one of our kinds, and is no Kubernetes object.
pub fn names_our_kind(text: &str) -> bool {
    let is_object = |part: &&str| top_fields(part).any(|(key, _)| key == "apiVersion");
    text.split("\n---").filter(|part| !is_object(part)).flat_map(top_fields).any(is_our_kind)
}

/// Each line's key, and the rest of it. An indented key keeps its indentation.
fn top_fields(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.map(|(key, rest)| (key.trim_end().trim_matches(['"', '\'']), rest))
}

fn is_our_kind((key, rest): (&str, &str)) -> bool {
    let kind = rest.split('#').next().unwrap_or_default().trim().trim_matches(['"', '\'']);
    key == "kind" && Kind::named(kind).is_some()
}

fn has_our_kind(document: &Node) -> bool {
    document.get("kind").and_then(Node::as_str).and_then(Kind::named).is_some()
}

fn refuse_if_meant_for_us(document: &Node, api_version: &Node, report: &mut Report) {
    let is_ours = match api_version.as_str().unwrap_or_default() {
        group if group.starts_with("aicr.dev") => true,
        group if group.contains("k8s.io/") => false,
        _ => has_our_fields(document),
    };
    if has_our_kind(document) && is_ours {
        let error = Diagnostic::error("with an `apiVersion`, this would be taken for a Kubernetes object");
        report.push(error.at(&api_version.span).hint("remove the line"));
    }
}

/// No Kubernetes object has one of these at its top.
const OUR_FIELDS: [&str; 5] = ["name", "match", "components", "criteria", "chart"];

fn has_our_fields(document: &Node) -> bool {
    OUR_FIELDS.iter().any(|field| document.get(field).is_some())
}

/// A document's kind. One that looks like ours but names none is an error, since skipping it would drop a layer.
fn take_kind(document: &mut Node) -> Result<Option<Kind>> {
    const TELLING_FIELDS: [&str; 6] = ["match", "criteria", "recipe", "components", "chart", "manifests"];
    let Some(field) = document.remove("kind") else {
        let has_misspelt_kind = document.entries().any(|(_, value)| value.as_str().and_then(Kind::named).is_some())
            && document.entries().any(|(key, _)| nearest(key, ["kind"]).is_some());
        if TELLING_FIELDS.iter().all(|key| document.get(key).is_none()) && !has_misspelt_kind {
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

/// Turns `extends: a` into `extends: [a]`, and `components: [a, b]` into `components: {a: {}, b: {}}`.
pub fn expand_short_forms(document: &mut Node) {
    if let Some(base) = document.get_mut("extends").filter(|base| base.as_str().is_some()) {
        base.content = Content::List(vec![base.clone()]);
    }
    let Some(components) = document.get_mut("components") else { return };
    let Content::List(listed) = &components.content else { return };
    let mut by_name = IndexMap::new();
    for item in listed {
        let Some(name) = item.as_str() else { return };
        by_name.insert(name.to_owned(), Node::empty(&item.span));
    }
    components.content = Content::Map(by_name);
}
