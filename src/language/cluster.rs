//! Clusters, and the layers that compose them.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::component::{ComponentSpec, Delivery, Requirement};
use super::condition::Condition;
use super::controllers::IN_CLUSTER;
use super::names::{ClusterName, ComponentName, HazardName};
use super::scheduling::{NodePlacement, Pools};
use crate::kubernetes::{KubernetesVersion, Namespace};

pub type Criteria = BTreeMap<String, String>;
pub type Components = IndexMap<ComponentName, ComponentSpec>;

/// A cluster, with its criteria and the components that it runs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cluster {
    #[serde(skip_serializing)]
    pub name: ClusterName,
    /// A one-line description, shown by `aicr list`.
    #[serde(skip_serializing)]
    pub description: Option<String>,
    /// The Recipe to start from.
    pub recipe: Option<String>,
    /// Labels that select overlays, such as `service: eks` and `accelerator: h100`.
    #[serde(default)]
    pub criteria: Criteria,
    /// This and the other [`INHERITED_FIELDS`] are merged from all layers when the project is loaded.
    #[serde(default)]
    #[schemars(skip)]
    pub kubernetes: KubernetesVersion,
    #[serde(default)]
    #[schemars(skip)]
    pub provides: Vec<String>,
    /// Namespaces that something else manages, so that aicr does not create them.
    #[serde(default)]
    pub existing_namespaces: Vec<Namespace>,
    #[serde(default)]
    #[schemars(skip)]
    pub charts: Delivery,
    #[serde(default)]
    #[schemars(skip)]
    pub scheduling: Pools<NodePlacement>,
    /// How the controller reaches this cluster, if it runs in a management cluster.
    #[serde(default, skip_serializing)]
    pub destination: Destination,
    /// Adds components, or overrides their fields.
    #[serde(default)]
    #[schemars(schema_with = "components_schema")]
    pub components: Components,
    /// Names of hazards that you have reviewed and accept, as `aicr diff` prints them.
    #[serde(default, skip_serializing)]
    pub accept: Vec<HazardName>,
}

impl Cluster {
    /// Whether the cluster has all of these criteria. An empty list matches no cluster.
    pub fn has_criteria(&self, criteria: &[(String, String)]) -> bool {
        !criteria.is_empty() && criteria.iter().all(|(key, value)| self.criteria.get(key) == Some(value))
    }
}

pub const INHERITED_FIELDS: [&str; 4] = ["kubernetes", "provides", "charts", "scheduling"];

/// The schema of the fields that a [`Cluster`] inherits from its lower layers.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "the merged fields are read as a Cluster's")]
pub(super) struct InheritedFields {
    /// The Kubernetes version, such as "1.34". Some layer of each cluster must set it.
    kubernetes: Option<KubernetesVersion>,
    /// APIs that the cluster already serves, as `group/version/Kind` or `group/version`. The lists of all layers count.
    provides: Vec<String>,
    charts: Option<Delivery>,
    scheduling: Pools<NodePlacement>,
}

/// A named set of components.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Recipe {
    pub name: String,
    /// A one-line description, shown by `aicr list`.
    pub description: Option<String>,
    /// Recipes to build on. A later entry overrides an earlier one, and this recipe overrides them all.
    #[serde(default)]
    #[schemars(extend("type" = ["array", "string"]))]
    pub extends: Vec<String>,
    pub requires: Option<Requirement>,
    #[serde(default)]
    #[schemars(schema_with = "components_schema")]
    pub components: Components,
    /// Names of hazards that you have reviewed and accept, as `aicr diff` prints them.
    #[serde(default)]
    pub accept: Vec<HazardName>,
}

/// Changes that apply to every cluster whose criteria match.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Overlay {
    /// Needed only to replace the catalog's overlay of the same name.
    pub name: Option<String>,
    /// A one-line description, shown by `aicr list`.
    pub description: Option<String>,
    /// The conditions that a cluster's criteria and `recipe` must all meet. Omit this to match every cluster.
    #[serde(default, rename = "match")]
    pub conditions: BTreeMap<String, Condition>,
    pub requires: Option<Requirement>,
    /// Default criteria for matching clusters that do not set them. Other overlays can match on these too.
    #[serde(default)]
    pub assumes: Criteria,
    /// Makes every matching cluster fail to compile, with this reason.
    pub refuse: Option<String>,
    #[serde(default)]
    #[schemars(schema_with = "components_schema")]
    pub components: Components,
    /// Names of hazards that you have reviewed and accept, as `aicr diff` prints them.
    #[serde(default)]
    pub accept: Vec<HazardName>,
}

/// Declares a criterion and its allowed values.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Criterion {
    pub name: String,
    pub values: Vec<String>,
}

/// The schema of `components`: a map by name, or a list of names that `load` turns into such a map.
pub(super) fn components_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({
        "type": ["object", "array"],
        "propertyNames": generator.subschema_for::<ComponentName>(),
        "additionalProperties": generator.subschema_for::<ComponentSpec>(),
        "items": {"type": "string"},
    })
}

/// The cluster to deploy to. By default, the cluster that the controller runs in.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Destination {
    /// Argo CD: the URL of the cluster's API server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub server: Option<String>,
    /// Argo CD: the name that the cluster is registered under.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Flux: the Secret that holds the cluster's kubeconfig.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubeconfig_secret: Option<String>,
}

impl Destination {
    /// Whether the controller runs in a separate management cluster.
    pub fn is_remote(&self) -> bool {
        self.kubeconfig_secret.is_some()
            || self.name.as_deref().is_some_and(|name| name != "in-cluster")
            || self.server.as_deref().is_some_and(|server| server != IN_CLUSTER)
    }
}
