//! Applies a component's `patches` and `omit`.

use json_patch::PatchOperation;
use serde_json::Value;

use crate::base::diagnostic::{Context, Diagnostic, Report, Result};
use crate::base::json::{entries, items, text};
use crate::base::source::MAX_FILE_BYTES;
use crate::base::yaml::{MAX_VALUES, Node};
use crate::compile::sources::linked_summary::LinkedChartSummary;
use crate::compile::stack::Component;
use crate::kubernetes::{Object, ObjectId, Pattern, apis, strategic};

/// Patches the objects, removes those that `omit` matches, and returns the removed objects.
pub fn apply(component: &Component, objects: &mut Vec<Object>, report: &mut Report) -> Vec<Object> {
    let spec = &component.spec;
    for (index, patch) in spec.patches.iter().enumerate() {
        let place = component.place(&["patches", &index.to_string()]);
        report.keep(require_match(component, &patch.target, objects).map_err(|errors| errors.or_at(place)));
        for object in objects.iter_mut().filter(|object| object.id.matches(&patch.target)) {
            match patched(object, &spec.node.items_of("patches")[index]) {
                Ok(patched) => *object = patched,
                Err(errors) => report.merge(errors.or_at(place)),
            }
        }
    }
    for (field, patterns) in [("omit", &spec.omit), ("retain", &spec.retain)] {
        for (index, pattern) in patterns.iter().enumerate() {
            let place = component.place(&[field, &index.to_string()]);
            report.keep(require_match(component, pattern, objects).map_err(|errors| errors.or_at(place)));
        }
    }
    objects.extract_if(.., |object| spec.omit.iter().any(|pattern| object.id.matches(pattern))).collect()
}

/// Returns the part of the last patch that sets or removes a field of an object.
pub fn last_patch_of<'a>(component: &'a Component, id: &ObjectId, path: &[&str]) -> Option<&'a Node> {
    let spec = &component.spec;
    let pointer: String = path.iter().map(|key| format!("/{}", key.replace('~', "~0").replace('/', "~1"))).collect();
    let sets_field = |operation: &&Node| {
        let field = |name| operation.get(name).and_then(Node::as_str);
        let rest = field("path").and_then(|at| pointer.strip_prefix(at));
        field("op") != Some("test") && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    for (patch, written) in spec.patches.iter().zip(spec.node.items_of("patches")).rev() {
        if !id.matches(&patch.target) {
            continue;
        }
        let merged = written.get("merge").or(written.get("strategic")).and_then(|merge| merge.find(path));
        if let Some(node) = merged.or(written.items_of("json").iter().rfind(sets_field)) {
            return Some(node);
        }
    }
    None
}

pub fn require_match(component: &Component, pattern: &Pattern, objects: &[Object]) -> Result<()> {
    if objects.iter().any(|object| object.id.matches(pattern)) {
        return Ok(());
    }
    let mut error = Diagnostic::unknown("object", pattern.as_str(), objects.iter().map(|object| object.id.selector()));
    error.message = format!("`{pattern}` matches no object of `{}`", component.name);
    if component.has_linked_charts() {
        error = error.hint(format!(
            "{} to match the objects of a {}",
            LinkedChartSummary::RENDER_HINT,
            LinkedChartSummary::NOUN
        ));
    }
    error
        .hint("if this entry comes from an earlier layer, drop it by writing `{remove: [...]}` in place of the list")
        .into()
}

pub fn patched(object: &Object, patch: &Node) -> Result<Object> {
    let before = object.to_value();
    let mut value = before.clone();
    let merge = patch.get("merge").map(|each| each.without_empty_keys().to_value());
    let strategic = patch.get("strategic").map(|each| each.without_any_empty_key().to_value());
    let json = patch.get("json").map(Node::to_value);
    if let Some(empty) =
        patch.items_of("json").iter().filter_map(|each| each.get("value")).find(|each| each.is_left_empty())
    {
        let error = Diagnostic::error("this operation's `value` is left empty").at(&empty.span);
        return error.hint("set `value`, which may be `null`, or remove the operation").into();
    }
    let failure = || format!("cannot patch {}", object.id);
    match (merge, strategic, json) {
        (Some(merge), None, None) => {
            json_patch::merge(&mut value, &merge);
            refuse_lost_images(object, &before, &value)?;
        }
        (None, Some(strategic), None) => strategic::patch(&mut value, &strategic).context(failure)?,
        (None, None, Some(operations)) => {
            let operations: json_patch::Patch =
                serde_json::from_value(operations).context(|| "invalid JSON patch".into())?;
            for operation in operations.chunks(1) {
                json_patch::patch(&mut value, operation).context(failure)?;
                // Each `copy` can double the object, in size and in depth.
                if matches!(operation, [PatchOperation::Copy(_)]) {
                    refuse_oversized(object, &value)?;
                }
            }
        }
        _ => {
            return Diagnostic::error("a patch needs exactly one of `merge`, `strategic` and `json`")
                .hint("write a separate patch for each type")
                .into();
        }
    }
    Object::new(value, object.origin.clone())
}

fn refuse_oversized(object: &Object, patched: &Value) -> Result<()> {
    let is_too_large = count_values(patched) > MAX_VALUES
        || Object::new(patched.clone(), object.origin.clone())?.body.json().len() as u64 > MAX_FILE_BYTES;
    if is_too_large {
        let limit = format!("{} MiB or {MAX_VALUES} values", MAX_FILE_BYTES >> 20);
        return Diagnostic::error(format!("{} grows past the limit of {limit}", object.id)).into();
    }
    Ok(())
}

fn count_values(value: &Value) -> usize {
    1 + items(value).iter().chain(entries(value).map(|(_, field)| field)).map(count_values).sum::<usize>()
}

/// A merge patch replaces a whole list, so a patch that sets one field of a container drops its image.
fn refuse_lost_images(object: &Object, before: &Value, after: &Value) -> Result<()> {
    for (key, field) in entries(after) {
        refuse_lost_images(object, &before[key], field)?;
        let is_container_list = key == "containers" || key.ends_with("Containers");
        let all_had_one =
            !items(&before[key]).is_empty() && items(&before[key]).iter().all(|each| each["image"].is_string());
        if is_container_list
            && all_had_one
            && let Some(container) = items(field).iter().find(|container| container["image"].is_null())
        {
            let name = text(&container["name"]);
            let fix =
                if apis::is_custom(&object.id.kind) { "use `json`" } else { "write `strategic` instead of `merge`" };
            return Diagnostic::error(format!(
                "this patch leaves the container `{name}` of {} without an image",
                object.id
            ))
            .hint(format!("`merge` replaces the whole list; to change one container, {fix}"))
            .into();
        }
    }
    Ok(())
}
