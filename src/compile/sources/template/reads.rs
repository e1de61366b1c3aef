//! Finds the variables that a template can read, without rendering it.

use std::collections::BTreeSet;
use std::sync::Arc;

use handlebars::template::{HelperTemplate, Parameter, TemplateElement};

use super::parse::{call_in, parse_once};
use crate::base::json::text;
use crate::base::source::SourceFile;
use crate::kubernetes::VersionRange;
use crate::language::ValuePath;

/// Returns the paths under `values` that a template can read for one version of its chart.
pub fn values_read(source: &Arc<SourceFile>, chart_version: &str) -> BTreeSet<ValuePath> {
    paths_read(source, Some(chart_version))
        .iter()
        .filter_map(|path| path.strip_prefix("values."))
        .map(ValuePath::new)
        .collect()
}

/// Returns whether a template can read the cluster's name, directly or through all of `cluster`.
pub fn reads_cluster_name(source: &Arc<SourceFile>) -> bool {
    let reaches_it = |path: &String| {
        let path = path.replace(['[', ']'], "").replace('/', ".");
        path == "@root" || path.ends_with("cluster") || path.ends_with("cluster.name")
    };
    (source.text.contains("cluster") || source.text.contains("@root"))
        && paths_read(source, None).iter().any(reaches_it)
}

/// Returns every variable path in a template. With a version, skips the branches for other chart versions.
fn paths_read(source: &Arc<SourceFile>, chart_version: Option<&str>) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    // A template that does not parse is reported when it is rendered.
    if let Ok(template) = parse_once(source) {
        for element in &template.elements {
            visit(element, chart_version, &mut found);
        }
    }
    found
}

fn visit(element: &TemplateElement, chart_version: Option<&str>, found: &mut BTreeSet<String>) {
    let Some(call) = call_in(element) else { return };
    for parameter in call.params.iter().chain([&call.name]) {
        match parameter {
            Parameter::Subexpression(inner) => visit(inner.as_element(), chart_version, found),
            // A literal may be a key, as in `{{lookup cluster "name"}}`.
            Parameter::Literal(key) => found.extend(key.as_str().map(str::to_owned)),
            other => found.extend(other.as_name().map(str::to_owned)),
        }
    }
    let branches = match chart_version.and_then(|version| version_test(call, version)) {
        Some(true) => vec![&call.template],
        Some(false) => vec![&call.inverse],
        None => vec![&call.template, &call.inverse],
    };
    for inner in branches.into_iter().flatten().flat_map(|branch| &branch.elements) {
        visit(inner, chart_version, found);
    }
}

/// Evaluates `{{#if (satisfies chart.version "…")}}`. Returns `None` for any other call.
fn version_test(call: &HelperTemplate, version: &str) -> Option<bool> {
    if call.name.as_name() == Some("if")
        && let Some(Parameter::Subexpression(condition)) = call.params.first()
        && let TemplateElement::Expression(test) = condition.as_element()
        && test.name.as_name() == Some("satisfies")
        && let [_, Parameter::Literal(range)] = &test.params[..]
    {
        return Some(VersionRange::parse(text(range)).is_some_and(|range| range.allows(version)));
    }
    None
}
