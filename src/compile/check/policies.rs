//! Refuses the objects that a ValidatingAdmissionPolicy under `policies`, or in a component, would deny.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::blame::{Owned, original_id};
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::words::cluster_list;
use crate::compile::plan::Plan;
use crate::compile::stack::{Component, Stack};
use crate::kubernetes::admission::{Admission, BINDING, Outcome, POLICY, Verdict};
use crate::kubernetes::{Object, ObjectId, Origin};
use crate::language::Cluster;

/// Checks the objects of the components, and the Namespaces.
pub fn check_stages(stack: &Stack, plan: &Plan, report: &mut Report) {
    let staged = plan.objects().map(|(stage, planned)| (stage.id.component.as_ref(), &planned.object));
    let at_removal =
        plan.cleanup.keys().flat_map(|name| plan.cleanup_objects(name).map(move |object| (Some(name), object)));
    let objects =
        staged.chain(at_removal).map(|(name, object)| (name.and_then(|name| stack.components.get(name)), object));
    let admission = admission(stack, plan, &[]);
    review(stack, &admission, objects, report);
    // A chart's own policy is about that chart's objects.
    let mut all = stack.policies.iter().chain(plan.objects().map(|(_, planned)| &planned.object));
    let has_teams_policy =
        all.any(|each| each.id.is(POLICY) && !matches!(each.origin, Origin::Chart(_) | Origin::Compiler));
    for linked in stack.components.values().filter(|each| each.has_linked_charts() && has_teams_policy) {
        let message = format!("no policy was evaluated on the chart of `{}`, because it is linked", linked.name);
        let warning = Diagnostic::warning(message).at(linked.place(&["charts"])).hint("set `charts: rendered`");
        report.push(warning.acceptable(&format!("unevaluated/{}", linked.name)));
    }
    warn_of_unpaired(stack, plan, report);
}

/// Checks the gates, guards, Applications and other objects that aicr adds to one cluster.
pub fn check_own_objects(stack: &Stack, plan: &Plan, cluster: &Cluster, documents: &[Value], report: &mut Report) {
    let of_stack = admission(stack, plan, &[]);
    let is_needed =
        |document: &&Value| document["kind"] == "Namespace" || of_stack.may_select(&ObjectId::of(document).kind);
    let mut objects = Vec::from_iter(documents.iter().filter(is_needed).cloned().map(Object::generated));
    let controllers = [&stack.settings.argocd.namespace, &stack.settings.flux.namespace];
    let is_for_controller =
        |object: &Object| controllers.iter().any(|each| object.id.namespace.as_deref() == Some(each.as_str()));
    objects.retain(|object| !(cluster.destination.is_remote() && is_for_controller(object)));
    review(stack, &admission(stack, plan, &objects), objects.iter().map(|object| (None, object)), report);
}

fn admission<'a>(stack: &'a Stack, plan: &'a Plan, own: &'a [Object]) -> Admission<'a> {
    let all = plan.objects().map(|(_, planned)| &planned.object).chain(own).chain(&stack.policies);
    // The policies of aicr's own are meant to deny objects until their turn.
    Admission::new(all.filter(|each| !(each.id.is(BINDING) && matches!(each.origin, Origin::Compiler))).collect())
}

fn review<'a>(
    stack: &Stack,
    admission: &Admission,
    objects: impl Iterator<Item = (Option<&'a Component>, &'a Object)>,
    report: &mut Report,
) {
    if admission.is_empty() {
        return;
    }
    let mut unknown: BTreeMap<(&str, String), (&Object, Vec<String>)> = BTreeMap::new();
    for (component, object) in objects {
        let verdicts = admission.review(object);
        let mut of_pods = Vec::from_iter(pod_of(object).iter().flat_map(|pod| admission.review(pod)));
        of_pods.retain(|each| verdicts.iter().all(|other| other.policy.id != each.policy.id));
        for (verdict, is_of_pods) in
            verdicts.into_iter().map(|each| (each, false)).chain(of_pods.into_iter().map(|each| (each, true)))
        {
            let policy = verdict.policy;
            match verdict.outcome {
                // A chart's own policy is written for that chart's upgrades.
                Outcome::Unknown { is_update: true, .. }
                    if chart_of(policy).is_some() && chart_of(policy) == chart_of(object) => {}
                Outcome::Unknown { reason, .. } => {
                    unknown
                        .entry((&policy.id.name, reason))
                        .or_insert((policy, Vec::new()))
                        .1
                        .push(original_id(object).selector());
                }
                Outcome::Denied { .. } => report.push(denial(stack, (component, object), &verdict, is_of_pods)),
            }
        }
    }
    for ((name, reason), (policy, objects)) in unknown {
        let warning = Diagnostic::warning(format!(
            "the policy {name} was not evaluated, because {reason}\nit may apply to {}",
            cluster_list(&objects)
        ));
        let warning = policy.origin.point(warning, &["metadata", "name"]).hint("`aicr diff --live` asks the cluster");
        report.push(warning.acceptable(&format!("unevaluated/{name}")));
    }
}

fn chart_of(object: &Object) -> Option<&str> {
    if let Origin::Chart(file) = &object.origin { file.split('/').next() } else { None }
}

/// Returns the Pod that a workload's template gives.
fn pod_of(workload: &Object) -> Option<Object> {
    if workload.id.is("Pod") {
        return None;
    }
    let pointer = workload.pod_spec_pointer()?.strip_suffix("/spec")?;
    let mut pod = workload.body.value().pointer(pointer)?.clone();
    let ObjectId { name, namespace, .. } = &workload.id;
    json_patch::merge(
        &mut pod,
        &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": namespace}}),
    );
    Some(Object::generated(pod))
}

fn denial(
    stack: &Stack,
    (component, object): (Option<&Component>, &Object),
    verdict: &Verdict,
    is_of_pods: bool,
) -> Diagnostic {
    let (policy, id) = (verdict.policy, original_id(object));
    let may_be_secret = id.is("Secret") || component.is_some_and(|each| !each.spec.allowed_fields(&id).is_empty());
    let reason = match &verdict.outcome {
        Outcome::Denied { fixed_message, .. } if may_be_secret => fixed_message,
        Outcome::Denied { message, .. } | Outcome::Unknown { reason: message, .. } => message,
    };
    let name = &policy.id.name;
    let mut diagnostic = match (verdict.is_enforced, is_of_pods) {
        (true, false) => Diagnostic::error(format!("the policy {name} denies {id}: {reason}")),
        // A webhook or a LimitRange may still change a pod.
        (true, true) => {
            Diagnostic::warning(format!("the policy {name} denies the pods of {id} as they are written: {reason}"))
        }
        (false, _) => Diagnostic::warning(format!("the policy {name} warns of {id}: {reason}")),
    };
    diagnostic = if let Some(component) = component
        && !matches!(object.origin, Origin::Compiler)
    {
        let hint = "change the object with `values` or `patches`, or exempt it in the policy's binding";
        Owned { component, object }.point_at(diagnostic, &["kind"]).hint(hint)
    } else {
        let hint = "aicr adds this object; change it with `labels`, `images` or the `guard…` settings, \
                    or exempt it in the policy's binding";
        diagnostic.at(stack.cluster.node.place(&["name"])).hint(hint)
    };
    policy.origin.point(diagnostic, &["metadata", "name"]).acceptable(&format!("policy/{name}/{}", id.selector()))
}

/// Warns of a policy under `policies` that has no binding, and of a binding that has no policy.
fn warn_of_unpaired(stack: &Stack, plan: &Plan, report: &mut Report) {
    let all = || stack.policies.iter().chain(plan.objects().map(|(_, planned)| &planned.object));
    let binds = |binding: &Object, policy: &Object| {
        binding.id.is(BINDING) && policy.id.is(POLICY) && binding.field("spec")["policyName"] == policy.id.name
    };
    for object in stack.policies.iter().filter(|each| each.id.is(POLICY) || each.id.is(BINDING)) {
        if !all().any(|other| binds(object, other) || binds(other, object)) {
            let missing = if object.id.is(POLICY) { "binding" } else { "policy" };
            let warning = Diagnostic::warning(format!(
                "{} has no effect, because its {missing} is not in the project",
                object.id
            ));
            let warning =
                object.origin.point(warning, &["metadata", "name"]).hint(format!("add the {missing} to `policies`"));
            report.push(warning.acceptable(&format!("unevaluated/{}", object.id.name)));
        }
    }
}
