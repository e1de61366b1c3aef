//! `inventory.yaml`: what a cluster's output consists of. The next compile, `diff`, `preflight`
//! and `teardown` read it, so a change here needs a new [`INVENTORY_FORMAT`] and a step in `migrate`.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::guard::GuardPod;
use crate::base::json::is_default;
use crate::base::yaml;
use crate::kubernetes::{GroupKind, KubernetesVersion, Namespace, ObjectId, Scope};
use crate::language::{ClusterName, ComponentName, Delivery, Destination, Layout, ReleaseName, Target};

pub const INVENTORY_FILE: &str = "inventory.yaml";
pub const INVENTORY_FORMAT: u32 = 3;
pub const USUAL_VERSION: &str = "v1";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Inventory {
    /// The format that it was written in, which is also that of the output around it.
    pub format: u32,
    pub cluster: ClusterName,
    pub target: Target,
    pub layout: Layout,
    /// The controller's namespace.
    pub controller: Namespace,
    pub kubernetes: KubernetesVersion,
    #[serde(default, skip_serializing_if = "is_default")]
    pub destination: Destination,
    /// What the cluster says under `argocd` or `flux`, of the fields that a component can set too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub settings: Map<String, Value>,
    /// How the pods of guard Jobs run. `None` if nothing needs a guard, and in earlier formats.
    #[serde(default, skip_serializing_if = "is_default")]
    pub guard: Option<GuardPod>,
    pub components: BTreeMap<ComponentName, ComponentRecord>,
    /// Components that are gone from the recipe, and that a lagging cluster may still run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub removed: BTreeMap<ComponentName, ComponentRecord>,
    /// In wave order.
    pub stages: Vec<StageRecord>,
    /// Stages that are gone from the plan, and that the output still has to empty or let go of.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retired: Vec<StageOutline>,
    /// Objects of ours that earlier formats created and that no controller would prune. The output declares them
    /// again as ordinary objects, so that `--tidy` deletes them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub obsolete: BTreeSet<ObsoleteObject>,
    /// How often `--tidy` has forgotten something. It tells a removal that was tidied from one that was lost.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tidied: u32,
    /// A hash of every other file in the cluster's folder.
    pub files: BTreeMap<String, String>,
    #[serde(skip)]
    pub legacy: Legacy,
}

/// How output of an earlier format differs from today's. Only `migrate` sets these fields.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Legacy {
    /// The inventory records no Jobs, no stored CRD versions and no `allowSecrets`.
    pub lacks_records: bool,
    /// Each stage has its own Application, and hooks of every weight share a stage.
    pub has_old_stages: bool,
    /// Argo CD may prune an object in a sync wave before its gate.
    pub prunes_before_gates: bool,
    /// Fields that `aicr` set in the stack's objects for its own purposes, and no longer sets.
    pub own_fields: &'static [&'static str],
}

impl Inventory {
    pub fn to_yaml(&self) -> String {
        /// `portal` for both `apps/portal.yaml` and `manifests/portal/…`.
        fn stage_or_component(entry: &str) -> &str {
            entry.split(['/', '.', ':']).nth(1).unwrap_or_default()
        }
        yaml::with_groups_apart(&yaml::write(self), "files", stage_or_component)
    }

    /// Whether an earlier release wrote this inventory.
    pub fn is_outdated(&self) -> bool {
        self.format < INVENTORY_FORMAT
    }

    /// A component that it deploys, or has removed.
    pub fn component(&self, name: &ComponentName) -> Option<&ComponentRecord> {
        self.components.get(name).or(self.removed.get(name))
    }

    /// A setting of the controller, as it holds for a component. Null stands for the default.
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

    /// The versions in which a CRD has stored resources. Format 1 did not record them, so there any may have.
    pub fn stored_versions(&self, crd: &str) -> Option<BTreeSet<String>> {
        let records: Vec<_> =
            self.components.values().chain(self.removed.values()).filter(|each| each.crds.contains(crd)).collect();
        if records.is_empty() {
            return Some(BTreeSet::new());
        }
        let recorded = records.iter().find_map(|record| record.stored_versions.get(crd)).cloned();
        if self.legacy.lacks_records { None } else { recorded.or(Some([USUAL_VERSION.to_owned()].into())) }
    }

    /// With what an earlier or merged inventory knows, and this one has lost to a revert or a conflict.
    pub fn with_lost(&self, other: &Self) -> Self {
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
    /// A hash of its fields, chart and templates. Empty if an earlier release computed it differently.
    pub inputs: String,
    /// The components that its stages follow.
    #[serde(default, skip_serializing_if = "is_default")]
    pub needs: BTreeSet<ComponentName>,
    /// The names of the CRDs that it brings or serves.
    #[serde(default, skip_serializing_if = "is_default")]
    pub crds: BTreeSet<String>,
    /// Each version in which a CRD that it brings has ever stored resources, unless that is [`USUAL_VERSION`] alone.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stored_versions: BTreeMap<String, BTreeSet<String>>,
    /// Kinds that keep its operator.
    #[serde(rename = "holds", default, skip_serializing_if = "is_default")]
    pub guarded_kinds: Vec<GuardedKind>,
    /// Resources of those kinds that the output itself removes in order, as `crd namespace/name`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub own_resources: BTreeSet<String>,
    /// Whether it says `retain: ["*"]`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub retained: bool,
    /// The exclusive kinds that it deploys.
    #[serde(default, skip_serializing_if = "is_default")]
    pub exclusive: BTreeMap<GroupKind, ExclusiveRecord>,
    /// Its Jobs, by their identity in their chart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub jobs: BTreeMap<String, JobRecord>,
    /// Whether nothing creates its namespace, since it has no object there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub without_namespace: bool,
    /// What it says itself under `argocd` or `flux`, which still holds while it is being removed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub settings: Map<String, Value>,
    /// So that a report still hides what these name when it goes.
    #[serde(rename = "secretValues", default, skip_serializing_if = "is_default")]
    pub allow_secrets: Vec<String>,
    /// Argo CD: what its AppProject allows, or what an existing one must.
    #[serde(default, skip_serializing_if = "is_default")]
    pub grants: Grants,
}

impl ComponentRecord {
    /// Its namespace, or `default` if that namespace does not exist.
    pub fn home(&self) -> &str {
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
    /// The name that a first install would give it, which changes with all that it depends on.
    pub planned: String,
    /// The name that it has on this cluster; none for one that is for installs and must not be created there.
    #[serde(default, skip_serializing_if = "is_default")]
    pub deployed: Option<String>,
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
    /// The kinds that cannot share a cluster with it.
    #[serde(rename = "rivals")]
    pub excludes: BTreeSet<GroupKind>,
}

/// A kind whose resources keep an operator from being removed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct GuardedKind {
    pub kind: GroupKind,
    /// The name of its CRD.
    pub crd: String,
    pub scope: Scope,
    /// Nothing is known of the kind, so only a resource that has a finalizer counts.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub if_finalized: bool,
}

/// A stage's job. Within a component, stages install in this order and are removed in reverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Namespaces,
    Crds,
    /// PVCs, and what another component's operator needs in order to finalize a resource of this component.
    Inputs,
    /// What must be there or have finished before the workloads start.
    Setup,
    Operator,
    /// The admission policies that keep exclusive kinds apart.
    Guard,
    /// The resources of one kind that excludes another, so that the one can go while the other waits.
    Exclusive,
    Resources,
    /// Hooks that Helm runs after another post-install Job has finished.
    Post,
    /// No objects: the wait of those that list the component under `dependsOn`.
    Ready,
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
    /// Argo CD: the Application that deploys it, if that has another name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub application: Option<String>,
    /// Argo CD: the Applications that deployed it before, and may still track its objects.
    #[serde(rename = "formerApplications", default, skip_serializing_if = "is_default")]
    pub former_applications: BTreeSet<String>,
    /// Its resources that keep an operator, as `crd namespace/name`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Vec<String>,
    /// Whether its objects stay when its Application or Kustomization is deleted.
    #[serde(default, skip_serializing_if = "is_default")]
    pub orphaned: bool,
}

impl StageRecord {
    /// The Application or Kustomization that deploys it, without the cluster's name in front.
    pub fn deployed_by(&self) -> &str {
        self.application.as_ref().unwrap_or(&self.name)
    }

    /// `None` for the stage of namespaces, which no component has.
    pub fn outline(&self) -> Option<StageOutline> {
        Some(StageOutline {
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

/// What a removal needs to know of a stage.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct StageOutline {
    pub name: String,
    pub component: ComponentName,
    pub role: Role,
    pub deployed_by: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub resources: Vec<String>,
    /// Whether it deploys a linked chart.
    #[serde(default, skip_serializing_if = "is_default")]
    pub linked: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub orphaned: bool,
    /// Whether another Application takes its objects over, so that its own must not prune them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub handed_over: bool,
}

/// How guards and `preflight` name one resource.
pub fn resource_key(crd: &str, namespace: Option<&str>, name: &str) -> String {
    format!("{crd} {}/{name}", namespace.unwrap_or_default())
}

/// The CRD, namespace and name in a [`resource_key`].
pub fn resource_in_key(key: &str) -> (&str, Option<&str>, &str) {
    let (crd, rest) = key.split_once(' ').unwrap_or_default();
    let (namespace, name) = rest.split_once('/').unwrap_or_default();
    (crd, Some(namespace).filter(|namespace| !namespace.is_empty()), name)
}
