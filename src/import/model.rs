//! What an old tool deploys, in the terms that all importers share.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use serde_json::{Map, Value, json};

use super::live::LiveCluster;
use super::values::escaped;
use crate::kubernetes::Object;
use crate::store::SYSTEM;

/// The output has an Application, an AppProject or a Kustomization of its own under each of these names.
const RESERVED_NAMES: [&str; 3] = ["root", "namespaces", SYSTEM];

#[derive(Default)]
pub struct OldCluster {
    pub name: String,
    /// Candidates for criteria. Only those that select something are written.
    pub labels: BTreeMap<String, String>,
    /// Candidates for variables. Only those that something refers to are written.
    pub vars: Map<String, Value>,
    /// Variables that are never written, because they are credentials or are unknown. Only the proof uses them.
    pub left_out: Map<String, Value>,
    /// Strings that are credentials under any name.
    pub known_secrets: BTreeSet<String>,
    /// The credentials that a template may have put inside a longer string.
    pub embedded_secrets: BTreeSet<String>,
    /// Fields of the Cluster, such as `kubernetes` and `destination`.
    pub fields: Map<String, Value>,
    pub components: IndexMap<String, OldComponent>,
    pub live: Option<LiveCluster>,
    /// The URL and the branch by which the old controller reads the user's checkout.
    pub repository: Option<String>,
    pub branch: Option<String>,
    /// The commands that make the old controller let go of the objects without deleting them.
    pub detach: Vec<String>,
}

#[derive(Default)]
pub struct OldComponent {
    /// The component's fields other than its values. Paths are relative to the project.
    pub fields: Map<String, Value>,
    /// The entries of `valuesFiles` for the files that stay as they are, each with its content.
    pub values_files: Vec<(Value, Value)>,
    /// All values, merged, and with references to variables.
    pub values: Value,
    /// The objects for which `files` needs a new file.
    pub objects: Vec<Value>,
    /// The variables that `substitute` reads.
    pub substituted: BTreeSet<String>,
    /// Candidates for `ignore`. Only those that match an object are written.
    pub ignore: Vec<Value>,
    pub is_prune_off: bool,
    /// Whether the old tool also deploys Applications from here. Components replace those.
    pub has_children: bool,
    /// Whether the old tool leaves out the chart's `crds/` folder.
    pub skips_crds: bool,
    pub release: Option<OldRelease>,
    /// The objects that the old tool applies besides those of the release.
    pub manifests: Vec<Object>,
}

/// A chart as the old tool has Helm render it.
pub struct OldRelease {
    pub name: String,
    pub namespace: String,
    pub values: Value,
    /// The kustomizations that are applied to Helm's output, in order.
    pub post_renderers: Vec<Value>,
    /// The namespace of Helm's own record. Argo CD keeps no such record.
    pub record_namespace: Option<String>,
}

impl OldCluster {
    pub fn named(name: &str) -> Self {
        Self { name: as_label(name), ..Self::default() }
    }

    /// Removes the components that have nothing left to deploy.
    pub fn drop_empty_components(&mut self) {
        self.components.retain(|_, component| component.has_source());
        let names = Vec::from_iter(self.components.keys().map(|name| json!(name)));
        for needed in self.components.values_mut().filter_map(|each| each.fields.get_mut("dependsOn")?.as_array_mut()) {
            needed.retain(|name| names.contains(name));
        }
    }

    /// Adds a component under the first of these names that is free, and returns that name.
    pub fn add(&mut self, names: &[&str], mut component: OldComponent) -> String {
        let numbered = (2..).map(|number| format!("{}-{number}", as_label(names[0])));
        let mut candidates = names.iter().map(|name| as_label(name)).chain(numbered);
        let is_free = |name: &String| !self.components.contains_key(name) && !RESERVED_NAMES.contains(&name.as_str());
        let name = candidates.find(is_free).unwrap_or_default();
        component.fields.retain(|field, value| !(["namespace", "release"].contains(&field.as_str()) && *value == name));
        self.components.insert(name.clone(), component);
        name
    }
}

impl OldComponent {
    pub fn of_release(chart: Value, release: OldRelease) -> Self {
        let mut component = Self { values: escaped(&release.values), ..Self::default() };
        component.set("chart", chart);
        component.set("namespace", json!(release.namespace));
        component.set("release", json!(release.name));
        Self { release: Some(release), ..component }
    }

    pub fn has_source(&self) -> bool {
        !self.objects.is_empty() || ["chart", "files", "kustomize"].iter().any(|field| self.fields.contains_key(*field))
    }

    pub fn is_disabled(&self) -> bool {
        self.fields.contains_key("enabled")
    }

    pub fn set(&mut self, field: &str, value: Value) {
        self.fields.insert(field.to_owned(), value);
    }

    pub fn push(&mut self, list: &str, item: Value) {
        if let Value::Array(all) = self.fields.entry(list).or_insert(json!([]))
            && !all.contains(&item)
        {
            all.push(item);
        }
    }
}

/// Turns any name into a DNS label.
pub fn as_label(name: &str) -> String {
    const LONGEST: usize = 40;
    let lower = name.to_lowercase().replace(|each: char| !each.is_ascii_alphanumeric(), "-");
    let words = Vec::from_iter(lower.split('-').filter(|word| !word.is_empty())).join("-");
    let label = words[..words.len().min(LONGEST)].trim_end_matches('-');
    if label.is_empty() { "unnamed".into() } else { label.to_owned() }
}
