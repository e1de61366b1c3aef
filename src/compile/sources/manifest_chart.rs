//! `manifestChart`: a local chart of further objects, which sees the values under the component's name.

use serde_json::json;

use super::source::{Product, Source, SourceScope};
use crate::base::diagnostic::Report;
use crate::compile::helm::chart::Chart;
use crate::compile::resolve::Resolved;
use crate::compile::resolve::chart::chart_at;
use crate::compile::world::ProjectFiles;

pub struct ManifestChart(Chart);

impl ManifestChart {
    pub fn find(world: &dyn ProjectFiles, component: &Resolved, report: &mut Report) -> Option<Box<dyn Source>> {
        let path = component.spec.node.get("manifestChart")?;
        Some(Box::new(Self(report.keep(chart_at(world, path))?)))
    }
}

impl Source for ManifestChart {
    fn produce(&self, scope: &SourceScope, product: &mut Product, _: &mut Report) {
        let values = json!({scope.component.name.as_str(): scope.component.spec.values});
        product.charts.push(scope.render_job(&self.0, values));
    }
}
