//! Kubernetes' own APIs: their scope, and the versions that serve them.

use std::ops::Range;
use std::sync::LazyLock;

use super::group_of;
use crate::language::{GroupKind, KubernetesVersion, Scope};

/// Kinds whose deletion takes users' data with it.
pub const HOLD_DATA: [&str; 2] = ["Namespace", "PersistentVolumeClaim"];

pub struct BuiltIn {
    pub api_version: &'static str,
    pub kind: GroupKind,
    pub scope: Scope,
    /// The minor versions that serve it by default.
    pub minors: Range<u64>,
}

pub static BUILT_INS: LazyLock<Vec<BuiltIn>> = LazyLock::new(|| {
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

/// Every version of a kind that Kubernetes has served by default.
pub fn versions_of(kind: &GroupKind) -> impl Iterator<Item = &'static BuiltIn> {
    BUILT_INS.iter().filter(move |api| api.kind == *kind)
}

pub fn scope_of(kind: &GroupKind) -> Option<Scope> {
    versions_of(kind).next().map(|api| api.scope)
}

/// Whether a kind needs a CRD or an extension server.
pub fn is_custom(kind: &GroupKind) -> bool {
    scope_of(kind).is_none()
}

pub fn served_by(version: &KubernetesVersion) -> impl Iterator<Item = &'static BuiltIn> {
    let minor = version.minor();
    BUILT_INS.iter().filter(move |api| api.minors.contains(&minor))
}
