//! Strategic merge patches, as `kubectl patch` applies them.

use serde_json::{Map, Value, json};

use super::fields::{Patching, Shape};
use crate::base::json::{entries, items, text};

#[derive(Debug, thiserror::Error)]
pub enum PatchError {
    #[error("a `strategic` patch works only on built-in kinds; use `merge` or `json`")]
    CustomKind,
    #[error("each item of `{list}` needs its `{key}`")]
    NoKey { list: String, key: &'static str },
    #[error("`$patch` must be `replace` or `delete`, not {0}")]
    Directive(Value),
}

type Result<T> = std::result::Result<T, PatchError>;

pub fn patch(object: &mut Value, patch: &Value) -> Result<()> {
    let shape = Shape::of_kind(text(&object["apiVersion"]), text(&object["kind"])).ok_or(PatchError::CustomKind)?;
    *object = merged_mapping(shape, object, patch)?;
    Ok(())
}

fn merged_mapping(shape: Shape, original: &Value, patch: &Value) -> Result<Value> {
    let mut merged = match patch.get("$patch") {
        None => original.as_object().cloned().unwrap_or_default(),
        Some(directive) if directive == "replace" => Map::new(),
        Some(directive) if directive == "delete" => return Ok(json!({})),
        Some(other) => return Err(PatchError::Directive(other.clone())),
    };
    if let Some(kept) = patch["$retainKeys"].as_array() {
        merged.retain(|key, _| kept.iter().any(|each| each == key));
    }
    for (key, value) in entries(patch) {
        if let Some(list) = key.strip_prefix("$deleteFromPrimitiveList/") {
            if let Some(Value::Array(all)) = merged.get_mut(list) {
                all.retain(|item| !items(value).contains(item));
            }
        } else if value.is_null() {
            merged.shift_remove(key);
        } else if !["$patch", "$retainKeys"].contains(&key.as_str()) && !key.starts_with("$setElementOrder/") {
            let order = patch.get(format!("$setElementOrder/{key}")).unwrap_or(value);
            let new = merged_field(shape, key, merged.get(key).unwrap_or(&Value::Null), value, items(order))?;
            merged.insert(key.clone(), new);
        }
    }
    Ok(merged.into())
}

fn merged_field(parent: Shape, key: &str, original: &Value, patch: &Value, order: &[Value]) -> Result<Value> {
    let field = parent.fields().iter().rfind(|field| field.name == key);
    let shape = field.map(|field| field.shape).or(parent.entry()).unwrap_or(Shape::ANY);
    match (patch, field.map_or(Patching::Usual, |field| field.patching)) {
        (Value::Object(_), Patching::Usual) => merged_mapping(shape, original, patch),
        (Value::Array(changes), Patching::MergeValues) => {
            let further = changes.iter().filter(|value| !items(original).contains(value));
            Ok(in_order(items(original).iter().chain(further).cloned().collect(), original, order, |value| value))
        }
        (Value::Array(changes), Patching::MergeBy(by)) => {
            let merged = merged_items(shape.item().unwrap_or(Shape::ANY), key, by, items(original), changes)?;
            Ok(in_order(merged, original, order, |item| &item[by]))
        }
        _ => Ok(patch.clone()),
    }
}

fn merged_items(
    shape: Shape,
    list: &str,
    key: &'static str,
    original: &[Value],
    changes: &[Value],
) -> Result<Vec<Value>> {
    let replaces_list = |change: &Value| change["$patch"] == "replace";
    let mut merged = if changes.iter().any(replaces_list) { Vec::new() } else { original.to_vec() };
    for (index, change) in changes.iter().enumerate().filter(|(_, change)| !replaces_list(change)) {
        let identity = change.get(key).ok_or_else(|| PatchError::NoKey { list: list.to_owned(), key })?;
        if change["$patch"] == "delete" {
            merged.retain(|item| item[key] != *identity);
            continue;
        }
        // One port number can be listed for both TCP and UDP. Such items are paired in order.
        let earlier = changes[..index].iter().filter(|other| other[key] == *identity).count();
        if let Some(item) = merged.iter_mut().filter(|item| item[key] == *identity).take(earlier + 1).last() {
            *item = merged_mapping(shape, item, change)?;
        } else {
            merged.push(merged_mapping(shape, &Value::Null, change)?);
        }
    }
    Ok(merged)
}

/// Sorts the items that the patch names into the patch's order.
/// Any other item goes before the first named item that it preceded in the original list.
fn in_order(merged: Vec<Value>, original: &Value, order: &[Value], identity: impl Fn(&Value) -> &Value) -> Value {
    let position = |list: &[Value], item: &Value| list.iter().position(|each| identity(each) == identity(item));
    let (mut named, others): (Vec<_>, Vec<_>) = merged.into_iter().partition(|item| position(order, item).is_some());
    named.sort_by_key(|item| position(order, item));
    let mut others = others.into_iter().peekable();
    let mut ordered = Vec::new();
    for item in named {
        let was_at = position(items(original), &item);
        while let Some(earlier) = others.next_if(|other| was_at.is_some() && position(items(original), other) < was_at)
        {
            ordered.push(earlier);
        }
        ordered.push(item);
    }
    ordered.into_iter().chain(others).collect()
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn a_port_for_two_protocols_stays_two_ports() {
        let ports =
            json!([{"name": "tcp", "port": 53, "protocol": "TCP"}, {"name": "udp", "port": 53, "protocol": "UDP"}]);
        let service = json!({"apiVersion": "v1", "kind": "Service", "spec": {"ports": ports}});
        let mut patched = service.clone();
        patch(&mut patched, &service).unwrap();
        assert_eq!(patched, service);
    }
}
