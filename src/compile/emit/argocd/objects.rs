//! Expresses the plan's waves and policies as Argo CD's annotations.

use super::common::{COMPARE_OPTIONS, WAVE};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::compile::emit::jobs;
use crate::compile::emit::manifest::{ARGOCD_SYNC_OPTIONS, Manifest, requested};
use crate::compile::plan::Plan;
use crate::compile::plan::stage::{Planned, Policy, Stage};
use crate::compile::stack::Stack;
use crate::kubernetes::Object;
use crate::kubernetes::apis::{self, CRD};
use crate::language::Target;
use crate::store::{DIGEST, Role};

pub const PRUNE_LAST: &str = "PruneLast=true";
/// Client-side apply copies an object into an annotation, and an object's annotations are limited to 262,144 bytes.
const MAX_CLIENT_SIDE_BYTES: usize = 200_000;

/// Refuses the kinds that Argo CD excludes by default. It would skip such objects and still report Synced.
pub fn refuse_excluded_kinds(stack: &Stack, plan: &Plan) -> Result<()> {
    const EXCLUDED: [&str; 4] = [
        "Endpoints",
        "discovery.k8s.io/EndpointSlice",
        "coordination.k8s.io/Lease",
        "certificates.k8s.io/CertificateSigningRequest",
    ];
    let mut report = Report::default();
    for (stage, Planned { object, .. }) in plan.objects() {
        let (id, kind) = (&object.id, object.id.kind.kind());
        let is_included = stack.settings.argocd.includes.iter().any(|each| each == kind);
        if EXCLUDED.contains(&id.kind.as_str())
            && !is_included
            && let Some(name) = &stage.id.component
        {
            let error = Diagnostic::error(format!("Argo CD would never apply {id}: it excludes the kind {kind} by default"))
                .at(stack.components[name].place(&["chart"]))
                .hint(format!("if a controller in the cluster creates this object anyway, add to the component `{name}`:  omit: [{}]", id.selector()))
                .hint(format!("or remove {kind} from `resource.exclusions` in `argocd-cm`, and add to aicr.yaml:  argocd: {{includes: [{kind}]}}"));
            report.push(error);
        }
    }
    report.checkpoint()
}

fn add_option(object: &mut Object, annotation: &str, option: &str) {
    let name = option.split('=').next();
    let others = object.annotation(annotation).into_iter().flat_map(|options| options.split(',')).map(str::trim);
    let options: Vec<_> = others.filter(|other| other.split('=').next() != name).chain([option]).collect();
    object.annotate(annotation, options.join(","));
}

/// Returns the object with the annotations that Argo CD needs. `digest` is set if a gate waits for the object.
pub fn manifest(plan: &Plan, stage: &Stage, planned: &Planned, wave: i64, digest: Option<String>) -> Manifest {
    let (mut object, mut policy) = requested(Target::ArgoCd, planned);
    object.annotate(WAVE, wave.to_string());
    if object.id.is(CRD) || annotation_bytes(&object) > MAX_CLIENT_SIDE_BYTES {
        policy.is_server_side = true;
        add_option(&mut object, ARGOCD_SYNC_OPTIONS, "ServerSideApply=true");
    }
    match planned.policy {
        Policy::Managed if is_pruned_last(plan, stage, &object) => {
            add_option(&mut object, ARGOCD_SYNC_OPTIONS, PRUNE_LAST)
        }
        Policy::Retained => {
            policy.is_retained = true;
            add_option(&mut object, ARGOCD_SYNC_OPTIONS, "Prune=false");
            add_option(&mut object, ARGOCD_SYNC_OPTIONS, "Delete=false");
            add_option(&mut object, COMPARE_OPTIONS, "IgnoreExtraneous");
        }
        Policy::Job if planned.job_policy.as_ref().is_some_and(jobs::is_replaced) => {
            policy.is_replaced = true;
            add_option(&mut object, ARGOCD_SYNC_OPTIONS, "Force=true");
            add_option(&mut object, ARGOCD_SYNC_OPTIONS, "Replace=true");
        }
        _ => {}
    }
    if let Some(digest) = digest {
        object.annotate(DIGEST, digest);
    }
    Manifest::new(object, policy)
}

/// A custom resource is pruned after the objects that may refer to it are updated, but never after its own operator.
fn is_pruned_last(plan: &Plan, stage: &Stage, object: &Object) -> bool {
    let kind = &object.id.kind;
    let is_beside_its_operator = stage.id.role <= Role::Operator
        && stage.id.component.as_ref().is_some_and(|name| plan.operators.serves(name, kind));
    apis::is_custom(kind) && !is_beside_its_operator
}

/// Returns the size of an object's annotations after a client-side apply. Go escapes some characters as six bytes.
fn annotation_bytes(object: &Object) -> usize {
    let go_json_bytes = |json: &str| json.len() + 5 * json.matches(['<', '>', '&', '\u{2028}', '\u{2029}']).count();
    go_json_bytes(object.body.json()) + 2 * go_json_bytes(&object.head().to_string())
}
