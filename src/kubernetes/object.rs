//! A Kubernetes object, with its identity and origin.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::apis::RBAC;
use super::body::Body;
use super::injected::Injected;
use super::names::{GroupKind, Pattern, group_of};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::json::{entries, items, text};
use crate::base::source::SourceFile;
use crate::base::yaml::{self, Node};

/// The identity of an object in the API server.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectId {
    pub kind: GroupKind,
    pub namespace: Option<String>,
    pub name: String,
}

impl ObjectId {
    pub fn of(object: &Value) -> Self {
        let metadata = &object["metadata"];
        Self {
            kind: GroupKind::of(group_of(text(&object["apiVersion"])), text(&object["kind"])),
            namespace: metadata["namespace"].as_str().filter(|name| !name.is_empty()).map(str::to_owned),
            name: metadata["name"].as_str().unwrap_or(text(&metadata["generateName"])).to_owned(),
        }
    }

    pub fn is(&self, kind: &str) -> bool {
        self.kind.as_str() == kind
    }

    pub fn matches(&self, pattern: &Pattern) -> bool {
        pattern.matches(self.kind.kind(), &self.name)
    }

    /// Returns `Kind/name`, the form by which `hooks`, `patches` and similar fields select the object.
    pub fn selector(&self) -> String {
        format!("{}/{}", self.kind.kind(), self.name)
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.selector())?;
        if let Some(namespace) = &self.namespace {
            write!(f, " in {namespace}")?;
        }
        Ok(())
    }
}

#[derive(Clone, Debug)]
pub enum Origin {
    /// The path of a chart's file, such as `widget/templates/service.yaml`.
    Chart(String),
    /// The name of a Kustomize build, for messages.
    Kustomize(String),
    Manifest(Arc<Node>),
    /// A document in a SOPS-encrypted file. The output gets that whole file instead of its separate objects.
    Encrypted(Arc<Node>),
    Compiler,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Chart(name) | Self::Kustomize(name) => f.write_str(name),
            Self::Manifest(node) | Self::Encrypted(node) => node.span.fmt(f),
            Self::Compiler => f.write_str("aicr"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct Object {
    pub id: ObjectId,
    pub api_version: String,
    pub metadata: Map<String, Value>,
    pub body: Arc<Body>,
    pub origin: Origin,
}

impl Object {
    /// Returns the object in a document, or the items if the document is a `List`.
    pub fn all_in(mut document: Value, origin: &Origin) -> Result<Vec<Self>> {
        let is_list = match text(&document["kind"]).strip_suffix("List") {
            // A custom kind may also end in `List`, but then it has a name and its items have no `apiVersion`.
            Some("") => true,
            Some(_) => document["metadata"]["name"].is_null() || document["items"][0]["apiVersion"].is_string(),
            None => false,
        };
        if is_list && let Some(listed @ (Value::Array(_) | Value::Null)) = document.get_mut("items") {
            let mut objects = Vec::new();
            for item in listed.as_array_mut().into_iter().flatten().filter(|item| !item.is_null()) {
                objects.extend(Self::all_in(item.take(), origin)?);
            }
            return Ok(objects);
        }
        Ok(vec![Self::new(document, origin.clone())?])
    }

    pub fn new(document: Value, origin: Origin) -> Result<Self> {
        let id = ObjectId::of(&document);
        if is_deeper_than(&document, yaml::MAX_DEPTH) {
            let error = Diagnostic::error(format!("{id} nests deeper than the limit of {} levels", yaml::MAX_DEPTH));
            return origin.point(error, &[]).hint("reduce the nesting of the values that this object includes").into();
        }
        let api_version = text(&document["apiVersion"]).to_owned();
        let required = [("apiVersion", api_version.as_str()), ("kind", id.kind.kind()), ("metadata.name", &id.name)];
        let missing = required.iter().find(|(_, value)| value.is_empty()).map(|(field, _)| *field);
        let (None, Value::Object(mut fields)) = (missing, document) else {
            let field = missing.unwrap_or("kind");
            let error = Diagnostic::error(format!("a document from {origin} has no string value for `{field}`"));
            let hint = "every Kubernetes object needs apiVersion, kind and metadata.name";
            return origin.point(error, &[]).hint(hint).into();
        };
        let [_, _, metadata] = ["apiVersion", "kind", "metadata"].map(|key| fields.shift_remove(key));
        let metadata = if let Some(Value::Object(metadata)) = metadata { metadata } else { Map::new() };
        Ok(Self { body: Arc::new(Body::new(&id.kind, fields)), id, api_version, metadata, origin })
    }

    /// Creates an object that aicr generates itself.
    pub fn generated(document: Value) -> Self {
        Self::new(document, Origin::Compiler).expect("the compiler names the objects that it makes")
    }

    /// Replaces the document and keeps the origin. Panics if the new document is not a valid object.
    pub fn with_document(&self, document: Value) -> Self {
        Self { origin: self.origin.clone(), ..Self::generated(document) }
    }

    /// Returns the `apiVersion` without its group.
    pub fn version(&self) -> &str {
        self.api_version.rsplit('/').next().unwrap_or_default()
    }

    /// If this is the CRD of `resource`, returns the entry of `spec.versions` that `resource` uses.
    pub fn crd_version_for(&self, resource: &Object) -> Option<&Value> {
        if self.body.crd.as_ref()?.kind != resource.id.kind {
            return None;
        }
        items(&self.field("spec")["versions"]).iter().find(|version| version["name"] == resource.version())
    }

    pub fn head(&self) -> Value {
        json!({"apiVersion": self.api_version, "kind": self.id.kind.kind(), "metadata": self.metadata})
    }

    /// Returns `apiVersion`, `kind` and `metadata` as YAML. Appending the body's YAML gives the whole document.
    pub fn head_yaml(&self) -> String {
        yaml::write(&self.head())
    }

    pub fn to_value(&self) -> Value {
        let mut value = self.head();
        for (key, field) in entries(self.body.value()) {
            value[key] = field.clone();
        }
        value
    }

    /// Returns a top-level field of the body, such as `spec`, or null.
    pub fn field(&self, name: &str) -> &Value {
        &self.body.value()[name]
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.get("annotations")?.get(key)?.as_str()
    }

    pub fn annotate(&mut self, key: &str, value: impl Into<String>) {
        let annotations = self.metadata.entry("annotations").or_insert(Value::Null);
        if !annotations.is_object() {
            *annotations = json!({});
        }
        annotations[key] = value.into().into();
    }

    /// Adds the labels that the object does not have.
    pub fn add_labels(&mut self, labels: &BTreeMap<String, String>) {
        add_labels(&mut self.metadata, labels);
    }

    pub fn set_namespace(&mut self, namespace: Option<&str>) {
        self.id.namespace = namespace.map(str::to_owned);
        match namespace {
            Some(namespace) => self.metadata.insert("namespace".into(), namespace.into()),
            None => self.metadata.shift_remove("namespace"),
        };
    }

    /// Returns the pod spec of a Pod or workload.
    pub fn pod_spec(&self) -> Option<&Value> {
        let pointer = self.pod_spec_pointer()?;
        self.body.value().pointer(pointer)
    }

    pub fn pod_spec_pointer(&self) -> Option<&'static str> {
        Some(match self.id.kind.as_str() {
            "Pod" => "/spec",
            "batch/CronJob" => "/spec/jobTemplate/spec/template/spec",
            "batch/Job" | "apps/Deployment" | "apps/DaemonSet" | "apps/StatefulSet" | "apps/ReplicaSet" => {
                "/spec/template/spec"
            }
            _ => return None,
        })
    }

    /// Returns the webhooks of a webhook configuration, or an empty slice for other kinds.
    pub fn webhooks(&self) -> &[Value] {
        if self.id.kind.kind().ends_with("WebhookConfiguration") { items(self.field("webhooks")) } else { &[] }
    }

    /// Whether this is a Deployment or StatefulSet. Unlike a DaemonSet, these can be ready while a node is down.
    pub fn is_service_workload(&self) -> bool {
        self.id.is("apps/Deployment") || self.id.is("apps/StatefulSet")
    }

    /// Whether this is a ServiceAccount or an RBAC role or binding.
    pub fn is_rbac(&self) -> bool {
        self.id.is("ServiceAccount") || self.id.kind.group() == RBAC
    }

    /// Returns the SOPS-encrypted file that contains the object, if any.
    pub fn encrypted_file(&self) -> Option<&SourceFile> {
        if let Origin::Encrypted(document) = &self.origin { Some(&document.span.source) } else { None }
    }

    /// Whether this is a Job or a bare Pod.
    pub fn is_job_or_pod(&self) -> bool {
        self.id.is("batch/Job") || self.id.is("Pod")
    }

    pub fn injected(&self) -> Option<Injected> {
        Some(Injected { kind: self.id.kind.clone(), name: self.id.name.clone(), field: self.body.injected? })
    }
}

impl Origin {
    /// Adds the span of the field at `path` to a diagnostic, if the object comes from a manifest.
    pub fn point(&self, diagnostic: Diagnostic, path: &[&str]) -> Diagnostic {
        match self {
            Self::Manifest(node) | Self::Encrypted(node) => diagnostic.at(node.place(path)),
            Self::Chart(_) | Self::Kustomize(_) | Self::Compiler => diagnostic,
        }
    }
}

/// Adds the labels that an object's `metadata` does not have.
pub fn add_labels(metadata: &mut Map<String, Value>, labels: &BTreeMap<String, String>) {
    for (key, value) in labels {
        let own = metadata.entry("labels").or_insert(Value::Null);
        if (own.is_null() || own.is_object()) && own[key].is_null() {
            own[key] = json!(value);
        }
    }
}

fn is_deeper_than(value: &Value, levels: usize) -> bool {
    let mut inner = items(value).iter().chain(value.as_object().into_iter().flat_map(Map::values));
    inner.any(|each| levels == 0 || is_deeper_than(each, levels - 1))
}
