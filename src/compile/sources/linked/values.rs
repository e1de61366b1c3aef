//! Changes a linked chart's values to disable unsafe hooks, and the resources that aicr's templates replace.

use serde_json::Value;

use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::json::is_truthy;
use crate::base::source::Span;
use crate::base::words::{join, nearest};
use crate::base::yaml::{Content, Node};
use crate::compile::helm::numbers::is_large_integer;
use crate::compile::load::conform::is_version_key;
use crate::compile::load::project::Loaded;
use crate::compile::resolve::Resolved;
use crate::language::{ChartDocument, Contract, LinkSettings, Replacement, ValuePath};

fn replacements<'a>(facts: &'a LinkSettings, version: &str) -> Vec<&'a Replacement> {
    facts.replaces.iter().filter(|each| each.versions.as_ref().is_none_or(|range| range.allows(version))).collect()
}

/// Returns the `linked.replaces` entries whose resources the chart would create with these values.
pub fn replacements_in_use<'a>(facts: &'a LinkSettings, version: &str, values: &Value) -> Vec<&'a Replacement> {
    let is_on = |path: &ValuePath| path.find(values).is_some_and(is_truthy);
    let mut in_use = replacements(facts, version);
    in_use.retain(|each| is_on(&each.switch) && each.when.iter().all(is_on));
    in_use
}

/// Sets the `linked.pins`, and disables each resource in `linked.replaces`.
pub fn pin(facts: &LinkSettings, version: &str, place: &Span, values: &mut Node) {
    for (path, value) in &facts.pins {
        values.set(&path.keys(), Node::new(value.clone(), place));
    }
    for replacement in replacements(facts, version) {
        values.set(&replacement.switch.keys(), Node::new(false.into(), place));
    }
}

/// The controller passes every number to Helm as a float, which a chart may print as `4.65109e+06`.
/// Turns such a version or tag into a string, and refuses any other large number that the chart prints.
pub fn protect_large_numbers(contract: &Contract, [parent, key]: [&str; 2], node: &mut Node, report: &mut Report) {
    match &mut node.content {
        Content::Map(fields) => {
            for (inner, field) in fields {
                protect_large_numbers(contract, [key, inner], field, report);
            }
        }
        Content::List(items) => {
            for item in items {
                protect_large_numbers(contract, [parent, key], item, report);
            }
        }
        Content::Scalar { value, .. } if value.as_number().is_some_and(is_large_integer) => {
            if is_version_key(key) {
                *value = value.to_string().into();
            } else if contract
                .printed_keys
                .split(' ')
                .any(|each| each == key || each.strip_suffix(".*") == Some(parent))
            {
                let error =
                    Diagnostic::error(format!("a linked chart would print the number in `{key}` with an exponent"));
                report.push(error.at(&node.span).hint("put the number in quotes, or set `charts: rendered`"));
            }
        }
        Content::Scalar { .. } => {}
    }
}

pub fn refuse_overridden_pins(component: &Resolved, facts: &Loaded<ChartDocument>, report: &mut Report) {
    for (path, pinned) in &facts.linked.pins {
        let Some(written) = contradiction(&component.values, &path.keys(), pinned) else { continue };
        report.push(
            Diagnostic::error(format!("`{path}` must be {pinned} while `{}` is linked", component.name))
                .at(&written.span)
                .at(facts.node.place(&["linked", "pins", path.as_str()]))
                .hint("the value disables an unsafe hook or resource; remove your setting, or set `charts: rendered`"),
        );
    }
}

/// Returns the user's value that differs from a pinned value, or that replaces one of its parent mappings.
fn contradiction<'a>(values: &'a Node, keys: &[String], pinned: &Value) -> Option<&'a Node> {
    if let Some(written) = values.find(keys) {
        return if written.to_value() == *pinned { None } else { Some(written) };
    }
    let nearest_parent = (1..keys.len()).rev().find_map(|length| values.find(&keys[..length]))?;
    if nearest_parent.to_value().is_object() { None } else { Some(nearest_parent) }
}

/// Refuses a value that only configures a replaced resource, if no template reads that value.
pub fn refuse_ignored_keys(in_use: &[&Replacement], mut read: Vec<ValuePath>, written: &Node, report: &mut Report) {
    for replacement in in_use {
        read.extend(replacement.passes.iter().chain(&replacement.when).chain([&replacement.switch]).cloned());
    }
    for (keys, node) in written.leaves() {
        let path = ValuePath::from_keys(&keys);
        let covering: Vec<_> =
            in_use.iter().filter(|each| each.covers.iter().any(|covered| covered.covers(&path))).collect();
        let is_read = read.iter().any(|known| known.covers(&path) || path.covers(known));
        if covering.is_empty() || is_read {
            continue;
        }
        let hint = match nearest(path.as_str(), read.iter().map(ValuePath::as_str)) {
            Some(near) => format!("did you mean `{near}`?"),
            None => "remove the value, or set the field with `patches`".into(),
        };
        let files = join(covering.iter().map(|each| &each.manifest));
        report.push(
            Diagnostic::error(format!("`{path}` would be ignored: {files} does not read it")).at(&node.span).hint(hint),
        );
    }
}
