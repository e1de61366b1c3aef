//! The `Chart` document, which describes a chart for every component that uses it.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::component::HookAction;
use super::names::ValuePath;
use super::scheduling::{Pools, Toleration};
use crate::kubernetes::{GroupKind, Pattern, VersionRange};

/// Describes what a chart's manifests do not show, such as finalizers and readiness. It is found by chart name.
/// A component that has `files` or `kustomize` and no chart finds it by the component's name.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ChartDocument {
    pub name: String,
    /// Other names under which versions of this chart are published.
    #[serde(default)]
    pub other_names: Vec<String>,
    /// Settings for particular chart versions. For each field, the first matching entry that sets it wins.
    #[serde(default)]
    pub by_version: Vec<VersionSettings>,
    /// The custom resource kinds that the chart's operator manages, by `group/Kind`.
    /// If this field is set, unlisted kinds are assumed to have no finalizer.
    #[schemars(extend("propertyNames" = {"format": "group-kind"}))]
    pub kinds: Option<BTreeMap<GroupKind, KindSettings>>,
    /// Sets of mutually exclusive kinds. A cluster may have resources of only one kind from each set.
    #[serde(default)]
    pub exclusive: Vec<Vec<GroupKind>>,
    /// The vendor's warning against switching between exclusive kinds. If set, such a switch is a hazard.
    pub against_switching: Option<String>,
    /// Changes that disrupt running workloads.
    #[serde(default)]
    pub disruptive: Vec<DisruptiveChange>,
    /// Whether to run or drop each of the chart's hooks, by `Kind/name`.
    #[serde(default)]
    pub hooks: IndexMap<Pattern, HookDecision>,
    /// Annotations that ask this operator to inject data. Objects that have one are applied after the operator.
    /// If this is set, a workload follows the operator's webhooks only if it has one as an annotation or a label.
    #[serde(default)]
    pub injects: Vec<String>,
    /// The paths in the chart's values that receive the cluster's node selectors and tolerations.
    #[serde(default)]
    pub scheduling: Pools<SchedulingPaths>,
    #[serde(default)]
    pub images: ImageSettings,
    #[serde(default)]
    pub linked: LinkSettings,
}

impl ChartDocument {
    pub fn for_version(&self, version: &str) -> impl Iterator<Item = &VersionSettings> {
        self.by_version.iter().filter(move |each| each.versions.allows(version))
    }

    pub fn source_in_git(&self, version: &str) -> Option<&ChartSourceInGit> {
        self.for_version(version).find_map(|each| each.source.as_ref()).or(self.linked.source.as_ref())
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VersionSettings {
    pub versions: VersionRange,
    /// The Kubernetes versions that the vendor supports. Compiling for another version prints a warning.
    pub supports: Option<VersionRange>,
    /// Overrides `linked.source` for these chart versions.
    pub source: Option<ChartSourceInGit>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DisruptiveChange {
    /// What changes, such as `the GPU driver`.
    pub what: String,
    /// The effect on running workloads.
    pub effect: String,
    /// `true` if the chart's first install is disruptive too.
    #[serde(default)]
    pub at_install: bool,
    /// `true` if adding an object disturbs nothing that is running.
    #[serde(default)]
    pub adding_is_safe: bool,
    pub sections: Vec<DisruptiveSection>,
}

/// Any change under `path` is disruptive, except in a part that has `enabled: false` both before and after.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DisruptiveSection {
    /// The kind of object that `path` refers to. Without `kind`, `path` refers to the values of a linked chart.
    pub kind: Option<GroupKind>,
    pub path: ValuePath,
    /// Fields directly under `path` that are safe to change.
    #[serde(default)]
    pub except: Vec<String>,
    /// The path of a value that turns this section off while it is true.
    pub unless: Option<ValuePath>,
    /// A string that the value at `path` must contain. Use it to narrow down a common kind.
    pub containing: Option<String>,
    /// `true` if the value at `path` is a number, and only a lower number is disruptive.
    #[serde(default)]
    pub lowering: bool,
}

/// Where the operator is given the images that it starts. A container's own `image` is found automatically.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ImageSettings {
    /// Names of environment variables that hold an image. `*` is a wildcard, here and in `arguments`.
    /// `REGISTRY/REPOSITORY:TAG` names the variables that form one image together. Without `TAG`, the image has
    /// the container's own tag.
    pub variables: Vec<String>,
    /// Container flags that hold an image, such as `--helper-image`.
    pub arguments: Vec<String>,
    /// For each kind, the fields at any depth that form an image name, as `image` or `repository/image:version`.
    #[schemars(extend("propertyNames" = {"format": "group-kind"}))]
    pub resources: BTreeMap<GroupKind, Vec<String>>,
    /// For each of the chart's ConfigMaps that holds JSON, the fields that form an image name, as in `resources`.
    pub config_maps: BTreeMap<String, Vec<String>>,
    /// The tags to which the operator appends something about each node. For each tag, the first match applies.
    pub suffixes: Vec<TagSuffix>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TagSuffix {
    pub kind: GroupKind,
    /// The fields that hold such a tag.
    pub tags: Vec<ValuePath>,
    /// What is appended, with a name in angle brackets for each fact about the node, as in `-<os>`.
    pub suffix: String,
    /// A field that must be true.
    pub when: Option<ValuePath>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct KindSettings {
    /// The finalizer that only the operator removes. The operator is kept while any resource of this kind exists.
    pub finalizer: Option<String>,
    /// `true` keeps the operator while any resource of this kind exists, even without a finalizer.
    pub needs_operator: bool,
    /// Whether deleting a resource of this kind deletes data. By default, true if its spec requests a volume.
    pub holds_data: Option<bool>,
    /// `null` turns off the catalog's rule for the kind.
    #[serde(deserialize_with = "null_or_value")]
    #[schemars(with = "Option<Readiness>", extend("x-layered" = true))]
    pub ready: Option<Option<Readiness>>,
    pub stage: Option<KindStage>,
    /// The fields that the resource's own autoscaler sets, and that the controller must not revert.
    pub autoscaled: Vec<AutoscaledFields>,
    /// The kinds whose CRDs an operator creates for each resource of this kind, as `group/Kind`.
    /// `{spec.names.kind}` stands for that field of the resource, and `*` is a wildcard.
    pub brings_kinds: Vec<String>,
}

/// Keeps a `null` apart from a missing field.
fn null_or_value<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Option<Readiness>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AutoscaledFields {
    /// The field that turns the autoscaler on.
    pub when: ValuePath,
    /// The autoscaler's fields. `*` stands for each item of a list.
    pub paths: Vec<ValuePath>,
}

impl KindSettings {
    pub fn keeps_operator(&self) -> bool {
        self.finalizer.is_some() || self.needs_operator
    }
}

/// A resource is ready when the status field `field` has a value in `equals`, or when `condition` is true.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Readiness {
    /// A field of `status`.
    #[schemars(extend("format" = "identifier"))]
    pub field: Option<String>,
    /// The values of that field that mean ready.
    #[serde(default)]
    pub equals: Vec<String>,
    /// The `type` of an entry in `status.conditions`.
    pub condition: Option<String>,
    /// Whether Argo CD has its own health check for the kind. The patch for `argocd-cm` then leaves that check alone.
    #[serde(default)]
    pub built_into_argocd: bool,
}

/// When resources of this kind are applied. `withWorkload` (the default): after their operator, and no later than
/// another chart's workloads, which may need them to start. `withOperator`: together with their own operator.
/// `resources`: after the workloads of any chart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum KindStage {
    Resources,
    WithWorkload,
    WithOperator,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HookDecision {
    pub action: HookAction,
    pub because: String,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct SchedulingPaths {
    pub node_selector: Vec<ValuePath>,
    pub tolerations: Vec<ValuePath>,
    /// For each path in `tolerations`, the chart's default tolerations that must be kept.
    pub keeps: BTreeMap<ValuePath, Vec<Toleration>>,
}

/// Settings that make the chart safe to use with `charts: linked`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct LinkSettings {
    /// Forbids linking the chart, with this reason.
    pub refuse: Option<String>,
    /// Values that are always set, to turn off harmful hooks. Overriding one is an error.
    pub pins: IndexMap<ValuePath, Value>,
    /// Hooks and custom resources that may stay in the linked chart, each with the reason.
    pub tolerated: IndexMap<Pattern, String>,
    /// Resources that are rendered from a separate template instead of by the chart.
    pub replaces: Vec<Replacement>,
    /// The chart's source in Git, so that its `crds/` folder can be applied as a separate stage.
    pub source: Option<ChartSourceInGit>,
}

/// A resource that is turned off in the chart, and applied from a template in a later stage.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Replacement {
    /// The path of the value that enables the resource in the chart.
    pub switch: ValuePath,
    /// Other values that must be true as well.
    #[serde(default)]
    pub when: Vec<ValuePath>,
    /// The chart versions that have this resource.
    pub versions: Option<VersionRange>,
    /// The path of the replacement template, relative to this file.
    pub manifest: String,
    /// Paths of values that only configure this resource. A key under them that no template reads is an error.
    #[serde(default)]
    pub covers: Vec<ValuePath>,
    /// Paths under `covers` that the chart itself still reads.
    #[serde(default)]
    pub passes: Vec<ValuePath>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChartSourceInGit {
    pub repository: String,
    /// The release tag, where `VERSION` stands for the chart's version without a leading `v`.
    pub tag: String,
    /// The chart's folder in the repository.
    pub path: String,
    /// Set this if the repository's submodules may fail to clone, since Argo CD clones them too.
    /// `elsewhere`: they are on another host, which `mirrors` do not cover. `broken`: they cannot be cloned at all.
    pub submodules: Option<Submodules>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Submodules {
    Elsewhere,
    Broken,
}
