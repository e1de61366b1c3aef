//! Builds the first stage, which holds every namespace that the components use and nothing else manages.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::decision::Decision;
use super::member::Member;
use super::stage::{Content, Contents, Planned, Policy, StageId};
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::json::entries;
use crate::compile::stack::Stack;
use crate::kubernetes::{Namespace, Object};
use crate::language::{ComponentName, Target};
use crate::store::system_namespace;

/// A Namespace object, and the component that it came from.
pub struct Declared {
    component: ComponentName,
    object: Object,
}

/// Removes and returns the components' Namespace objects, so that two components never own the same one.
pub fn take_declared(members: &mut [Member]) -> Vec<Declared> {
    let mut declared = Vec::new();
    for member in members {
        for kept in member.objects.extract_if(.., |kept| kept.object.id.is("Namespace")) {
            declared.push(Declared { component: member.component.name.clone(), object: kept.object });
        }
    }
    declared
}

pub fn add_stage(
    stack: &Stack,
    target: Target,
    mut declared: Vec<Declared>,
    contents: &mut Contents,
    decisions: &mut Vec<Decision>,
    report: &mut Report,
) {
    for each in declared.extract_if(.., |each| is_managed_elsewhere(stack, target, &each.object.id.name)) {
        decisions.push(Decision::dropped(&each.component, &each.object.id, "something else manages this namespace"));
    }
    declared.extend(labelled_namespaces(stack, target, report));
    refuse_conflicting_metadata(stack, &declared, report);

    let mut namespaces = merge_copies(declared);
    for name in contents.values().flat_map(used_by) {
        if !is_managed_elsewhere(stack, target, name) {
            namespaces.entry(name.to_owned()).or_insert_with(|| namespace(json!({"name": name})));
        }
    }
    if !namespaces.is_empty() {
        let planned = namespaces.into_values().map(|object| Planned::new(object, Policy::Retained));
        contents.insert(StageId::NAMESPACES, Content::Objects(planned.collect()));
    }
}

/// Returns the namespaces that a stage writes to.
pub fn used_by(content: &Content) -> Vec<&str> {
    match content {
        Content::Objects(objects) => objects.iter().filter_map(|each| each.object.id.namespace.as_deref()).collect(),
        Content::LinkedChartSummary(linked_chart) => linked_chart.namespaces.iter().map(Namespace::as_str).collect(),
    }
}

pub fn is_managed_elsewhere(stack: &Stack, target: Target, name: &str) -> bool {
    let of_controller = match target {
        Target::ArgoCd => &stack.settings.argocd.namespace,
        Target::Flux => &stack.settings.flux.namespace,
    };
    let runs_controller = of_controller.as_str() == name && !stack.cluster.destination.is_remote();
    let is_listed = stack.cluster.existing_namespaces.iter().any(|each| each.as_str() == name);
    let is_ours = name == system_namespace(&stack.cluster.name);
    let is_built_in = ["default", "kube-system", "kube-public", "kube-node-lease"].contains(&name);
    runs_controller || is_listed || is_ours || is_built_in
}

fn namespace(metadata: Value) -> Object {
    Object::generated(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
}

/// Returns a Namespace for each component that has `namespaceLabels`.
fn labelled_namespaces(stack: &Stack, target: Target, report: &mut Report) -> Vec<Declared> {
    let mut declared = Vec::new();
    for component in stack.components.values().filter(|each| !each.spec.namespace_labels.is_empty()) {
        let name = &component.namespace;
        if is_managed_elsewhere(stack, target, name.as_str()) {
            report.push(
                Diagnostic::error(format!("the namespace {name} is managed elsewhere, so it cannot be labelled here"))
                    .at(component.place(&["namespaceLabels"]))
                    .hint("remove `namespaceLabels` and label the namespace at its source, or use another namespace"),
            );
        }
        let object = namespace(json!({"name": name, "labels": component.spec.namespace_labels}));
        declared.push(Declared { component: component.name.clone(), object });
    }
    declared
}

/// Two components must not give one label or annotation of a namespace different values.
fn refuse_conflicting_metadata(stack: &Stack, declared: &[Declared], report: &mut Report) {
    let mut first_set = BTreeMap::new();
    for Declared { component, object } in declared {
        let name = &object.id.name;
        for section in ["labels", "annotations"] {
            for (key, value) in object.metadata.get(section).into_iter().flat_map(entries) {
                let (first, first_value) = *first_set.entry((name, section, key)).or_insert((component, value));
                if first != component && first_value != value {
                    let message = format!("`{first}` and `{component}` disagree on `{key}` of the namespace {name}");
                    let error = Diagnostic::error(message)
                        .at(stack.components[first].place(&["namespaceLabels", key]))
                        .at(stack.components[component].place(&["namespaceLabels", key]));
                    report.push(
                        error.hint("set the same value in both components, or give each component its own namespace"),
                    );
                }
            }
        }
    }
}

fn merge_copies(declared: Vec<Declared>) -> BTreeMap<String, Object> {
    let mut merged: BTreeMap<String, Object> = BTreeMap::new();
    for Declared { mut object, .. } in declared {
        if let Some(earlier) = merged.get(&object.id.name) {
            let mut document = earlier.to_value();
            json_patch::merge(&mut document, &object.to_value());
            object = Object::generated(document);
        }
        merged.insert(object.id.name.clone(), object);
    }
    merged
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::testing::objects::{CONFIG_MAP, manifest, widget_operator};
    use crate::testing::sandbox::Sandbox;

    fn namespaces_of(project: &Sandbox) -> Vec<String> {
        let plan = project.plan();
        let objects = plan.prepared.plan.objects().filter(|(stage, _)| stage.id == StageId::NAMESPACES);
        objects.map(|(_, planned)| planned.object.id.name.clone()).collect()
    }

    #[test]
    fn only_namespaces_that_nothing_else_manages_are_written() {
        let used = ["default", "kube-system", "argocd", "theirs", "ours"];
        let maps = used.map(|name| manifest("v1", "ConfigMap", "m", &format!("namespace: {name}"), ""));
        let project = Sandbox::of(&(maps.concat() + &manifest("v1", "Namespace", "theirs", "", "")))
            .cluster("existingNamespaces: [theirs]");
        assert_eq!(namespaces_of(&project), ["ours"]);
        assert_eq!(project.plan().policy_of("Namespace/ours"), Policy::Retained);
        assert_eq!(project.plan().decisions(), ["Dropped Namespace/theirs: something else manages this namespace"]);
    }

    #[test]
    fn only_a_namespace_that_an_object_or_a_linked_chart_uses_is_written() {
        let linked = |workloads| {
            Sandbox::new()
                .linked("w", &format!("workloads: {workloads}, namespaces: [known]"))
                .set("w", "extraNamespaces: [extra]")
        };
        assert_eq!(namespaces_of(&linked(true)), ["extra", "known", "w"]);
        assert_eq!(namespaces_of(&linked(false)), [""; 0]);
        let elsewhere = widget_operator().replace("{name: operator}", "{name: operator, namespace: other}");
        assert_eq!(namespaces_of(&Sandbox::of(&elsewhere)), ["other"]);
    }

    #[test]
    fn copies_and_labels_of_one_namespace_are_merged_unless_they_disagree() {
        let declared = manifest("v1", "Namespace", "shared", "labels: {a: one}", "");
        let project = Sandbox::new().manifests("a", &declared).manifests("b", CONFIG_MAP).set("b", "namespace: shared");
        let plan = project.clone().set("b", "namespaceLabels: {a: one, b: two}").plan();
        assert_eq!(plan.stage_of("Namespace/shared"), "namespaces");
        assert_eq!(plan.object("Namespace/shared")["metadata"]["labels"], json!({"a": "one", "b": "two"}));
        let plan = project.clone().set("b", "namespaceLabels: {b: two}").plan();
        assert_eq!(plan.object("Namespace/shared")["metadata"]["labels"], json!({"a": "one", "b": "two"}));
        project
            .set("b", "namespaceLabels: {a: two}")
            .assert_refused(&["`a` and `b` disagree on `a` of the namespace shared"]);
    }

    #[test]
    fn a_component_may_relabel_its_own_namespace_but_not_a_foreign_one() {
        let project = Sandbox::of(&manifest("v1", "Namespace", "w", "labels: {a: chart}", ""))
            .set("w", "namespaceLabels: {a: own}");
        assert_eq!(project.plan().object("Namespace/w")["metadata"]["labels"], json!({"a": "own"}));
        project.set("w", "namespace: kube-system").assert_refused(&["kube-system is managed elsewhere"]);
    }
}
