//! A component's `omit` and `patches`.

use serde_json::Value;

use crate::base::diagnostic::{Context, Diagnostic, Report, Result};
use crate::compile::sources::block::Block;
use crate::compile::stack::Component;
use crate::kubernetes::{Object, ObjectId, Pattern};
use crate::language::Patch;

/// Edits the objects, and returns those that were left out.
pub fn apply(component: &Component, objects: &mut Vec<Object>, report: &mut Report) -> Vec<ObjectId> {
    let spec = &component.spec;
    for (index, patch) in spec.patches.iter().enumerate() {
        let place = component.place(&["patches", &index.to_string()]);
        report.keep(require_match(component, &patch.target, objects).map_err(|errors| errors.or_at(place)));
        for object in objects.iter_mut().filter(|object| object.id.matches(&patch.target)) {
            if let Some(patched) = report.keep(patched(object, patch).map_err(|errors| errors.or_at(place))) {
                *object = patched;
            }
        }
    }
    for (field, patterns) in [("omit", &spec.omit), ("retain", &spec.retain)] {
        for (index, pattern) in patterns.iter().enumerate() {
            let place = component.place(&[field, &index.to_string()]);
            report.keep(require_match(component, pattern, objects).map_err(|errors| errors.or_at(place)));
        }
    }
    objects
        .extract_if(.., |object| spec.omit.iter().any(|pattern| object.id.matches(pattern)))
        .map(|object| object.id)
        .collect()
}

pub fn require_match(component: &Component, pattern: &Pattern, objects: &[Object]) -> Result<()> {
    if objects.iter().any(|object| object.id.matches(pattern)) {
        return Ok(());
    }
    let mut error = Diagnostic::unknown("object", pattern.as_str(), objects.iter().map(|object| object.id.selector()));
    error.message = format!("`{pattern}` matches no object of `{}`", component.name);
    if component.has_blocks() {
        error =
            error.hint(format!("a {}'s own objects are out of reach; {} to change them", Block::NOUN, Block::WAY_OUT));
    }
    error.into()
}

fn patched(object: &Object, patch: &Patch) -> Result<Object> {
    let mut value = object.to_value();
    match (&patch.merge, &patch.json) {
        (Some(merge), None) => json_patch::merge(&mut value, &Value::Object(merge.clone())),
        (None, Some(operations)) => {
            let operations: json_patch::Patch =
                serde_json::from_value(operations.clone().into()).context(|| "invalid JSON patch".into())?;
            json_patch::patch(&mut value, &operations).context(|| format!("cannot patch {}", object.id))?;
        }
        _ => {
            return Diagnostic::error("a patch needs either `merge` or `json`")
                .hint("give exactly one of the two")
                .into();
        }
    }
    Object::new(value, object.origin.clone())
}
