//! Admission policies that keep mutually exclusive kinds from existing together.

use serde_json::json;

use super::operators::{Exclusion, Operators};
use super::stage::{Contents, Planned, Policy, StageId, add_objects};
use crate::base::diagnostic::{Diagnostic, Report};
use crate::compile::stack::Stack;
use crate::kubernetes::apis::{ADMISSION_API_VERSION, ADMISSION_POLICIES_SINCE};
use crate::kubernetes::{Crd, GroupKind, Object};
use crate::store::Role;

/// Adds a `guard` stage with the policies to each component that has exclusive kinds.
pub fn add_policies(stack: &Stack, operators: &Operators, contents: &mut Contents, report: &mut Report) {
    for exclusion in &operators.exclusions {
        refuse_both_kinds(stack, exclusion, contents, report);
        if stack.cluster.kubernetes.minor() >= ADMISSION_POLICIES_SINCE
            && let Some(created) = operators.definitions.get(&exclusion.kind)
            && let Some(existing) = operators.definitions.get(&exclusion.other)
        {
            let policies = deny_policy(&created.crd, &existing.crd).map(|object| Planned::new(object, Policy::Managed));
            add_objects(contents, StageId::of(&exclusion.component, Role::Guard), policies);
        }
    }
}

/// Returns a policy and its binding, which deny creating one kind while a resource of another exists or is terminating.
fn deny_policy(created: &Crd, existing: &Crd) -> [Object; 2] {
    let name = format!("aicr-no-{}-beside-{}", created.plural, existing.plural);
    let message = format!("a {} cannot be created while a {} exists", created.kind.kind(), existing.kind.kind());
    let version = existing.versions.first().map_or("v1", String::as_str);
    let policy = json!({
        "failurePolicy": "Fail",
        "paramKind": {"apiVersion": existing.kind.api_version(version), "kind": existing.kind.kind()},
        "matchConstraints": {"resourceRules": [
            {"apiGroups": [created.kind.group()], "apiVersions": ["*"], "operations": ["CREATE"], "resources": [created.plural]},
        ]},
        "validations": [{"expression": "params == null", "message": message}],
    });
    let binding = json!({
        "policyName": name,
        "validationActions": ["Deny"],
        "paramRef": {"selector": {}, "parameterNotFoundAction": "Allow"},
    });
    [("ValidatingAdmissionPolicy", policy), ("ValidatingAdmissionPolicyBinding", binding)].map(|(kind, spec)| {
        Object::generated(
            json!({"apiVersion": ADMISSION_API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}),
        )
    })
}

fn refuse_both_kinds(stack: &Stack, exclusion: &Exclusion, contents: &Contents, report: &mut Report) {
    let Exclusion { kind, other, component } = exclusion;
    let is_deployed = |kind: &GroupKind| contents.values().any(|content| content.kinds().contains(&kind));
    // Each pair is listed in both directions, and one error is enough.
    if kind < other && is_deployed(kind) && is_deployed(other) {
        report.push(
            Diagnostic::error(format!("a cluster cannot have both a {} and a {}", kind.kind(), other.kind()))
                .at(stack.components[component].place(&["values"]))
                .hint("turn off one of the two resources in the chart's values, or list that resource under `omit`"),
        );
    }
}

#[cfg(test)]
mod tests {

    use serde_json::json;

    use crate::language::Target;
    use crate::testing::objects::{crd, resource, widget_operator};
    use crate::testing::sandbox::Sandbox;

    const POLICIES: [&str; 2] = [
        "ValidatingAdmissionPolicy/aicr-no-widgets-beside-gadgets",
        "ValidatingAdmissionPolicy/aicr-no-gadgets-beside-widgets",
    ];

    fn exclusive(resources: &str) -> Sandbox {
        let facts = "kinds: {}, exclusive: [[example.com/Widget, example.com/Gadget]]";
        Sandbox::new().chart("w", &(widget_operator() + &crd("Gadget", "") + resources)).facts("w", facts)
    }

    #[test]
    fn the_policies_come_between_an_operator_and_its_exclusive_resource() {
        let plan = exclusive(&resource("Widget", "one", "")).plan();
        assert_eq!(plan.stages(), ["namespaces", "w-crds", "w", "w-guard", "w-exclusive-2"]);
    }

    #[test]
    fn each_exclusive_kind_is_denied_while_the_other_exists() {
        let plan = exclusive(&resource("Widget", "one", "")).plan();
        assert_eq!(POLICIES.map(|policy| plan.stage_of(policy)), ["w-guard"; 2]);
        let spec = &plan.object(POLICIES[0])["spec"];
        assert_eq!(spec["paramKind"], json!({"apiVersion": "example.com/v1", "kind": "Gadget"}));
        assert_eq!(spec["matchConstraints"]["resourceRules"][0]["resources"], json!(["widgets"]));
        assert_eq!(spec["validations"][0]["expression"], "params == null");
    }

    #[test]
    fn a_cluster_without_admission_policies_gets_none() {
        let project = exclusive("").target(Target::Flux);
        assert!(project.clone().cluster("kubernetes: '1.30'").plan().has(POLICIES[0]));
        assert!(!project.cluster("kubernetes: '1.29'").plan().has(POLICIES[0]));
    }

    #[test]
    fn both_kinds_at_once_are_refused() {
        let both = resource("Widget", "one", "") + &resource("Gadget", "one", "");
        exclusive(&both).assert_refused(&["cannot have both a Gadget and a Widget"]);
    }
}
