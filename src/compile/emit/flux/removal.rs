//! Removal as an ordinary sync. The Kustomizations stay, with empty folders and `dependsOn` in reverse: a Job
//! that waits for users' resources, our resources, a Job that waits until none is left, and the operator.

use serde_json::{Value, json};

use super::common::{Child, SHORTEST_TIMEOUT, Side, write_child};
use super::{health, objects};
use crate::compile::emit::emitter::Emitter;
use crate::compile::emit::retire::Leaving;
use crate::compile::emit::waiter::Waiting;
use crate::compile::plan::stage::{Planned, Policy};
use crate::inventory::{Role, StageOutline};
use crate::kubernetes::Object;
use crate::language::ComponentName;

pub fn write(emitter: &mut Emitter) {
    let (removed, retired) = (emitter.inventory.removed.clone(), emitter.inventory.retired.clone());
    let leaving = Leaving { components: &removed, stages: &retired };
    for stages in retired.chunk_by(|a, b| a.component == b.component) {
        if removed.contains_key(&stages[0].component) {
            remove_component(emitter, &leaving, stages);
            continue;
        }
        for stage in stages {
            write_emptied(emitter, stage, live_stages_before(emitter, stage));
        }
    }
}

/// A stage is emptied only once the others of its component have taken over what moved to them. An exclusive
/// kind cannot wait for that, since its successor is denied until it is gone.
fn live_stages_before(emitter: &Emitter, stage: &StageOutline) -> Vec<String> {
    if matches!(stage.role, Role::Exclusive | Role::Guard) {
        return Vec::new();
    }
    let own =
        emitter.staged.stages.iter().map(|live| &live.id).filter(|id| id.component.as_ref() == Some(&stage.component));
    let last = own.filter(|id| !matches!(id.role, Role::Guard | Role::Ready)).max();
    last.iter().map(ToString::to_string).collect()
}

/// `stages` are in the order of their installation.
fn remove_component(emitter: &mut Emitter, leaving: &Leaving, stages: &[StageOutline]) {
    let component = &stages[0].component;
    let mut after = Vec::new();
    for dependant in leaving.dependants_of(component) {
        after.extend(leaving.stages.iter().find(|stage| stage.component == *dependant).map(|stage| stage.name.clone()));
    }
    let is_guarded = !leaving.components[component].guarded_kinds.is_empty();
    if is_guarded {
        let name = format!("{component}-removal");
        write_guard(emitter, component, &name, after, &leaving.users_resources(component));
        after = vec![name];
    }
    for stage in stages.iter().rev() {
        if is_guarded && stage.role == Role::Guard {
            let waiting = leaving.all_resources(component, |other| other.role <= Role::Operator);
            write_guard(emitter, component, &stage.name, after, &waiting);
        } else {
            write_emptied(emitter, stage, after);
        }
        after = vec![stage.name.clone()];
    }
}

/// The path is a new one, so that a Kustomization which still has its old spec finds no folder and prunes nothing.
fn write_retired(emitter: &mut Emitter, mut child: Child, objects: &[Planned]) {
    let inner = format!("removed/{}", child.name);
    emitter.write_folder(&inner, &objects::folder(objects));
    child.path = emitter.path(&inner);
    write_child(emitter, child);
}

fn write_emptied(emitter: &mut Emitter, stage: &StageOutline, after: Vec<String>) {
    let side = if stage.linked { Side::Controller } else { Side::Stack };
    let child = Child {
        name: &stage.name,
        component: Some(&stage.component),
        path: String::new(),
        after,
        side,
        fields: json!({}),
    };
    write_retired(emitter, child, &[]);
}

fn write_guard(emitter: &mut Emitter, component: &ComponentName, name: &str, after: Vec<String>, waiting: &Waiting) {
    let namespace = emitter.inventory.removed[component].home().to_owned();
    let documents = emitter.waiter(&namespace, format!("aicr-remove-{name}")).objects(waiting);
    let mut planned: Vec<_> =
        documents.into_iter().map(|each| Planned::new(Object::generated(each), Policy::Managed)).collect();
    let job = planned.iter().map(|each| &each.object).filter(|object| object.is_task());
    let mut fields: Value = health::checks(emitter, job.map(|job| (&job.id, job.api_version.as_str())));
    fields["timeout"] = format!("{SHORTEST_TIMEOUT}s").into();

    // A cluster may see the removal without ever having seen the component.
    let mut namespace =
        Object::generated(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}));
    objects::only_create(&mut namespace);
    planned.push(Planned::new(namespace, Policy::Retained));
    let child = Child { name, component: Some(component), path: String::new(), after, side: Side::Stack, fields };
    write_retired(emitter, child, &planned);
}
