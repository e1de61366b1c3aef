//! An update that the API server refuses, so that its stage fails on every sync.

use serde_json::Value;

use super::hazard::{Hazard, HazardKind};
use crate::base::fields::Difference;
use crate::base::json::{is_truthy, text};
use crate::change::objects::Edited;
use crate::kubernetes::Object;
use crate::kubernetes::apis::RBAC;

pub fn immutable_field(Edited { before, differences, .. }: &Edited) -> Option<Hazard> {
    let refused: Vec<_> = differences.iter().filter(|difference| is_refused(before, difference)).collect();
    if refused.is_empty() {
        return None;
    }
    let transition: Vec<_> = refused.iter().map(|each| (each.path.to_string(), &each.before, &each.after)).collect();
    let summary =
        format!("{} changes a field that cannot be updated, so its stage would fail on every sync", before.id);
    let hazard = Hazard::new(HazardKind::Immutable, &before.id.selector(), &transition, summary)
        .objects([&before.id])
        .details(refused.iter().map(|each| &each.path))
        .step("keep the old value, with `patches` if it is the chart's; or give the object a new name")
        .step("or accept this, and delete the object by hand once the commit has synced, so that it is created anew");
    Some(hazard)
}

fn is_refused(object: &Object, difference: &Difference) -> bool {
    let path = &difference.path;
    if object.id.is("Pod") && path.last_name() == "image" {
        return false;
    }
    if object.id.is("PersistentVolumeClaim") && path.is_under("spec.resources.requests.storage") {
        return difference.after.as_ref().and_then(bytes_in) < difference.before.as_ref().and_then(bytes_in);
    }
    immutable_fields(object).iter().any(|field| path.is_under(field)) && !only_spells_out_default(difference)
}

/// The fields of a built-in kind that an update cannot change.
fn immutable_fields(object: &Object) -> &'static [&'static str] {
    match object.id.kind.as_str() {
        "apps/Deployment" | "apps/DaemonSet" | "apps/ReplicaSet" => &["spec.selector"],
        "apps/StatefulSet" => {
            &["spec.selector", "spec.serviceName", "spec.volumeClaimTemplates", "spec.podManagementPolicy"]
        }
        "rbac.authorization.k8s.io/RoleBinding" | "rbac.authorization.k8s.io/ClusterRoleBinding" => &["roleRef"],
        "Service" => &["spec.clusterIP", "spec.clusterIPs", "spec.loadBalancerClass"],
        "Secret" if is_truthy(object.field("immutable")) => &["type", "data", "stringData", "immutable"],
        "Secret" => &["type"],
        "ConfigMap" if is_truthy(object.field("immutable")) => &["data", "binaryData", "immutable"],
        "PersistentVolumeClaim" => {
            &["spec.accessModes", "spec.storageClassName", "spec.volumeMode", "spec.selector", "spec.dataSource"]
        }
        "PersistentVolume" => {
            &["spec.csi", "spec.nfs", "spec.hostPath", "spec.local", "spec.nodeAffinity", "spec.volumeMode"]
        }
        "ResourceQuota" => &["spec.scopes", "spec.scopeSelector"],
        "Pod" => &["spec"],
        "storage.k8s.io/StorageClass" => &["provisioner", "parameters", "reclaimPolicy", "volumeBindingMode"],
        "storage.k8s.io/CSIDriver" => &["spec.attachRequired", "spec.volumeLifecycleModes"],
        "scheduling.k8s.io/PriorityClass" => &["value", "preemptionPolicy"],
        "node.k8s.io/RuntimeClass" => &["handler"],
        "networking.k8s.io/IngressClass" => &["spec.controller"],
        "resource.k8s.io/ResourceClaimTemplate" | "resource.k8s.io/ResourceClaim" => &["spec"],
        _ => &[],
    }
}

/// Whether a change only spells out, or stops spelling out, what the API server assumes.
fn only_spells_out_default(difference: &Difference) -> bool {
    const DEFAULTS: [(&str, &str); 7] = [
        ("type", "Opaque"),
        ("podManagementPolicy", "OrderedReady"),
        ("volumeMode", "Filesystem"),
        ("reclaimPolicy", "Delete"),
        ("volumeBindingMode", "Immediate"),
        ("preemptionPolicy", "PreemptLowerPriority"),
        ("apiGroup", RBAC),
    ];
    let field = difference.path.last_name();
    let is_assumed = |value: &Value| value.is_null() || value == "" || DEFAULTS.contains(&(field, text(value)));
    difference.before.iter().chain(&difference.after).all(is_assumed)
}

/// The size that a quantity such as `10Gi` stands for.
fn bytes_in(quantity: &Value) -> Option<f64> {
    let Some(written) = quantity.as_str() else { return quantity.as_f64() };
    let (number, unit) = written.split_at(written.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(written.len()));
    let power = match unit.chars().next() {
        Some(prefix) => 1 + "KMGTPE".find(prefix.to_ascii_uppercase())?,
        None => 0,
    };
    let base: f64 = if unit.ends_with('i') { 1024.0 } else { 1000.0 };
    Some(number.parse::<f64>().ok()? * base.powi(power as i32))
}
