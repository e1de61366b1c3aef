//! Recognizes the objects that keep data outside the Kubernetes API.

use serde_json::Value;

use super::object::Object;
use super::quantity::amount_of;
use crate::base::json::{entries, is_truthy, items};

/// Whether an object has or mounts a persistent volume, or is a Job that migrates data.
pub fn keeps_state(object: &Object) -> bool {
    if object.body.crd.is_some() {
        return false;
    }
    let pod = object.pod_spec().unwrap_or(&Value::Null);
    let mounts_a_pvc = items(&pod["volumes"]).iter().any(|volume| volume["persistentVolumeClaim"].is_object());
    let migrates = object.is_job_or_pod() && (object.id.name.contains("migrat") || pod.to_string().contains("migrat"));
    object.id.is("PersistentVolumeClaim") || mounts_a_pvc || migrates || asks_for_volumes(object.field("spec"))
}

/// Whether a spec requests persistent storage, based on the field names that operators commonly use.
pub fn asks_for_volumes(value: &Value) -> bool {
    const TEMPLATES: [&str; 6] = [
        "claimtemplate",
        "claimtemplates",
        "claimspec",
        "pvctemplate",
        "datavolumetemplates",
        "persistentvolumeclaimname",
    ];
    const SECTIONS: [&str; 5] = ["storage", "persistence", "pvc", "volume", "disksize"];
    let asks = |(key, field): (&String, &Value)| {
        let key = key.to_lowercase();
        let ends_in = |endings: &[&str]| endings.iter().any(|ending| key.ends_with(ending));
        let has_size = amount_of(field).is_some() && field.is_string()
            || ["size", "storageClass", "storageClassName"].iter().any(|name| is_truthy(&field[name]));
        // Ephemeral volumes and DRA devices use claim templates too. A key with a dot belongs to a quota.
        let is_transient = key.contains("ephemeral") || key.contains("resourceclaim") || key.contains('.');
        let is_off = field["enabled"] == false || field["create"] == false || field["type"] == "ephemeral";
        !is_transient
            && !is_off
            && ((ends_in(&TEMPLATES) && is_truthy(field))
                || (ends_in(&SECTIONS) && has_size)
                || asks_for_volumes(field))
    };
    value["type"] == "persistent-claim" || entries(value).any(asks) || items(value).iter().any(asks_for_volumes)
}
