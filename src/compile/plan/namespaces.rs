//! The first stage: every namespace that the stack uses and nothing else manages.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use serde_json::{Value, json};

use super::decision::Decision;
use super::member::Member;
use super::stage::{Content, Contents, Planned, Policy, StageId};
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::json::entries;
use crate::compile::load::project::Project;
use crate::compile::stack::Stack;
use crate::inventory::Role;
use crate::kubernetes::{Namespace, Object};
use crate::language::ComponentName;

/// A Namespace object, and the component that it came from.
pub struct Declared {
    component: ComponentName,
    object: Object,
}

/// Takes the Namespace objects out of the components, which would otherwise contend for them.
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
    project: &Project,
    stack: &Stack,
    mut declared: Vec<Declared>,
    contents: &mut Contents,
    decisions: &mut Vec<Decision>,
    report: &mut Report,
) {
    for each in declared.extract_if(.., |each| is_managed_elsewhere(project, stack, &each.object.id.name)) {
        decisions.push(Decision::dropped(&each.component, &each.object.id, "something else manages this namespace"));
    }
    declared.extend(labelled_namespaces(project, stack, report));
    refuse_disagreements(stack, &declared, report);

    let mut namespaces = merge_copies(declared);
    for (id, content) in contents.iter() {
        for name in used_by(stack, id, content) {
            if !is_managed_elsewhere(project, stack, name) {
                namespaces.entry(name.to_owned()).or_insert_with(|| namespace(json!({"name": name})));
            }
        }
    }
    if !namespaces.is_empty() {
        let planned = namespaces.into_values().map(|object| Planned { object, policy: Policy::Retained });
        contents.insert(StageId::NAMESPACES, Content::Objects(planned.collect()));
    }
}

/// The namespaces that a stage writes to. A guard's Job runs in its component's.
pub fn used_by<'a>(stack: &'a Stack, id: &StageId, content: &'a Content) -> Vec<&'a str> {
    let mut names: Vec<_> = match content {
        Content::Objects(objects) => objects.iter().filter_map(|each| each.object.id.namespace.as_deref()).collect(),
        Content::Block(block) => block.namespaces.iter().map(Namespace::as_str).collect(),
    };
    if let (Role::Guard, Some(component)) = (id.role, &id.component) {
        names.push(stack.components[component].namespace.as_str());
    }
    names
}

fn is_managed_elsewhere(project: &Project, stack: &Stack, name: &str) -> bool {
    let controllers = [&project.settings.argocd.namespace, &project.settings.flux.namespace];
    let is_listed = stack.cluster.existing_namespaces.iter().chain(controllers).any(|each| each.as_str() == name);
    is_listed || name == "default" || name.starts_with("kube-")
}

fn namespace(metadata: Value) -> Object {
    Object::generated(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))
}

/// A Namespace for each component that has `namespaceLabels`.
fn labelled_namespaces(project: &Project, stack: &Stack, report: &mut Report) -> Vec<Declared> {
    let mut declared = Vec::new();
    for component in stack.components.values().filter(|each| !each.spec.namespace_labels.is_empty()) {
        let name = &component.namespace;
        if is_managed_elsewhere(project, stack, name.as_str()) {
            report.push(
                Diagnostic::error(format!("the namespace {name} is managed elsewhere, so it cannot be labelled here"))
                    .at(component.place(&["namespaceLabels"]))
                    .hint("label it where it is managed, or use another namespace"),
            );
        }
        let object = namespace(json!({"name": name, "labels": component.spec.namespace_labels}));
        declared.push(Declared { component: component.name.clone(), object });
    }
    declared
}

/// Two components must not give one label or annotation of a namespace different values.
fn refuse_disagreements(stack: &Stack, declared: &[Declared], report: &mut Report) {
    let mut first_set = BTreeMap::new();
    for Declared { component, object } in declared {
        let name = &object.id.name;
        for section in ["labels", "annotations"] {
            for (key, value) in object.metadata.get(section).into_iter().flat_map(entries) {
                let (first, first_value) = *first_set.entry((name, section, key)).or_insert((component, value));
                if first != component && first_value != value {
                    report.push(
                        Diagnostic::error(format!(
                            "`{first}` and `{component}` disagree on `{key}` of the namespace {name}"
                        ))
                        .at(stack.components[first].place(&["namespaceLabels", key]))
                        .at(stack.components[component].place(&["namespaceLabels", key]))
                        .hint("give both the same value, or each its own namespace"),
                    );
                }
            }
        }
    }
}

fn merge_copies(declared: Vec<Declared>) -> BTreeMap<String, Object> {
    let mut merged = BTreeMap::new();
    for Declared { object, .. } in declared {
        match merged.entry(object.id.name.clone()) {
            Entry::Vacant(place) => {
                place.insert(object);
            }
            Entry::Occupied(mut earlier) => {
                let mut document = earlier.get().to_value();
                json_patch::merge(&mut document, &object.to_value());
                earlier.insert(Object::generated(document));
            }
        }
    }
    merged
}
