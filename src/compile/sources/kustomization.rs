//! `kustomize`: what the installed Kustomize builds from a base.

use std::sync::Arc;

use super::literal;
use super::source::{Product, Source, SourceScope};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::paths::normal_path;
use crate::base::source::Span;
use crate::base::yaml::Node;
use crate::compile::load::files::path_named_by;
use crate::compile::resolve::Resolved;
use crate::compile::world::World;
use crate::compile::world::kustomize::{Base, Built, KUSTOMIZATION_FILES, is_remote, require_commit};
use crate::kubernetes::{Object, Origin};

pub struct Kustomization {
    built: Arc<Built>,
    place: Span,
}

impl Kustomization {
    pub fn find(world: &dyn World, component: &Resolved, report: &mut Report) -> Option<Box<dyn Source>> {
        let field = component.spec.node.get("kustomize").filter(|field| !field.is_null())?;
        let built = base_named_by(field).and_then(|base| world.kustomize(&base));
        let built = report.keep(built.map_err(|errors| errors.or_at(&field.span)))?;
        Some(Box::new(Self { built, place: field.span.clone() }))
    }
}

fn base_named_by(field: &Node) -> Result<Base> {
    let written = field.as_str().unwrap_or_default();
    if is_remote(written) {
        require_commit(written)?;
        return Ok(Base::Remote(written.to_owned()));
    }
    let path = normal_path(path_named_by(field)?.trim_end_matches('/'));
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", &path));
    Ok(Base::Folder(if KUSTOMIZATION_FILES.contains(&name) { folder } else { &path }.to_owned()))
}

impl Source for Kustomization {
    fn produce(&self, _: &SourceScope, product: &mut Product, report: &mut Report) {
        let output = &self.built.output;
        let objects = literal::objects_in(output, report);
        if output.text.trim().is_empty() {
            let error = Diagnostic::error(format!("{} is empty", output.name)).at(&self.place);
            report.push(error.hint("to remove its objects, take `kustomize` out"));
        }
        let origin = Origin::Kustomize(output.name.clone());
        product.objects.extend(objects.into_iter().map(|object| Object { origin: origin.clone(), ..object }));
        product.files.push(output.clone());
    }
}
