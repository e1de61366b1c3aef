//! Clusters, and the layers that compose them.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::component::{ComponentSpec, Delivery, Requirement};
use super::controllers::IN_CLUSTER;
use super::names::{ClusterName, ComponentName, HazardName};
use super::scheduling::{Placement, Pools};
use crate::kubernetes::{KubernetesVersion, Namespace};

pub type Criteria = BTreeMap<String, String>;
pub type Components = IndexMap<ComponentName, ComponentSpec>;

/// One cluster: what it is, and what it runs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cluster {
    #[serde(skip_serializing)]
    pub name: ClusterName,
    /// One line for `aicr list`.
    #[serde(skip_serializing)]
    pub description: Option<String>,
    /// The Recipe to start from.
    pub recipe: Option<String>,
    /// What overlays match on, such as `service` and `accelerator`.
    #[serde(default)]
    pub criteria: Criteria,
    pub kubernetes: KubernetesVersion,
    /// APIs that are already there, as `group/version/Kind` or `group/version`.
    #[serde(default)]
    pub provides: Vec<String>,
    /// Namespaces that something else manages.
    #[serde(default)]
    pub existing_namespaces: Vec<Namespace>,
    #[serde(default)]
    pub charts: Delivery,
    #[serde(default)]
    pub scheduling: Pools<Placement>,
    /// How the controller reaches the cluster, if it runs in another.
    #[serde(default, skip_serializing)]
    pub destination: Destination,
    /// Adds components, or overrides their fields.
    #[serde(default)]
    #[schemars(schema_with = "components_schema")]
    pub components: Components,
    /// Hazards that have been read and accepted.
    #[serde(default, skip_serializing)]
    pub accept: Vec<HazardName>,
}

/// A named set of components.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Recipe {
    pub name: String,
    /// One line for `aicr list`.
    pub description: Option<String>,
    /// Recipes to build on. Each lies over those before it, and this one over them all.
    #[serde(default)]
    #[schemars(extend("type" = ["array", "string"]))]
    pub extends: Vec<String>,
    pub requires: Option<Requirement>,
    #[serde(default)]
    #[schemars(schema_with = "components_schema")]
    pub components: Components,
    /// Hazards that have been read and accepted.
    #[serde(default)]
    pub accept: Vec<HazardName>,
}

/// Changes for every cluster whose criteria fit.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Overlay {
    /// Needed only to replace an overlay of the catalog.
    pub name: Option<String>,
    /// One line for `aicr list`.
    pub description: Option<String>,
    /// Criteria that must all hold; `recipe` is one too. With none, the overlay fits every cluster.
    #[serde(default, rename = "match")]
    pub criteria: Criteria,
    pub requires: Option<Requirement>,
    /// Criteria for a matching cluster that does not give them. Other overlays then match on them too.
    #[serde(default)]
    pub assumes: Criteria,
    /// Why a cluster with these criteria cannot work.
    pub refuse: Option<String>,
    #[serde(default)]
    #[schemars(schema_with = "components_schema")]
    pub components: Components,
    /// Hazards that have been read and accepted.
    #[serde(default)]
    pub accept: Vec<HazardName>,
}

/// The values that a criterion can take.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Criterion {
    pub name: String,
    pub values: Vec<String>,
}

/// Components by name, or a plain list of names, which `load` turns into the former.
pub(super) fn components_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({
        "type": ["object", "array"],
        "propertyNames": generator.subschema_for::<ComponentName>(),
        "additionalProperties": generator.subschema_for::<ComponentSpec>(),
        "items": {"type": "string"},
    })
}

/// With no field set, the controller's own cluster.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Destination {
    /// Argo CD: the cluster's API address.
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
    /// Whether the controller runs in another cluster than the one it deploys to.
    pub fn is_remote(&self) -> bool {
        self.kubeconfig_secret.is_some()
            || self.name.as_deref().is_some_and(|name| name != "in-cluster")
            || self.server.as_deref().is_some_and(|server| server != IN_CLUSTER)
    }
}
