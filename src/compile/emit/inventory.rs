//! `inventory.yaml`: what a cluster's output consists of. The next compile, `diff`, `preflight`
//! and `teardown` read it, so a change here needs a new [`FORMAT`] and a migration.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::base::diagnostic::Result;
use crate::base::digest::Digest;
use crate::base::json::is_default;
use crate::base::yaml;
use crate::compile::plan::Plan;
use crate::compile::plan::operators::Hold;
use crate::compile::plan::stage::{Policy, Role, Stage};
use crate::compile::resolve::Component;
use crate::compile::resolve::chart::ChartLocation;
use crate::kubernetes::{GroupKind, KubernetesVersion, Namespace};
use crate::language::{ClusterName, ComponentName, Delivery, Destination, Layout, ReleaseName, Target};

pub const INVENTORY_FILE: &str = "inventory.yaml";
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Inventory {
    pub format: u32,
    pub cluster: ClusterName,
    pub target: Target,
    pub layout: Layout,
    /// The controller's namespace.
    pub controller: Namespace,
    pub kubernetes: KubernetesVersion,
    #[serde(default, skip_serializing_if = "is_default")]
    pub destination: Destination,
    pub components: BTreeMap<ComponentName, ComponentRecord>,
    /// Components that are gone from the recipe, and that a lagging cluster may still run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub removed: BTreeMap<ComponentName, ComponentRecord>,
    /// In wave order.
    pub stages: Vec<StageRecord>,
    /// A hash of every other file in the cluster's folder.
    pub files: BTreeMap<String, String>,
}

impl Inventory {
    pub fn parse(path: &str, text: &str) -> Result<Self> {
        yaml::read_versioned(path, text, FORMAT)
    }

    pub fn stage(&self, name: &str) -> Option<&StageRecord> {
        self.stages.iter().find(|stage| stage.name == name)
    }

    pub fn shared_folders(&self) -> impl Iterator<Item = &String> {
        self.stages.iter().filter_map(|stage| stage.shared.as_ref())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ComponentRecord {
    pub namespace: Namespace,
    #[serde(default, skip_serializing_if = "is_default")]
    pub chart: Option<ChartRecord>,
    /// A hash of its fields, chart and templates.
    pub inputs: String,
    /// The components that its stages follow.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs: BTreeSet<ComponentName>,
    /// The names of the CRDs that it brings or serves.
    #[serde(default, skip_serializing_if = "is_default")]
    pub crds: BTreeSet<String>,
    /// Kinds that keep its operator.
    #[serde(default, skip_serializing_if = "is_default")]
    pub holds: Vec<Hold>,
    /// Resources of those kinds that the output itself removes in order, as `crd namespace/name`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub own_resources: BTreeSet<String>,
    /// Whether it says `resources: false`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub drained: bool,
    /// Whether it says `retain: ["*"]`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retained: bool,
    /// The exclusive kinds that it deploys.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclusive: BTreeMap<GroupKind, ExclusiveRecord>,
    /// Argo CD: what its AppProject allows.
    #[serde(default, skip_serializing_if = "is_default")]
    pub grants: Grants,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChartRecord {
    /// Its repository after mirrors, or its path.
    pub source: String,
    pub name: String,
    pub version: String,
    pub release: ReleaseName,
    pub delivery: Delivery,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExclusiveRecord {
    pub role: Role,
    #[serde(default, skip_serializing_if = "is_default")]
    pub retained: bool,
    pub rivals: BTreeSet<GroupKind>,
}

/// These only grow: Argo CD orphans, and does not delete, what a project no longer allows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct Grants {
    #[serde(skip_serializing_if = "is_default")]
    pub repositories: BTreeSet<String>,
    pub namespaces: BTreeSet<String>,
    pub cluster_kinds: BTreeSet<GroupKind>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StageRecord {
    /// Without the cluster's name in front.
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub component: Option<ComponentName>,
    pub role: Role,
    pub wave: u32,
    /// A hash of what it deploys.
    pub digest: String,
    /// Where its manifests are, if in the cluster's folder.
    #[serde(default, skip_serializing_if = "is_default")]
    pub folder: Option<String>,
    /// The name of its folder, if that is shared.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shared: Option<String>,
    /// Its objects, unless they are shared.
    #[serde(default, skip_serializing_if = "is_default")]
    pub objects: Vec<String>,
    /// The values of its linked chart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Option<Value>,
}

impl StageRecord {
    pub(super) fn of(stage: &Stage, digest: &str) -> Self {
        Self {
            name: stage.id.to_string(),
            component: stage.id.component.clone(),
            role: stage.id.role,
            wave: stage.wave,
            digest: digest.to_owned(),
            folder: None,
            shared: None,
            objects: Vec::new(),
            values: stage.content.link().map(|link| link.values.clone()),
        }
    }
}

/// How guards and `preflight` name one resource.
pub fn resource_key(crd: &str, namespace: Option<&str>, name: &str) -> String {
    format!("{crd} {}/{name}", namespace.unwrap_or_default())
}

impl ComponentRecord {
    pub(super) fn of(component: &Component, plan: &Plan, inputs: &Digest) -> Self {
        let name = &component.name;
        let operators = &plan.operators;
        let holds = operators.holds.get(name).cloned().unwrap_or_default();
        let own_resources =
            plan.objects().filter(|(_, planned)| planned.policy != Policy::Retained).filter_map(|(_, planned)| {
                let id = &planned.object.id;
                holds
                    .iter()
                    .find(|hold| hold.kind == id.kind)
                    .map(|hold| resource_key(&hold.crd, id.namespace.as_deref(), &id.name))
            });
        let stages = plan.stages.iter().filter(|stage| stage.id.component.as_ref() == Some(name));
        let needs = stages
            .clone()
            .flat_map(|stage| stage.after.keys())
            .filter_map(|id| id.component.clone())
            .filter(|other| other != name);
        let is_retained = |kind: &GroupKind| {
            plan.objects().any(|(_, each)| each.object.id.kind == *kind && each.policy == Policy::Retained)
        };
        let exclusive = stages.flat_map(|stage| {
            stage.content.kinds().filter(|kind| operators.is_exclusive(kind)).map(move |kind| (kind, stage.id.role))
        });
        let crds = operators.definitions.iter().filter(|(kind, definition)| {
            definition.owner == *name || operators.servers(kind).any(|server| server == name)
        });
        Self {
            namespace: component.namespace.clone(),
            chart: component.chart.as_ref().map(|chart| ChartRecord {
                source: match &chart.location {
                    ChartLocation::Remote { address: place, .. } | ChartLocation::Local { shown: place, .. } => {
                        place.clone()
                    }
                },
                name: chart.name.clone(),
                version: chart.version.clone(),
                release: component.release.clone(),
                delivery: component.delivery(),
            }),
            inputs: inputs.short().to_owned(),
            needs: needs.collect(),
            crds: crds.map(|(_, definition)| definition.crd.name()).collect(),
            own_resources: own_resources.collect(),
            holds,
            retained: component.is_retained_whole(),
            drained: component.spec.resources == Some(false),
            exclusive: exclusive
                .map(|(kind, role)| {
                    (
                        kind.clone(),
                        ExclusiveRecord {
                            role,
                            retained: is_retained(kind),
                            rivals: operators.rivals_of(kind).cloned().collect(),
                        },
                    )
                })
                .collect(),
            grants: Grants::default(),
        }
    }
}
