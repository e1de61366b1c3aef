//! Summaries of CustomResourceDefinitions.

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

use super::names::{GroupKind, Scope};
use crate::base::digest::Digest;
use crate::base::json::{items, text};

/// A summary of a CustomResourceDefinition, without its schema.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Self")]
#[schemars(rename = "Crd")]
pub struct Crd {
    pub kind: GroupKind,
    pub plural: String,
    pub scope: Scope,
    /// The served versions, with the storage version first.
    pub versions: Vec<String>,
    /// A hash of `spec`, to tell whether two charts ship the same CRD.
    pub spec: String,
    #[serde(default, rename = "shortNames", skip_serializing_if = "Vec::is_empty")]
    pub short_names: Vec<String>,
}

/// The cache's format has no field names, so it cannot leave out an empty list.
impl Serialize for Crd {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { kind, plural, scope, versions, spec, short_names } = self;
        if serializer.is_human_readable() {
            return Self::serialize(self, serializer);
        }
        (kind, plural, scope, versions, spec, short_names).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Crd {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::deserialize(deserializer)
    }
}

impl Crd {
    pub fn from_spec(spec: &Value) -> Self {
        let mut served: Vec<_> = items(&spec["versions"]).iter().filter(|version| version["served"] == true).collect();
        served.sort_by_key(|version| version["storage"] != true);
        Self {
            kind: GroupKind::of(text(&spec["group"]), text(&spec["names"]["kind"])),
            plural: text(&spec["names"]["plural"]).to_owned(),
            scope: if spec["scope"] == "Cluster" { Scope::Cluster } else { Scope::Namespaced },
            versions: served.iter().map(|version| text(&version["name"]).to_owned()).collect(),
            spec: Digest::of_data(spec).short().to_owned(),
            short_names: items(&spec["names"]["shortNames"]).iter().map(|name| text(name).to_owned()).collect(),
        }
    }

    /// Returns the names that both CRDs claim in one API group. The API server establishes only the older CRD.
    pub fn names_shared_with(&self, other: &Self) -> Vec<String> {
        if self.kind.group() != other.kind.group() {
            return Vec::new();
        }
        let names = |crd: &Self| [&crd.short_names[..], &[crd.plural.clone(), crd.kind.kind().to_lowercase()]].concat();
        let taken = names(other);
        names(self).into_iter().filter(|name| taken.contains(name)).collect()
    }

    /// Returns the `apiVersion` of each served version, with the storage version first.
    pub fn api_versions(&self) -> impl Iterator<Item = String> {
        self.versions.iter().map(|version| self.kind.api_version(version))
    }

    /// Returns the CRD's name, `PLURAL.GROUP`, which kubectl also accepts as a resource type.
    pub fn name(&self) -> String {
        format!("{}.{}", self.plural, self.kind.group())
    }
}
