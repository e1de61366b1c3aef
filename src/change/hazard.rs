//! Changes that a controller cannot carry out safely.

use serde::Serialize;
use serde_json::json;

use crate::base::digest::Digest;
use crate::base::fields::Difference;
use crate::base::json::{is_truthy, text};
use crate::kubernetes::Object;
use crate::kubernetes::apis::RBAC;
use crate::language::HazardName;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum HazardKind {
    RemovedCluster,
    Destination,
    TargetSwitch,
    ChartsSwitch,
    Removal,
    ExclusiveSwitch,
    Move,
    Reinstall,
    Immutable,
    Crd,
    Downgrade,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Hazard {
    pub accepted: bool,
    pub kind: HazardKind,
    /// Ends in a hash of the transition, so that accepting one does not accept the next.
    pub name: HazardName,
    /// What would happen.
    pub summary: String,
    pub details: Vec<String>,
    /// The safe way.
    pub steps: Vec<String>,
}

impl Hazard {
    pub(super) fn new(kind: HazardKind, subject: &str, transition: &impl Serialize, summary: String) -> Self {
        let subject = subject.replace(|c: char| !c.is_ascii_alphanumeric() && !"./".contains(c), "-");
        let name = format!("{}/{subject}@{}", text(&json!(kind)), Digest::of_data(transition).prefix(8));
        Self { accepted: false, kind, name: HazardName::new(name), summary, details: Vec::new(), steps: Vec::new() }
    }

    pub(super) fn step(mut self, step: impl Into<String>) -> Self {
        self.steps.push(step.into());
        self
    }

    pub(super) fn details(mut self, details: impl IntoIterator<Item = String>) -> Self {
        const MOST: usize = 12;
        self.details = details.into_iter().collect();
        if self.details.len() > MOST + 1 {
            let more = self.details.split_off(MOST).len();
            self.details.push(format!("and {more} more"));
        }
        self
    }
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
fn is_default(change: &Difference) -> bool {
    const DEFAULTS: [(&str, &str); 7] = [
        ("type", "Opaque"),
        ("podManagementPolicy", "OrderedReady"),
        ("volumeMode", "Filesystem"),
        ("reclaimPolicy", "Delete"),
        ("volumeBindingMode", "Immediate"),
        ("preemptionPolicy", "PreemptLowerPriority"),
        ("apiGroup", RBAC),
    ];
    let field = change.path.names().next_back().unwrap_or_default();
    let is_assumed =
        |value: &serde_json::Value| value.is_null() || value == "" || DEFAULTS.contains(&(field, text(value)));
    change.before.iter().chain(&change.after).all(is_assumed)
}

/// The size that a quantity such as `10Gi` stands for.
fn bytes(quantity: Option<&serde_json::Value>) -> Option<f64> {
    let Some(text) = quantity?.as_str() else { return quantity?.as_f64() };
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(text.len()));
    let power = unit.chars().next().map_or(Some(0), |prefix| " KMGTPE".find(prefix.to_ascii_uppercase()))?;
    Some(number.parse::<f64>().ok()? * if unit.ends_with('i') { 1024_f64 } else { 1000.0 }.powi(power as i32))
}

pub(super) fn immutable(before: &Object, changes: &[Difference]) -> Option<Hazard> {
    let is_fixed = |change: &&Difference| match before.id.kind.as_str() {
        "Pod" if change.path.names().next_back() == Some("image") => false,
        "PersistentVolumeClaim" if change.path.is_under("spec.resources.requests.storage") => {
            bytes(change.after.as_ref()) < bytes(change.before.as_ref())
        }
        _ => immutable_fields(before).iter().any(|field| change.path.is_under(field)) && !is_default(change),
    };
    let fixed: Vec<_> = changes.iter().filter(is_fixed).collect();
    fixed.first()?;
    let transition: Vec<_> =
        fixed.iter().map(|change| (change.path.to_string(), &change.before, &change.after)).collect();
    let summary =
        format!("{} changes a field that cannot be updated, so its stage would fail on every sync", before.id);
    let hazard = Hazard::new(HazardKind::Immutable, &before.id.selector(), &transition, summary)
        .details(fixed.iter().map(|change| change.path.to_string()))
        .step("keep the old value, with `patches` if it is the chart's; or give the object a new name")
        .step("or accept this, and delete the object by hand once the commit has synced, so that it is created anew");
    Some(hazard)
}
