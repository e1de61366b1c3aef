//! A stage that goes from one Application of its component to another, without being deleted on the way.
//!
//! The old one goes on naming the stage's objects, marked to be skipped, so it neither prunes nor applies
//! them. `--tidy` ends that.

use serde_json::{Value, json};

use crate::compile::emit::emitter::Emitter;
use crate::inventory::Inventory;

pub const FILE: &str = "aicr-handed-over.yaml";

/// Fills in each stage's `former_applications`. Those of format 1 need none: they never prune again.
pub fn record(emitter: &mut Emitter, previous: Option<&Inventory>) {
    let Some(previous) = previous.filter(|previous| !previous.is_format_1()) else { return };
    for stage in &mut emitter.inventory.stages {
        let Some(before) = previous.stage(&stage.name) else { continue };
        let mut former =
            if emitter.options.is_tidying { Default::default() } else { before.former_applications.clone() };
        former.insert(before.deployed_by().to_owned());
        former.remove(stage.deployed_by());
        stage.former_applications = former;
    }
}

/// What an Application has in place of the objects that it has handed over.
pub fn stand_ins(emitter: &Emitter, application: &str) -> Vec<Value> {
    let mut stand_ins = Vec::new();
    for record in emitter.inventory.stages.iter().filter(|record| record.former_applications.contains(application)) {
        let stages = emitter.staged.stages.iter().filter(|stage| stage.id.to_string() == record.name);
        for object in stages.flat_map(|stage| stage.objects()).map(|planned| &planned.object) {
            let mut metadata = json!({"name": object.id.name, "annotations": {"argocd.argoproj.io/hook": "Skip"}});
            if let Some(namespace) = &object.id.namespace {
                metadata["namespace"] = json!(namespace);
            }
            stand_ins
                .push(json!({"apiVersion": object.api_version, "kind": object.id.kind.kind(), "metadata": metadata}));
        }
    }
    stand_ins
}
