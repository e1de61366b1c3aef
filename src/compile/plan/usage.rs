//! Which objects of a component a pod needs in order to run. Objects are given by their index.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::hook_table::Events;
use crate::base::json::{entries, items, text};
use crate::kubernetes::Object;
use crate::kubernetes::apis::{CRD, RBAC};

/// Whether it only describes, so that it is ready as soon as it exists.
pub fn is_configuration(object: &Object) -> bool {
    const KINDS: [&str; 4] = ["ConfigMap", "Secret", "ResourceQuota", "LimitRange"];
    object.is_access() || KINDS.contains(&object.id.kind.as_str()) || object.id.kind.kind().ends_with("Class")
}

/// A kind and a name that a pod spec mentions.
type Reference<'a> = (&'static str, &'a str);

#[derive(Clone, Copy, PartialEq)]
enum Subject<'a> {
    Account { name: &'a str, namespace: Option<&'a str> },
    UserOrGroup,
}

/// The objects that a workload refers to: its account with that one's roles, and what it mounts or reads.
pub fn needed_by(objects: &[Object], workload: usize) -> BTreeSet<usize> {
    let Some(pod) = objects[workload].pod_spec() else { return BTreeSet::new() };
    let namespace = objects[workload].id.namespace.as_deref();
    let account = pod["serviceAccountName"].as_str().or(pod["serviceAccount"].as_str()).unwrap_or("default");
    let mut references = BTreeSet::from([("ServiceAccount", account)]);
    collect_references(pod, &mut references);

    let mut needed = BTreeSet::new();
    for (kind, name) in &references {
        needed.extend(find(objects, kind, name, namespace));
    }
    needed.extend(roles_and_bindings_of(objects, Subject::Account { name: account, namespace }));
    needed.extend(issuers_of_secrets(objects, &references));
    needed
}

fn find(objects: &[Object], kind: &str, name: &str, namespace: Option<&str>) -> Option<usize> {
    objects.iter().position(|Object { id, .. }| {
        id.kind.kind() == kind && id.name == name && (id.namespace.is_none() || id.namespace.as_deref() == namespace)
    })
}

fn collect_references<'a>(value: &'a Value, found: &mut BTreeSet<Reference<'a>>) {
    for item in items(value) {
        collect_references(item, found);
    }
    for (key, field) in entries(value) {
        let reference = match key.as_str() {
            "configMap" | "configMapRef" | "configMapKeyRef" => ("ConfigMap", text(&field["name"])),
            "secret" | "secretRef" | "secretKeyRef" => {
                ("Secret", field["secretName"].as_str().unwrap_or(text(&field["name"])))
            }
            "claimName" => ("PersistentVolumeClaim", text(field)),
            "priorityClassName" => ("PriorityClass", text(field)),
            "runtimeClassName" => ("RuntimeClass", text(field)),
            "imagePullSecrets" => {
                found.extend(items(field).iter().map(|each| ("Secret", text(&each["name"]))));
                continue;
            }
            _ => {
                collect_references(field, found);
                continue;
            }
        };
        found.insert(reference);
    }
}

fn roles_and_bindings_of(objects: &[Object], account: Subject) -> Vec<usize> {
    let mut found = Vec::new();
    for (index, binding) in objects.iter().enumerate() {
        if subjects(binding).contains(&account) {
            let role = binding.field("roleRef");
            found.push(index);
            found.extend(find(objects, text(&role["kind"]), text(&role["name"]), binding.id.namespace.as_deref()));
        }
    }
    found
}

/// A binding's subjects; none for any other object.
fn subjects(object: &Object) -> Vec<Subject<'_>> {
    if object.id.kind.group() != RBAC {
        return Vec::new();
    }
    let mut subjects = Vec::new();
    for subject in items(object.field("subjects")) {
        if subject["kind"] == "ServiceAccount" {
            let namespace = subject["namespace"].as_str().or(object.id.namespace.as_deref());
            subjects.push(Subject::Account { name: text(&subject["name"]), namespace });
        } else {
            subjects.push(Subject::UserOrGroup);
        }
    }
    subjects
}

/// The resources that have a referenced Secret issued, and the issuers that they name.
fn issuers_of_secrets(objects: &[Object], references: &BTreeSet<Reference>) -> Vec<usize> {
    let mut found = Vec::new();
    for (index, request) in objects.iter().enumerate().filter(|(_, object)| !object.id.is(CRD)) {
        let spec = request.field("spec");
        if !spec["secretName"].as_str().is_some_and(|name| references.contains(&("Secret", name))) {
            continue;
        }
        let is_issuer = |Object { id, .. }: &Object| {
            id.kind.group() == request.id.kind.group()
                && id.kind != request.id.kind
                && id.name == text(&spec["issuerRef"]["name"])
        };
        found.push(index);
        found.extend(objects.iter().position(is_issuer));
    }
    found
}

/// The objects that serve only the `dropped` workloads, each with one that it serves. In doubt an
/// object stays: an operator can use by name what no pod refers to.
pub fn only_used_by(objects: &[Object], dropped: &BTreeSet<usize>) -> BTreeMap<usize, usize> {
    let mut candidates = BTreeMap::new();
    for user in dropped {
        for index in needed_by(objects, *user) {
            let object = &objects[index];
            let may_go = if Events::of(object).is_some() { is_configuration(object) } else { object.is_access() };
            if may_go && !dropped.contains(&index) {
                candidates.insert(index, *user);
            }
        }
    }
    if candidates.is_empty() {
        return candidates;
    }
    for workload in (0..objects.len()).filter(|index| !dropped.contains(index)) {
        let needed = needed_by(objects, workload);
        candidates.retain(|index, _| !needed.contains(index));
    }
    // Each object that turns out to stay may in turn keep another.
    loop {
        let going: BTreeSet<usize> = candidates.keys().chain(dropped).copied().collect();
        let must_stay = |index: &usize| {
            let object = &objects[*index];
            is_named_by_what_stays(object, objects, &going) || binds_what_stays(object, objects, &going)
        };
        let Some(index) = candidates.keys().copied().find(must_stay) else { return candidates };
        candidates.remove(&index);
    }
}

fn is_named_by_what_stays(object: &Object, objects: &[Object], going: &BTreeSet<usize>) -> bool {
    let end_of_a_string = format!("{}\"", object.id.name);
    let mut staying = objects.iter().enumerate().filter(|(index, other)| !going.contains(index) && !other.id.is(CRD));
    staying.any(|(_, other)| other.body.json().contains(&end_of_a_string))
}

fn binds_what_stays(binding: &Object, objects: &[Object], going: &BTreeSet<usize>) -> bool {
    let mut going_accounts = Vec::new();
    for Object { id, .. } in going.iter().map(|index| &objects[*index]) {
        if id.is("ServiceAccount") {
            going_accounts.push(Subject::Account { name: &id.name, namespace: id.namespace.as_deref() });
        }
    }
    subjects(binding).iter().any(|subject| !going_accounts.contains(subject))
}
