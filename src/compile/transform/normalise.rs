//! Makes the changes that the API server would make itself, or without which it would reject an object.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::base::json::text;
use crate::compile::load::project::Project;
use crate::kubernetes::schema::defaults::drop_forbidden_nulls;
use crate::kubernetes::{Crd, GroupKind, Namespace, Object, Scope, apis};

/// Returns the scope of each custom kind among the cluster's CRDs or in any contract.
pub fn custom_scopes<'a>(project: &'a Project, crds: impl Iterator<Item = &'a Crd>) -> BTreeMap<GroupKind, Scope> {
    let in_contracts = project.contracts.values().flat_map(|contract| &contract.crds).map(|each| &each.item.crd);
    in_contracts.chain(crds).map(|crd| (crd.kind.clone(), crd.scope)).collect()
}

/// Sets `default` on namespaced objects that have no namespace, and removes the namespace of cluster-scoped objects.
/// A kind of unknown scope gets a namespace, which the API server ignores if the kind is cluster-scoped.
pub fn set_namespaces(objects: &mut [Object], default: &Namespace, custom_scopes: &BTreeMap<GroupKind, Scope>) {
    for object in objects {
        let scope = custom_scopes.get(&object.id.kind).copied().or_else(|| apis::scope_of(&object.id.kind));
        if scope == Some(Scope::Cluster) {
            object.set_namespace(None);
        } else if object.id.namespace.is_none() {
            object.set_namespace(Some(default.as_str()));
        }
    }
}

pub fn drop_fields_rejected_by_apply(mut objects: Vec<&mut Object>) {
    for object in &mut objects {
        // Manifests saved from `kubectl get` contain these server-managed fields.
        if object.encrypted_file().is_none() {
            object.metadata.retain(|key, _| !["uid", "resourceVersion", "managedFields"].contains(&key.as_str()));
        }
        drop_overridden_entries(object);
    }
    drop_nulls_that_crds_forbid(objects);
}

/// The API server drops nulls in non-nullable fields on creation, but rejects them in a server-side apply.
fn drop_nulls_that_crds_forbid(objects: Vec<&mut Object>) {
    let (definitions, others): (Vec<_>, Vec<_>) = objects.into_iter().partition(|object| object.body.crd.is_some());
    for object in others {
        if apis::is_custom(&object.id.kind)
            && object.body.json().contains(":null")
            && let Some(version) = definitions.iter().find_map(|definition| definition.crd_version_for(object))
        {
            let mut document = object.to_value();
            drop_forbidden_nulls(&version["schema"]["openAPIV3Schema"], &mut document);
            *object = object.with_document(document);
        }
    }
}

/// Keeps only the last of duplicate environment variables and pull secrets, because server-side apply rejects
/// duplicates. They arise when a user's entry follows the chart's default.
pub fn drop_overridden_entries(object: &mut Object) {
    let Some(pointer) = object.pod_spec_pointer() else { return };
    let Some(mut pod) = object.pod_spec().cloned() else { return };
    drop_overridden(pod.get_mut("imagePullSecrets"));
    for list in ["initContainers", "containers"] {
        for container in pod.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
            drop_overridden(container.get_mut("env"));
        }
    }
    if object.pod_spec() == Some(&pod) {
        return;
    }
    let mut document = object.to_value();
    if let Some(old) = document.pointer_mut(pointer) {
        *old = pod;
    }
    *object = object.with_document(document);
}

fn drop_overridden(list: Option<&mut Value>) {
    let Some(Value::Array(all)) = list else { return };
    let mut index = 0;
    while index < all.len() {
        let name = &all[index]["name"];
        let later = &all[index + 1..];
        // If a later entry reads the earlier value as `$(NAME)`, both stay, and the check phase reports them.
        let is_overridden = later.iter().position(|each| each["name"] == *name).is_some_and(|last| {
            !later[..=last].iter().any(|each| text(&each["value"]).contains(&format!("$({})", text(name))))
        });
        if is_overridden {
            all.remove(index);
        } else {
            index += 1;
        }
    }
}
