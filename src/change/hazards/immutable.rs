//! An update that the API server refuses, so that its stage fails on every sync.

use serde_json::Value;

use super::hazard::{Hazard, HazardKind};
use crate::base::fields::Difference;
use crate::base::json::{is_truthy, text};
use crate::change::objects::Edited;
use crate::inventory::TASK_NAME;
use crate::kubernetes::Object;
use crate::kubernetes::apis::RBAC;

pub fn immutable_field(Edited { before, differences, .. }: &Edited) -> Option<Hazard> {
    let refused: Vec<_> = differences.iter().filter(|difference| is_refused(before, difference)).collect();
    // A Job is replaced, or left as it is.
    if refused.is_empty() || before.annotation(TASK_NAME).is_some() {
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

#[cfg(test)]
mod tests {

    use crate::testing::objects::{deployment, manifest};
    use crate::testing::sandbox::{Sandbox, hazards_of_replacing};

    /// The fields that are refused when the value at a dotted path changes.
    fn refused(api: &str, other_fields: &str, path: &str, [from, to]: [&str; 2]) -> Vec<String> {
        let (api_version, kind) = api.rsplit_once('/').unwrap();
        let project = |value: &str| {
            let nested = path.rsplit('.').fold(value.to_owned(), |inner, key| format!("{{{key}: {inner} }}"));
            let field = nested[1..nested.len() - 1].to_owned();
            Sandbox::of(&manifest(api_version, kind, "it", "", &format!("{field}\n{other_fields}")))
                .set("w", "allowSecrets: [it]")
        };
        project(from).hazards(|_| project(to)).into_iter().flat_map(|hazard| hazard.details).collect()
    }

    #[test]
    fn each_kinds_fixed_fields_and_no_others() {
        let cases = [
            ("apps/v1/Deployment", "spec.selector"),
            ("apps/v1/DaemonSet", "spec.selector"),
            ("apps/v1/ReplicaSet", "spec.selector"),
            (
                "apps/v1/StatefulSet",
                "spec.selector spec.serviceName spec.volumeClaimTemplates spec.podManagementPolicy",
            ),
            ("rbac.authorization.k8s.io/v1/RoleBinding", "roleRef.name"),
            ("rbac.authorization.k8s.io/v1/ClusterRoleBinding", "roleRef.name"),
            ("v1/Service", "spec.clusterIP spec.clusterIPs spec.loadBalancerClass"),
            ("v1/Secret", "type"),
            (
                "v1/PersistentVolumeClaim",
                "spec.accessModes spec.storageClassName spec.volumeMode spec.selector spec.dataSource",
            ),
            ("v1/PersistentVolume", "spec.csi spec.nfs spec.hostPath spec.local spec.nodeAffinity spec.volumeMode"),
            ("v1/ResourceQuota", "spec.scopes spec.scopeSelector"),
            ("v1/Pod", "spec.hostname"),
            ("storage.k8s.io/v1/StorageClass", "provisioner parameters reclaimPolicy volumeBindingMode"),
            ("storage.k8s.io/v1/CSIDriver", "spec.attachRequired spec.volumeLifecycleModes"),
            ("scheduling.k8s.io/v1/PriorityClass", "value preemptionPolicy"),
            ("node.k8s.io/v1/RuntimeClass", "handler"),
            ("networking.k8s.io/v1/IngressClass", "spec.controller"),
            ("resource.k8s.io/v1/ResourceClaim", "spec.devices"),
            ("resource.k8s.io/v1/ResourceClaimTemplate", "spec.spec"),
        ];
        for (api, paths) in cases {
            for path in paths.split(' ') {
                assert_eq!(refused(api, "", path, ["a", "b"]), [path], "{api}");
            }
            assert_eq!(refused(api, "", "other", ["a", "b"]), [""; 0], "{api}");
        }
    }

    #[test]
    fn the_name_covers_the_old_and_the_new_value() {
        let hazards = hazards_of_replacing(&deployment("app", ""), "app: app", "app: other");
        assert_eq!(hazards[0].name.as_str(), "immutable/Deployment/app@db1dda56");
        assert_ne!(hazards_of_replacing(&deployment("app", ""), "app: app", "app: third")[0].name, hazards[0].name);
    }

    #[test]
    fn data_is_fixed_once_it_is_marked_immutable() {
        for api in ["v1/ConfigMap", "v1/Secret"] {
            assert_eq!(refused(api, "immutable: true", "data.key", ["a", "b"]), ["data.key"]);
            assert_eq!(refused(api, "immutable: false", "data.key", ["a", "b"]), [""; 0]);
            assert_eq!(refused(api, "", "immutable", ["true", "false"]), ["immutable"]);
        }
    }

    #[test]
    fn a_default_may_be_spelt_out_and_a_pods_image_may_change() {
        assert_eq!(refused("v1/Secret", "", "type", ["null", "Opaque"]), [""; 0]);
        assert_eq!(refused("v1/Secret", "", "type", ["Opaque", "kubernetes.io/tls"]), ["type"]);
        assert_eq!(
            refused("v1/Pod", "", "spec.containers", ["[{name: a, image: one}]", "[{name: a, image: two}]"]),
            [""; 0]
        );
    }

    #[test]
    fn a_claim_may_grow_and_not_shrink() {
        let shrinks =
            |sizes| !refused("v1/PersistentVolumeClaim", "", "spec.resources.requests.storage", sizes).is_empty();
        assert_eq!([["1Gi", "1G"], ["1T", "999G"], ["1025", "1Ki"]].map(shrinks), [true; 3]);
        assert_eq!([["1Gi", "2000Mi"], ["1Gi", "1024Mi"], ["999", "1k"]].map(shrinks), [false; 3]);
    }
}
