//! `kustomize`: the objects that the installed Kustomize builds from a base.

use std::sync::Arc;

use super::source::{Source, SourceOutput, SourceScope};
use super::{encrypted_generator, literal, substitute};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::source::{SourceFile, Span};
use crate::base::yaml::Node;
use crate::compile::load::files::path_named_by;
use crate::compile::resolve::Resolved;
use crate::compile::world::ProjectFiles;
use crate::compile::world::kustomize::{Base, Built, KUSTOMIZATION_FILES, is_remote, require_commit};
use crate::kubernetes::{Object, Origin};

pub struct Kustomization {
    built: Arc<Built>,
    place: Span,
}

impl Kustomization {
    pub fn find(world: &dyn ProjectFiles, component: &Resolved, report: &mut Report) -> Option<Box<dyn Source>> {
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
    let path = path_named_by(field)?;
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", &path));
    Ok(Base::Folder(if KUSTOMIZATION_FILES.contains(&name) { folder } else { &path }.to_owned()))
}

impl Source for Kustomization {
    fn produce(&self, scope: &SourceScope, product: &mut SourceOutput, report: &mut Report) {
        let output = &self.built.output;
        let objects = literal::objects_in(output, report);
        if output.text.trim().is_empty() {
            let error = Diagnostic::error(format!("{} is empty", output.name)).at(&self.place);
            report.push(error.hint("to delete the objects, remove `kustomize` from the component"));
        }
        let origin = Origin::Kustomize(output.name.clone());
        let (mut plain, mut untraced) = (Vec::new(), Vec::new());
        for object in objects {
            let list = if object.encrypted_file().is_some() { &mut untraced } else { &mut plain };
            list.push(Object { origin: origin.clone(), ..object });
        }
        for file in &self.built.encrypted_inputs {
            let traced = trace_to(file, &mut untraced, &mut plain);
            plain.extend(report.keep(traced.map_err(|errors| errors.or_at(&self.place))).unwrap_or_default());
        }
        for object in untraced {
            let error = Diagnostic::error(format!("the encrypted {} matches no SOPS file of the base", object.id));
            let hint = "SOPS files are copied unchanged: list the file under `files`, and do not patch its data";
            report.push(error.at(&self.place).hint(hint));
        }
        product.objects.extend(substitute::apply(scope, &plain, report));
        product.files.push(output.clone());
    }
}

/// Removes the objects of an encrypted file from `untraced`, and returns them with that file as their origin.
/// Kustomize sorts keys, which SOPS treats as tampering, so the original file must be written instead.
fn trace_to(file: &Arc<SourceFile>, untraced: &mut Vec<Object>, plain: &mut [Object]) -> Result<Vec<Object>> {
    let is_generator_input = encrypted_generator::trace_to(file, plain)?;
    let originals = literal::objects_in(file, &mut Report::default());
    let mut traced = Vec::new();
    for original in &originals {
        for built in untraced.extract_if(.., |built| built.body.value() == original.body.value()) {
            traced.push(Object { origin: original.origin.clone(), ..built });
        }
    }
    // A resource that an operator decrypts is among the plain objects, and is fine if Kustomize left it unchanged.
    let is_unchanged = |original: &Object| plain.iter().any(|built| built.body.value() == original.body.value());
    if traced.is_empty() && !is_generator_input && !originals.iter().any(is_unchanged) {
        return Diagnostic::error(format!(
            "{} is encrypted, and Kustomize would patch it or use its ciphertext",
            file.name
        ))
        .hint("list the Secret under `resources`, unpatched, and encrypt only `data` and `stringData`")
        .into();
    }
    Ok(traced)
}
