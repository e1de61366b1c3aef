//! `chart` and `manifestChart`, rendered by Helm so that every object is written to Git.

use std::sync::Arc;

use serde_json::{Value, json};

use super::source::{Source, SourceOutput, SourceScope};
use crate::base::diagnostic::Report;
use crate::compile::helm::chart::Chart;
use crate::compile::helm::renderer::RenderJob;
use crate::compile::resolve::Resolved;
use crate::compile::resolve::chart::chart_at;
use crate::compile::world::ProjectFiles;

pub enum RenderedChart {
    Main(Chart),
    /// A local chart of extra objects. Its values are nested under the component's name.
    ManifestChart(Chart),
}

impl RenderedChart {
    pub fn find(component: &Resolved) -> Option<Box<dyn Source>> {
        Some(Box::new(Self::Main(component.chart.clone()?)))
    }

    pub fn find_manifest(
        world: &dyn ProjectFiles,
        component: &Resolved,
        report: &mut Report,
    ) -> Option<Box<dyn Source>> {
        let path = component.spec.node.get("manifestChart")?;
        Some(Box::new(Self::ManifestChart(report.keep(chart_at(world, path))?)))
    }
}

impl Source for RenderedChart {
    fn produce(&self, scope: &SourceScope, product: &mut SourceOutput, _: &mut Report) {
        let component = scope.component;
        let (chart, values) = match self {
            Self::Main(chart) => (chart, json!(component.spec.values)),
            Self::ManifestChart(chart) => (chart, json!({component.name.as_str(): component.spec.values})),
        };
        product.charts.push(render_job(component, chart, values));
    }
}

/// Returns a job that renders `chart` with the component's release name and namespace.
pub fn render_job(component: &Resolved, chart: &Chart, values: Value) -> RenderJob {
    RenderJob {
        component: component.name.clone(),
        chart: chart.clone(),
        release: component.release.clone(),
        namespace: component.namespace.clone(),
        values: Arc::new(values),
        place: component.place(&["chart"]).clone(),
    }
}
