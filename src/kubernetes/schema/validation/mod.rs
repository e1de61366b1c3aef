//! The commonest rules that the API server has for its own kinds beyond their fields' types.
//! `tests/cluster/built_in.rs` holds each against a real one.

mod access;
mod found;
mod objects;
mod pods;
mod tables;
mod workloads;

use serde_json::Value;

use super::violation::Violations;
use found::check_labels;
pub use objects::check_object;

/// Whether it lacks so much that it can only be meant to set some fields of a workload that exists.
pub fn is_partial_workload(object: &Value) -> bool {
    let is_workload = object["apiVersion"] == "apps/v1" && object["kind"] != "ControllerRevision";
    is_workload && (object["spec"]["selector"].is_null() || object["spec"]["template"].is_null())
}

/// For a mapping of the named type, whose fields have the right types.
pub fn check_part(type_name: &str, value: &Value, found: &mut Violations) {
    match type_name {
        "ObjectMeta" => check_labels(value, "labels", found),
        "LabelSelector" => check_labels(value, "matchLabels", found),
        _ => {}
    }
    tables::check(type_name, value, found);
    pods::check(type_name, value, found);
    workloads::check(type_name, value, found);
    access::check(type_name, value, found);
}
