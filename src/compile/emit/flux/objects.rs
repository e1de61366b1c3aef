//! The plan's policies as Flux's annotations.

use crate::compile::emit::jobs;
use crate::compile::plan::stage::{Planned, Policy};
use crate::inventory::Folder;
use crate::kubernetes::{InjectedField, Object};

pub const FORCE: &str = "kustomize.toolkit.fluxcd.io/force";
pub const PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";
pub const APPLY: &str = "kustomize.toolkit.fluxcd.io/ssa";
pub const ONLY_CREATE: &str = "IfNotPresent";

pub fn folder(objects: &[Planned]) -> Folder {
    Folder::new(Folder::files_of(objects.iter().map(annotated)))
}

fn annotated(planned: &Planned) -> Object {
    let mut object = planned.object.clone();
    if let Some(task) = &planned.task {
        object = jobs::retrying(&object);
        if jobs::is_replaced(task) {
            object.annotate(FORCE, "enabled");
        } else {
            only_create(&mut object);
        }
    }
    if planned.policy == Policy::Retained {
        object.annotate(PRUNE, "disabled");
    }
    if object.body.injected == Some(InjectedField::SecretData) {
        only_create(&mut object);
    }
    object
}

fn only_create(object: &mut Object) {
    object.annotate(APPLY, ONLY_CREATE);
}

/// Whether Flux leaves an object as it finds it, and so never takes it over from another Kustomization.
pub fn is_only_created(object: &Object) -> bool {
    object.annotation(APPLY) == Some(ONLY_CREATE)
}

pub fn is_retained(object: &Object) -> bool {
    object.annotation(PRUNE) == Some("disabled")
}
