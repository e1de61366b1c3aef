//! Expresses the steps of a removal as Kustomizations. The old ones stay, with empty folders and reversed `dependsOn`.

use serde_json::json;

use super::common::{Child, Side, write_child};
use super::health;
use crate::compile::emit::emitter::Emitter;
use crate::compile::emit::manifest::FLUX_PRUNE;
use crate::compile::emit::obsolete;
use crate::compile::emit::removal::{self, Action, Prerequisite};
use crate::kubernetes::{Object, Origin};
use crate::store::{Folder, SYSTEM};

pub fn write(emitter: &mut Emitter) {
    let inventory = emitter.inventory.clone();
    let steps = removal::steps(&inventory, &emitter.staged.stages);
    // A retired `guard` stage has the same name as the guard step before it, whose Kustomization prunes the stage.
    let mut written = Vec::new();
    for step in &steps {
        if written.contains(&(step.component, &step.name)) {
            continue;
        }
        written.push((step.component, &step.name));
        let mut child = Child::new(&step.name, Some(step.component));
        for earlier in &step.after {
            child.after.push(match earlier {
                Prerequisite::Applied(stage) => stage.to_string(),
                Prerequisite::Pruned(name) | Prerequisite::Completed(name) => name.clone(),
            });
        }
        let mut objects = Vec::new();
        match &step.action {
            Action::Prune(stages) => {
                if stages.iter().any(|stage| stage.linked) {
                    child.side = Side::Controller;
                }
                if stages.iter().any(|stage| stage.orphaned) {
                    child.fields = json!({"deletionPolicy": "Orphan"});
                }
            }
            Action::Guard(guard) => {
                let guard_objects = emitter.guard_objects(guard, &step.name).map(Object::generated);
                let [.., job] = &guard_objects;
                child.fields = health::checks(emitter, [(&job.id, job.api_version.as_str())]);
                child.after.push(SYSTEM.into());
                objects.extend(guard_objects);
            }
            Action::Cleanup(cleanup) => {
                objects.extend(cleanup.objects.iter().flat_map(|each| Object::new(each.clone(), Origin::Compiler)));
                child.fields = health::checks(emitter, objects.last().map(|job| (&job.id, job.api_version.as_str())));
            }
        }
        // The path is new, so a Kustomization that still has its old spec finds no folder and prunes nothing.
        write_with_folder(emitter, child, &format!("removed/{}", step.name), &objects);
    }
}

/// Writes the Kustomization that holds the guard Jobs' namespace. The namespace exists from the first install, so that
/// users can add pull Secrets and policy exemptions before a removal needs them.
pub fn write_system(emitter: &mut Emitter) {
    if emitter.inventory.guard.is_none() && emitter.inventory.obsolete.is_empty() {
        return;
    }
    let mut namespace = Object::generated(emitter.system_namespace_object());
    namespace.annotate(FLUX_PRUNE, "disabled");
    let mut objects = vec![namespace];
    objects.extend(emitter.inventory.obsolete.iter().map(|each| Object::generated(obsolete::inert(&each.object))));
    write_with_folder(emitter, Child::new(SYSTEM, None), SYSTEM, &objects);
}

fn write_with_folder(emitter: &mut Emitter, mut child: Child, inner: &str, objects: &[Object]) {
    let labelled = emitter.add_own(objects.iter().map(Object::to_value)).iter().cloned().map(Object::generated);
    let folder = Folder::of_objects(&Vec::from_iter(labelled));
    emitter.write_folder(inner, &folder);
    child.path = emitter.path(inner);
    child.digest = folder.digest.short().to_owned();
    write_child(emitter, child);
}
