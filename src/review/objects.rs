//! Matches the old and new objects of the stages that changed.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::transition::Transition;
use crate::base::diagnostic::Result;
use crate::base::fields::{self, Difference};
use crate::base::json::{items, text};
use crate::base::paths::join_path;
use crate::base::words::join;
use crate::compile::emit::Emitted;
use crate::compile::emit::argocd::common::WAVE;
use crate::compile::emit::argocd::objects::PRUNE_LAST;
use crate::compile::emit::manifest::{ARGOCD_SYNC_OPTIONS, Manifest, ObjectPolicy};
use crate::compile::emit::stored::{StoredObject, stored_objects};
use crate::kubernetes::apis::{CRD, RBAC};
use crate::kubernetes::stored::drop_unstored_fields;
use crate::kubernetes::{GroupKind, Object, Origin};
use crate::language::Delivery;
use crate::store::baseline::OutputFolder;
use crate::store::left_behind::LeftBehind;
use crate::store::{DIGEST, StageRecord, file_name};

const SECRET: &str = "Secret";
const STORAGE_CLASS: &str = "storage.k8s.io/StorageClass";

/// The kinds whose unchanged objects an [`ObjectDiff`] depends on.
pub const CONTEXT_KINDS: [&str; 3] = [SECRET, CRD, STORAGE_CLASS];

/// What happens to the objects of one cluster. An object can be both moved and edited.
#[derive(Default)]
pub struct ObjectDiff<'a> {
    pub added: Vec<Placed<'a>>,
    pub removed: Vec<Placed<'a>>,
    pub moved: Vec<Moved<'a>>,
    pub edited: Vec<Edited<'a>>,
    /// The added objects that the cluster still has from earlier, compared with what they were then.
    pub returning: Vec<Edited<'a>>,
    /// The objects of a chart that switches from linked to rendered.
    pub now_rendered: Vec<Placed<'a>>,
    /// The objects of a chart that switches from rendered to linked.
    pub now_linked: Vec<Placed<'a>>,
    /// All new Secrets, and the old Secrets that are edited or removed.
    pub secrets: Vec<Object>,
    /// The new CRDs of the edited resources, if they have transition rules (`oldSelf`).
    pub crds: BTreeMap<GroupKind, Object>,
    /// All new StorageClasses.
    pub storage_classes: Vec<Object>,
}

/// An object and its stage.
#[derive(Clone)]
pub struct Placed<'a> {
    pub stage: &'a StageRecord,
    pub object: Object,
    pub policy: ObjectPolicy,
}

impl Placed<'_> {
    /// Returns the name of its component, or of its stage if that has no component.
    pub fn component_name(&self) -> &str {
        self.stage.component.as_ref().map_or(&self.stage.name, |name| name.as_str())
    }
}

/// An object that moves from one Application or Kustomization to another.
pub struct Moved<'a> {
    pub from: Placed<'a>,
    pub to: Placed<'a>,
}

pub struct Edited<'a> {
    pub stage: &'a StageRecord,
    pub before: Object,
    pub after: Object,
    pub was_retained: bool,
    /// The policy of `after`.
    pub policy: ObjectPolicy,
    pub differences: Vec<Difference>,
}

impl<'a> ObjectDiff<'a> {
    /// Compares the deployed output in `place` with `emitted`.
    pub fn new(
        transition: Transition<'a>,
        place: &OutputFolder,
        left_behind: &LeftBehind,
        emitted: &Emitted,
    ) -> Result<Self> {
        let (mut old_files, mut new_files) = (BTreeMap::new(), BTreeMap::new());
        for stage in stages_with_objects(transition.reversed()) {
            for (name, file) in stored_objects(place, transition.before, stage)? {
                old_files.insert(name, (stage, file));
            }
        }
        for stage in stages_with_objects(transition) {
            for manifest in emitted.manifests_in(&stage.name) {
                new_files.insert(file_name(&manifest.object.id), (stage, manifest));
            }
        }
        let placed = |(stage, file): &(&'a StageRecord, StoredObject)| {
            file.parse().map(|(object, policy)| Placed { stage, object, policy })
        };
        let mut diff = Self::default();
        for (name, (stage, Manifest { object, policy, text })) in new_files {
            let new = Placed { stage, object: object.clone(), policy: policy.clone() };
            let old = match old_files.remove(&name) {
                Some((stage, file)) if text.is(&file.text) => Some(Placed { stage, ..new.clone() }),
                other => other.as_ref().and_then(placed),
            };
            if old.is_none()
                && let Some(document) = left_behind.objects.get(&name)
            {
                diff.returning.extend(returning(document, &new));
            }
            match (old, transition.new_delivery(stage)) {
                (Some(old), _) => diff.pair(old, new),
                (None, Some(Delivery::Rendered)) => diff.now_rendered.push(new),
                (None, _) => diff.added.push(new),
            }
        }
        for old in old_files.values().filter_map(placed) {
            diff.add_if_secret(&old.object);
            match transition.new_delivery(old.stage) {
                Some(Delivery::Linked) => diff.now_linked.push(old),
                _ => diff.removed.push(old),
            }
        }
        diff.add_context(emitted);
        Ok(diff)
    }

    fn add_if_secret(&mut self, object: &Object) {
        if object.id.is(SECRET) {
            self.secrets.push(object.clone());
        }
    }

    fn pair(&mut self, old: Placed<'a>, new: Placed<'a>) {
        if old.stage.deployed_by() != new.stage.deployed_by() {
            self.moved.push(Moved { from: old.clone(), to: new.clone() });
        }
        let is_same_yaml = Arc::ptr_eq(&old.object.body, &new.object.body);
        if is_same_yaml {
            return;
        }
        self.add_if_secret(&old.object);
        let differences = fields::compare(&comparable(&old.object), &comparable(&new.object));
        if !differences.is_empty() {
            let Placed { stage, object: after, policy } = new;
            self.edited.push(Edited {
                stage,
                before: old.object,
                after,
                was_retained: old.policy.is_retained,
                policy,
                differences,
            });
        }
    }

    /// Adds the objects, changed or not, that decide whether an edit is safe and what a report must hide.
    fn add_context(&mut self, emitted: &Emitted) {
        let of_kind = |kind| emitted.manifests_of_kind(kind).map(|manifest| &manifest.object);
        self.secrets.extend(of_kind(SECRET).cloned());
        self.storage_classes.extend(of_kind(STORAGE_CLASS).cloned());
        let edited_kinds: BTreeSet<_> =
            self.edited.iter().chain(&self.returning).map(|each| &each.after.id.kind).collect();
        for object in of_kind(CRD) {
            if let Some(crd) = &object.body.crd
                && edited_kinds.contains(&crd.kind)
                && object.body.json().contains("oldSelf")
            {
                self.crds.insert(crd.kind.clone(), object.clone());
            }
        }
    }
}

fn returning<'a>(left_behind: &Value, new: &Placed<'a>) -> Option<Edited<'a>> {
    let Placed { stage, object: after, policy } = new.clone();
    let before = Object::new(left_behind.clone(), Origin::Compiler).ok()?;
    let differences = fields::compare(&comparable(&before), &comparable(&after));
    Some(Edited { stage, before, after, was_retained: true, policy, differences })
}

/// Returns the changed stages whose objects are in Git. A stage with `values` is a linked chart.
fn stages_with_objects<'a>(transition: Transition<'a>) -> impl Iterator<Item = &'a StageRecord> {
    transition.changed_stages().filter(|stage| stage.values.is_none())
}

/// Returns the differences between two runs of a Job, which have different names.
pub fn job_differences(before: &Object, after: &Object) -> Vec<Difference> {
    fields::compare(&json!({"spec": before.field("spec")}), &json!({"spec": after.field("spec")}))
}

/// Normalizes an object for comparison. RBAC rules have no key or order, so they become the verbs on each resource.
fn comparable(object: &Object) -> Value {
    let mut document = object.to_value();
    drop_unstored_fields(&mut document);
    // These annotations are derived from the plan and from the rest of the object.
    if let Some(Value::Object(annotations)) = document.pointer_mut("/metadata/annotations") {
        annotations
            .retain(|key, value| key != WAVE && key != DIGEST && !(key == ARGOCD_SYNC_OPTIONS && value == PRUNE_LAST));
        if annotations.is_empty() {
            json_patch::merge(&mut document, &json!({"metadata": {"annotations": null}}));
        }
    }
    if object.id.kind.group() != RBAC || !document["rules"].is_array() {
        return document;
    }
    let mut verbs_by_resource: BTreeMap<String, BTreeSet<&str>> = BTreeMap::new();
    for rule in items(object.field("rules")) {
        for resource in resources_in(rule) {
            verbs_by_resource.entry(resource).or_default().extend(items(&rule["verbs"]).iter().map(text));
        }
    }
    document["rules"] = verbs_by_resource.into_iter().map(|(resource, verbs)| (resource, join(verbs))).collect();
    document
}

/// Returns the resources that an RBAC rule applies to, such as `apps/deployments named app`.
fn resources_in(rule: &Value) -> Vec<String> {
    let listed = |field: &str| items(&rule[field]).iter().map(text);
    let names: BTreeSet<_> = listed("resourceNames").collect();
    let named = if names.is_empty() { String::new() } else { format!(" named {}", join(names)) };
    let mut resources = Vec::new();
    for group in listed("apiGroups") {
        resources.extend(listed("resources").map(|resource| join_path(group, resource) + &named));
    }
    resources.extend(listed("nonResourceURLs").map(|url| format!("{url}{named}")));
    resources
}
