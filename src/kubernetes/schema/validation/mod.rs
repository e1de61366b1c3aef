//! The commonest rules that the API server has for its own kinds beyond their fields' types.
//! `tests/cluster/built_in.rs` holds each against a real one.

mod access;
mod found;
mod objects;
mod pods;
mod tables;
mod workloads;

use serde_json::Value;

use super::violation::Violation;
use found::Found;
pub use objects::of_object;

/// Whether it lacks so much that it can only be meant to set some fields of a workload that exists.
pub fn is_partial_workload(object: &Value) -> bool {
    let is_workload = object["apiVersion"] == "apps/v1" && object["kind"] != "ControllerRevision";
    is_workload && (object["spec"]["selector"].is_null() || object["spec"]["template"].is_null())
}

/// For a mapping of the named type, whose fields have the right types.
pub fn of_part(type_name: &str, value: &Value) -> Vec<Violation> {
    let mut found = Found::default();
    match type_name {
        "ObjectMeta" => found.labels(value, "labels"),
        "LabelSelector" => found.labels(value, "matchLabels"),
        _ => {}
    }
    tables::check(type_name, value, &mut found);
    pods::check(type_name, value, &mut found);
    workloads::check(type_name, value, &mut found);
    access::check(type_name, value, &mut found);
    found.0
}
