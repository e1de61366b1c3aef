//! `chart`, rendered by Helm so that every object is written to Git.

use serde_json::json;

use super::source::{Product, Source, SourceScope};
use crate::base::diagnostic::Report;
use crate::compile::helm::chart::Chart;
use crate::compile::resolve::Resolved;

pub struct RenderedChart(Chart);

impl RenderedChart {
    pub fn find(component: &Resolved) -> Option<Box<dyn Source>> {
        Some(Box::new(Self(component.chart.clone()?)))
    }
}

impl Source for RenderedChart {
    fn produce(&self, scope: &SourceScope, product: &mut Product, _: &mut Report) {
        product.charts.push(scope.render_job(&self.0, json!(scope.component.spec.values)));
    }
}
