//! Contracts: what one version of a chart ships, recorded so that it can be linked without Helm.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::names::ValuePath;
use crate::base::json::{is_default, is_truthy};
use crate::kubernetes::{Crd, GroupKind, Injected, Namespace, VersionRange};

/// Written by `aicr contract`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Contract {
    pub chart: String,
    pub version: String,
    /// The Kubernetes versions that its `Chart.yaml` allows.
    #[serde(default, skip_serializing_if = "is_default")]
    pub kube_version: Option<VersionRange>,
    /// Whether it runs anything, as a chart of CRDs alone does not.
    pub workloads: bool,
    /// Every kind it can ship that is, or may be, cluster-scoped.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cluster_kinds: BTreeSet<GroupKind>,
    /// Namespaces it writes to besides its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespaces: BTreeSet<Namespace>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub crds: Vec<Shipped<CrdSummary>>,
    /// Whether each of those fits in the annotation that a client-side apply keeps.
    #[serde(default, skip_serializing_if = "is_default")]
    pub small_crds: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<Shipped<HookSummary>>,
    /// Kinds of custom resource, and the built-in kinds that hold data.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<Shipped<ResourceSummary>>,
    /// Fields that something in the cluster fills in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub injected: Vec<Injected>,
    /// The upper levels of the schemas that our own manifests are written against: field names by kind and path.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fields: BTreeMap<GroupKind, BTreeMap<String, String>>,
    /// The keys that its values have at the top, and in each mapping there that is not free-form.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value_keys: BTreeMap<String, String>,
    /// The chart's defaults for the switches above and for the values that our templates read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub defaults: Map<String, Value>,
}

/// Something the chart ships: always, or `when` any of some values is set so, and never `unless` one is.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct Shipped<T> {
    #[serde(flatten)]
    pub item: T,
    #[serde(default, skip_serializing_if = "is_default")]
    pub when: BTreeMap<ValuePath, bool>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub unless: BTreeMap<ValuePath, bool>,
}

impl<T> Shipped<T> {
    /// Whether it is shipped under `values`, which include the contract's defaults.
    pub fn is_on(&self, values: &Value) -> bool {
        let holds = |(path, wanted): (&ValuePath, &bool)| path.find(values).is_some_and(is_truthy) == *wanted;
        (self.when.is_empty() || self.when.iter().any(holds)) && !self.unless.iter().any(holds)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CrdSummary {
    #[serde(flatten)]
    pub crd: Crd,
    /// The `crds/` folder it is in, if it is not a template.
    #[serde(default, skip_serializing_if = "is_default")]
    pub folder: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HookSummary {
    pub kind: String,
    pub name: String,
    pub events: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResourceSummary {
    pub kind: GroupKind,
    pub version: String,
}
