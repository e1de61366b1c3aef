//! Checks a layer's `requires` against the Kubernetes and chart versions.

use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::source::Span;
use crate::base::yaml::Node;
use crate::compile::helm::chart::Chart;
use crate::compile::load::project::Loaded;
use crate::language::{Cluster, Requirement};

/// `subject` names the layer in messages. `chart` comes with the location where its version is set.
pub fn check(
    subject: &str,
    requirement: &Requirement,
    layer: &Node,
    cluster: &Loaded<Cluster>,
    chart: Option<(&Chart, &Span)>,
    report: &mut Report,
) {
    let unmet = |field: &str, needed: String, actual: &str, place: &Span| {
        let mut message = format!("{subject} needs {needed}, not {actual}");
        if let Some(reason) = &requirement.because {
            message += &format!(": {reason}");
        }
        let error = Diagnostic::error(message).at(place).at(layer.place(&["requires", field]));
        error.hint("use a version in that range, or stop using the component, recipe or criteria that require it")
    };
    let actual = cluster.kubernetes.to_string();
    if let Some(range) = &requirement.kubernetes
        && !cluster.kubernetes.fits(range)
    {
        report.push(unmet("kubernetes", format!("Kubernetes {range}"), &actual, cluster.node.place(&["kubernetes"])));
    }
    if let (Some(range), Some((chart, place))) = (&requirement.chart, chart)
        && !range.allows(&chart.version)
    {
        report.push(unmet("chart", format!("the chart {} {range}", chart.name), &chart.version, place));
    }
}
