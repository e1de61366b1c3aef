//! What every kind of source does.

use std::sync::Arc;

use serde_json::{Value, json};

use super::block::Block;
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
    /// Adds what it yields. Its mistakes go into the report.
    fn produce(&self, scope: &SourceScope, product: &mut Product, report: &mut Report);

    /// The Handlebars templates that it renders.
    fn templates(&self) -> &[Arc<SourceFile>] {
        &[]
    }

    /// What it uses of the catalog, besides those templates.
    fn catalog_entry(&self) -> Option<CatalogEntry> {
        None
    }

    /// Whether it yields blocks, whose objects no field of the component can reach.
    fn yields_blocks(&self) -> bool {
        false
    }

    /// A YAML comment for the end of `aicr values --explain`.
    fn comment_on_values(&self) -> Option<String> {
        None
    }
}

/// All that a source may look at while it produces.
pub struct SourceScope<'a> {
    pub settings: &'a Settings,
    pub target: Target,
    pub cluster: &'a Loaded<Cluster>,
    pub shared: &'a Loaded<SharedSettings>,
    pub variables: &'a Variables,
    pub component: &'a Resolved,
}

/// What the sources of one component yield.
#[derive(Default)]
pub struct Product {
    pub objects: Vec<Object>,
    /// Charts to render. That is done for the whole stack at once, since they see one another's CRDs.
    pub charts: Vec<RenderJob>,
    pub blocks: Vec<Block>,
    /// The files that the component's fields name. Their text counts among its inputs.
    pub files: Vec<Arc<SourceFile>>,
}

impl SourceScope<'_> {
    /// Adds the objects of templates that see these `values`.
    pub fn render_templates(
        &self,
        templates: &[Arc<SourceFile>],
        values: &Value,
        product: &mut Product,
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
