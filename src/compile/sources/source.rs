//! The trait that every source of objects implements, with its input and output.

use std::sync::Arc;

use serde_json::{Value, json};

use super::linked_summary::LinkedChartSummary;
use super::template;
use crate::base::diagnostic::Report;
use crate::base::source::SourceFile;
use crate::compile::catalog::CatalogEntry;
use crate::compile::helm::renderer::RenderJob;
use crate::compile::load::project::Loaded;
use crate::compile::resolve::Resolved;
use crate::compile::resolve::variables::Variables;
use crate::kubernetes::Object;
use crate::language::{Cluster, Settings, SharedSettings, Target};

pub trait Source: Send + Sync {
    /// Adds the source's output to `product`, and its errors to `report`.
    fn produce(&self, scope: &SourceScope, product: &mut SourceOutput, report: &mut Report);

    /// Returns the Handlebars templates that the source renders.
    fn templates(&self) -> &[Arc<SourceFile>] {
        &[]
    }

    /// Returns the catalog entry that the source uses, apart from its templates.
    fn catalog_entry(&self) -> Option<CatalogEntry> {
        None
    }

    /// Returns whether the source is a linked chart, whose objects `patches` and `omit` cannot change.
    fn is_linked(&self) -> bool {
        false
    }

    /// Returns a YAML comment for the end of `aicr values --explain`.
    fn comment_on_values(&self) -> Option<String> {
        None
    }
}

/// Everything that [`Source::produce`] may read.
pub struct SourceScope<'a> {
    pub settings: &'a Settings,
    pub target: Target,
    pub cluster: &'a Loaded<Cluster>,
    pub shared: &'a Loaded<SharedSettings>,
    pub variables: &'a Variables,
    pub component: &'a Resolved,
}

/// The output of all the sources of one component.
#[derive(Default)]
pub struct SourceOutput {
    pub objects: Vec<Object>,
    /// The charts to render. A cluster's charts are rendered together, because they see each other's CRDs.
    pub charts: Vec<RenderJob>,
    pub linked_charts: Vec<LinkedChartSummary>,
    /// The files that the component's fields name. Their content goes into the hash of its inputs.
    pub files: Vec<Arc<SourceFile>>,
}

impl SourceScope<'_> {
    /// Renders Handlebars templates with these `values`, and adds the objects to `product`.
    pub fn render_templates(
        &self,
        templates: &[Arc<SourceFile>],
        values: &Value,
        product: &mut SourceOutput,
        report: &mut Report,
    ) {
        let component = self.component;
        let data = json!({
            "name": component.name,
            "namespace": component.namespace,
            "release": component.release,
            "chart": component.chart.as_ref().map(|chart| json!({"name": chart.name, "version": chart.version})),
            "values": values,
            "vars": self.shared.vars,
            "cluster": self.variables.cluster(),
        });
        for file in templates {
            let objects = template::render(file, &data, report);
            product.objects.extend(report.keep(objects).unwrap_or_default());
        }
    }
}
