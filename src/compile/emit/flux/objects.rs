//! Expresses the plan's policies as Flux's annotations.

use crate::compile::emit::jobs;
use crate::compile::emit::manifest::{FLUX_APPLY, FLUX_CREATE_ONLY, FLUX_FORCE, FLUX_PRUNE, Manifest, requested};
use crate::compile::plan::stage::{Planned, Policy};
use crate::kubernetes::InjectedField;
use crate::language::Target;

pub fn manifest(planned: &Planned) -> Manifest {
    let (mut object, mut policy) = requested(Target::Flux, planned);
    if planned.job_policy.as_ref().is_some_and(jobs::is_replaced) {
        policy.is_replaced = true;
        object.annotate(FLUX_FORCE, "enabled");
    } else if planned.job_policy.is_some() {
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
