//! The result of `aicr diff --live`, and the comparison of one object with its live state.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Value, json};

use super::findings::FieldChange;
use super::present::{Presenter, is_control_annotation};
use crate::base::fields::{self, Difference};
use crate::base::json::text;
use crate::compile::emit::manifest::ObjectPolicy;
use crate::compile::emit::{argocd, flux};
use crate::kubernetes::ownership::{managers, without_fields_of};
use crate::kubernetes::{Object, strategic};
use crate::language::{ClusterName, ComponentName, Target};
use crate::store::DIGEST;

const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// The labels and annotations that a client adds as it applies an object.
const BOOKKEEPING: [&str; 5] = [
    LAST_APPLIED,
    "argocd.argoproj.io/tracking-id",
    "argocd.argoproj.io/installation-id",
    "kustomize.toolkit.fluxcd.io/name",
    "kustomize.toolkit.fluxcd.io/namespace",
];

#[derive(Serialize)]
pub struct LiveDiff {
    pub cluster: ClusterName,
    pub target: Target,
    /// The objects that would change, in wave order.
    pub objects: Vec<LiveChange>,
    /// Existing resources that a new CRD would reject or drop fields from.
    pub unfit: Vec<InvalidResource>,
    /// The components whose charts are linked, so that their objects are not known.
    pub unseen: BTreeSet<ComponentName>,
}

#[derive(Serialize)]
pub struct LiveChange {
    pub stage: String,
    pub object: String,
    pub action: LiveAction,
    /// Whether its pods would be replaced.
    pub restarts: bool,
    pub fields: Vec<FieldChange>,
    /// Why the API server rejects the object, or why it could not check it.
    pub reason: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum LiveAction {
    Added,
    Changed,
    /// Only the annotations of aicr or of the controller change.
    Annotated,
    /// The object is deleted and created again, because an immutable field changes.
    Replaced,
    Removed,
    /// A Helm release has the object, and the output lacks it.
    Abandoned,
    Refused,
    /// The object exists, and cannot be compared because it is encrypted in the output.
    Encrypted,
    /// An admission webhook could not be called, or does not support dry runs.
    Unknown,
}

#[derive(Serialize)]
pub struct InvalidResource {
    pub resource: String,
    pub problems: Vec<String>,
}

impl LiveDiff {
    pub fn count(&self, action: LiveAction) -> usize {
        self.objects.iter().filter(|each| each.action == action).count()
    }

    /// Whether anything would change or be refused.
    pub fn finds_anything(&self) -> bool {
        self.objects.len() > self.count(LiveAction::Encrypted) || !self.unfit.is_empty()
    }
}

/// Copies the ignored fields at `pointers` from the live object, as the controller does before it applies.
pub fn keep_live_fields(wanted: &mut Value, live: &Value, pointers: &[&str]) {
    for pointer in pointers {
        if let (Some(field), Some(own)) = (wanted.pointer_mut(pointer), live.pointer(pointer)) {
            *field = own.clone();
        }
    }
}

/// Returns the differences between a live object and the result of a dry run.
pub fn differences(live: &Value, result: &Value) -> Vec<Difference> {
    fields::compare(&comparable(live), &comparable(result))
}

/// Returns the live object as the controller would update it, or `None` if a server-side apply gives the same.
/// Argo CD applies most objects client-side, and Flux first takes over the fields that kubectl has set.
pub fn as_controller_would_update(
    target: Target,
    policy: &ObjectPolicy,
    live: &Value,
    wanted: &Value,
) -> Option<Value> {
    let is_own = |entry: &Value| match target {
        Target::ArgoCd => {
            let by_client =
                [argocd::common::FIELD_MANAGER, "kubectl-client-side-apply"].contains(&text(&entry["manager"]));
            by_client && live["metadata"]["annotations"][LAST_APPLIED].is_string()
        }
        Target::Flux => flux::common::takes_over(entry) || entry["manager"] == flux::common::FIELD_MANAGER,
    };
    let is_plain_apply = match target {
        Target::ArgoCd => policy.is_server_side,
        Target::Flux => !managers(live).any(flux::common::takes_over),
    };
    if is_plain_apply { None } else { Some(merged(without_fields_of(live, wanted, &is_own), wanted)) }
}

pub fn merged(mut live: Value, wanted: &Value) -> Value {
    if strategic::patch(&mut live, wanted).is_err() {
        json_patch::merge(&mut live, wanted);
    }
    live
}

fn comparable(object: &Value) -> Value {
    let mut object = object.clone();
    let of_server =
        json!({"managedFields": null, "generation": null, "resourceVersion": null, "creationTimestamp": null});
    let bookkeeping = Value::from_iter(BOOKKEEPING.map(|key| (key, Value::Null)));
    json_patch::merge(&mut object, &json!({"status": null, "metadata": of_server}));
    json_patch::merge(&mut object["metadata"], &json!({"labels": bookkeeping, "annotations": bookkeeping}));
    // Kubernetes updates this annotation itself whenever the pod template changes.
    let generation = json!({"deprecated.daemonset.template.generation": null});
    json_patch::merge(&mut object["metadata"]["annotations"], &generation);
    object
}

/// Describes the differences `found`. Hides `payloads`, and every string of an object that `allowSecrets` names.
pub fn live_change(
    stage: &str,
    (object, is_allowed): (&Object, bool),
    live: &Value,
    found: &[Difference],
    payloads: &BTreeSet<String>,
) -> LiveChange {
    let sides = if object.body.crd.is_some() { Vec::new() } else { vec![comparable(live), object.to_value()] };
    let presenter = Presenter::new(payloads, &sides, is_allowed);
    let is_workload = object.is_service_workload() || object.id.is("apps/DaemonSet");
    let replaces_pods = is_workload && object.field("spec")["updateStrategy"]["type"] != "OnDelete";
    let action = if found.iter().all(is_control_annotation) { LiveAction::Annotated } else { LiveAction::Changed };
    let shown = found.iter().filter(|each| each.path.last_name() != DIGEST);
    LiveChange {
        restarts: replaces_pods && found.iter().any(|each| each.path.is_under("spec.template")),
        fields: shown.flat_map(|each| presenter.object_fields(each, object)).collect(),
        ..LiveChange::new(stage, object, action)
    }
}

impl LiveChange {
    pub fn new(stage: &str, object: &Object, action: LiveAction) -> Self {
        let (stage, object) = (stage.to_owned(), object.id.to_string());
        Self { stage, object, action, restarts: false, fields: Vec::new(), reason: None }
    }
}
