//! Finds the aicr documents in a file. The same folders may hold Kubernetes manifests and values files.

use std::sync::{Arc, LazyLock};

use indexmap::IndexMap;
use regex::Regex;

use super::conform;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::source::SourceFile;
use crate::base::words::{nearest, pattern, typos_between};
use crate::base::yaml::{self, Content, Node};
use crate::language::Kind;

pub fn read_documents(file: &Arc<SourceFile>, report: &mut Report) -> Result<Vec<(Kind, Node)>> {
    let is_manifest = |text: &str| text.lines().any(|line| line.starts_with("apiVersion:"));
    if split_documents(&file.text).all(|part| (is_manifest(part) && !looks_like_ours(part)) || is_blank(part)) {
        return Ok(Vec::new());
    }
    let mut warnings = Report::default();
    let nodes = match yaml::read_nodes(file, &mut warnings) {
        Ok(nodes) => nodes,
        // A template is not YAML until it is rendered.
        Err(_) if file.text.contains("{{") && !split_documents(&file.text).any(looks_like_ours) => Vec::new(),
        Err(errors) => return Err(errors),
    };
    report.merge(warnings);
    let has_one_of_ours = nodes.iter().any(is_our_document);
    let mut documents = Vec::new();
    for mut node in nodes {
        if let Some(item) = node.items().iter().find(|item| is_our_document(item)) {
            let error = Diagnostic::error("a document cannot be an item of a list").at(&item.span);
            report.push(error.hint("put `---` between documents"));
        } else if let Some(api_version) = node.get("apiVersion") {
            refuse_if_meant_for_us(&node, api_version, report);
        } else if let Some(Some(kind)) = report.keep(take_kind(&mut node, has_one_of_ours)) {
            expand_short_forms(&mut node);
            conform::refuse_unexpanded_references(&node, &[], report);
            conform::conform(&mut node, kind.schema(), report);
            documents.push((kind, node));
        }
    }
    Ok(documents)
}

/// Splits a file into its YAML documents without parsing it.
fn split_documents(text: &str) -> impl Iterator<Item = &str> {
    text.strip_prefix("---").unwrap_or(text).split("\n---")
}

fn is_blank(text: &str) -> bool {
    text.lines().all(|line| line.trim().is_empty() || line.starts_with('#'))
}

/// Guesses from unparsed text, which may be invalid YAML, whether a document is meant for aicr.
/// Other tools have a `kind: Cluster` or `Component` too, but with an `apiVersion` and without aicr's fields.
fn looks_like_ours(text: &str) -> bool {
    // Also matches a `kind` that is indented or in a flow mapping.
    static KIND: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(?m)(?:^|[{,])\s*["']?kind["']?\s*:\s*["']?([A-Za-z]+)"#));
    let has = |name: &str| top_fields(text).any(|(key, _)| key == name);
    if let Some((_, api_version)) = top_fields(text).find(|(key, _)| *key == "apiVersion") {
        let has_no_group = !api_version.contains('/') || api_version.contains("aicr");
        return top_fields(text).any(is_our_kind)
            && (has_no_group || !has("metadata") || OUR_FIELDS.into_iter().any(has));
    }
    let starts_with_our_kind = KIND.captures(text).is_some_and(|found| Kind::named(&found[1]).is_some());
    top_fields(text).any(is_our_kind)
        || has("components")
        || has("match")
        || (starts_with_our_kind && !text.contains("apiVersion"))
}

/// Whether any document in `text` has an aicr `kind` and no `apiVersion`.
pub fn names_our_kind(text: &str) -> bool {
    let is_object = |part: &&str| top_fields(part).any(|(key, _)| key == "apiVersion");
    split_documents(text).any(|part| !is_object(&part) && top_fields(part).any(is_our_kind))
}

/// Returns each line's key and the rest of the line. An indented key keeps its indentation.
fn top_fields(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let fields = text.lines().filter_map(|line| line.split_once(':'));
    fields.map(|(key, rest)| (key.trim_end().trim_matches(['"', '\'']), rest))
}

fn is_our_kind((key, rest): (&str, &str)) -> bool {
    let kind = rest.split('#').next().unwrap_or_default().trim().trim_matches(['"', '\'']);
    key == "kind" && is_nearly_our_kind(kind)
}

fn is_nearly_our_kind(written: &str) -> bool {
    Kind::ALL.iter().any(|kind| typos_between(written, &kind.name()) <= 1)
}

fn is_our_document(node: &Node) -> bool {
    node.get("apiVersion").is_none() && node.get("kind").and_then(Node::as_str).and_then(Kind::named).is_some()
}

fn refuse_if_meant_for_us(document: &Node, api_version: &Node, report: &mut Report) {
    let is_ours = match api_version.as_str().unwrap_or_default() {
        group if group.starts_with("aicr.dev") || !group.contains('/') => true,
        group if group.contains("k8s.io/") => false,
        _ => has_our_fields(document),
    };
    if is_ours && document.get("kind").and_then(Node::as_str).is_some_and(is_nearly_our_kind) {
        let error = Diagnostic::error("with an `apiVersion`, this document would be treated as a Kubernetes object");
        report.push(error.at(&api_version.span).hint("remove the `apiVersion` line"));
    }
}

/// No Kubernetes object has any of these as a top-level field.
const OUR_FIELDS: [&str; 6] = ["name", "match", "components", "criteria", "chart", "vars"];

fn has_our_fields(document: &Node) -> bool {
    OUR_FIELDS.iter().any(|field| document.get(field).is_some())
}

/// Removes the `kind` field and returns the kind, or `None` for another tool's document.
/// An apparent aicr document without a valid kind is an error, since skipping it would drop a layer.
fn take_kind(document: &mut Node, is_beside_ours: bool) -> Result<Option<Kind>> {
    const DISTINCTIVE_FIELDS: [&str; 6] = ["match", "criteria", "recipe", "components", "chart", "manifests"];
    let Some(field) = document.remove("kind") else {
        let has_misspelt_kind = document.entries().any(|(_, value)| value.as_str().and_then(Kind::named).is_some())
            && document.entries().any(|(key, _)| nearest(key, ["kind"]).is_some());
        let has = |key: &str| document.get(key).is_some();
        let is_cluster = has("name") && document.get("kubernetes").is_some_and(|version| version.as_typed().is_some());
        // A stray `---` may have split an aicr document in two.
        let is_cut_off = is_beside_ours && document.entries().any(|(key, _)| !key.starts_with("x-"));
        if !DISTINCTIVE_FIELDS.into_iter().any(has) && !has_misspelt_kind && !is_cluster && !is_cut_off {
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
