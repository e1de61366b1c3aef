//! Field ownership in a live object, according to its `managedFields`.

use serde_json::Value;

use crate::base::json::{entries, items};

/// Returns the `managedFields` entries for the object itself, without subresources such as status and scale.
pub fn managers(live: &Value) -> impl Iterator<Item = &Value> {
    items(&live["metadata"]["managedFields"]).iter().filter(|entry| entry["subresource"].is_null())
}

/// Whether a key in `fieldsV1`, such as `k:{"name":"main"}` or `v:"a"`, identifies the list item.
pub fn names_item(name: &str, item: &Value) -> bool {
    let Some((form, key)) = name.split_once(':') else { return false };
    let Ok(key) = serde_json::from_str::<Value>(key) else { return false };
    // The API server may have defaulted part of the key, such as a port's protocol.
    let has_key = || entries(&key).all(|(field, value)| item[field].is_null() || item[field] == *value);
    (form == "k" && has_key()) || (form == "v" && key == *item)
}

/// Returns `live` without the fields that `wanted` lacks and that only the managers selected by `is_chosen` own.
pub fn without_fields_of(live: &Value, wanted: &Value, is_chosen: &dyn Fn(&Value) -> bool) -> Value {
    let (chosen, others): (Vec<_>, Vec<_>) =
        items(&live["metadata"]["managedFields"]).iter().partition(|entry| is_chosen(entry));
    let [chosen, others] = [chosen, others].map(|all| Vec::from_iter(all.into_iter().map(|entry| &entry["fieldsV1"])));
    pruned(live, wanted, &chosen, &others).unwrap_or_default()
}

/// `chosen` and `others` are the managers' `fieldsV1` sets for this value. Returns `None` if nothing is left.
fn pruned(live: &Value, wanted: &Value, chosen: &[&Value], others: &[&Value]) -> Option<Value> {
    if chosen.is_empty() {
        return Some(live.clone());
    }
    let is_owned_whole = |set: &&Value| entries(set).next().is_none() || set.get(".").is_some();
    if wanted.is_null() && others.is_empty() && chosen.iter().any(is_owned_whole) {
        return None;
    }
    let below = |inner: &Value, wanted: &Value, is_named: &dyn Fn(&str) -> bool| {
        pruned(inner, wanted, &subsets(chosen, is_named), &subsets(others, is_named))
    };
    Some(match live {
        // An atomic mapping, such as a selector, is owned and replaced as a whole.
        Value::Object(_)
            if chosen.iter().all(|set| entries(set).next().is_none()) && wanted.is_object() && others.is_empty() =>
        {
            wanted.clone()
        }
        Value::Object(fields) => {
            let field = |(key, inner): (&String, &Value)| {
                Some((key.clone(), below(inner, &wanted[key], &|name| name.strip_prefix("f:") == Some(key))?))
            };
            fields.iter().filter_map(field).collect()
        }
        Value::Array(all) => {
            let item = |inner: &Value| {
                let mut names = chosen.iter().flat_map(|set| entries(set)).map(|(name, _)| name);
                let name = names.find(|name| names_item(name, inner));
                let counterpart = items(wanted).iter().find(|each| name.is_some_and(|name| names_item(name, each)));
                below(inner, counterpart.unwrap_or(&Value::Null), &|name| names_item(name, inner))
            };
            all.iter().filter_map(item).collect()
        }
        scalar => scalar.clone(),
    })
}

/// Returns the children of `fieldsV1` sets whose names `is_named` accepts.
fn subsets<'a>(sets: &[&'a Value], is_named: &dyn Fn(&str) -> bool) -> Vec<&'a Value> {
    sets.iter().flat_map(|set| entries(set)).filter(|(name, _)| is_named(name)).map(|(_, set)| set).collect()
}

#[cfg(test)]
mod tests {

    use serde_json::json;

    use super::*;

    #[test]
    fn a_field_is_removed_unless_it_is_wanted_or_another_manager_owns_it() {
        let item = json!({".": {}, "f:name": {}, "f:a": {}});
        let ours = json!({"f:spec": {"f:gone": {}, "f:shared": {}, "f:selector": {}, "f:all": {r#"k:{"name":"x"}"#: item, r#"k:{"name":"y"}"#: item}}});
        let metadata = json!({"managedFields": [{"manager": "ours", "fieldsV1": ours}, {"fieldsV1": {"f:spec": {"f:shared": {}}}}]});
        let all = json!([{"name": "x", "a": 1}, {"name": "y", "a": 1}, {"name": "z"}]);
        let live = json!({"metadata": metadata, "spec": {"gone": 1, "shared": 1, "unowned": 1, "selector": {"a": 1, "b": 1}, "all": all}});
        let wanted = json!({"spec": {"selector": {"a": 1}, "all": [{"name": "x"}]}});
        let left = without_fields_of(&live, &wanted, &|entry| entry["manager"] == "ours");
        assert_eq!(
            left["spec"],
            json!({"shared": 1, "unowned": 1, "selector": {"a": 1}, "all": [{"name": "x"}, {"name": "z"}]})
        );
    }
}
