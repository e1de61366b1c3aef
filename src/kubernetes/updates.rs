//! Detects updates to built-in kinds that the API server rejects, following Kubernetes' validation code.
//! `tests/cluster/updates.rs` compares these rules with a real API server.

use serde_json::{Value, json};

use super::apis::{RBAC, is_custom};
use super::object::Object;
use super::quantity::{amount_of, exceeds};
use crate::base::fields::{Difference, FieldPath};
use crate::base::json::{entries, is_truthy, items};

/// How an object is applied, and to which minor version of Kubernetes.
#[derive(Clone, Copy)]
pub struct Applying {
    pub is_server_side: bool,
    pub minor: u64,
    /// False for a PVC whose StorageClass is known to forbid volume expansion.
    pub class_can_grow: bool,
}

pub fn is_refused(before: &Object, after: &Object, difference: &Difference, applying: Applying) -> bool {
    let path = &difference.path;
    let is_immutable = immutable_fields(before, applying.minor).iter().any(|field| path.is_under(field));
    let is_excepted = mutable_fields(before).iter().any(|field| path.is_under(field));
    special_case(before, after, difference, applying)
        .unwrap_or(is_immutable && !is_excepted && !is_equivalent(difference))
}

/// Whether an object has an immutable field, or may have one by a rule of its CRD.
pub fn may_refuse_updates(object: &Object) -> bool {
    is_custom(&object.id.kind) || !immutable_fields(object, 0).is_empty()
}

fn immutable_fields(object: &Object, minor: u64) -> &'static [&'static str] {
    const OF_STATEFUL_SET: &[&str] = &[
        "spec.revisionHistoryLimit",
        "spec.selector",
        "spec.serviceName",
        "spec.volumeClaimTemplates",
        "spec.podManagementPolicy",
    ];
    let is_marked_immutable = || is_truthy(object.field("immutable"));
    match object.id.kind.as_str() {
        "ConfigMap" if is_marked_immutable() => &["data", "binaryData", "immutable"],
        "Secret" if is_marked_immutable() => &["type", "data", "stringData", "immutable"],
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

/// Returns the mutable fields that are nested under [`immutable_fields`].
fn mutable_fields(object: &Object) -> &'static [&'static str] {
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

/// Whether a change is rejected, for fields that allow only some changes. Returns `None` for all other fields.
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
        // The API server stores empty `parameters` as nil, and then sees `{}` as a change.
        "storage.k8s.io/StorageClass"
            if difference.after == Some(json!({})) && difference.path.last_name() == "parameters" =>
        {
            true
        }
        "Service" => return service_case(old, new, &difference.path),
        "apps/Deployment" if is_under("spec.strategy") => {
            // No field manager owns a defaulted `rollingUpdate`, so server-side apply does not remove it.
            let was_explicit = is_truthy(&old["strategy"]["rollingUpdate"]);
            let is_switch = new["strategy"]["type"] == "Recreate" && old["strategy"]["type"] != "Recreate";
            applying.is_server_side && is_switch && !was_explicit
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
    let has_no_cluster_ip = old["type"] == "ExternalName" || new["type"] == "ExternalName";
    match field {
        "type" if old["clusterIP"] == "None" => Some(new["type"] == "NodePort" || new["type"] == "LoadBalancer"),
        "loadBalancerClass" if !both_are("LoadBalancer") => Some(false),
        "healthCheckNodePort" if !both_are("LoadBalancer") || old["externalTrafficPolicy"] != "Local" => Some(false),
        // The API server accepts this update but keeps `None`, so the Service would stay headless.
        "clusterIP" if old[field] == "None" && !has_no_cluster_ip => Some(new["clusterIPs"][0] != "None"),
        "clusterIPs" if old[field][0] == "None" && new["clusterIP"] != "None" && !has_no_cluster_ip => {
            Some(new[field][0] != "None")
        }
        // The API server keeps the values that it allocated.
        "clusterIP" | "clusterIPs" | "ipFamilies" | "healthCheckNodePort"
            if has_no_cluster_ip || !is_truthy(&new[field]) =>
        {
            Some(false)
        }
        "clusterIPs" | "ipFamilies" => Some(!old[field][0].is_null() && old[field][0] != new[field][0]),
        _ => None,
    }
}

/// Whether a change only adds or removes a default value, or writes the same quantity differently.
fn is_equivalent(difference: &Difference) -> bool {
    let field = difference.path.last_name();
    let [before, after] = [&difference.before, &difference.after].map(|value| value.as_ref().unwrap_or(&Value::Null));
    let is_same_size = field == "storage" && amount_of(before).is_some() && amount_of(before) == amount_of(after);
    // A PVC template is stored without these fields.
    let is_dropped =
        difference.path.is_under("spec.volumeClaimTemplates") && ["apiVersion", "kind", "status"].contains(&field);
    let is_entry = difference.path.names().nth_back(1).is_some_and(|parent| MAPPINGS.contains(&parent));
    is_same_size || is_dropped || (!is_entry && is_default(field, before) && is_default(field, after))
}

/// Fields with arbitrary keys. An entry in these counts even if its value is empty.
const MAPPINGS: [&str; 7] = ["labels", "matchLabels", "annotations", "parameters", "data", "binaryData", "stringData"];

fn is_default(field: &str, value: &Value) -> bool {
    if MAPPINGS.contains(&field) {
        return !is_truthy(value);
    }
    // An empty string means no StorageClass, while a missing field means the cluster's default class.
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
    is_empty || *value == default || (value.is_object() && entries(value).all(|(key, inner)| is_default(key, inner)))
}
