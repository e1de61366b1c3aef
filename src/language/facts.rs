//! What is true of a chart, whichever component uses it.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::component::HookAction;
use super::names::ValuePath;
use super::scheduling::{Pools, Toleration};
use crate::kubernetes::{GroupKind, Pattern, VersionRange};

/// Facts about a chart, found by the chart's name. A component of `files` or `kustomize` alone goes by its own.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ChartFacts {
    pub name: String,
    /// Names under which other versions of it are published.
    #[serde(default)]
    pub other_names: Vec<String>,
    /// What is true of some of its versions only. The first that fits and has a field counts.
    #[serde(default)]
    pub by_version: Vec<VersionFacts>,
    /// The custom kinds that its operator serves, by `group/Kind`. Once this is given, kinds
    /// that it leaves out are taken to have no finalizer.
    #[schemars(extend("propertyNames" = {"format": "group-kind"}))]
    pub kinds: Option<BTreeMap<GroupKind, KindFacts>>,
    /// Sets of kinds of which a cluster may hold only one.
    #[serde(default)]
    pub exclusive: Vec<Vec<GroupKind>>,
    /// What its vendor says against going from one exclusive kind to another. With this, such a change is a hazard.
    pub against_switching: Option<String>,
    /// The changes that disturb running jobs.
    #[serde(default)]
    pub disruptive: Vec<DisruptiveChange>,
    /// Decisions about its hooks, by `Kind/name`.
    #[serde(default)]
    pub hooks: IndexMap<Pattern, HookDecision>,
    /// Annotations that ask its operator to fill something in, so that their bearers follow it.
    #[serde(default)]
    pub injects: Vec<String>,
    /// Where the cluster's node selectors and tolerations go in its values.
    #[serde(default)]
    pub scheduling: Pools<SchedulingPaths>,
    #[serde(default)]
    pub images: ImageFacts,
    #[serde(default)]
    pub linked: LinkFacts,
}

impl ChartFacts {
    pub fn for_version(&self, version: &str) -> impl Iterator<Item = &VersionFacts> {
        self.by_version.iter().filter(move |each| each.versions.allows(version))
    }

    pub fn source_in_git(&self, version: &str) -> Option<&ChartSourceInGit> {
        self.for_version(version).find_map(|each| each.source.as_ref()).or(self.linked.source.as_ref())
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct VersionFacts {
    pub versions: VersionRange,
    /// The Kubernetes versions that its vendor supports. Any other draws a warning.
    pub supports: Option<VersionRange>,
    /// In place of `linked.source`.
    pub source: Option<ChartSourceInGit>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct DisruptiveChange {
    /// What changes, such as `the GPU driver`.
    pub what: String,
    /// What that does to running jobs.
    pub effect: String,
    /// Whether it does that on the chart's first install too.
    #[serde(default)]
    pub at_install: bool,
    pub sections: Vec<DisruptiveSection>,
}

/// A change anywhere under `path` counts, except in a part that says `enabled: false` before and after.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DisruptiveSection {
    /// The objects that have it. Without this, it is in the chart's values, which stand for them while it is linked.
    pub kind: Option<GroupKind>,
    pub path: ValuePath,
    /// Harmless fields directly under it.
    #[serde(default)]
    pub except: Vec<String>,
    /// Another path. While that is true, the section has no effect.
    pub unless: Option<ValuePath>,
    /// A text that the section must have, for kinds that are in general use.
    pub containing: Option<String>,
}

/// Where its operator is told of images to start. Those of containers are found without this.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ImageFacts {
    /// Variables of its containers. `*` stands for any text, here and in `arguments`.
    pub variables: Vec<String>,
    /// Flags of its containers, such as `--helper-image`.
    pub arguments: Vec<String>,
    /// For a kind, the fields that make up an image at any depth, as `image` or `repository/image:version`.
    #[schemars(extend("propertyNames" = {"format": "group-kind"}))]
    pub resources: BTreeMap<GroupKind, Vec<String>>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct KindFacts {
    /// The finalizer that only the operator clears. The operator stays while any such resource exists.
    pub finalizer: Option<String>,
    /// `true` keeps the operator for this kind although it has no finalizer of its own.
    pub needs_operator: bool,
    /// Whether deleting such a resource deletes data. By default, if it asks for a volume.
    pub holds_data: Option<bool>,
    pub ready: Option<Readiness>,
    pub stage: Option<KindStage>,
}

impl KindFacts {
    pub fn keeps_operator(&self) -> bool {
        self.finalizer.is_some() || self.needs_operator
    }
}

/// A resource is ready when `field` equals `equals`, or when `condition` is true.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Readiness {
    /// A field of `status`.
    #[schemars(extend("format" = "identifier"))]
    pub field: Option<String>,
    /// The values of that field that mean ready.
    #[serde(default)]
    pub equals: Vec<String>,
    /// A type in `status.conditions`.
    pub condition: Option<String>,
}

/// `withWorkload`, the default: after its operator, and beside another chart's workloads, which may need it
/// to start. `withOperator`: beside its own operator too. `resources`: after any chart's workloads.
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
    /// What the chart tolerates at such a path by default, and must go on tolerating.
    pub keeps: BTreeMap<ValuePath, Vec<Toleration>>,
}

/// What makes the chart safe to link.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct LinkFacts {
    /// Why it must be rendered.
    pub refuse: Option<String>,
    /// Values that switch harmful hooks off. Setting one otherwise is an error.
    pub pins: IndexMap<ValuePath, Value>,
    /// Hooks and custom resources that may stay in the linked chart, each with the reason.
    pub tolerated: IndexMap<Pattern, String>,
    /// Resources that come from our templates in place of the chart's.
    pub replaces: Vec<Replacement>,
    /// Where the publisher keeps the chart's source, so that its `crds/` can be a stage of their own.
    pub source: Option<ChartSourceInGit>,
}

/// A resource that a later stage writes, with the chart's copy switched off.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Replacement {
    /// The value that makes the chart ship it.
    pub switch: ValuePath,
    /// Other values that must be true as well.
    #[serde(default)]
    pub when: Vec<ValuePath>,
    /// The chart versions that have it.
    pub versions: Option<VersionRange>,
    /// Our template, relative to this file.
    pub manifest: String,
    /// Values that mean something only through this resource: a key under them that nothing reads is an error.
    #[serde(default)]
    pub covers: Vec<ValuePath>,
    /// Keys under those that the chart itself still reads.
    #[serde(default)]
    pub passes: Vec<ValuePath>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChartSourceInGit {
    pub repository: String,
    /// The release tag, where `VERSION` stands for the chart's version without a leading `v`.
    pub tag: String,
    /// The chart's folder there.
    pub path: String,
    /// Its submodules, if it has any. Argo CD clones them too.
    pub submodules: Option<Submodules>,
}

/// `elsewhere`: on another host, which no mirror reaches. `broken`: they cannot be cloned at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Submodules {
    Elsewhere,
    Broken,
}
