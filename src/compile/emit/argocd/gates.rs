//! Generates gates and markers, which make one Application wait for another.
//!
//! A gate is a ConfigMap in an early sync wave. It has a key for each object that it waits for. The value is that
//! object's digest in this commit. The API server rejects a new or changed key until the object is ready and has that
//! digest; see [`super::policies`]. The sync then fails, and Argo CD retries it on the newest commit.
//!
//! A marker is a PodTemplate that tells gates which content an Application has applied, by a digest annotation. A
//! PodTemplate runs nothing, and Argo CD applies that kind after the workloads of the same wave.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::common::WAVE;
use super::packing::{Application, CRD_WAVE, GATE_WAVE, Gate, Wait};
use crate::base::digest::Digest;
use crate::compile::emit::emitter::Emitter;
use crate::compile::emit::order;
use crate::compile::plan::stage::{Planned, Stage, StageId};
use crate::kubernetes::apis::{self, CRD};
use crate::kubernetes::{GroupKind, ObjectId};
use crate::store::{DIGEST, Role, Text};

/// The file that has an Application's gates and markers.
pub const FILE: &str = "aicr-order.yaml";
/// The digest in the marker of an Application that was emptied.
pub const REMOVED: &str = "removed";
/// The label that every gate has.
pub const GATE_LABEL: &str = "aicr.dev/gate";
/// The prefix of the gate key that waits for a linked chart's workloads. The Application's name follows.
pub const CHART_KEY: &str = "Application_";

/// The admission policy parameter (`paramRef`) that the API server reads to validate one key of a gate.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Parameter {
    pub key: String,
    pub api_version: String,
    pub kind: GroupKind,
    pub namespace: Option<String>,
    /// `None` for all objects of the kind in the namespace.
    pub name: Option<String>,
}

impl Parameter {
    fn of(api_version: &str, id: &ObjectId) -> Self {
        let ObjectId { kind, namespace, name } = id.clone();
        let key = format!("{}_{}_{name}", qualified(&kind), namespace.as_deref().unwrap_or_default());
        Self { key, api_version: api_version.into(), kind, namespace, name: Some(name) }
    }

    /// Returns the label by which a binding selects the gates that have this key.
    pub fn label(&self) -> String {
        format!("wait.aicr.dev/{}", Digest::of([&self.key]).prefix(12))
    }
}

/// Returns the label by which a kind's policy selects gates. While the CRD is missing, it rejects every selected gate.
pub fn kind_label(kind: &GroupKind) -> String {
    let name = qualified(kind).to_lowercase();
    format!("kind.aicr.dev/{}", if apis::is_custom(kind) { Digest::of([&name]).name_after(&name) } else { name })
}

/// Returns `Kind` for a built-in kind, and `Kind.group` for a custom kind.
pub fn qualified(kind: &GroupKind) -> String {
    if apis::is_custom(kind) { format!("{}.{}", kind.kind(), kind.group()) } else { kind.kind().to_owned() }
}

/// Returns an Application's gates: one before its CRD wave and one before the rest. A gate with no waits is omitted.
pub fn of_application(stages: &[Stage], application: &Application) -> Vec<Gate> {
    let mut for_crds = Gate { name: crds_name(application), wave: CRD_WAVE - 1, waits: Vec::new() };
    let mut main = Gate { name: application.name.clone(), wave: GATE_WAVE, waits: Vec::new() };
    for stage in stages.iter().filter(|stage| application.stages.contains(&stage.id) && stage.id.role != Role::Guard) {
        let has_written_crds = stage.id.role == Role::Crds && stage.content.linked_chart().is_none();
        let gate = if has_written_crds { &mut for_crds } else { &mut main };
        add_waits(stages, application, stage, &mut gate.waits);
    }
    [for_crds, main].into_iter().filter(|gate| !gate.waits.is_empty()).collect()
}

/// Adds a stage's waits. Namespaces and CRDs need no readiness check: the API server rejects objects that come early.
fn add_waits(stages: &[Stage], application: &Application, stage: &Stage, waits: &mut Vec<Wait>) {
    let prerequisites = order::prerequisites(stages, stage);
    for earlier in stages.iter().filter(|each| prerequisites.contains(&each.id)) {
        match earlier.id.role {
            Role::Namespaces | Role::Guard => continue,
            _ if application.stages.contains(&earlier.id) => continue,
            Role::Ready => add_waits(stages, application, earlier, waits),
            _ => waits.push(Wait::Applied(earlier.id.clone())),
        }
        if earlier.content.linked_chart().is_some_and(|linked_chart| linked_chart.has_workloads) {
            waits.push(Wait::Chart(earlier.id.clone()));
        }
        for (id, wait) in earlier.waits.iter().filter(|(id, _)| !id.is(CRD)) {
            let planned = stages.iter().flat_map(Stage::objects).find(|planned| planned.object.id == *id);
            let digest = planned.and_then(awaited_digest);
            waits.push(Wait::Ready { id: id.clone(), api_version: wait.api_version.clone(), digest });
        }
    }
}

/// Returns the digest to annotate an awaited object with, so that a gate does not open after a rejected update.
/// CRDs get no digest. Nor does a Job whose name already has the hash of its spec.
pub fn awaited_digest(planned: &Planned) -> Option<String> {
    let name_has_hash = planned.job_policy.as_ref().is_some_and(|job_policy| !job_policy.keeps_name);
    if name_has_hash || planned.object.id.is(CRD) {
        return None;
    }
    Some(Text::object(&planned.object).digest().to_owned())
}

fn crds_name(application: &Application) -> String {
    format!("{}.crds", application.name)
}

/// Returns the name of the marker that shows that a stage of this Application was applied.
pub fn marker_name(application: &Application, stage: &StageId) -> String {
    if application.is_early_crds(stage) { crds_name(application) } else { application.name.clone() }
}

impl Gate {
    /// Returns the gate's `data`: the policy parameter for each key, with the key's value.
    pub fn entries(&self, emitter: &Emitter) -> BTreeMap<Parameter, String> {
        let staged = emitter.staged;
        let application_of = |id: &StageId| staged.applications.iter().find(|each| each.stages.contains(id));
        let of_marker = |name: String| {
            let (kind, namespace) = (GroupKind::new("PodTemplate"), Some(emitter.system_namespace()));
            Parameter::of("v1", &ObjectId { kind, namespace, name })
        };
        let mut entries = BTreeMap::new();
        for wait in &self.waits {
            match wait {
                Wait::Applied(stage) => {
                    let Some(application) = application_of(stage) else { continue };
                    let marked = if application.is_early_crds(stage) { stage } else { application.main_stage() };
                    entries.insert(of_marker(marker_name(application, stage)), staged.digests[marked].clone());
                }
                Wait::Emptied(application) => {
                    entries.insert(of_marker(application.clone()), REMOVED.to_owned());
                }
                Wait::Ready { id, api_version, digest } => {
                    entries.insert(Parameter::of(api_version, id), digest.clone().unwrap_or_else(|| "any".into()));
                }
                Wait::Chart(stage) => {
                    let (Some(application), Some(component)) = (application_of(stage), &stage.component) else {
                        continue;
                    };
                    for kind in ["apps/Deployment", "apps/StatefulSet"] {
                        let parameter = Parameter {
                            key: format!("{CHART_KEY}{}-{}", emitter.name(), application.name),
                            api_version: "apps/v1".into(),
                            kind: GroupKind::new(kind),
                            namespace: Some(emitter.prepared.components[component].namespace.to_string()),
                            name: None,
                        };
                        entries.insert(parameter, staged.digests[stage].clone());
                    }
                }
            }
        }
        entries
    }

    pub fn object(&self, emitter: &Emitter, entries: &BTreeMap<Parameter, String>) -> Value {
        let mut gate =
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata(emitter, &self.name, self.wave)});
        gate["metadata"]["labels"][GATE_LABEL] = "true".into();
        for (parameter, value) in entries {
            gate["metadata"]["labels"][kind_label(&parameter.kind)] = "true".into();
            gate["metadata"]["labels"][parameter.label()] = "true".into();
            gate["data"][&parameter.key] = json!(value);
        }
        gate
    }
}

/// Returns a marker PodTemplate. If `digest` is `None`, a patch in the Application's spec can add the digest.
pub fn marker(emitter: &Emitter, name: &str, wave: i64, digest: Option<&str>) -> Value {
    let mut metadata = metadata(emitter, name, wave);
    if let Some(digest) = digest {
        metadata["annotations"][DIGEST] = digest.into();
    }
    let template = json!({"spec": {"containers": [{"name": "marker", "image": "none"}]}});
    json!({"apiVersion": "v1", "kind": "PodTemplate", "metadata": metadata, "template": template})
}

fn metadata(emitter: &Emitter, name: &str, wave: i64) -> Value {
    json!({
        "name": name,
        "namespace": emitter.system_namespace(),
        "labels": {"app.kubernetes.io/managed-by": "aicr"},
        "annotations": {WAVE: wave.to_string()},
    })
}
