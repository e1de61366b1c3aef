//! Finds the objects that a pod needs in order to run. Objects are identified by their index in `objects`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::hook_table::Events;
use super::lookup::Lookup;
use crate::base::json::{entries, items, text};
use crate::kubernetes::apis::{self, CRD, RBAC};
use crate::kubernetes::{Object, ObjectId};
use crate::store::GENERATES;

/// Whether an object is configuration or RBAC, which is ready as soon as it exists.
pub fn is_configuration(object: &Object) -> bool {
    const KINDS: [&str; 4] = ["ConfigMap", "Secret", "ResourceQuota", "LimitRange"];
    object.is_rbac() || KINDS.contains(&object.id.kind.as_str()) || object.id.kind.kind().ends_with("Class")
}

/// A kind and a name that a pod spec mentions.
pub type Reference<'a> = (&'static str, &'a str);

#[derive(Clone, Copy, PartialEq)]
enum Subject<'a> {
    ServiceAccount { name: &'a str, namespace: Option<&'a str> },
    UserOrGroup,
}

/// Whether to count the references that a pod can start without.
#[derive(Clone, Copy, PartialEq)]
enum Optional {
    Counted,
    Skipped,
}

/// Returns the objects that a workload or custom resource refers to: its ServiceAccount with its roles, what it mounts
/// or reads, the classes that it names, and the resources that generate its Secrets.
pub fn needed_by(objects: &[Object], lookup: &Lookup, user: usize) -> BTreeSet<usize> {
    let object = &objects[user];
    let namespace = object.id.namespace.as_deref();
    let mut references = BTreeSet::new();
    let mut needed = BTreeSet::new();
    if let Some(pod) = object.pod_spec() {
        let service_account =
            pod["serviceAccountName"].as_str().or(pod["serviceAccount"].as_str()).unwrap_or("default");
        references.insert(("ServiceAccount", service_account));
        needed.extend(roles_and_bindings_of(
            objects,
            lookup,
            Subject::ServiceAccount { name: service_account, namespace },
        ));
    } else if !apis::is_custom(&object.id.kind) {
        return needed;
    }
    collect_references(object.field("spec"), Optional::Counted, &mut references);
    for (kind, name) in references.clone() {
        if kind == "PersistentVolumeClaim"
            && let Some(pvc) = find(objects, lookup, kind, name, namespace)
        {
            collect_references(objects[pvc].field("spec"), Optional::Counted, &mut references);
        }
    }
    for (kind, name) in &references {
        needed.extend(find(objects, lookup, kind, name, namespace));
    }
    needed.extend(generators_of_secrets(objects, lookup, &references, namespace));
    needed.remove(&user);
    needed
}

/// Returns the Secrets and ConfigMaps without which a workload cannot start, and that are not among the objects.
pub fn missing_inputs<'a>(objects: &[Object], lookup: &Lookup, workload: &'a Object) -> BTreeSet<Reference<'a>> {
    let mut references = BTreeSet::new();
    collect_references(workload.field("spec"), Optional::Skipped, &mut references);
    let namespace = workload.id.namespace.as_deref();
    references.retain(|(kind, name)| {
        let is_input = ["Secret", "ConfigMap"].contains(kind) && *name != "kube-root-ca.crt";
        let generators = || generators_of_secrets(objects, lookup, &BTreeSet::from([(*kind, *name)]), namespace);
        is_input && find(objects, lookup, kind, name, namespace).is_none() && generators().is_empty()
    });
    references
}

pub fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["initContainers"]).iter().chain(items(&pod["containers"]))
}

/// Splits a string into the parts that could each be a DNS label.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').filter(|word| !word.is_empty())
}

fn find(objects: &[Object], lookup: &Lookup, kind: &str, name: &str, namespace: Option<&str>) -> Option<usize> {
    lookup.named(name).iter().copied().find(|index| {
        let id = &objects[*index].id;
        id.kind.kind() == kind && (id.namespace.is_none() || id.namespace.as_deref() == namespace)
    })
}

fn collect_references<'a>(value: &'a Value, optional: Optional, found: &mut BTreeSet<Reference<'a>>) {
    for item in items(value) {
        collect_references(item, optional, found);
    }
    for (key, field) in entries(value) {
        if optional == Optional::Skipped && (field["optional"] == true || key == "imagePullSecrets") {
            continue;
        }
        let reference = match key.as_str() {
            "configMap" | "configMapRef" | "configMapKeyRef" => ("ConfigMap", text(&field["name"])),
            "secret" | "secretRef" | "secretKeyRef" => {
                ("Secret", field["secretName"].as_str().unwrap_or(text(&field["name"])))
            }
            "storageClassName" => ("StorageClass", text(field)),
            "ingressClassName" => ("IngressClass", text(field)),
            "claimName" => ("PersistentVolumeClaim", text(field)),
            "priorityClassName" => ("PriorityClass", text(field)),
            "runtimeClassName" => ("RuntimeClass", text(field)),
            "imagePullSecrets" => {
                found.extend(items(field).iter().map(|each| ("Secret", text(&each["name"]))));
                continue;
            }
            _ => {
                collect_references(field, optional, found);
                continue;
            }
        };
        found.insert(reference);
    }
}

fn roles_and_bindings_of(objects: &[Object], lookup: &Lookup, service_account: Subject) -> Vec<usize> {
    let mut found = Vec::new();
    let Subject::ServiceAccount { name, .. } = service_account else { return found };
    for (index, binding) in lookup.bindings_of(name).iter().map(|index| (*index, &objects[*index])) {
        if subjects(binding).contains(&service_account) {
            let role = binding.field("roleRef");
            found.push(index);
            found.extend(find(
                objects,
                lookup,
                text(&role["kind"]),
                text(&role["name"]),
                binding.id.namespace.as_deref(),
            ));
        }
    }
    found
}

/// Returns the roles and bindings of each ServiceAccount that is in `named`, or is not among the objects.
pub fn access_for_others(objects: &[Object], named: &BTreeSet<ObjectId>) -> Vec<usize> {
    let (mut found, lookup) = (Vec::new(), &Lookup::of(objects));
    for subject in objects.iter().flat_map(subjects) {
        let Subject::ServiceAccount { name, namespace } = subject else { continue };
        let own = find(objects, lookup, "ServiceAccount", name, namespace);
        if own.is_none_or(|service_account| named.contains(&objects[service_account].id)) {
            found.extend(roles_and_bindings_of(objects, lookup, subject));
        }
    }
    found
}

/// Returns a binding's subjects, and nothing for any other object.
fn subjects(object: &Object) -> Vec<Subject<'_>> {
    if object.id.kind.group() != RBAC {
        return Vec::new();
    }
    let mut subjects = Vec::new();
    for subject in items(object.field("subjects")) {
        if subject["kind"] == "ServiceAccount" {
            let namespace = subject["namespace"].as_str().or(object.id.namespace.as_deref());
            subjects.push(Subject::ServiceAccount { name: text(&subject["name"]), namespace });
        } else {
            subjects.push(Subject::UserOrGroup);
        }
    }
    subjects
}

/// Returns the custom resources that generate a referenced Secret, and the issuers or stores that they name.
fn generators_of_secrets(
    objects: &[Object],
    lookup: &Lookup,
    references: &BTreeSet<Reference>,
    namespace: Option<&str>,
) -> Vec<usize> {
    let mut found = Vec::new();
    if references.iter().all(|(kind, _)| *kind != "Secret") {
        return found;
    }
    for (index, generator) in lookup.generators.iter().map(|index| (*index, &objects[*index])) {
        if creates_any(generator, references, namespace) {
            found.push(index);
        }
        if generator.id.namespace.as_deref() != namespace || !apis::is_custom(&generator.id.kind) {
            continue;
        }
        if !secret_generated_by(generator).is_some_and(|name| references.contains(&("Secret", name))) {
            continue;
        }
        found.push(index);
        for (_, reference) in entries(generator.field("spec")).filter(|(key, _)| key.ends_with("Ref")) {
            let is_named = |Object { id, .. }: &Object| {
                id.kind.group() == generator.id.kind.group()
                    && id.kind != generator.id.kind
                    && id.name == text(&reference["name"])
            };
            found.extend(objects.iter().position(is_named));
        }
    }
    found
}

/// Whether an object is the Job that creates one of the referenced Secrets at an install.
fn creates_any(job: &Object, references: &BTreeSet<Reference>, namespace: Option<&str>) -> bool {
    let mut secrets =
        job.annotation(GENERATES).into_iter().flat_map(|list| list.split(',')).filter_map(|each| each.split_once('/'));
    secrets.any(|(its_namespace, name)| Some(its_namespace) == namespace && references.contains(&("Secret", name)))
}

/// Returns the name of the Secret that a custom resource generates, going by the common field names.
fn secret_generated_by(resource: &Object) -> Option<&str> {
    let spec = resource.field("spec");
    if !apis::generates_secret(&resource.id.kind) {
        return spec["secretName"].as_str();
    }
    let names = [&spec["secretName"], &spec["target"]["name"], &spec["destination"]["name"]];
    Some(names.into_iter().find_map(Value::as_str).unwrap_or(&resource.id.name))
}

/// Returns the objects that only the `dropped` workloads use, each with one of those workloads.
/// In doubt an object stays, because an operator can use an object that no pod refers to.
pub fn only_used_by(objects: &[Object], dropped: &BTreeSet<usize>) -> BTreeMap<usize, usize> {
    let mut candidates = BTreeMap::new();
    if dropped.is_empty() {
        return candidates;
    }
    let lookup = &Lookup::of(objects);
    for user in dropped {
        for index in needed_by(objects, lookup, *user) {
            let object = &objects[index];
            let may_go = if Events::of(object).is_some() { is_configuration(object) } else { object.is_rbac() };
            if may_go && !dropped.contains(&index) {
                candidates.insert(index, *user);
            }
        }
    }
    if candidates.is_empty() {
        return candidates;
    }
    for workload in (0..objects.len()).filter(|index| !dropped.contains(index)) {
        let needed = needed_by(objects, lookup, workload);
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
    let mut dropped_subjects = Vec::new();
    for Object { id, .. } in going.iter().map(|index| &objects[*index]) {
        if id.is("ServiceAccount") {
            dropped_subjects.push(Subject::ServiceAccount { name: &id.name, namespace: id.namespace.as_deref() });
        }
    }
    subjects(binding).iter().any(|subject| !dropped_subjects.contains(subject))
}

#[cfg(test)]
mod tests {

    use crate::language::Target;
    use crate::testing::objects::{access, deployment, hook, job, manifest, resource};
    use crate::testing::sandbox::Sandbox;

    fn binding(name: &str, role: &str, subjects: &str) -> String {
        let body = format!("roleRef: {{kind: Role, name: {role}}}\nsubjects: [{subjects}]");
        manifest("rbac.authorization.k8s.io/v1", "RoleBinding", name, "", &body)
    }

    #[test]
    fn what_a_setup_job_refers_to_comes_with_it() {
        let cases = [
            ("v1", "ServiceAccount", "serviceAccountName: it"),
            ("v1", "ServiceAccount", "serviceAccount: it"),
            ("v1", "ConfigMap", "volumes: [{name: v, configMap: {name: it}}]"),
            ("v1", "ConfigMap", "initContainers: [{name: first, image: a, envFrom: [{configMapRef: {name: it}}]}]"),
            (
                "v1",
                "ConfigMap",
                "initContainers: [{name: first, image: a, env: [{name: A, valueFrom: {configMapKeyRef: {name: it, key: a}}}]}]",
            ),
            ("v1", "Secret", "volumes: [{name: v, secret: {secretName: it}}]"),
            ("v1", "Secret", "initContainers: [{name: first, image: a, envFrom: [{secretRef: {name: it}}]}]"),
            (
                "v1",
                "Secret",
                "initContainers: [{name: first, image: a, env: [{name: A, valueFrom: {secretKeyRef: {name: it, key: a}}}]}]",
            ),
            ("v1", "Secret", "imagePullSecrets: [{name: it}]"),
            ("v1", "PersistentVolumeClaim", "volumes: [{name: v, persistentVolumeClaim: {claimName: it}}]"),
            ("scheduling.k8s.io/v1", "PriorityClass", "priorityClassName: it"),
            ("node.k8s.io/v1", "RuntimeClass", "runtimeClassName: it"),
        ];
        for (api_version, kind, pod) in cases {
            let body = if kind == "RuntimeClass" { "handler: a" } else { "" };
            let objects = ["it", "other"].map(|name| manifest(api_version, kind, name, "", body));
            let plan = Sandbox::of(&(objects.concat() + &job("j", "pre-install", pod))).target(Target::Flux).plan();
            assert_eq!(["it", "other"].map(|name| plan.stage_of(&format!("{kind}/{name}"))), ["w-setup", "w"], "{pod}");
        }
    }

    #[test]
    fn a_namesake_in_another_namespace_does_not() {
        let elsewhere = manifest("v1", "ServiceAccount", "it", "namespace: other", "");
        let its_binding = binding("it", "any", "{kind: ServiceAccount, name: it, namespace: other}");
        let plan = Sandbox::of(&(elsewhere + &its_binding + &job("j", "pre-install", "serviceAccountName: it"))).plan();
        assert_eq!([plan.stage_of("ServiceAccount/it"), plan.stage_of("RoleBinding/it")], ["w", "w"]);
    }

    #[test]
    fn a_service_account_brings_its_roles_and_a_secret_its_issuer() {
        let certificate = resource("Certificate", "tls", "secretName: tls, issuerRef: {name: ca}");
        let pod = "imagePullSecrets: [{name: tls}]";
        let manifests =
            [access("default", ""), certificate, resource("Issuer", "ca", ""), job("j", "pre-install", pod)];
        let plan = Sandbox::of(&manifests.concat()).cluster("provides: [example.com/v1]").plan();
        for needed in ["Role/default", "RoleBinding/default", "Certificate/tls", "Issuer/ca"] {
            assert_eq!(plan.stage_of(needed), "w-setup", "{needed}");
        }
    }

    /// Whether a dropped Job's ServiceAccount, Role and RoleBinding stay, given these other objects.
    fn access_that_stays(others: &str) -> [bool; 3] {
        let plan = Sandbox::of(&(access("it", "") + &job("j", "pre-delete", "serviceAccountName: it") + others)).plan();
        ["ServiceAccount/it", "Role/it", "RoleBinding/it"].map(|object| plan.has(object))
    }

    #[test]
    fn access_goes_with_a_dropped_job_unless_something_else_may_use_it() {
        assert_eq!(access_that_stays(""), [false; 3]);
        assert_eq!(access_that_stays(&deployment("app", "serviceAccountName: it")), [true; 3]);
        assert_eq!(access_that_stays(&manifest("v1", "ConfigMap", "m", "", "data: {account: it}")), [true; 3]);
    }

    #[test]
    fn a_binding_stays_for_its_other_subjects_and_for_a_workload_on_the_default_service_account() {
        let dropped = access("it", "") + &job("j", "pre-delete", "serviceAccountName: it");
        let shared = binding("shared", "viewer", "{kind: ServiceAccount, name: it}, {kind: Group, name: all}");
        assert!(Sandbox::of(&(dropped + &shared)).plan().has("RoleBinding/shared"));
        let on_default = access("default", "") + &job("j", "pre-delete", "") + &deployment("app", "");
        assert!(Sandbox::of(&on_default).plan().has("RoleBinding/default"));
    }

    #[test]
    fn configuration_goes_with_a_dropped_job_only_if_it_is_a_hook_too() {
        let stays = |kind: &str, events: &str, volume: &str| {
            let pod = format!("volumes: [{{name: v, {volume}}}]");
            let manifests = manifest("v1", kind, "it", &hook(events), "") + &job("j", "test", &pod);
            Sandbox::of(&manifests).plan().has(&format!("{kind}/it"))
        };
        assert!(!stays("ConfigMap", "pre-install", "configMap: {name: it}"));
        assert!(stays("ConfigMap", "", "configMap: {name: it}"));
        assert!(stays("PersistentVolumeClaim", "pre-install", "persistentVolumeClaim: {claimName: it}"));
    }
}
