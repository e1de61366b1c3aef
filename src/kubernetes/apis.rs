//! The built-in Kubernetes APIs: their scope, and the Kubernetes versions that serve them.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::LazyLock;

use super::names::{GroupKind, Scope, group_of};
use super::version::KubernetesVersion;

pub const CRD: &str = "apiextensions.k8s.io/CustomResourceDefinition";

pub const RBAC: &str = "rbac.authorization.k8s.io";

pub const ADMISSION_API_VERSION: &str = "admissionregistration.k8s.io/v1";

/// The first minor version that serves ValidatingAdmissionPolicy.
pub const ADMISSION_POLICIES_SINCE: u64 = 30;

/// Kinds whose deletion also deletes users' data.
pub const HOLD_DATA: [&str; 2] = ["Namespace", "PersistentVolumeClaim"];

/// One version of a built-in kind.
pub struct BuiltIn {
    pub api_version: &'static str,
    pub kind: GroupKind,
    pub scope: Scope,
    /// The minor versions that serve it by default.
    pub minors: Range<u64>,
}

static BUILT_INS: LazyLock<Vec<BuiltIn>> = LazyLock::new(|| {
    let mut all = Vec::new();
    for line in include_str!("apis.txt").lines().filter(|line| !line.starts_with('#')) {
        let [api_version, first, last, kinds @ ..] = &line.split(' ').collect::<Vec<_>>()[..] else { continue };
        all.extend(kinds.iter().map(|kind| BuiltIn {
            api_version,
            kind: GroupKind::of(group_of(api_version), kind.trim_end_matches('*')),
            scope: if kind.ends_with('*') { Scope::Cluster } else { Scope::Namespaced },
            minors: first.parse().unwrap_or(0)..last.parse().unwrap_or(u64::MAX),
        }));
    }
    all
});

pub fn scope_of(kind: &GroupKind) -> Option<Scope> {
    static SCOPES: LazyLock<BTreeMap<&GroupKind, Scope>> =
        LazyLock::new(|| BUILT_INS.iter().map(|api| (&api.kind, api.scope)).collect());
    SCOPES.get(kind).copied()
}

pub fn is_built_in_group(group: &str) -> bool {
    BUILT_INS.iter().any(|api| api.kind.group() == group)
}

pub fn holds_data(kind: &GroupKind) -> bool {
    HOLD_DATA.contains(&kind.as_str())
}

/// Whether a kind needs a CRD or an extension server.
pub fn is_custom(kind: &GroupKind) -> bool {
    scope_of(kind).is_none()
}

/// Returns the built-in kinds that a Kubernetes version serves by default.
pub fn served_by(version: &KubernetesVersion) -> impl Iterator<Item = &'static BuiltIn> {
    let minor = version.minor();
    BUILT_INS.iter().filter(move |api| api.minors.contains(&minor))
}

/// Whether an operator creates a Secret from each resource of this kind. Guessed from a name that ends in `Secret`.
pub fn generates_secret(kind: &GroupKind) -> bool {
    is_custom(kind) && kind.kind().ends_with("Secret")
}
