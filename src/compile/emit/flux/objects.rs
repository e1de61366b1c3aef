//! Expresses the plan's policies as Flux's annotations.

use crate::compile::emit::jobs;
use crate::compile::emit::manifest::{
    FLUX_APPLY, FLUX_CREATE_ONLY, FLUX_FORCE, FLUX_PRUNE, Manifest, ObjectPolicy, folder_of,
};
use crate::compile::plan::stage::{Planned, Policy};
use crate::kubernetes::InjectedField;
use crate::language::Target;
use crate::store::Folder;

pub fn folder(objects: &[Planned]) -> Folder {
    folder_of(&Vec::from_iter(objects.iter().map(manifest)))
}

pub fn manifest(planned: &Planned) -> Manifest {
    let mut object = if planned.task.is_some() { jobs::retrying(&planned.object) } else { planned.object.clone() };
    let mut policy = ObjectPolicy::requested(Target::Flux, planned);
    let is_replaced = planned.task.as_ref().is_some_and(jobs::is_replaced);
    if is_replaced {
        policy.is_replaced = true;
        object.annotate(FLUX_FORCE, "enabled");
    } else if planned.task.is_some() {
        policy.is_create_only = true;
        object.annotate(FLUX_APPLY, FLUX_CREATE_ONLY);
    }
    if planned.policy == Policy::Retained {
        policy.is_retained = true;
        object.annotate(FLUX_PRUNE, "disabled");
    }
    if object.body.injected == Some(InjectedField::SecretData) {
        policy.is_create_only = true;
        object.annotate(FLUX_APPLY, FLUX_CREATE_ONLY);
    }
    Manifest::new(object, policy)
}
