//! The stages between operators and their resources.

use std::collections::BTreeMap;

use super::admission;
use super::operators::{Exclusion, Operators};
use super::stage::{Content, Contents, Planned, Policy, StageId};
use crate::base::diagnostic::{Diagnostic, Report};
use crate::compile::stack::Stack;
use crate::inventory::Role;
use crate::kubernetes::apis::ADMISSION_POLICIES_SINCE;
use crate::kubernetes::{GroupKind, Object};
use crate::language::ComponentName;

/// Adds a guard stage for each operator that resources may keep, and for each that has exclusive kinds.
/// It holds the policies that keep those kinds apart. The emitters add what keeps the operator.
pub fn add_guards(stack: &Stack, operators: &Operators, contents: &mut Contents, report: &mut Report) {
    let mut guards: BTreeMap<&ComponentName, Vec<Object>> = BTreeMap::new();
    for component in operators.guarded_kinds.keys() {
        guards.insert(component, Vec::new());
    }
    for exclusion in &operators.exclusions {
        refuse_both_kinds(stack, exclusion, contents, report);
        if stack.cluster.kubernetes.minor() >= ADMISSION_POLICIES_SINCE
            && let Some(created) = operators.definitions.get(&exclusion.kind)
            && let Some(existing) = operators.definitions.get(&exclusion.other)
        {
            guards.entry(&exclusion.component).or_default().extend(admission::exclusion(&created.crd, &existing.crd));
        }
    }
    for (component, policies) in guards {
        let planned = policies.into_iter().map(|object| Planned::new(object, Policy::Managed));
        contents.insert(StageId::of(component, Role::Guard), Content::Objects(planned.collect()));
    }
}

fn refuse_both_kinds(stack: &Stack, exclusion: &Exclusion, contents: &Contents, report: &mut Report) {
    let Exclusion { kind, other, component } = exclusion;
    let is_deployed = |kind: &GroupKind| contents.values().any(|content| content.kinds().contains(&kind));
    // Each pair is listed in both directions, and one error is enough.
    if kind < other && is_deployed(kind) && is_deployed(other) {
        report.push(
            Diagnostic::error(format!("a cluster cannot have both a {} and a {}", kind.kind(), other.kind()))
                .at(stack.components[component].place(&["values"]))
                .hint("switch one off in the values, or list it under `omit`"),
        );
    }
}

#[cfg(test)]
mod tests {

    use serde_json::json;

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
    fn a_guard_stands_between_an_operator_and_its_resources() {
        let plan = Sandbox::of(&(widget_operator() + &resource("Widget", "one", ""))).plan();
        assert_eq!(plan.stages(), ["namespaces", "w-crds", "w", "w-guard", "w-resources"]);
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
        assert!(exclusive("").cluster("kubernetes: '1.30'").plan().has(POLICIES[0]));
        assert!(!exclusive("").cluster("kubernetes: '1.29'").plan().has(POLICIES[0]));
    }

    #[test]
    fn both_kinds_at_once_are_refused() {
        let both = resource("Widget", "one", "") + &resource("Gadget", "one", "");
        exclusive(&both).assert_refused(&["cannot have both a Gadget and a Widget"]);
    }
}
