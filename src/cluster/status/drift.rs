//! Finds drift under Flux, which does not report drift and corrects it only at the next interval.
//!
//! Whoever edits a field takes it over in `managedFields`. Flux still owns what the API server or a webhook mutates.

use serde_json::Value;

use super::blocker::{Blocker, State};
use super::committed::Committed;
use super::management::ManagementCluster;
use crate::base::diagnostic::Result;
use crate::base::json::{entries, is_truthy, items, text};
use crate::base::words::cluster_list;
use crate::compile::emit::flux::common::{FIELD_MANAGER, takes_over};
use crate::compile::emit::stored::stored_objects;
use crate::host::kubernetes::ApiClient;
use crate::kubernetes::ObjectId;
use crate::kubernetes::ownership::{managers, names_item, without_fields_of};
use crate::kubernetes::status::{label, name_of};
use crate::store::STAGE_LABEL;

/// Returns a blocker for each drifted object. Skips Secrets, so that `status` needs no permission to read them.
pub fn blockers(
    cluster: &ApiClient,
    management: &ManagementCluster,
    output: &Committed,
    child: &Value,
) -> Result<Vec<Blocker>> {
    let mut found = Vec::new();
    let inventory = &output.inventory;
    let Some(stage) = inventory.stage(label(child, STAGE_LABEL)).filter(|stage| stage.values.is_none()) else {
        return Ok(found);
    };
    for file in stored_objects(&output.place, inventory, stage)?.values().filter(|file| !file.is_encrypted) {
        let Some((object, policy)) = file.parse() else { continue };
        if object.id.is("Secret") || object.is_job_or_pod() || policy.is_create_only {
            continue;
        }
        let reason = match cluster.get(&object.api_version, &object.id)? {
            None => "it was deleted".to_owned(),
            Some(live) => {
                let changed = changed_fields(&object.to_value(), &live, &ignored_paths(child, &object.id));
                if changed.is_empty() {
                    continue;
                }
                format!("changed on the cluster: {}", cluster_list(&changed))
            }
        };
        let hint = format!(
            "flux{} reconcile kustomization {} -n {}",
            management.api.flags(),
            name_of(child),
            inventory.controller
        );
        found.push(Blocker::new(State::Drift, &object.id, reason).hint(hint));
    }
    Ok(found)
}

/// Returns the JSON pointers of the fields that a live Kustomization ignores in an object.
fn ignored_paths<'a>(kustomization: &'a Value, id: &ObjectId) -> Vec<&'a str> {
    let namespace = id.namespace.as_deref().unwrap_or_default();
    let parts = [("group", id.kind.group()), ("kind", id.kind.kind()), ("namespace", namespace), ("name", &id.name)];
    // Each field of a target is escaped as a regular expression.
    let selects = |rule: &&Value| {
        parts.iter().all(|(field, own)| ["", own].contains(&text(&rule["target"][field]).replace('\\', "").as_str()))
    };
    let rules = items(&kustomization["spec"]["ignore"]).iter().filter(selects);
    rules.flat_map(|rule| items(&rule["paths"])).map(text).collect()
}

/// Returns the JSON pointers of the fields that have drifted.
fn changed_fields(wanted: &Value, live: &Value, ignored: &[&str]) -> Vec<String> {
    let ours = managers(live).find(|entry| entry["manager"] == FIELD_MANAGER).unwrap_or(&Value::Null);
    let mut changed = Vec::new();
    compare(wanted, live, &ours["fieldsV1"], "", &mut changed);
    if managers(live).any(takes_over) {
        let added = json_patch::diff(live, &without_fields_of(live, wanted, &takes_over));
        changed.extend(added.iter().map(|operation| operation.path().to_string()));
    }
    let is_under = |path: &str, pointer: &str| path == pointer || path.starts_with(&format!("{pointer}/"));
    changed.retain(|path| !ignored.iter().chain(&["/status"]).any(|pointer| is_under(path, pointer)));
    changed
}

/// `owned` is the part of Flux's `fieldsV1` for this value. An empty mapping means that Flux owns the whole value.
fn compare(wanted: &Value, live: &Value, owned: &Value, path: &str, changed: &mut Vec<String>) {
    let is_owned_whole = owned.as_object().is_some_and(|inner| inner.is_empty());
    // The API server drops empty fields, and other controllers may fill them in.
    let is_left_open = !is_truthy(wanted) && (live.is_null() || !(wanted.is_boolean() || wanted.is_number()));
    if wanted == live || is_left_open || (is_owned_whole && !live.is_null()) {
        return;
    }
    match (wanted, live) {
        (Value::Object(fields), Value::Object(_)) => {
            for (key, field) in fields {
                let inner = format!("{path}/{}", key.replace('~', "~0").replace('/', "~1"));
                compare(field, &live[key], &owned[format!("f:{key}")], &inner, changed);
            }
        }
        (Value::Array(all), Value::Array(_)) => {
            for (index, item) in all.iter().enumerate() {
                let (live_item, owned_item) = counterparts(item, live, owned).unwrap_or((&live[index], &Value::Null));
                compare(item, live_item, owned_item, &format!("{path}/{index}"), changed);
            }
        }
        _ => changed.push(path.to_owned()),
    }
}

/// Returns the live list item that matches `item`, and the fields of it that Flux owns.
fn counterparts<'a>(item: &Value, live: &'a Value, owned: &'a Value) -> Option<(&'a Value, &'a Value)> {
    if let Some(same) = items(live).iter().find(|each| *each == item) {
        return Some((same, &Value::Null));
    }
    let (name, owned_item) = entries(owned).find(|(name, _)| names_item(name, item))?;
    Some((items(live).iter().find(|each| names_item(name, each))?, owned_item))
}

#[cfg(test)]
mod tests {

    use serde_json::json;

    use super::*;

    fn changed(wanted: Value, mut live: Value, owned: Value, ignored: &[&str]) -> Vec<String> {
        live["metadata"] = json!({"managedFields": [{"manager": FIELD_MANAGER, "fieldsV1": owned}]});
        changed_fields(&wanted, &live, ignored)
    }

    #[test]
    fn a_field_has_drifted_if_it_differs_and_is_no_longer_ours() {
        let (wanted, live) = (json!({"spec": {"cpu": 0.5, "a": 1}}), json!({"spec": {"cpu": "500m", "a": 1, "b": 2}}));
        assert_eq!(changed(wanted.clone(), live.clone(), json!({"f:spec": {"f:cpu": {}}}), &[]), [""; 0]);
        assert_eq!(changed(wanted.clone(), live.clone(), json!({"f:spec": {"f:a": {}}}), &[]), ["/spec/cpu"]);
        assert_eq!(changed(wanted, live, json!({"f:spec": {"f:a": {}}}), &["/spec/cpu"]), [""; 0]);
    }

    #[test]
    fn what_kubectl_has_added_is_drift() {
        let entry = |manager: &str, field: &str| json!({"manager": manager, "fieldsV1": {"f:spec": {field: {}}}});
        let entries = [entry(FIELD_MANAGER, "f:a"), entry("kubectl-set", "f:b"), entry("operator", "f:c")];
        let live = json!({"metadata": {"managedFields": entries}, "spec": {"a": 1, "b": 1, "c": 1}});
        assert_eq!(changed_fields(&json!({"spec": {"a": 1}}), &live, &[]), ["/spec/b"]);
    }

    #[test]
    fn items_are_paired_by_their_keys() {
        let wanted = json!({"all": [{"name": "main", "image": "a", "flag": false}]});
        let live = json!({"all": [{"name": "injected", "image": "x"}, {"name": "main", "image": "b"}]});
        let owned = |fields| json!({"f:all": {r#"k:{"name":"main"}"#: fields}});
        assert_eq!(changed(wanted.clone(), live.clone(), owned(json!({"f:image": {}})), &[]), [""; 0]);
        assert_eq!(changed(wanted, live, owned(json!({"f:name": {}})), &[]), ["/all/0/image"]);
    }
}
