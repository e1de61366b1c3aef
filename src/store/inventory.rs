//! `inventory.yaml`, which records what is in a cluster's output. The next compile, `diff`, `preflight` and `teardown`
//! read it, so a change here needs a new [`INVENTORY_FORMAT`] and a step in `migrate`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::guard::GuardPod;
use crate::base::json::{is_default, text};
use crate::base::yaml;
use crate::kubernetes::{GroupKind, KubernetesVersion, Namespace, ObjectId, Scope};
use crate::language::{ClusterName, ComponentName, Delivery, Destination, Layout, ReleaseName, Target};

pub const INVENTORY_FILE: &str = "inventory.yaml";
/// The annotation that holds a Job's original name, without the hash of its spec.
pub const JOB_NAME: &str = "aicr.dev/task";
pub const INVENTORY_FORMAT: u32 = 3;
pub const DEFAULT_STORED_VERSION: &str = "v1";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Inventory {
    /// The format version of this inventory, and of the output that it describes.
    pub format: u32,
    pub cluster: ClusterName,
    pub target: Target,
    pub layout: Layout,
    /// The controller's namespace.
    pub controller: Namespace,
    pub kubernetes: KubernetesVersion,
    #[serde(default, skip_serializing_if = "is_default")]
    pub destination: Destination,
    /// The cluster's `argocd` or `flux` settings, limited to the fields that a component can also set.
    #[serde(default, skip_serializing_if = "is_default")]
    pub settings: Map<String, Value>,
    /// The pod settings for guard Jobs. `None` if nothing needs a guard, and in earlier formats.
    #[serde(default, skip_serializing_if = "is_default")]
    pub guard: Option<GuardPod>,
    pub components: BTreeMap<ComponentName, ComponentRecord>,
    /// Components that are no longer in the recipe, but that may still run on a cluster that has not caught up.
    #[serde(default, skip_serializing_if = "is_default")]
    pub removed: BTreeMap<ComponentName, ComponentRecord>,
    /// The stages, in wave order.
    pub stages: Vec<StageRecord>,
    /// Stages that are no longer in the plan, and whose objects the output still has to prune or orphan.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retired: Vec<StageSummary>,
    /// Objects that aicr created in earlier formats and that no controller would prune. The output redeclares them as
    /// ordinary objects, so that `--tidy` deletes them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub obsolete: BTreeSet<ObsoleteObject>,
    /// How many times `--tidy` has dropped a removal. This distinguishes a tidied removal from one lost in a merge.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tidied: u32,
    /// A hash of every other file in the cluster's folder.
    pub files: BTreeMap<String, String>,
    #[serde(skip)]
    pub legacy: Legacy,
}

/// How the output of an earlier format differs from the current format. Only `migrate` sets these fields.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Legacy {
    /// The inventory records no Jobs, no stored CRD versions and no `allowSecrets`.
    pub lacks_records: bool,
    /// Each stage has its own Application, and hooks of every weight share a stage.
    pub has_old_stages: bool,
    /// Argo CD may prune an object in a sync wave before its gate.
    pub prunes_before_gates: bool,
    /// Fields that aicr used to set in components' objects for its own purposes.
    pub own_fields: &'static [&'static str],
}

impl Inventory {
    pub fn to_yaml(&self) -> String {
        /// Returns `portal` for both `apps/portal.yaml` and `manifests/portal/…`.
        fn stage_or_component(entry: &str) -> &str {
            entry.split(['/', '.', ':']).nth(1).unwrap_or_default()
        }
        yaml::with_groups_apart(&yaml::write(self), "files", stage_or_component)
    }

    /// Whether an earlier release wrote this inventory.
    pub fn is_outdated(&self) -> bool {
        self.format < INVENTORY_FORMAT
    }

    /// Returns the record of a live or removed component.
    pub fn component(&self, name: &ComponentName) -> Option<&ComponentRecord> {
        self.components.get(name).or(self.removed.get(name))
    }

    /// Returns a controller setting for a component, falling back to the cluster's. Null stands for the default.
    pub fn setting(&self, component: &ComponentName, name: &str) -> &Value {
        let own = self.component(component).and_then(|record| record.settings.get(name));
        own.or(self.settings.get(name)).unwrap_or(&Value::Null)
    }

    pub fn is_manual(&self, component: &ComponentName) -> bool {
        self.setting(component, "sync") == "manual"
    }

    pub fn stage(&self, name: &str) -> Option<&StageRecord> {
        self.stages.iter().find(|stage| stage.name == name)
    }

    /// Returns the versions in which a CRD has stored resources, or `None` for format 1, which did not record them.
    pub fn stored_versions(&self, crd: &str) -> Option<BTreeSet<String>> {
        let records: Vec<_> =
            self.components.values().chain(self.removed.values()).filter(|each| each.crds.contains(crd)).collect();
        if records.is_empty() {
            return Some(BTreeSet::new());
        }
        let recorded = records.iter().find_map(|record| record.stored_versions.get(crd)).cloned();
        if self.legacy.lacks_records { None } else { recorded.or(Some([DEFAULT_STORED_VERSION.to_owned()].into())) }
    }

    /// Returns this inventory, plus the components and stages of `other` that a revert or a merge conflict has lost.
    pub fn with_lost_removals(&self, other: &Self) -> Self {
        let mut whole = self.clone();
        if other.tidied < self.tidied {
            return whole;
        }
        let is_lost = |name: &ComponentName| self.component(name).is_none();
        for (records, theirs) in [(&mut whole.components, &other.components), (&mut whole.removed, &other.removed)] {
            records.extend(theirs.clone().into_iter().filter(|(name, _)| is_lost(name)));
        }
        whole.stages.extend(other.stages.iter().filter(|stage| stage.component.as_ref().is_some_and(is_lost)).cloned());
        let is_known = |name: &str| self.stage(name).is_some() || self.retired.iter().any(|stage| stage.name == name);
        whole.retired.extend(other.retired.iter().filter(|stage| !is_known(&stage.name)).cloned());
        whole.tidied = other.tidied;
        whole
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ComponentRecord {
    pub namespace: Namespace,
    #[serde(default, skip_serializing_if = "is_default")]
    pub chart: Option<ChartRecord>,
    /// A hash of the component's fields, chart and templates. Empty if an earlier release computed it differently.
    pub inputs: String,
    /// The components that this component's stages depend on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs: BTreeSet<ComponentName>,
    /// The names of the CRDs that the component installs or serves.
    #[serde(default, skip_serializing_if = "is_default")]
    pub crds: BTreeSet<String>,
    /// Every past and current storage version, by CRD. A CRD with only [`DEFAULT_STORED_VERSION`] is omitted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stored_versions: BTreeMap<String, BTreeSet<String>>,
    /// The kinds whose resources block the removal of the component's operator.
    #[serde(rename = "holds", default, skip_serializing_if = "is_default")]
    pub guarded_kinds: Vec<GuardedKind>,
    /// The resources of `guarded_kinds` that the output itself prunes during a removal, as `crd namespace/name`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub own_resources: BTreeSet<String>,
    /// Whether the component sets `retain: ["*"]`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retained: bool,
    /// The exclusive kinds that the component deploys.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclusive: BTreeMap<GroupKind, ExclusiveRecord>,
    /// The component's Jobs, by their identity in the chart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub jobs: BTreeMap<String, JobRecord>,
    /// The Jobs that run when the component is removed, in order.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cleanup: Vec<CleanupJob>,
    /// Whether nothing creates the component's namespace, because the component has no object there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub without_namespace: bool,
    /// The component's own `argocd` or `flux` settings. They still apply while the component is being removed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub settings: Map<String, Value>,
    /// The component's `allowSecrets`, so that reports still hide those values when the component is removed.
    #[serde(rename = "secretValues", default, skip_serializing_if = "is_default")]
    pub allow_secrets: Vec<String>,
    /// Argo CD: what the component's AppProject allows, or what a user's own AppProject must allow.
    #[serde(default, skip_serializing_if = "is_default")]
    pub grants: Grants,
}

impl ComponentRecord {
    /// Returns the component's namespace, or `default` if nothing creates that namespace.
    pub fn namespace_in_use(&self) -> &str {
        if self.without_namespace { "default" } else { self.namespace.as_str() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ObsoleteObject {
    pub component: ComponentName,
    pub object: ObjectId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct JobRecord {
    pub stage: String,
    /// The name that a first install would give the Job. It changes whenever the Job's inputs change.
    pub planned: String,
    /// The Job's name on this cluster. `None` for a Job that must not be created there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deployed: Option<String>,
    #[serde(default, rename = "forUpgrades", skip_serializing_if = "is_default")]
    pub is_for_upgrades: bool,
}

/// A Job of a chart's delete hook. The inventory keeps it, because the chart has left the recipes when it runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CleanupJob {
    pub runs: CleanupMoment,
    /// The objects that the Job needs, and then the Job.
    pub objects: Vec<Value>,
}

impl CleanupJob {
    /// Returns the Job's `Kind/name` in its chart.
    pub fn selector(&self) -> String {
        let job = self.objects.last().unwrap_or(&Value::Null);
        format!("{}/{}", text(&job["kind"]), text(&job["metadata"]["annotations"][JOB_NAME]))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CleanupMoment {
    /// A `pre-delete` hook of a chart that has custom resources of its own.
    BeforeResources,
    /// Any other `pre-delete` hook. It may stop the operator, so the resources that a user has added go first.
    BeforeWorkloads,
    AfterWorkloads,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ChartRecord {
    /// The chart's repository URL after mirrors are applied, or its local path.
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
    /// The kinds that cannot be on the same cluster as this kind.
    #[serde(rename = "rivals")]
    pub excludes: BTreeSet<GroupKind>,
}

/// A kind whose resources keep an operator from being removed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GuardedKind {
    pub kind: GroupKind,
    /// The name of the kind's CRD.
    pub crd: String,
    pub scope: Scope,
    /// Whether only resources with a finalizer count. This is set when nothing is known about the kind.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub if_finalized: bool,
}

/// A stage's purpose. Within a component, stages are installed in this order and removed in reverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Namespaces,
    Crds,
    /// PVCs, and what another component's operator needs in order to finalize a resource of this component.
    Inputs,
    /// Objects that must exist, and Jobs that must finish, before the workloads start.
    Setup,
    Operator,
    /// The admission policies that keep exclusive kinds apart.
    Guard,
    /// The resources of a kind that excludes another. A separate stage lets one kind go while the other waits.
    Exclusive,
    Resources,
    /// Hooks that Helm runs after another post-install Job has finished.
    Post,
    /// A stage without objects. Components that list this component under `dependsOn` wait for it.
    Ready,
}

/// What an AppProject allows. Grants grow until `--tidy`: Argo CD orphans objects that a project no longer allows.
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
    /// The name without the cluster prefix.
    pub name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub component: Option<ComponentName>,
    pub role: Role,
    pub wave: u32,
    /// A hash of the stage's content.
    pub digest: String,
    /// The folder of the manifests, if they are in the cluster's folder.
    #[serde(default, skip_serializing_if = "is_default")]
    pub folder: Option<String>,
    /// The name of the shared folder, if the manifests are shared.
    #[serde(default, skip_serializing_if = "is_default")]
    pub shared: Option<String>,
    /// The stage's objects. Empty if the manifests are shared.
    #[serde(default, skip_serializing_if = "is_default")]
    pub objects: Vec<String>,
    /// The values of the stage's linked chart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub values: Option<Value>,
    /// Argo CD: the Application that deploys the stage, if its name differs from the stage's.
    #[serde(default, skip_serializing_if = "is_default")]
    pub application: Option<String>,
    /// Argo CD: the Applications that deployed the stage before, and may still track its objects.
    #[serde(rename = "formerApplications", default, skip_serializing_if = "is_default")]
    pub former_applications: BTreeSet<String>,
    /// The stage's resources that block the removal of an operator, as `crd namespace/name`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Vec<String>,
    /// Whether the stage's objects stay when its Application or Kustomization is deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub orphaned: bool,
}

impl StageRecord {
    /// Returns the name of the Application or Kustomization that deploys the stage, without the cluster prefix.
    pub fn deployed_by(&self) -> &str {
        self.application.as_ref().unwrap_or(&self.name)
    }

    /// Returns what a removal needs to know. Returns `None` for the `namespaces` stage, which belongs to no component.
    pub fn summary(&self) -> Option<StageSummary> {
        Some(StageSummary {
            name: self.name.clone(),
            component: self.component.clone()?,
            role: self.role,
            deployed_by: self.deployed_by().to_owned(),
            resources: self.resources.clone(),
            linked: self.values.is_some(),
            orphaned: self.orphaned,
            handed_over: false,
        })
    }
}

/// The fields of a stage that a removal needs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StageSummary {
    pub name: String,
    pub component: ComponentName,
    pub role: Role,
    pub deployed_by: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Vec<String>,
    /// Whether the stage deploys a linked chart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub linked: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub orphaned: bool,
    /// Whether another Application adopts the stage's objects, so that the old Application must not prune them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub handed_over: bool,
}

/// Returns the key by which guards and `preflight` identify a resource: `crd namespace/name`.
pub fn resource_key(crd: &str, namespace: Option<&str>, name: &str) -> String {
    format!("{crd} {}/{name}", namespace.unwrap_or_default())
}

/// Splits a [`resource_key`] into its CRD, namespace and name.
pub fn resource_in_key(key: &str) -> (&str, Option<&str>, &str) {
    let (crd, rest) = key.split_once(' ').unwrap_or_default();
    let (namespace, name) = rest.split_once('/').unwrap_or_default();
    (crd, Some(namespace).filter(|namespace| !namespace.is_empty()), name)
}
