//! The folder of each stage, with its objects in their sync waves.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::gates::{self, awaited_digest};
use super::{objects, packing};
use crate::compile::emit::emitter::Staged;
use crate::compile::plan::Plan;
use crate::inventory::{DIGEST, Folder};

/// Packs the stages into Applications, and makes their folders.
pub fn stage(plan: &Plan, staged: &mut Staged) {
    let Staged { stages, folders, records, applications, .. } = staged;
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
                let mut object = objects::annotated(plan, stage, planned, application.wave_of(stage, planned));
                if awaited.contains(&planned.object.id)
                    && let Some(digest) = awaited_digest(planned)
                {
                    object.annotate(DIGEST, digest);
                }
                written.push(object);
            }
            folders.insert(stage.id.clone(), Arc::new(Folder::new(Folder::files_of(written))));
        }
    }
}
