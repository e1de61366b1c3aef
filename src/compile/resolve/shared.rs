//! Merges the cluster-wide settings, such as `vars`, `images` and `argocd`.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use super::layers::{Layers, Rank};
use super::overrides::Overrides;
use super::variables::Variables;
use super::{disagreements, values_files};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::words::pattern;
use crate::base::yaml::{Content, Node};
use crate::compile::load::project::Loaded;
use crate::compile::world::ProjectFiles;
use crate::kubernetes::image;
use crate::language::{SHARED_FIELDS, SharedSettings};

pub fn resolve(
    world: &dyn ProjectFiles,
    layers: &Layers,
    overrides: &Overrides,
    report: &mut Report,
) -> Result<(Loaded<SharedSettings>, Variables)> {
    let mut written = Vec::from_iter(layers.documents().map(|(rank, node)| (rank, node.only(&SHARED_FIELDS))));
    // The path of a variables file can use every variable that is not itself in such a file.
    let inline = Variables::new(merge(&written).remove("vars"), layers.cluster);
    for ((_, shared), (_, node)) in written.iter_mut().zip(layers.documents()) {
        let mut with_files = Node::empty(&node.span);
        for entry in node.items_of("varsFiles") {
            for document in values_files::read_vars(world, entry, &inline, report)? {
                with_files.set(&["vars"], document.without_empty_keys());
            }
        }
        with_files.merge(shared);
        *shared = with_files;
    }
    disagreements::refuse("", &written, report);

    let mut merged = merge(&written);
    if !overrides.vars.is_empty() {
        merged.set(&["vars"], Node::new(overrides.vars.clone().into(), &layers.cluster.node.span));
    }
    if let Some(vars) = merged.get("vars") {
        refuse_ambiguous_booleans(vars, report);
    }
    let variables = Variables::new(merged.remove("vars"), layers.cluster).after(&inline);
    let vars = variables.all()?;
    let mut settings: Loaded<SharedSettings> = Loaded::from_node(variables.fill_strings(&merged)?)?;
    if let Value::Object(vars) = vars {
        settings.data.vars = vars;
    }
    refuse_malformed_mirrors(&settings, report);
    let SharedSettings { images, unapplied_images, labels, argocd, flux, .. } = &mut settings.data;
    if overrides.keeps_image_names {
        std::mem::swap(images, unapplied_images);
    }
    for guard in [&mut argocd.guard, &mut flux.guard] {
        guard.image = images.mirrored(&guard.image).unwrap_or(guard.image.clone());
        guard.labels = labels.clone().into_iter().chain(guard.labels.clone()).collect();
    }
    Ok((settings, variables))
}

/// `layers` is never empty.
fn merge(layers: &[(Rank, Node)]) -> Node {
    let mut merged = Node::empty(&layers[layers.len() - 1].1.span);
    for (_, layer) in layers {
        merged.merge(layer);
    }
    merged.without_nulls()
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
