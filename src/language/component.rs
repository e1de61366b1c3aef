//! Components, and the fields that any layer can set on one.

use std::collections::BTreeMap;
use std::fmt;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use super::allow_secrets::{AllowedFields, allows_secret_value};
use super::controllers::{ApplicationSettings, KustomizationSettings};
use super::file_reference::FileReference;
use super::names::{ComponentName, HazardName, ReleaseName, ValuePath};
use crate::kubernetes::{Crd, GroupKind, Namespace, ObjectId, Pattern, Scope, VersionRange};

/// A unit of deployment: a Helm chart, your own manifests, or both.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct ComponentDocument {
    pub name: ComponentName,
    #[serde(flatten)]
    pub spec: ComponentSpec,
}

/// The list fields whose items accumulate across layers.
pub const LIST_FIELDS: [&str; 12] = [
    "files",
    "valuesFiles",
    "manifests",
    "patches",
    "ignore",
    "omit",
    "retain",
    "owns",
    "dependsOn",
    "allowSecrets",
    "extraNamespaces",
    "installsCrds",
];

/// The names that may use variables.
pub const NAME_FIELDS: [&str; 2] = ["namespace", "release"];
/// The lists whose entries are paths.
pub const PATH_LISTS: [&str; 3] = ["manifests", "files", "valuesFiles"];

/// The other fields that are paths.
pub const PATH_FIELDS: [&[&str]; 3] = [&["chart", "path"], &["kustomize"], &["manifestChart"]];

/// A component's settings. Across layers, maps are merged and lists such as `patches` are appended.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(deny_unknown_fields)]
pub struct ComponentSpec {
    /// A one-line description, shown by `aicr list`.
    pub description: Option<String>,
    /// `false` removes the component from the cluster.
    pub enabled: Option<bool>,
    /// `true` applies these settings only if another layer adds the component.
    pub if_present: bool,
    /// `true` ignores everything that lower layers set for this component.
    pub standalone: bool,
    /// The namespace to install into. By default, the component's name.
    pub namespace: Option<Namespace>,
    /// Labels for the component's namespace.
    pub namespace_labels: BTreeMap<String, String>,
    /// Other namespaces in which a linked chart creates objects because of your values.
    #[serde(deserialize_with = "added_items")]
    #[schemars(schema_with = "list_schema::<Namespace>")]
    pub extra_namespaces: Vec<Namespace>,
    /// The Helm release name. By default, the component's name.
    pub release: Option<ReleaseName>,
    pub chart: Option<ChartReference>,
    /// Whether the chart is rendered into Git or linked. By default, the Cluster's `charts`.
    pub charts: Option<Delivery>,
    /// The chart's values, which manifests can read too.
    pub values: Map<String, Value>,
    /// Settings that override the component's when the chart version matches.
    pub by_version: Vec<ForVersions>,
    /// Helm values files, relative to this file. They apply in order, and this layer's `values` override them.
    #[serde(deserialize_with = "added_items")]
    #[schemars(schema_with = "list_schema::<FileReference>")]
    pub values_files: Vec<FileReference>,
    /// Handlebars templates of additional objects, relative to this file.
    #[serde(deserialize_with = "added_items")]
    #[schemars(schema_with = "list_schema::<String>")]
    pub manifests: Vec<String>,
    /// Files, folders and globs of plain manifests, relative to this file or as `URL//PATH?ref=TAG`. They are not templated.
    #[serde(deserialize_with = "added_items")]
    #[schemars(schema_with = "list_schema::<String>")]
    pub files: Vec<String>,
    /// A folder with a kustomization.yaml, relative to this file, or in a Git repository as `URL//PATH?ref=TAG`.
    #[schemars(extend("x-layered" = true))]
    pub kustomize: Option<String>,
    /// `true` fills `${name}` and `${name:=default}` in `files` and `kustomize` from `vars`.
    pub substitute: Option<bool>,
    /// The path of a local chart of additional objects. It receives `values` under the component's name.
    pub manifest_chart: Option<String>,
    /// Components to install first. Needed only for dependencies that aicr cannot infer.
    #[serde(deserialize_with = "added_items")]
    #[schemars(schema_with = "list_schema::<ComponentName>")]
    pub depends_on: Vec<ComponentName>,
    /// Components that cannot share a cluster with this one, with reasons. `null` in a higher layer removes an entry.
    pub conflicts_with: BTreeMap<ComponentName, Option<String>>,
    /// Makes a cluster that runs the component with this layer fail to compile, with this reason.
    pub refuse: Option<String>,
    /// Unmet requirements that stop workloads from running: an error for a new cluster, a warning for a deployed one.
    pub obstacles: Vec<Obstacle>,
    /// The Kubernetes and chart versions that this layer requires.
    pub requires: Option<Requirement>,
    /// Whether to `run` or `drop` each of the chart's hooks, by `Kind/name`.
    pub hooks: IndexMap<Pattern, HookAction>,
    /// Credentials allowed in Git: a Secret's name, `Kind/name`, `Kind/name#FIELD`, or a linked chart's value path.
    #[serde(deserialize_with = "added_items")]
    #[schemars(schema_with = "list_schema::<String>")]
    pub allow_secrets: Vec<String>,
    /// Patches for the component's objects. A patch that matches no object is an error.
    #[serde(deserialize_with = "added_items")]
    #[schemars(schema_with = "list_schema::<Patch>")]
    pub patches: Vec<Patch>,
    /// Objects to leave out, by `Kind/name`.
    #[serde(deserialize_with = "added_items")]
    #[schemars(schema_with = "list_schema::<Pattern>")]
    pub omit: Vec<Pattern>,
    /// `false` removes the component's custom resources and keeps its operator.
    pub resources: Option<bool>,
    /// Objects that are never pruned or deleted, by `Kind/name`.
    #[serde(deserialize_with = "added_items")]
    #[schemars(schema_with = "list_schema::<Pattern>")]
    pub retain: Vec<Pattern>,
    /// Objects for which this component's copy wins over another component's, by `Kind/name`.
    #[serde(deserialize_with = "added_items")]
    #[schemars(schema_with = "list_schema::<Pattern>")]
    pub owns: Vec<Pattern>,
    /// Fields that something else in the cluster manages, and that the controller must not revert.
    #[serde(deserialize_with = "added_items")]
    #[schemars(schema_with = "list_schema::<Ignore>")]
    pub ignore: Vec<Ignore>,
    /// CRDs that the component's Jobs or operator create at run time, and that are in no manifest.
    #[serde(deserialize_with = "added_items")]
    #[schemars(schema_with = "list_schema::<InstalledCrd>")]
    pub installs_crds: Vec<InstalledCrd>,
    /// Overrides `timeoutSeconds` of aicr.yaml for this component.
    #[schemars(range(min = 10))]
    pub timeout_seconds: Option<u32>,
    /// Overrides the cluster's `argocd` settings for this component's Applications.
    #[schemars(with = "ApplicationSettings")]
    pub argocd: Option<Map<String, Value>>,
    /// Overrides the cluster's `flux` settings for this component's Kustomizations.
    #[schemars(with = "KustomizationSettings")]
    pub flux: Option<Map<String, Value>>,
    /// Names of hazards that you have reviewed and accept, as `aicr diff` prints them.
    #[serde(skip_serializing)]
    pub accept: Vec<HazardName>,
}

/// Deserializes the items that a layer adds, from a plain list or from `{replace: [...]}`.
fn added_items<'de, D: Deserializer<'de>, T: DeserializeOwned>(deserializer: D) -> Result<Vec<T>, D::Error> {
    let added = match Value::deserialize(deserializer)? {
        Value::Object(mut edit) => edit.remove("replace").unwrap_or(Value::Array(Vec::new())),
        list => list,
    };
    serde_json::from_value(added).map_err(serde::de::Error::custom)
}

fn list_schema<T: JsonSchema>(generator: &mut SchemaGenerator) -> Schema {
    let item = generator.subschema_for::<T>();
    let mut unwanted = item.clone();
    unwanted.remove("required");
    json_schema!({
        "type": ["array", "object"],
        "items": item,
        "properties": {
            "remove": {"description": "Entries of lower layers to remove.", "type": "array", "items": unwanted},
            "replace": {"description": "Replaces the entries of all lower layers.", "type": "array", "items": item},
        },
        "additionalProperties": false,
    })
}

impl ComponentSpec {
    /// Whether this entry has a source of objects, and so needs no Component document.
    pub fn names_a_source(&self) -> bool {
        let has_chart = self.chart.as_ref().is_some_and(|chart| chart.repository.is_some() || chart.path.is_some());
        has_chart || !self.manifests.is_empty() || self.is_literal() || self.manifest_chart.is_some()
    }

    /// Returns the chart's names, including those under `byVersion`.
    pub fn chart_names(&self) -> impl Iterator<Item = &str> {
        let others = self.by_version.iter().filter_map(|each| each.chart.as_ref()?.name.as_deref());
        others.chain(self.chart.as_ref().and_then(|chart| chart.name.as_deref()))
    }

    /// Whether the component has `files` or `kustomize`, which read no values.
    pub fn is_literal(&self) -> bool {
        !self.files.is_empty() || self.kustomize.is_some()
    }

    /// Whether `allowSecrets` names this value or one of its parents.
    pub fn allows_secret_value(&self, path: &ValuePath) -> bool {
        allows_secret_value(&self.allow_secrets, path)
    }

    pub fn allowed_fields(&self, id: &ObjectId) -> AllowedFields {
        AllowedFields::of(&self.allow_secrets, id)
    }
}

/// A Helm chart in a repository, or on disk.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChartReference {
    /// An `https://` repository or an `oci://` registry path, without the chart's name.
    pub repository: Option<String>,
    pub name: Option<String>,
    /// One exact version.
    pub version: Option<String>,
    /// A folder or `.tgz`, relative to this file, or in a Git repository as `URL//PATH?ref=TAG`.
    pub path: Option<String>,
}

/// These settings override the component's when the chart version is in `versions`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ForVersions {
    pub versions: VersionRange,
    /// Another component of the cluster, whose chart version is compared instead.
    pub of: Option<ComponentName>,
    /// The repository and name under which these chart versions are published.
    pub chart: Option<ChartAddress>,
    #[serde(default)]
    pub values: Map<String, Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChartAddress {
    pub repository: Option<String>,
    pub name: Option<String>,
}

/// `rendered` writes a chart's objects to Git; `linked` writes a reference and values.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
pub enum Delivery {
    #[default]
    Rendered,
    Linked,
}

impl fmt::Display for Delivery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Rendered => "rendered",
            Self::Linked => "linked",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum HookAction {
    Run,
    Drop,
}

/// The version ranges that this layer requires. Any other version is an error.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Requirement {
    pub kubernetes: Option<VersionRange>,
    /// Versions of the component's chart.
    pub chart: Option<VersionRange>,
    /// The reason, shown in the error.
    pub because: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Obstacle {
    /// A name for this requirement. Any layer can waive it with `accept: [obstacle/NAME]`.
    #[schemars(extend("format" = "label"))]
    pub name: String,
    /// The problem, worded to follow the cluster's name, such as `cannot run a TrainJob`.
    pub because: String,
    /// The closest configuration that works, shown as a hint.
    pub instead: String,
    /// The hint for a cluster that is already deployed, if it cannot follow `instead`.
    pub way_out: Option<String>,
    #[serde(default)]
    pub unless: Exemption,
}

/// The requirement is met if any one of these matches.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Exemption {
    pub kubernetes: Option<VersionRange>,
    /// Versions of the component's chart.
    pub chart: Option<VersionRange>,
    /// Names of criteria. Matches if the cluster sets any of them, to any value.
    pub criteria: Vec<String>,
}

/// A change to every object that `target` matches.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    /// `Kind/name`, where `*` is a wildcard.
    pub target: Pattern,
    /// A JSON merge patch: maps merge, lists replace and `null` deletes.
    pub merge: Option<Map<String, Value>>,
    /// A strategic merge patch, as for `kubectl patch`: lists such as containers and ports merge by key.
    pub strategic: Option<Map<String, Value>>,
    /// JSON Patch operations.
    pub json: Option<Vec<Value>>,
}

/// Fields to ignore in every object that `target` matches. They are set only when the object is created.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ignore {
    /// `Kind/name`, where `*` is a wildcard.
    pub target: Pattern,
    /// JSON pointers, such as `/spec/replicas`.
    pub paths: Vec<String>,
}

/// A CRD that is created while the component runs.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct InstalledCrd {
    pub kind: GroupKind,
    #[schemars(extend("format" = "label"))]
    pub plural: String,
    #[schemars(extend("format" = "label"))]
    pub version: String,
    pub scope: Scope,
}

impl InstalledCrd {
    pub fn summary(&self) -> Crd {
        Crd {
            short_names: Vec::new(),
            kind: self.kind.clone(),
            plural: self.plural.clone(),
            scope: self.scope,
            versions: vec![self.version.clone()],
            spec: String::new(),
        }
    }
}
