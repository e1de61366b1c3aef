//! What a template can read, found without rendering it.

use std::collections::BTreeSet;
use std::sync::Arc;

use handlebars::template::{HelperTemplate, Parameter, TemplateElement};

use super::parse_once;
use crate::base::json::text;
use crate::base::source::SourceFile;
use crate::kubernetes::VersionRange;
use crate::language::ValuePath;

/// The paths under `values` that a template can read for one version of its chart.
pub fn values_read(source: &Arc<SourceFile>, chart_version: &str) -> BTreeSet<ValuePath> {
    paths_read(source, Some(chart_version))
        .iter()
        .filter_map(|path| path.strip_prefix("values."))
        .map(ValuePath::new)
        .collect()
}

/// Whether a template can see the cluster's name, by that path or through all of `cluster`.
pub fn reads_cluster_name(source: &Arc<SourceFile>) -> bool {
    source.text.contains("cluster")
        && paths_read(source, None).iter().any(|path| path.ends_with("cluster") || path.ends_with("cluster.name"))
}

/// Every path in a template. With a version, those in branches for other versions are left out.
fn paths_read(source: &Arc<SourceFile>, chart_version: Option<&str>) -> BTreeSet<String> {
    fn visit_call(call: &HelperTemplate, version: Option<&str>, found: &mut BTreeSet<String>) {
        let mut branches = [call.template.as_ref(), call.inverse.as_ref()];
        for parameter in call.params.iter().chain([&call.name]) {
            match parameter {
                Parameter::Subexpression(inner) => {
                    if let (TemplateElement::Expression(test), Some("if"), Some(version)) =
                        (inner.as_element(), call.name.as_name(), version)
                        && let (Some("satisfies"), [_, Parameter::Literal(range)]) =
                            (test.name.as_name(), &test.params[..])
                    {
                        branches[usize::from(
                            VersionRange::parse(text(range)).is_some_and(|range| range.allows(version)),
                        )] = None;
                    }
                    visit(std::slice::from_ref(inner.as_element()), version, found);
                }
                other => found.extend(other.as_name().map(str::to_owned)),
            }
        }
        branches.into_iter().flatten().for_each(|branch| visit(&branch.elements, version, found));
    }
    fn visit(elements: &[TemplateElement], version: Option<&str>, found: &mut BTreeSet<String>) {
        for element in elements {
            if let TemplateElement::Expression(call)
            | TemplateElement::HtmlExpression(call)
            | TemplateElement::HelperBlock(call) = element
            {
                visit_call(call, version, found);
            }
        }
    }
    let mut found = BTreeSet::new();
    // A template that does not compile is reported when it is rendered.
    parse_once(source).into_iter().for_each(|template| visit(&template.elements, chart_version, &mut found));
    found
}
