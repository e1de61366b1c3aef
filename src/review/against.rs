//! Compares a cluster's objects with another tool's manifests, in both directions.
//! It allows only the changes that `docs/reference/generated-objects.md` lists.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;
use serde_json::{Value, json};

use super::findings::FieldChange;
use super::hiding::Hider;
use super::present::without_control_annotations;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::fields::{self, Difference};
use crate::base::json::{entries, text};
use crate::base::source::SourceFile;
use crate::base::yaml::{self, Dialect};
use crate::compile::helm::render::crds_folder;
use crate::compile::trace::{Trace, TracedObject};
use crate::compile::transform::normalise::drop_overridden_entries;
use crate::kubernetes::fields::Shape;
use crate::kubernetes::quantity::{amount_of, exceeds};
use crate::kubernetes::stored::{drop_unknown_fields, drop_unstored_fields};
use crate::kubernetes::{Object, ObjectId, Origin, apis};
use crate::language::{ClusterName, ComponentName};
use crate::secrets::HIDDEN;
use crate::store::JOB_NAME;
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

const HOOK: &str = "helm.sh/hook";

#[derive(Serialize)]
pub struct Comparison {
    pub cluster: ClusterName,
    /// The number of objects that both sides have, and that are the same.
    pub same: usize,
    pub differences: Vec<Mismatch>,
    /// What aicr does otherwise by design, and what could not be compared.
    pub allowed: Vec<Allowance>,
}

#[derive(Serialize)]
pub struct Mismatch {
    pub component: Option<ComponentName>,
    pub object: String,
    /// `added` if only aicr has the object, and `removed` if only the other tool has it.
    pub action: MismatchKind,
    pub fields: Vec<FieldChange>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum MismatchKind {
    Added,
    Removed,
    Changed,
}

#[derive(Serialize)]
pub struct Allowance {
    pub component: Option<ComponentName>,
    pub object: String,
    pub reason: String,
    /// A patch that keeps the other tool's checksums, and so keeps the pods from restarting.
    #[serde(skip)]
    pub patch: Option<Value>,
}

/// Parses another tool's manifests. Skips any document that is no object, such as the lines that Helm logs for a pull.
pub fn objects_in(name: &str, text: &str) -> Result<Vec<Object>> {
    let mut objects = Vec::new();
    let documents = yaml::read_values(&SourceFile::detached(name, text), Dialect::Kubernetes, &mut Report::default());
    for document in documents.map_err(|errors| errors.map(Diagnostic::unquoted))? {
        if !document["kind"].is_null() || !document["apiVersion"].is_null() {
            objects.extend(Object::all_in(document, &Origin::Kustomize(name.to_owned()))?);
        }
    }
    Ok(objects)
}

impl Comparison {
    pub fn new(cluster: &ClusterName, trace: &Trace, secret_vars: BTreeSet<String>, theirs: &[Object]) -> Self {
        let hider = &Hider::new(
            trace,
            secret_vars,
            theirs.iter().filter(|object| object.body.crd.is_none()).map(Object::to_value),
        );
        let mut comparison = Self { cluster: cluster.clone(), same: 0, differences: Vec::new(), allowed: Vec::new() };
        let mut by_name: BTreeMap<String, Vec<&Object>> = BTreeMap::new();
        for object in theirs {
            let name = object.annotation(JOB_NAME).unwrap_or(&object.id.name);
            by_name.entry(format!("{}/{name}", object.id.kind)).or_default().push(object);
        }
        let mut paired: Vec<&Object> = Vec::new();
        // A copy that is deployed comes before one that is left out.
        let mut ours = Vec::from_iter(&trace.objects);
        ours.sort_by_key(|traced| (&traced.edited.id, traced.planned.is_none()));
        ours.dedup_by_key(|traced| &traced.edited.id);
        let has_hooks = theirs.iter().any(|object| object.annotation(HOOK).is_some());
        // The output of `aicr render` has the Job that creates a generated Secret, and not that Secret.
        let is_own_output = ours.iter().any(|traced| {
            traced.is_added() && traced.edited.is_job_or_pod() && !counterparts(traced, &by_name).is_empty()
        });
        ours.retain(|traced| !(is_own_output && traced.is_generated_secret()));
        for traced in ours {
            let copies = counterparts(traced, &by_name);
            paired.extend(&copies);
            if copies.is_empty() {
                comparison.add_unpaired(traced, has_hooks);
            } else {
                comparison.add_pair(traced, &copies, hider);
            }
        }
        for object in theirs.iter().filter(|object| !paired.iter().any(|each| std::ptr::eq(*each, *object))) {
            let (object, action) = (object.id.to_string(), MismatchKind::Removed);
            comparison.differences.push(Mismatch { component: None, object, action, fields: Vec::new() });
        }
        comparison.differences.sort_by(|a, b| a.component.cmp(&b.component));
        comparison
    }

    fn allow(&mut self, traced: &TracedObject, reason: &str, patch: Option<Value>) {
        let (component, object) = (traced.component.clone(), traced.edited.id.to_string());
        self.allowed.push(Allowance { component, object, reason: reason.to_owned(), patch });
    }

    fn differ(&mut self, traced: &TracedObject, action: MismatchKind, fields: Vec<FieldChange>) {
        let (component, object) = (traced.component.clone(), traced.edited.id.to_string());
        self.differences.push(Mismatch { component, object, action, fields });
    }

    fn add_unpaired(&mut self, traced: &TracedObject, they_have_hooks: bool) {
        let is_hook = traced.edited.annotation(HOOK).is_some();
        if traced.planned.is_none() && !traced.is_generated_secret() {
            return;
        }
        if traced.is_added() {
            self.allow(traced, "aicr adds it", None);
        } else if crds_folder(&traced.edited).is_some() {
            self.allow(traced, "not compared: Helm prints a chart's crds/ folder only with --include-crds", None);
        } else if is_hook && !they_have_hooks {
            self.allow(traced, "not compared: it is a hook, and the other side has no hooks at all", None);
        } else if traced.edited.annotation(HOOK).is_some_and(|events| !events.contains("-install")) {
            self.allow(traced, "runs only at upgrades", None);
        } else {
            self.differ(traced, MismatchKind::Added, Vec::new());
        }
    }

    /// `copies` has several objects if two releases contain the same one. Which of them won is then unknown.
    fn add_pair(&mut self, traced: &TracedObject, copies: &[&Object], hider: &Hider) {
        let edited = &traced.edited;
        if traced.is_left_out && edited.id.is("Secret") {
            return self.allow(traced, "listed under `omit`, so the cluster keeps the Secret that it has", None);
        } else if traced.is_left_out {
            return self.differ(traced, MismatchKind::Removed, Vec::new());
        } else if edited.encrypted_file().is_some() {
            return self.allow(traced, "not compared: it is encrypted", None);
        }
        // A Job may be as its source has it, or as the plan has renamed it and changed its limits.
        let mut versions = Vec::from_iter(traced.planned.iter().map(|(_, planned)| planned));
        versions.extend((versions.is_empty() || edited.is_job_or_pod()).then_some(edited));
        let pairs = versions.iter().rev().flat_map(|ours| copies.iter().map(|theirs| comparable_pair(theirs, ours)));
        // A list item whose key is hidden on the other side has a counterpart only if our key is hidden too.
        let pairs = pairs.flat_map(|[theirs, ours]| {
            let masked = has_hidden(&theirs).then(|| [theirs.clone(), hider.hidden(&edited.id, &ours)]);
            [[theirs, ours]].into_iter().chain(masked)
        });
        let is_hidden =
            |each: &Difference| each.after.is_some() && each.before.iter().any(|value| text(value).contains(HIDDEN));
        let compared = pairs.map(|[theirs, ours]| {
            let all = fields::compare(&theirs, &ours);
            (
                Vec::from_iter(
                    all.iter()
                        .flat_map(Difference::entries)
                        .filter(|each| !is_hidden(each) && !is_same_quantity(edited, each)),
                ),
                theirs,
                ours,
            )
        });
        let Some((found, theirs, ours)) = compared.min_by_key(|(found, ..)| found.len()) else { return };
        let (random, found): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|each| traced.random_fields.contains(&each.path));
        let (bundles, found): (Vec<_>, Vec<_>) =
            found.into_iter().partition(|each| each.after.is_none() && each.path.last_name() == "caBundle");
        if !found.is_empty() {
            let presenter = hider.presenter(&edited.id, &[&theirs, &ours]);
            let fields = found.iter().flat_map(|each| presenter.object_fields(each, edited)).collect();
            return self.differ(traced, MismatchKind::Changed, fields);
        }
        self.same += 1;
        for decision in &traced.decisions {
            self.allow(traced, &decision.reason, None);
        }
        if !bundles.is_empty() {
            self.allow(traced, "has no `caBundle` in Git, so the cluster keeps the one that it has", None);
        }
        if has_hidden(&theirs) {
            self.allow(traced, "has values that are hidden on the other side, and were not compared", None);
        }
        let checksums = random.iter().filter(|each| each.path.is_under("spec.template.metadata.annotations"));
        let checksums = Value::from_iter(checksums.map(|each| (each.path.last_name(), json!(each.before))));
        if checksums != json!({}) && !edited.is_job_or_pod() {
            let merge = json!({"spec": {"template": {"metadata": {"annotations": checksums}}}});
            let reason = "its pods restart once, because an annotation that follows a random value becomes fixed";
            self.allow(traced, reason, Some(json!({"target": edited.id.selector(), "merge": merge})));
        }
    }
}

/// The API server stores `1`, `"1"` and `1000m` alike.
fn is_same_quantity(object: &Object, difference: &Difference) -> bool {
    const SECTIONS: [&str; 5] = ["requests", "limits", "hard", "capacity", "sizeLimit"];
    let [before, after] = [&difference.before, &difference.after].map(|side| side.as_ref().and_then(amount_of));
    let is_quantity = !apis::is_custom(&object.id.kind) && difference.path.names().any(|name| SECTIONS.contains(&name));
    is_quantity && before.zip(after).is_some_and(|(before, after)| !exceeds(before, after) && !exceeds(after, before))
}

fn has_hidden(document: &Value) -> bool {
    document.to_string().contains(HIDDEN)
}

fn counterparts<'a>(traced: &TracedObject, by_name: &BTreeMap<String, Vec<&'a Object>>) -> Vec<&'a Object> {
    let ObjectId { kind, namespace, name } = &traced.edited.id;
    let name = format!("{kind}/{name}");
    let has_random_name = traced.random_fields.iter().any(|field| field.is_under("metadata.name"));
    let named = match name.rsplit_once('-') {
        Some((stem, _)) if has_random_name => {
            by_name.iter().find(|(other, _)| other.len() == name.len() && other.starts_with(stem)).map(|(_, all)| all)
        }
        _ => by_name.get(&name),
    };
    let default = traced.default_namespace.as_ref().map(ToString::to_string);
    let is_in_namespace = |other: &&&Object| {
        namespace.is_none() || other.id.namespace.as_ref().or(default.as_ref()) == namespace.as_ref()
    };
    named.into_iter().flatten().filter(is_in_namespace).copied().collect()
}

/// An unknown field that only the other tool has was never stored. The compiler checks the fields of our own object.
fn comparable_pair(theirs: &Object, ours: &Object) -> [Value; 2] {
    let [mut before, after] = [theirs, ours].map(comparable);
    let shape = Shape::of_kind(&theirs.api_version, theirs.id.kind.kind()).unwrap_or(Shape::ANY);
    let mut known = after.clone();
    drop_unknown_fields(shape, &mut known);
    if known == after {
        drop_unknown_fields(shape, &mut before);
    }
    [before, after]
}

/// Returns an object without its identity, and without what no cluster would store or what a tool adds to track it.
fn comparable(object: &Object) -> Value {
    const TRACKING: [&str; 5] = [
        "helm.sh/hook",
        "helm.sh/resource-policy",
        "meta.helm.sh/",
        "helm.toolkit.fluxcd.io/",
        "kustomize.toolkit.fluxcd.io/name",
    ];
    let mut object = object.clone();
    drop_overridden_entries(&mut object);
    let mut document = object.to_value();
    drop_unstored_fields(&mut document);
    if object.id.is("Secret") {
        for (key, value) in entries(&document["stringData"].take()) {
            document["data"][key] = if value == HIDDEN { value.clone() } else { BASE64.encode(text(value)).into() };
        }
    }
    let mut metadata = json!({});
    for field in ["labels", "annotations", "finalizers", "ownerReferences"] {
        metadata[field] = document["metadata"][field].take();
        if let Some(entries) = metadata[field].as_object_mut() {
            entries.retain(|key, _| !TRACKING.iter().any(|start| key.starts_with(start)));
        }
    }
    (document["metadata"], document["status"]) = (metadata, Value::Null);
    document = without_control_annotations(&document);
    drop_nulls(&mut document);
    if let Some(metadata) = document["metadata"].as_object_mut() {
        metadata.retain(|_, field| *field != json!({}));
    }
    document
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            for field in fields.values_mut() {
                drop_nulls(field);
            }
        }
        Value::Array(items) => {
            for item in items {
                drop_nulls(item);
            }
        }
        // Kustomize prints 1.0 as 1.
        Value::Number(number) if number.is_f64() => {
            *value = number.to_string().strip_suffix(".0").and_then(|whole| whole.parse().ok()).unwrap_or(value.take());
        }
        _ => {}
    }
}
