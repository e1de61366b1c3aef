//! Pairs the objects of the stages that changed.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::baseline::Place;
use super::stage_files::{self, parse_object};
use super::transition::Transition;
use crate::base::diagnostic::Result;
use crate::base::fields::{self, Difference};
use crate::base::json::{items, text};
use crate::base::paths::join_path;
use crate::base::words::join;
use crate::compile::emit::argocd::common::WAVE;
use crate::compile::emit::argocd::objects::{PRUNE_LAST, SYNC_OPTIONS};
use crate::inventory::{DIGEST, Output, StageRecord, Text, kind_in_file};
use crate::kubernetes::apis::{CRD, RBAC};
use crate::kubernetes::{GroupKind, Object};
use crate::language::Delivery;

/// What happens to the objects of one cluster. An object can be both moved and edited.
#[derive(Default)]
pub struct ObjectDiff<'a> {
    pub added: Vec<Placed<'a>>,
    pub removed: Vec<Placed<'a>>,
    pub moved: Vec<Moved<'a>>,
    pub edited: Vec<Edited<'a>>,
    /// Objects that were inside a chart that the controller rendered, and are now written out.
    pub now_written: Vec<Placed<'a>>,
    /// The reverse of those.
    pub no_longer_written: Vec<Placed<'a>>,
    /// The Secrets of both sides, changed or not.
    pub secrets: Vec<Object>,
    /// The new CRDs of the edited resources, if they have rules for updates.
    pub definitions: BTreeMap<GroupKind, Object>,
    /// The new StorageClasses, if a claim is edited.
    pub storage_classes: Vec<Object>,
}

/// An object and its stage. A CRD comes without its body.
pub struct Placed<'a> {
    pub stage: &'a StageRecord,
    pub object: Object,
}

/// An object that goes from one Application or Kustomization to another.
pub struct Moved<'a> {
    pub from: Placed<'a>,
    pub to: Placed<'a>,
}

pub struct Edited<'a> {
    pub stage: &'a StageRecord,
    pub before: Object,
    pub after: Object,
    pub differences: Vec<Difference>,
}

/// An object's file. Its name depends only on the object's identity, so it pairs the two sides.
struct ObjectFile<'a> {
    stage: &'a StageRecord,
    text: String,
}

type ObjectFiles<'a> = BTreeMap<String, ObjectFile<'a>>;

impl<'a> ObjectFile<'a> {
    fn placed(&self) -> Option<Placed<'a>> {
        const HEAD_LINES: [&str; 6] = ["#", " ", "\n", "apiVersion:", "kind:", "metadata:"];
        let is_head = |line: &&str| HEAD_LINES.iter().any(|start| line.starts_with(start));
        let head = parse_object(&self.text.split_inclusive('\n').take_while(is_head).collect::<String>())?;
        Some(Placed { stage: self.stage, object: if head.id.is(CRD) { head } else { parse_object(&self.text)? } })
    }
}

impl<'a> ObjectDiff<'a> {
    /// `place` has the earlier output.
    pub fn new(transition: Transition<'a>, place: &Place, output: &Output) -> Result<Self> {
        let mut old_files = old_files(transition, place)?;
        let new_files = new_files(transition, output);
        let mut diff = Self::default();
        for (_, file) in old_files.iter().filter(|(name, _)| kind_in_file(name) == Some("secret")) {
            diff.secrets.extend(parse_object(&file.text));
        }
        diff.secrets.extend(files_of_kind(output, "secret").filter_map(|text| parse_object(&text.whole())));
        for (name, new) in &new_files {
            match old_files.remove(name) {
                Some(old) => diff.pair(transition, &old, new),
                None => diff.add(transition, new),
            }
        }
        for old in old_files.values() {
            match transition.new_delivery(old.stage) {
                Some(Delivery::Linked) => diff.no_longer_written.extend(old.placed()),
                _ => diff.removed.extend(old.placed()),
            }
        }
        let edited_kinds: BTreeSet<_> = diff.edited.iter().map(|each| each.after.id.kind.clone()).collect();
        for text in files_of_kind(output, "customresourcedefinition") {
            if let Some(crd) = text.crd().filter(|crd| edited_kinds.contains(&crd.kind))
                && text.body().contains("oldSelf")
            {
                diff.definitions.extend(parse_object(&text.whole()).map(|object| (crd.kind.clone(), object)));
            }
        }
        if diff.edited.iter().any(|each| each.after.id.is("PersistentVolumeClaim")) {
            diff.storage_classes
                .extend(files_of_kind(output, "storageclass").filter_map(|text| parse_object(&text.whole())));
        }
        Ok(diff)
    }

    fn pair(&mut self, transition: Transition, old: &ObjectFile<'a>, new: &ObjectFile<'a>) {
        if old.stage.deployed_by() != new.stage.deployed_by()
            && let (Some(from), Some(to)) = (old.placed(), new.placed())
        {
            self.moved.push(Moved { from, to });
        }
        if old.text == new.text {
            return;
        }
        let (Some(before), Some(after)) = (parse_object(&old.text), parse_object(&new.text)) else {
            return self.add(transition, new);
        };
        let differences = fields::compare(&comparable(&before), &comparable(&after));
        if !differences.is_empty() {
            self.edited.push(Edited { stage: new.stage, before, after, differences });
        }
    }

    fn add(&mut self, transition: Transition, new: &ObjectFile<'a>) {
        match transition.new_delivery(new.stage) {
            Some(Delivery::Rendered) => self.now_written.extend(new.placed()),
            _ => self.added.extend(new.placed()),
        }
    }
}

/// The files of all stages, changed or not, with objects of a kind as file names have it.
pub fn files_of_kind<'a>(output: &'a Output, kind: &'a str) -> impl Iterator<Item = &'a Text> {
    let all = output.files.iter().chain(output.shared.values().flat_map(|folder| &folder.files));
    all.filter(move |(path, _)| path.rsplit('/').next().and_then(kind_in_file) == Some(kind)).map(|(_, text)| text)
}

/// The changed stages whose files are the stack's objects. Those of a stage with `values` are the controller's.
fn stages_with_objects<'a>(transition: Transition<'a>) -> impl Iterator<Item = &'a StageRecord> {
    transition.changed_stages().filter(|stage| stage.values.is_none())
}

fn old_files<'a>(transition: Transition<'a>, place: &Place) -> Result<ObjectFiles<'a>> {
    let mut files = ObjectFiles::new();
    for stage in stages_with_objects(transition.reversed()) {
        for (name, file) in stage_files::stored(place, &transition.before.cluster, stage)? {
            files.insert(name, ObjectFile { stage, text: file.text });
        }
    }
    Ok(files)
}

fn new_files<'a>(transition: Transition<'a>, output: &Output) -> ObjectFiles<'a> {
    let mut files = ObjectFiles::new();
    for stage in stages_with_objects(transition) {
        for (name, file) in stage_files::compiled(output, stage) {
            files.insert(name, ObjectFile { stage, text: file.text });
        }
    }
    files
}

/// An object as it is compared. A role's rules have no key and no order, so they become the verbs on each resource.
fn comparable(object: &Object) -> Value {
    let mut document = object.to_value();
    // These follow from the plan and from the rest of the object.
    if let Some(Value::Object(annotations)) = document.pointer_mut("/metadata/annotations") {
        annotations.retain(|key, value| key != WAVE && key != DIGEST && !(key == SYNC_OPTIONS && value == PRUNE_LAST));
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

/// What a rule of a role applies to, as in `apps/deployments named app`.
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
