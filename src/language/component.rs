//! Components, and the fields that any layer can set on one.

use std::collections::BTreeMap;
use std::fmt;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};

use super::controllers::{ApplicationSettings, KustomizationSettings};
use super::names::{ComponentName, HazardName, ReleaseName, ValuePath};
use crate::kubernetes::{Crd, GroupKind, Namespace, ObjectId, Pattern, Scope, VersionRange, glob};

/// One optional chart, plus manifests of our own.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct ComponentDocument {
    pub name: ComponentName,
    #[serde(flatten)]
    pub spec: ComponentSpec,
}

/// The fields that add up across layers.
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

/// The lists whose entries are paths.
pub const PATH_LISTS: [&str; 3] = ["manifests", "files", "valuesFiles"];

/// The other fields that are paths.
pub const PATH_FIELDS: [&[&str]; 3] = [&["chart", "path"], &["kustomize"], &["manifestChart"]];

/// A component's fields. A later layer's maps merge into an earlier one's, and its lists add to those.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
#[schemars(deny_unknown_fields)]
pub struct ComponentSpec {
    /// One line for `aicr list`.
    pub description: Option<String>,
    /// `false` takes the component out of the cluster.
    pub enabled: Option<bool>,
    /// `true` makes this entry tune the component only where another layer adds it.
    pub if_present: bool,
    /// `true` starts from this entry, ignoring what earlier layers say under the same name.
    pub standalone: bool,
    /// Where it is installed. By default, a namespace of its own name.
    pub namespace: Option<Namespace>,
    /// Labels for that namespace.
    pub namespace_labels: BTreeMap<String, String>,
    /// Other namespaces that a linked chart's values send objects to.
    #[serde(deserialize_with = "added_items")]
    #[schemars(schema_with = "list_schema::<Namespace>")]
    pub extra_namespaces: Vec<Namespace>,
    /// Helm's release name. By default, the component's.
    pub release: Option<ReleaseName>,
    pub chart: Option<ChartReference>,
    /// Whether the chart is rendered into Git or linked. By default, as the cluster says.
    pub charts: Option<Delivery>,
    /// The chart's values, which manifests can read too.
    pub values: Map<String, Value>,
    /// Changes to this entry that hold for some versions of the chart only.
    pub by_version: Vec<ForVersions>,
    /// Files of values as Helm takes them, relative to this file. They apply in order, below this layer's `values`.
    #[serde(deserialize_with = "added_items")]
    #[schemars(schema_with = "list_schema::<String>")]
    pub values_files: Vec<String>,
    /// Handlebars templates of further objects, relative to this file.
    #[serde(deserialize_with = "added_items")]
    #[schemars(schema_with = "list_schema::<String>")]
    pub manifests: Vec<String>,
    /// Files, folders and globs of plain manifests, relative to this file. They are taken literally.
    #[serde(deserialize_with = "added_items")]
    #[schemars(schema_with = "list_schema::<String>")]
    pub files: Vec<String>,
    /// A folder with a kustomization, relative to this file, or a remote one at a commit.
    #[schemars(extend("x-layered" = true))]
    pub kustomize: Option<String>,
    /// A local chart of further objects, which sees the values under the component's name.
    pub manifest_chart: Option<String>,
    /// Components to install first, where that cannot be inferred.
    #[serde(deserialize_with = "added_items")]
    #[schemars(schema_with = "list_schema::<ComponentName>")]
    pub depends_on: Vec<ComponentName>,
    /// Components that cannot share a cluster with this one, each with the reason. A later `null` lifts one.
    pub conflicts_with: BTreeMap<ComponentName, Option<String>>,
    /// Why the component cannot work where this layer applies.
    pub refuse: Option<String>,
    /// What keeps jobs from running where this layer applies. A new cluster is refused, and a deployed one is told.
    pub obstacles: Vec<Obstacle>,
    /// Versions that this layer needs.
    pub requires: Option<Requirement>,
    /// What to do with the chart's hooks, by `Kind/name`.
    pub hooks: IndexMap<Pattern, HookAction>,
    /// What may bring a credential into Git: a Secret by name, another object by `Kind/name`, a linked chart's value by its path.
    #[serde(deserialize_with = "added_items")]
    #[schemars(schema_with = "list_schema::<String>")]
    pub allow_secrets: Vec<String>,
    /// Changes to the objects that are written out. One that matches nothing is an error.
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
    /// Objects for which this component's copy wins over another's, by `Kind/name`.
    #[serde(deserialize_with = "added_items")]
    #[schemars(schema_with = "list_schema::<Pattern>")]
    pub owns: Vec<Pattern>,
    /// Fields that something in the cluster sets, and that the controller must leave alone.
    #[serde(deserialize_with = "added_items")]
    #[schemars(schema_with = "list_schema::<Ignore>")]
    pub ignore: Vec<Ignore>,
    /// CRDs that its Jobs or its operator create, so that no source shows them.
    #[serde(deserialize_with = "added_items")]
    #[schemars(schema_with = "list_schema::<InstalledCrd>")]
    pub installs_crds: Vec<InstalledCrd>,
    /// Seconds that one wait may take before the controller looks for a newer commit. By default, the project's.
    #[schemars(range(min = 10))]
    pub timeout_seconds: Option<u32>,
    /// Settings of its Applications, over the cluster's.
    #[schemars(with = "ApplicationSettings")]
    pub argocd: Option<Map<String, Value>>,
    /// Settings of its Kustomizations, over the cluster's.
    #[schemars(with = "KustomizationSettings")]
    pub flux: Option<Map<String, Value>>,
    /// Hazards that have been read and accepted.
    #[serde(skip_serializing)]
    pub accept: Vec<HazardName>,
}

/// What a layer adds to a list.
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
            "remove": {"description": "Entries of lower layers to take out.", "type": "array", "items": unwanted},
            "replace": {"description": "The whole list, whatever lower layers say.", "type": "array", "items": item},
        },
        "additionalProperties": false,
    })
}

impl ComponentSpec {
    /// Whether it has a source, and so can stand without a Component of its name.
    pub fn names_a_source(&self) -> bool {
        let has_chart = self.chart.as_ref().is_some_and(|chart| chart.repository.is_some() || chart.path.is_some());
        has_chart || !self.manifests.is_empty() || self.is_literal() || self.manifest_chart.is_some()
    }

    /// The names that it gives its chart, in any version.
    pub fn chart_names(&self) -> impl Iterator<Item = &str> {
        let others = self.by_version.iter().filter_map(|each| each.chart.as_ref()?.name.as_deref());
        others.chain(self.chart.as_ref().and_then(|chart| chart.name.as_deref()))
    }

    /// Whether it has a source that takes no values.
    pub fn is_literal(&self) -> bool {
        !self.files.is_empty() || self.kustomize.is_some()
    }

    /// Whether `allowSecrets` names a value, or one around it.
    pub fn allows_secret_value(&self, path: &ValuePath) -> bool {
        allows_secret_value(&self.allow_secrets, path)
    }

    pub fn allows_secret_in(&self, id: &ObjectId) -> bool {
        allows_secret_in(&self.allow_secrets, id)
    }
}

/// Whether an `allowSecrets` names an object. A Secret needs no kind before its name.
pub fn allows_secret_in(patterns: &[String], id: &ObjectId) -> bool {
    let names = |pattern: &String| {
        glob(pattern, &id.name) && id.is("Secret") || pattern.contains('/') && glob(pattern, &id.selector())
    };
    patterns.iter().any(names)
}

/// Whether it names a linked chart's value.
pub fn allows_secret_value(patterns: &[String], path: &ValuePath) -> bool {
    patterns.iter().any(|pattern| glob(pattern, path.as_str()) || ValuePath::new(pattern).covers(path))
}

/// A chart in a repository, or on disk.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChartReference {
    /// An `https://` repository or an `oci://` registry path, without the chart's name.
    pub repository: Option<String>,
    pub name: Option<String>,
    /// One exact version.
    pub version: Option<String>,
    /// A folder or `.tgz`, relative to this file.
    pub path: Option<String>,
}

/// Lies over the rest of its entry, if the version that all layers settle on is in range.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ForVersions {
    pub versions: VersionRange,
    /// Another component of the cluster, whose chart's version counts in place of this one's.
    pub of: Option<ComponentName>,
    /// Where those versions are published.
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

/// Versions outside which a layer cannot work.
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
    /// Where it does not hold, any layer can `accept` it as `obstacle/NAME`.
    #[schemars(extend("format" = "label"))]
    pub name: String,
    /// What goes wrong, following "the cluster".
    pub because: String,
    /// The nearest choice that works.
    pub instead: String,
    /// For a deployed cluster, if it cannot take that choice.
    pub way_out: Option<String>,
    #[serde(default)]
    pub unless: Exemption,
}

/// Any one of these lifts an obstacle.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Exemption {
    pub kubernetes: Option<VersionRange>,
    /// Versions of the component's chart.
    pub chart: Option<VersionRange>,
    /// Criteria that the cluster gives, with any value.
    pub criteria: Vec<String>,
}

/// A change to every object that `target` matches.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    /// `Kind/name`, where `*` stands for any text.
    pub target: Pattern,
    /// A JSON merge patch: maps merge, lists replace and `null` deletes.
    pub merge: Option<Map<String, Value>>,
    /// A strategic merge patch, as `kubectl patch` takes: containers, ports and the like merge by their key.
    pub strategic: Option<Map<String, Value>>,
    /// JSON Patch operations.
    pub json: Option<Vec<Value>>,
}

/// Fields of every object that `target` matches. They are set when it is created, and never again.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ignore {
    /// `Kind/name`, where `*` stands for any text.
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
            kind: self.kind.clone(),
            plural: self.plural.clone(),
            scope: self.scope,
            versions: vec![self.version.clone()],
            spec: String::new(),
        }
    }
}
