//! A layer's `requires`.

use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::source::Span;
use crate::base::yaml::Node;
use crate::compile::helm::chart::Chart;
use crate::compile::load::project::Loaded;
use crate::language::{Cluster, Requirement};

pub struct Requires<'a> {
    /// What messages call the layer.
    pub subject: String,
    pub requirement: &'a Requirement,
    pub layer: &'a Node,
}

impl Requires<'_> {
    pub fn check_kubernetes(&self, cluster: &Loaded<Cluster>, report: &mut Report) {
        let actual = cluster.kubernetes.to_string();
        if let Some(range) = &self.requirement.kubernetes
            && !range.allows(&actual)
        {
            let needed = format!("Kubernetes {range}");
            report.push(self.unmet("kubernetes", &needed, &actual, cluster.node.place(&["kubernetes"])));
        }
    }

    pub fn check_chart(&self, chart: &Chart, version_place: &Span, report: &mut Report) {
        if let Some(range) = &self.requirement.chart
            && !range.allows(&chart.version)
        {
            let needed = format!("the chart {} {range}", chart.name);
            report.push(self.unmet("chart", &needed, &chart.version, version_place));
        }
    }

    fn unmet(&self, field: &str, needed: &str, actual: &str, place: &Span) -> Diagnostic {
        let mut message = format!("{} needs {needed}, not {actual}", self.subject);
        if let Some(reason) = &self.requirement.because {
            message += &format!(": {reason}");
        }
        Diagnostic::error(message)
            .at(place)
            .at(self.layer.place(&["requires", field]))
            .hint("use a version in that range, or do without what needs it")
    }
}
