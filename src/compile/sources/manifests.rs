//! `manifests`: Kubernetes manifests written as Handlebars templates.

use std::sync::Arc;

use serde_json::json;

use super::literal;
use super::source::{Source, SourceOutput, SourceScope};
use crate::base::diagnostic::Report;
use crate::base::source::SourceFile;
use crate::base::yaml;
use crate::compile::load::files::read_sibling;
use crate::compile::resolve::Resolved;
use crate::compile::world::ProjectFiles;
use crate::kubernetes::sops;

pub struct Manifests {
    templates: Vec<Arc<SourceFile>>,
    /// Files encrypted with SOPS. They must stay unchanged, so they are not templated.
    encrypted: Vec<Arc<SourceFile>>,
}

impl Manifests {
    pub fn find(world: &dyn ProjectFiles, component: &Resolved, report: &mut Report) -> Option<Box<dyn Source>> {
        let mut templates = Vec::new();
        for path in component.spec.node.get("manifests")?.items() {
            let file = read_sibling(world, &path.span.source, path.as_str().unwrap_or_default());
            templates.extend(report.keep(file.map_err(|errors| errors.or_at(&path.span))));
        }
        let (encrypted, templates) = templates.into_iter().partition(|file| is_encrypted(file));
        Some(Box::new(Self { templates, encrypted }))
    }
}

fn is_encrypted(file: &SourceFile) -> bool {
    sops::may_be_encrypted(&file.text) && yaml::documents_in(&file.text).iter().any(sops::is_encrypted)
}

impl Source for Manifests {
    fn produce(&self, scope: &SourceScope, product: &mut SourceOutput, report: &mut Report) {
        scope.render_templates(&self.templates, &json!(scope.component.spec.values), product, report);
        for file in &self.encrypted {
            product.objects.extend(literal::objects_in(file, report));
        }
        product.files.extend(self.templates.iter().chain(&self.encrypted).cloned());
    }

    fn templates(&self) -> &[Arc<SourceFile>] {
        &self.templates
    }
}
