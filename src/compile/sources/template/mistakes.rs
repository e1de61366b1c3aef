//! Finds mistakes that Handlebars would silently treat as a missing or false value.

use std::sync::Arc;

use handlebars::Template;
use handlebars::template::{HelperTemplate, Parameter};
use serde_json::Value;

use super::parse::{OPTIONAL, call_in};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::json::entries;
use crate::base::source::SourceFile;
use crate::kubernetes::VersionRange;

/// `root` is the template's data. It is `None` inside a block that changes the context, such as `each`.
pub fn refuse_mistakes(template: &Template, root: Option<&Value>, source: &Arc<SourceFile>) -> Result<()> {
    for (index, element) in template.elements.iter().enumerate() {
        let Some(call) = call_in(element) else { continue };
        if let Some(mistake) = mistake_in(call, root) {
            return mistake.at(&source.line_span(template.mapping.get(index).map_or(1, |place| place.0))).into();
        }
        let keeps_context = matches!(call.name.as_name(), Some("if" | "unless"));
        for branch in call.template.iter().chain(&call.inverse) {
            refuse_mistakes(branch, if keeps_context { root } else { None }, source)?;
        }
    }
    Ok(())
}

fn mistake_in(call: &HelperTemplate, root: Option<&Value>) -> Option<Diagnostic> {
    match (call.name.as_name(), &call.params[..]) {
        (Some(OPTIONAL), [_, _, ..]) => {
            Some(Diagnostic::error("`optional` takes one value").hint("set a default under `values`"))
        }
        (Some("satisfies"), [_, Parameter::Literal(Value::String(range))]) if VersionRange::parse(range).is_none() => {
            Some(Diagnostic::error(format!("`{range}` is not a version range")).hint("write a range such as `>= 1.30`"))
        }
        (_, parameters) => parameters.iter().find_map(|parameter| match parameter {
            Parameter::Subexpression(inner) => mistake_in(call_in(inner.as_element())?, root),
            other => unknown_root(other.as_name()?, root?),
        }),
    }
}

fn unknown_root(path: &str, root: &Value) -> Option<Diagnostic> {
    let (first, _) = path.split_once('.')?;
    let is_plain_name = !first.is_empty() && first != "this" && first.chars().all(char::is_alphanumeric);
    // A component without a chart has no `chart`.
    if !is_plain_name || first == "chart" || root.get(first).is_some() {
        return None;
    }
    Some(Diagnostic::unknown("name", first, entries(root).map(|(name, _)| name)))
}
