//! Which objects of a component a pod needs in order to run.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::base::json::{items, text};
use crate::kubernetes::Object;
use crate::kubernetes::apis::{CRD, RBAC};

/// Whether it only describes, so that it is ready as soon as it exists.
pub fn is_configuration(object: &Object) -> bool {
    const KINDS: [&str; 5] = ["ConfigMap", "Secret", "ServiceAccount", "ResourceQuota", "LimitRange"];
    KINDS.contains(&object.id.kind.as_str())
        || object.id.kind.group() == RBAC
        || object.id.kind.kind().ends_with("Class")
}

/// The objects that a workload refers to: its account with that one's roles, and what it mounts or reads.
pub fn needed_by(objects: &[Object], workload: usize) -> BTreeSet<usize> {
    let Some(pod) = objects[workload].pod_spec() else { return BTreeSet::new() };
    let namespace = objects[workload].id.namespace.as_deref();
    let mut names = BTreeSet::new();
    references(pod, &mut names);
    let account = pod["serviceAccountName"].as_str().or(pod["serviceAccount"].as_str()).unwrap_or("default");
    names.insert(("ServiceAccount", account));

    let find = |kind: &str, name: &str, namespace: Option<&str>| {
        objects.iter().position(|each| {
            each.id.kind.kind() == kind
                && each.id.name == name
                && (each.id.namespace.is_none() || each.id.namespace.as_deref() == namespace)
        })
    };
    let mut needed: BTreeSet<_> = names.iter().filter_map(|(kind, name)| find(kind, name, namespace)).collect();
    for (index, binding) in objects
        .iter()
        .enumerate()
        .filter(|(_, each)| subjects(each).any(|subject| subject == Some((account, namespace))))
    {
        let role = binding.field("roleRef");
        needed.extend(
            find(text(&role["kind"]), text(&role["name"]), binding.id.namespace.as_deref()).into_iter().chain([index]),
        );
    }
    // A Secret that is not in the chart may be issued by one of its custom resources.
    let issues = |each: &Object| {
        !each.id.is(CRD)
            && each.field("spec")["secretName"].as_str().is_some_and(|name| names.contains(&("Secret", name)))
    };
    for (index, issued) in objects.iter().enumerate().filter(|(_, each)| issues(each)) {
        let issuer = &issued.field("spec")["issuerRef"];
        needed.extend(objects.iter().position(|each| {
            each.id.kind.group() == issued.id.kind.group()
                && each.id.kind != issued.id.kind
                && each.id.name == text(&issuer["name"])
        }));
        needed.insert(index);
    }
    needed
}

/// A binding's subjects: the name and namespace of each ServiceAccount, and `None` for any other.
fn subjects(object: &Object) -> impl Iterator<Item = Option<(&str, Option<&str>)>> {
    let listed = if object.id.kind.group() == RBAC { items(object.field("subjects")) } else { &[] };
    listed.iter().map(|each| {
        (each["kind"] == "ServiceAccount")
            .then(|| (text(&each["name"]), each["namespace"].as_str().or(object.id.namespace.as_deref())))
    })
}

fn references<'a>(value: &'a Value, found: &mut BTreeSet<(&'static str, &'a str)>) {
    items(value).iter().for_each(|item| references(item, found));
    for (key, field) in value.as_object().into_iter().flatten() {
        match key.as_str() {
            "configMap" | "configMapRef" | "configMapKeyRef" => found.extend([("ConfigMap", text(&field["name"]))]),
            "secret" | "secretRef" | "secretKeyRef" => {
                found.extend([("Secret", field["secretName"].as_str().unwrap_or(text(&field["name"])))])
            }
            "imagePullSecrets" => found.extend(items(field).iter().map(|each| ("Secret", text(&each["name"])))),
            "claimName" => found.extend([("PersistentVolumeClaim", text(field))]),
            "priorityClassName" => found.extend([("PriorityClass", text(field))]),
            "runtimeClassName" => found.extend([("RuntimeClass", text(field))]),
            _ => references(field, found),
        }
    }
}

/// The objects that serve only the `dropped` workloads, each with one that it serves. In doubt an
/// object stays: an operator can use by name what no pod refers to.
pub fn only_used_by(
    objects: &[Object],
    dropped: &BTreeSet<usize>,
    is_hook: impl Fn(usize) -> bool,
) -> BTreeMap<usize, usize> {
    let mut candidates: BTreeMap<usize, usize> = dropped
        .iter()
        .flat_map(|user| needed_by(objects, *user).into_iter().map(move |index| (index, *user)))
        .collect();
    if candidates.is_empty() {
        return candidates;
    }
    let in_use: BTreeSet<_> = (0..objects.len())
        .filter(|index| !dropped.contains(index))
        .flat_map(|index| needed_by(objects, index))
        .collect();
    candidates.retain(|index, _| {
        let object = &objects[*index];
        let is_access = object.id.is("ServiceAccount") || object.id.kind.group() == RBAC;
        !in_use.contains(index)
            && !dropped.contains(index)
            && if is_hook(*index) { is_configuration(object) } else { is_access }
    });
    loop {
        let goes = |index: &usize| candidates.contains_key(index) || dropped.contains(index);
        let account_goes = |(name, namespace): (&str, Option<&str>)| {
            let mut accounts = objects.iter().enumerate().filter(|(_, each)| each.id.is("ServiceAccount"));
            accounts
                .any(|(index, each)| each.id.name == name && each.id.namespace.as_deref() == namespace && goes(&index))
        };
        let stays = |index: usize| {
            let quoted = format!("{}\"", objects[index].id.name);
            let mut others = objects.iter().enumerate().filter(|(other, each)| !goes(other) && !each.id.is(CRD));
            others.any(|(_, each)| each.body.json().contains(&quoted))
                || subjects(&objects[index]).any(|subject| !subject.is_some_and(account_goes))
        };
        match candidates.keys().copied().find(|index| stays(*index)) {
            Some(index) => candidates.remove(&index),
            None => return candidates,
        };
    }
}
