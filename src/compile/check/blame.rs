//! Finds the source line that set a field of an object, so that a diagnostic can point at it.

use crate::base::diagnostic::Diagnostic;
use crate::base::yaml::Node;
use crate::compile::stack::Component;
use crate::compile::transform::edit::last_patch_of;
use crate::kubernetes::schema::violation::Violation;
use crate::kubernetes::{Object, ObjectId, Origin};
use crate::store::JOB_NAME;

/// Returns an object's ID as its chart rendered it, before a Job got a hash in its name.
pub fn original_id(object: &Object) -> ObjectId {
    ObjectId { name: object.annotation(JOB_NAME).unwrap_or(&object.id.name).to_owned(), ..object.id.clone() }
}

/// An object, and the component that deploys it.
#[derive(Clone, Copy)]
pub struct Owned<'a> {
    pub component: &'a Component,
    pub object: &'a Object,
}

impl<'a> Owned<'a> {
    pub fn invalid(self, violation: &Violation) -> Diagnostic {
        let path: Vec<_> = violation.path.iter().map(String::as_str).collect();
        let error =
            Diagnostic::error(format!("{} is invalid: `{}` {}", self.object.id, path.join("."), violation.problem));
        self.point_at(error, &path).hint(violation.hint.as_deref().unwrap_or("the API server would reject it"))
    }

    /// Points a diagnostic at the patch, value or manifest that set a field, or else at the chart.
    pub fn point_at(self, mut error: Diagnostic, path: &[&str]) -> Diagnostic {
        if self.object.id.is("Secret") || !self.component.spec.allowed_fields(&original_id(self.object)).is_empty() {
            error = error.unquoted();
        }
        if let Some(patch) = last_patch_of(self.component, &original_id(self.object), path) {
            return error.at(&patch.span);
        }
        let value = self.value_copied_to(path);
        if let Origin::Manifest(manifest) | Origin::Encrypted(manifest) = &self.object.origin {
            if let Some(value) = value
                && manifest.span.source.text.contains("values.")
            {
                error = error.at(&value.span);
            }
            return error.at(manifest.place(path));
        }
        error.message += &format!("\nthe object comes from {}", self.object.origin);
        if let Origin::Kustomize(_) = self.object.origin {
            return error.at(self.component.place(&["kustomize"]));
        }
        error.at(value.map_or(self.component.place(&["chart"]), |value| &value.span))
    }

    /// Guesses which value a chart copied to a field of `spec`.
    /// Charts mostly keep the keys, so this returns the value whose path has the longest suffix in common with `path`.
    fn value_copied_to(self, path: &[&str]) -> Option<&'a Node> {
        let values = &self.component.values;
        let keys = path.strip_prefix(&["spec"])?;
        let leaves = values.leaves();
        for skipped in 0..keys.len() {
            let tail = &keys[skipped..];
            let leaf = leaves.iter().find(|(leaf_keys, _)| leaf_keys.ends_with(tail)).map(|(_, node)| *node);
            if let Some(node) = leaf.or(values.find(tail)) {
                return Some(node);
            }
        }
        None
    }
}
