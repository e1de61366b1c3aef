//! The API server's most common validation rules for built-in kinds, beyond field types.
//! `tests/cluster/built_in.rs` compares each rule with a real API server.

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

/// Whether a workload lacks its selector or template. Such a manifest can only set fields of an existing workload.
pub fn is_partial_workload(object: &Value) -> bool {
    let is_workload = object["apiVersion"] == "apps/v1" && object["kind"] != "ControllerRevision";
    is_workload && (object["spec"]["selector"].is_null() || object["spec"]["template"].is_null())
}

/// Validates a mapping of the named OpenAPI type. Its fields must already have passed the type check.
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
