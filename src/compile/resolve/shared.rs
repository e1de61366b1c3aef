//! Merges the cluster-wide settings: `vars`, `images`, `argocd` and `flux`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::disagreements;
use super::layers::Layers;
use super::variables::Variables;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::words::pattern;
use crate::base::yaml::{Content, Node};
use crate::compile::load::project::Loaded;
use crate::kubernetes::image;
use crate::language::{SHARED_FIELDS, SharedSettings};

pub fn resolve(layers: &Layers, report: &mut Report) -> Result<(Loaded<SharedSettings>, Variables)> {
    let mut merged = Node::empty(&layers.cluster.node.span);
    let mut written = Vec::new();
    for (rank, node) in layers.documents() {
        let mut shared = Node::empty(&node.span);
        for field in SHARED_FIELDS {
            if let Some(value) = node.get(field) {
                shared.set(&[field], value.without_empty_keys());
            }
        }
        merged.merge(&shared);
        written.push((rank, shared));
    }
    disagreements::refuse("", &written, report);

    let mut merged = merged.without_nulls();
    if let Some(vars) = merged.get("vars") {
        refuse_ambiguous_booleans(vars, report);
    }
    let variables = Variables::new(merged.remove("vars"), layers.cluster);
    let vars = variables.all()?;
    let mut settings: Loaded<SharedSettings> = Loaded::from_node(variables.fill_strings(&merged)?)?;
    if let Value::Object(vars) = vars {
        settings.data.vars = vars;
    }
    refuse_malformed_mirrors(&settings, report);
    let SharedSettings { images, argocd, flux, .. } = &mut settings.data;
    for guard_image in [&mut argocd.guard.image, &mut flux.guard.image] {
        *guard_image = images.mirrored(guard_image).unwrap_or(guard_image.clone());
    }
    Ok((settings, variables))
}

/// Rejects unquoted words such as `no` in variables, which could mean a boolean or part of a host name.
fn refuse_ambiguous_booleans(node: &Node, report: &mut Report) {
    if let Content::Scalar { value: Value::Bool(flag), spelling: Some(typed) } = &node.content
        && !typed.eq_ignore_ascii_case(&flag.to_string())
    {
        let error = Diagnostic::error(format!("`{typed}` could be a boolean or a string")).at(&node.span);
        report.push(error.hint(format!("write {flag}, or \"{typed}\"")));
    }
    for inner in node.items().iter().chain(node.entries().map(|(_, inner)| inner)) {
        refuse_ambiguous_booleans(inner, report);
    }
}

fn refuse_malformed_mirrors(settings: &Loaded<SharedSettings>, report: &mut Report) {
    static PREFIX: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^[a-z0-9][a-z0-9._-]*(:[0-9]+)?(/[a-z0-9][a-z0-9._-]*)*/?$"));
    for (prefix, mirror) in &settings.images.0 {
        let has_registry = mirror.split('/').next().is_some_and(image::is_registry);
        let is_malformed = |text: &String| !PREFIX.is_match(text) || (text == mirror && !has_registry);
        for text in [prefix, mirror].into_iter().filter(|text| is_malformed(text)) {
            let error = Diagnostic::error(format!("`{text}` is not a valid image prefix"));
            let hint = "write a registry and optional path in lower case, without a scheme, tag or `*`: registry.example.com/team";
            report.push(error.at(settings.node.place(&["images", prefix])).hint(hint));
        }
    }
}
