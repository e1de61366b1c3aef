//! The folder of each stage, with its objects in their sync waves.

use std::collections::BTreeSet;

use super::gates::{self, awaited_digest};
use super::{objects, packing};
use crate::compile::emit::emitter::Staged;
use crate::compile::emit::manifest::Manifest;
use crate::compile::plan::Plan;
use crate::store::DIGEST;

/// Packs the stages into Applications, and generates their manifests.
pub fn stage(plan: &Plan, staged: &mut Staged) {
    let Staged { stages, manifests, records, applications, .. } = staged;
    let awaited: BTreeSet<_> = stages.iter().flat_map(|stage| stage.waits.keys()).collect();
    *applications = packing::pack(stages);
    for application in applications {
        application.gates = gates::of_application(stages, application);
        for stage in stages.iter().filter(|stage| application.stages.contains(&stage.id)) {
            if stage.id.to_string() != application.name {
                records
                    .entry(stage.id.clone())
                    .and_modify(|record| record.application = Some(application.name.clone()));
            }
            let mut written = Vec::new();
            for planned in stage.objects() {
                let (mut object, policy) =
                    objects::annotated(plan, stage, planned, application.wave_of(stage, planned));
                if awaited.contains(&planned.object.id)
                    && let Some(digest) = awaited_digest(planned)
                {
                    object.annotate(DIGEST, digest);
                }
                written.push(Manifest::new(object, policy));
            }
            manifests.insert(stage.id.to_string(), written);
        }
    }
}
