//! The plan's waves and policies as Argo CD's annotations.

use serde_json::json;

use super::common::WAVE;
use super::packing::{FIRST_WAVE, LAST_WAVE};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::compile::emit::jobs;
use crate::compile::plan::Plan;
use crate::compile::plan::stage::{Planned, Policy};
use crate::compile::stack::Stack;
use crate::inventory::MARKER;
use crate::kubernetes::Object;
use crate::kubernetes::apis::CRD;

pub const HOOK: &str = "argocd.argoproj.io/hook";
pub const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
/// Client-side apply copies an object into an annotation, and those hold 262,144 bytes in all.
const LARGEST_CLIENT_SIDE: usize = 200_000;

/// Argo CD would leave these out and still call the Application Synced.
pub fn refuse_excluded_kinds(stack: &Stack, plan: &Plan) -> Result<()> {
    const EXCLUDED: [&str; 4] = [
        "Endpoints",
        "discovery.k8s.io/EndpointSlice",
        "coordination.k8s.io/Lease",
        "certificates.k8s.io/CertificateSigningRequest",
    ];
    let mut report = Report::default();
    for (stage, Planned { object, .. }) in plan.objects() {
        let kind = object.id.kind.kind();
        let is_excluded = EXCLUDED.contains(&object.id.kind.as_str())
            && !stack.settings.argocd.includes.iter().any(|each| each == kind);
        if let (true, Some(name)) = (is_excluded, &stage.id.component) {
            let error = Diagnostic::error(format!(
                "Argo CD would never apply {}: a stock `argocd-cm` excludes its kind",
                object.id
            ));
            report.push(
                error
                    .at(stack.components[name].place(&["chart"]))
                    .hint(format!("if its controller creates it anyway, add to `{name}`:  omit: [{}]", object.id.selector()))
                    .hint(format!("or take the kind out of `resource.exclusions` there, and add to aicr.yaml:  argocd: {{includes: [{kind}]}}")),
            );
        }
    }
    report.checkpoint()
}

pub fn is_retained(object: &Object) -> bool {
    object
        .annotation(SYNC_OPTIONS)
        .is_some_and(|options| options.contains("Prune=false") && options.contains("Delete=false"))
}

fn add_option(object: &mut Object, annotation: &str, option: &str) {
    let name = option.split('=').next();
    let others = object.annotation(annotation).into_iter().flat_map(|options| options.split(',')).map(str::trim);
    let options: Vec<_> = others.filter(|other| other.split('=').next() != name).chain([option]).collect();
    object.annotate(annotation, options.join(","));
}

/// Where an object goes, and how long Argo CD may wait for it there.
pub struct Position<'a> {
    pub wave: i64,
    pub timeout: u32,
    /// The namespace for a marker beside an object that has none.
    pub home: &'a str,
}

/// The object as Argo CD needs it, and a marker beside it if its policy takes one.
pub fn annotated(planned: &Planned, position: &Position) -> Vec<Object> {
    let is_early = position.wave < LAST_WAVE;
    let mut object = match &planned.task {
        Some(_) if is_early => jobs::with_deadline(&planned.object, position.timeout),
        Some(_) => jobs::retrying(&planned.object),
        None if is_early => with_progress_deadline(&planned.object, position.timeout),
        None => planned.object.clone(),
    };
    object.annotate(WAVE, position.wave.to_string());
    if object.id.is(CRD) || annotation_bytes(&object) > LARGEST_CLIENT_SIDE {
        add_option(&mut object, SYNC_OPTIONS, "ServerSideApply=true");
    }
    let mut beside = None;
    match planned.policy {
        Policy::Managed => {}
        Policy::Retained => {
            add_option(&mut object, SYNC_OPTIONS, "Prune=false");
            add_option(&mut object, SYNC_OPTIONS, "Delete=false");
            add_option(&mut object, "argocd.argoproj.io/compare-options", "IgnoreExtraneous");
        }
        // A hook that succeeded stays, so applying it again does nothing; one that failed is deleted
        // and made again by the retry. Hooks are never compared, so the marker is what starts a sync.
        Policy::Task if is_early => {
            object.annotate(HOOK, "Sync");
            object.annotate("argocd.argoproj.io/hook-delete-policy", "HookFailed");
            beside = Some(marker(&object, position.home, position.wave, "Starts a sync when this Job changes."));
        }
        Policy::Task => {
            if planned.task.as_ref().is_some_and(jobs::is_replaced) {
                add_option(&mut object, SYNC_OPTIONS, "Force=true");
                add_option(&mut object, SYNC_OPTIONS, "Replace=true");
            }
        }
        // Argo CD prunes in reverse among the pruned waves. Pruned together, the resource takes the marker's
        // wave, and is gone before the last wave creates the other kind: in either direction, and after a revert.
        Policy::Exclusive => {
            let purpose = "Has this resource pruned before anything takes its place.";
            beside = Some(marker(&object, position.home, FIRST_WAVE + 2, purpose));
        }
    }
    [object].into_iter().chain(beside).collect()
}

/// What its annotations would hold with that copy among them. Go writes some characters as six bytes.
fn annotation_bytes(object: &Object) -> usize {
    let as_go_writes = |json: &str| json.len() + 5 * json.matches(['<', '>', '&', '\u{2028}', '\u{2029}']).count();
    as_go_writes(object.body.json()) + 2 * as_go_writes(&object.head().to_string())
}

fn marker(Object { id, .. }: &Object, home: &str, wave: i64, purpose: &str) -> Object {
    let name = format!("{MARKER}{}", Digest::of_data(id).prefix(10));
    let namespace = id.namespace.as_deref().unwrap_or(home);
    Object::generated(json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "namespace": namespace, "annotations": {WAVE: wave.to_string()}},
        "data": {"object": id.selector(), "purpose": purpose},
    }))
}

/// Argo CD waits for a Deployment until this has passed. Changing it restarts nothing.
fn with_progress_deadline(object: &Object, timeout: u32) -> Object {
    const KUBERNETES_DEFAULT: u32 = 600;
    if !object.id.is("apps/Deployment") || timeout == KUBERNETES_DEFAULT {
        return object.clone();
    }
    let mut document = object.to_value();
    let spec = &mut document["spec"];
    if spec.is_object() && spec["progressDeadlineSeconds"].is_null() {
        spec["progressDeadlineSeconds"] = (spec["minReadySeconds"].as_u64().unwrap_or(0) + u64::from(timeout)).into();
    }
    object.with_document(document)
}
