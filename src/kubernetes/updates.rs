//! The updates to its own kinds that the API server refuses, from Kubernetes' validation.
//! `tests/cluster/updates.rs` holds them against a real one.

use serde_json::{Value, json};

use super::apis::RBAC;
use super::object::Object;
use super::quantity::{amount_of, exceeds};
use crate::base::fields::{Difference, FieldPath};
use crate::base::json::{entries, is_truthy, items};

/// How an object is applied, and to which minor version of Kubernetes.
#[derive(Clone, Copy)]
pub struct Applying {
    pub is_server_side: bool,
    pub minor: u64,
    /// False for a claim whose StorageClass is known to forbid that.
    pub class_can_grow: bool,
}

pub fn is_refused(before: &Object, after: &Object, difference: &Difference, applying: Applying) -> bool {
    let path = &difference.path;
    let is_fixed = fixed_fields(before, applying.minor).iter().any(|field| path.is_under(field));
    let is_excepted = changeable_fields(before).iter().any(|field| path.is_under(field));
    special_case(before, after, difference, applying).unwrap_or(is_fixed && !is_excepted && !means_the_same(difference))
}

fn fixed_fields(object: &Object, minor: u64) -> &'static [&'static str] {
    const OF_STATEFUL_SET: &[&str] = &[
        "spec.revisionHistoryLimit",
        "spec.selector",
        "spec.serviceName",
        "spec.volumeClaimTemplates",
        "spec.podManagementPolicy",
    ];
    let is_sealed = || is_truthy(object.field("immutable"));
    match object.id.kind.as_str() {
        "ConfigMap" if is_sealed() => &["data", "binaryData", "immutable"],
        "Secret" if is_sealed() => &["type", "data", "stringData", "immutable"],
        "Secret" => &["type"],
        "Node" => &["spec.podCIDR", "spec.podCIDRs", "spec.providerID"],
        "Pod" | "PersistentVolume" | "PersistentVolumeClaim" => &["spec"],
        "ResourceQuota" => &["spec.scopes"],
        "Service" => &[
            "spec.clusterIP",
            "spec.clusterIPs",
            "spec.ipFamilies",
            "spec.healthCheckNodePort",
            "spec.loadBalancerClass",
        ],
        "apiextensions.k8s.io/CustomResourceDefinition" => &["spec.names.kind"],
        "apps/ControllerRevision" => &["data"],
        "apps/Deployment" | "apps/DaemonSet" | "apps/ReplicaSet" => &["spec.selector"],
        "apps/StatefulSet" if minor < HISTORY_LIMIT_CHANGES_SINCE => OF_STATEFUL_SET,
        "apps/StatefulSet" => &OF_STATEFUL_SET[1..],
        "certificates.k8s.io/ClusterTrustBundle" => &["spec.signerName"],
        "certificates.k8s.io/PodCertificateRequest" | "storagemigration.k8s.io/StorageVersionMigration" => &["spec"],
        "discovery.k8s.io/EndpointSlice" => &["addressType"],
        "networking.k8s.io/IPAddress" => &["spec.parentRef"],
        "networking.k8s.io/IngressClass" => &["spec.controller"],
        "networking.k8s.io/ServiceCIDR" => &["spec.cidrs"],
        "node.k8s.io/RuntimeClass" => &["handler"],
        "rbac.authorization.k8s.io/RoleBinding" | "rbac.authorization.k8s.io/ClusterRoleBinding" => &["roleRef"],
        "resource.k8s.io/ResourceClaimTemplate" | "resource.k8s.io/ResourceClaim" => &["spec"],
        "resource.k8s.io/ResourceSlice" => &["spec.driver", "spec.nodeName", "spec.pool.name"],
        "scheduling.k8s.io/PriorityClass" => &["value", "preemptionPolicy"],
        "storage.k8s.io/CSIDriver" => &["spec.attachRequired", "spec.volumeLifecycleModes"],
        "storage.k8s.io/CSIStorageCapacity" => &["nodeTopology", "storageClassName"],
        "storage.k8s.io/StorageClass" => &["provisioner", "parameters", "reclaimPolicy", "volumeBindingMode"],
        "storage.k8s.io/VolumeAttachment" => &["spec"],
        "storage.k8s.io/VolumeAttributesClass" => &["driverName", "parameters"],
        _ => &[],
    }
}

const HISTORY_LIMIT_CHANGES_SINCE: u64 = 33;

/// The exceptions under those.
fn changeable_fields(object: &Object) -> &'static [&'static str] {
    match object.id.kind.as_str() {
        "Pod" => &["spec.activeDeadlineSeconds", "spec.schedulingGates"],
        "PersistentVolumeClaim" => &["spec.volumeAttributesClassName"],
        "PersistentVolume" => &[
            "spec.accessModes",
            "spec.capacity",
            "spec.claimRef",
            "spec.mountOptions",
            "spec.persistentVolumeReclaimPolicy",
            "spec.storageClassName",
            "spec.volumeAttributesClassName",
        ],
        _ => &[],
    }
}

/// The answer for a field that can change in some ways only.
fn special_case(before: &Object, after: &Object, difference: &Difference, applying: Applying) -> Option<bool> {
    let [old, new] = [before, after].map(|object| object.field("spec"));
    let is_under = |field: &str| difference.path.is_under(field);
    let is_added =
        |pointer: &str| is_under(&format!("spec{}", pointer.replace('/', "."))) && old.pointer(pointer).is_none();
    let only_grows = |list: &str| items(&old[list]).iter().all(|item| items(&new[list]).contains(item));
    Some(match before.id.kind.as_str() {
        "Pod" if difference.path.last_name() == "image" => false,
        "Pod" if is_under("spec.tolerations") => !only_grows("tolerations"),
        "Node" if difference.before.is_none() => false,
        "PersistentVolumeClaim" if is_under("spec.resources.requests.storage") => {
            let [from, to] = [old, new].map(|spec| amount_of(&spec["resources"]["requests"]["storage"]));
            let can_grow = applying.class_can_grow && old["storageClassName"] != "";
            from.zip(to).is_none_or(|(from, to)| exceeds(from, to) || (exceeds(to, from) && !can_grow))
        }
        "PersistentVolumeClaim" if is_added("/volumeName") => false,
        "PersistentVolume" if is_added("/nodeAffinity") || is_added("/csi/controllerExpandSecretRef") => false,
        "ResourceQuota" if is_under("spec.scopes") => {
            !only_grows("scopes") || items(&old["scopes"]).len() != items(&new["scopes"]).len()
        }
        "networking.k8s.io/ServiceCIDR" if only_grows("cidrs") && old["cidrs"][0] == new["cidrs"][0] => false,
        // The server tells an empty mapping here from the none that it stores.
        "storage.k8s.io/StorageClass"
            if difference.after == Some(json!({})) && difference.path.last_name() == "parameters" =>
        {
            true
        }
        "Service" => return service_case(old, new, &difference.path),
        "apps/Deployment" if is_under("spec.strategy") => {
            // What the server once filled in belongs to no manager, so no apply on the server takes it out.
            let was_spelt_out = is_truthy(&old["strategy"]["rollingUpdate"]);
            let is_switch = new["strategy"]["type"] == "Recreate" && old["strategy"]["type"] != "Recreate";
            applying.is_server_side && is_switch && !was_spelt_out
        }
        "apps/StatefulSet" if is_under("spec.updateStrategy") => {
            new["updateStrategy"]["type"] == "OnDelete" && entries(&old["updateStrategy"]).next().is_none()
        }
        _ => return None,
    })
}

fn service_case(old: &Value, new: &Value, path: &FieldPath) -> Option<bool> {
    if !path.is_under("spec") {
        return None;
    }
    let field = path.names().nth(1)?;
    let both_are = |service_type: &str| old["type"] == service_type && new["type"] == service_type;
    let has_no_address = old["type"] == "ExternalName" || new["type"] == "ExternalName";
    match field {
        "type" if old["clusterIP"] == "None" => Some(new["type"] == "NodePort" || new["type"] == "LoadBalancer"),
        "loadBalancerClass" if !both_are("LoadBalancer") => Some(false),
        "healthCheckNodePort" if !both_are("LoadBalancer") || old["externalTrafficPolicy"] != "Local" => Some(false),
        // The server keeps what it allocated.
        "clusterIP" | "clusterIPs" | "ipFamilies" | "healthCheckNodePort"
            if has_no_address || !is_truthy(&new[field]) =>
        {
            Some(false)
        }
        "clusterIPs" | "ipFamilies" => Some(!old[field][0].is_null() && old[field][0] != new[field][0]),
        _ => None,
    }
}

/// Whether a change only spells out what the API server assumes, or writes a quantity in another way.
fn means_the_same(difference: &Difference) -> bool {
    let field = difference.path.last_name();
    let [before, after] = [&difference.before, &difference.after].map(|value| value.as_ref().unwrap_or(&Value::Null));
    let is_same_size = field == "storage" && amount_of(before).is_some() && amount_of(before) == amount_of(after);
    // A claim template is kept without the fields that make it a whole object.
    let is_dropped =
        difference.path.is_under("spec.volumeClaimTemplates") && ["apiVersion", "kind", "status"].contains(&field);
    let is_entry = difference.path.names().nth_back(1).is_some_and(|parent| MAPPINGS.contains(&parent));
    is_same_size || is_dropped || (!is_entry && is_assumed(field, before) && is_assumed(field, after))
}

/// Those whose keys are the user's, so that an empty entry is an entry.
const MAPPINGS: [&str; 7] = ["labels", "matchLabels", "annotations", "parameters", "data", "binaryData", "stringData"];

fn is_assumed(field: &str, value: &Value) -> bool {
    if MAPPINGS.contains(&field) {
        return !is_truthy(value);
    }
    // An empty one means no class, and a missing one the cluster's default.
    if field == "storageClassName" {
        return value.is_null();
    }
    let default = match field {
        "type" => json!("Opaque"),
        "podManagementPolicy" => json!("OrderedReady"),
        "revisionHistoryLimit" => json!(10),
        "volumeMode" => json!("Filesystem"),
        "reclaimPolicy" => json!("Delete"),
        "volumeBindingMode" => json!("Immediate"),
        "preemptionPolicy" => json!("PreemptLowerPriority"),
        "apiGroup" => json!(RBAC),
        "attachRequired" => json!(true),
        "volumeLifecycleModes" => json!(["Persistent"]),
        "allocationMode" => json!("ExactCount"),
        "count" => json!(1),
        "value" => json!(0),
        "readOnly" => json!(false),
        _ => Value::Null,
    };
    let is_empty = value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty);
    is_empty || *value == default || (value.is_object() && entries(value).all(|(key, inner)| is_assumed(key, inner)))
}
