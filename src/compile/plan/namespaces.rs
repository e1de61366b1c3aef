//! The first stage: every namespace that the stack uses and nothing else manages.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use serde_json::{Value, json};

use super::Fate;
use super::hooks::Kept;
use super::stage::{Content, Planned, Policy, StageId};
use crate::base::diagnostic::{Diagnostic, Report};
use crate::compile::expand::Expanded;
use crate::compile::load::project::Project;
use crate::compile::resolve::Stack;
use crate::kubernetes::Object;
use crate::language::ComponentName;

/// Takes the Namespace objects out of the components, which would otherwise contend for them.
pub fn take(expanded: &[Expanded], kept: &mut [Vec<Kept>]) -> Vec<(ComponentName, Object)> {
    let mut declared = Vec::new();
    for (each, objects) in expanded.iter().zip(kept) {
        let namespaces = objects.extract_if(.., |kept| kept.object.id.is("Namespace"));
        declared.extend(namespaces.map(|kept| (each.component.name.clone(), kept.object)));
    }
    declared
}

pub fn stage(
    project: &Project,
    stack: &Stack,
    mut declared: Vec<(ComponentName, Object)>,
    stages: &BTreeMap<StageId, Content>,
    fates: &mut Vec<Fate>,
    report: &mut Report,
) -> Vec<Planned> {
    let settings = &project.settings;
    let is_foreign = |name: &str| {
        let mut named =
            stack.cluster.existing_namespaces.iter().chain([&settings.argocd.namespace, &settings.flux.namespace]);
        name == "default" || name.starts_with("kube-") || named.any(|each| each.as_str() == name)
    };
    for (component, object) in declared.extract_if(.., |(_, object)| is_foreign(&object.id.name)) {
        fates.push(Fate::dropped(&component, &object.id, "something else manages this namespace"));
    }
    let namespace =
        |metadata: Value| Object::generated(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    for component in stack.components.values().filter(|each| !each.spec.namespace_labels.is_empty()) {
        if is_foreign(component.namespace.as_str()) {
            let error = Diagnostic::error(format!(
                "the namespace {} is managed elsewhere, so it cannot be labelled here",
                component.namespace
            ));
            report.push(
                error
                    .at(component.place(&["namespaceLabels"]))
                    .hint("label it where it is managed, or use another namespace"),
            );
        }
        declared.push((
            component.name.clone(),
            namespace(json!({"name": component.namespace, "labels": component.spec.namespace_labels})),
        ));
    }

    let mut merged: BTreeMap<String, Object> = BTreeMap::new();
    let mut setters: BTreeMap<(String, &str, String), (ComponentName, Value)> = BTreeMap::new();
    for (component, object) in declared {
        for section in ["labels", "annotations"] {
            for (key, value) in object.metadata.get(section).and_then(Value::as_object).into_iter().flatten() {
                let (first, earlier) = setters
                    .entry((object.id.name.clone(), section, key.clone()))
                    .or_insert((component.clone(), value.clone()));
                if earlier != value && *first != component {
                    let error = Diagnostic::error(format!(
                        "`{first}` and `{component}` disagree on `{key}` of the namespace {}",
                        object.id.name
                    ));
                    let places =
                        [&*first, &component].map(|name| stack.components[name].place(&["namespaceLabels", key]));
                    report.push(
                        error.at(places[0]).at(places[1]).hint("give both the same value, or each its own namespace"),
                    );
                }
            }
        }
        match merged.entry(object.id.name.clone()) {
            Entry::Vacant(place) => drop(place.insert(object)),
            Entry::Occupied(mut earlier) => {
                let mut value = earlier.get().to_value();
                json_patch::merge(&mut value, &object.to_value());
                earlier.insert(Object::generated(value));
            }
        }
    }
    for name in stages.iter().flat_map(|(id, content)| used_by(stack, id, content)).filter(|name| !is_foreign(name)) {
        merged.entry(name.to_owned()).or_insert_with(|| namespace(json!({"name": name})));
    }
    merged.into_values().map(|object| Planned { object, policy: Policy::Retained }).collect()
}

/// The namespaces that a stage writes to. A guard's Job runs in its component's.
pub fn used_by<'a>(stack: &'a Stack, id: &StageId, content: &'a Content) -> impl Iterator<Item = &'a str> + use<'a> {
    let linked = content.link().filter(|link| link.contract.workloads).into_iter().flat_map(|link| &link.namespaces);
    let guarded =
        id.component.as_ref().filter(|_| id.role == super::Role::Guard).map(|name| &stack.components[name].namespace);
    let written = content.objects().iter().filter_map(|planned| planned.object.id.namespace.as_deref());
    written.chain(linked.chain(guarded).map(|namespace| namespace.as_str()))
}
