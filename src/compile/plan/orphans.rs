//! Decides which stages keep running when their Application or Kustomization is deleted.
//!
//! That happens when someone deletes the root Application or Kustomization, reverts the output, or runs `--tidy` too
//! early. No guard runs then, so an operator and everything that it depends on must stay.

use std::collections::BTreeSet;

use super::graph::Graph;
use super::operators::Operators;
use super::stage::{Contents, StageId};
use crate::language::Target;
use crate::store::Role;

pub fn orphaned_stages(target: Target, operators: &Operators, graph: &Graph, contents: &Contents) -> BTreeSet<StageId> {
    let runs_operator = |id: &&StageId| {
        id.role == Role::Operator && id.component.as_ref().is_some_and(|name| operators.is_operator(name))
    };
    let operator_stages: Vec<_> = contents.keys().filter(runs_operator).collect();
    let is_needed = |id: &StageId| operator_stages.iter().any(|operator| graph.follows(operator, id));
    let is_orphaned = |id: &&StageId| match id.role {
        // A finalizer may need these objects.
        Role::Inputs => true,
        Role::Setup | Role::Operator => is_needed(id),
        // Under Argo CD, these policies are in the operator's Application.
        Role::Guard => target == Target::ArgoCd && is_needed(&StageId { role: Role::Operator, ..(*id).clone() }),
        _ => false,
    };
    contents.keys().filter(is_orphaned).cloned().collect()
}

#[cfg(test)]
mod tests {

    use crate::testing::objects::{deployment, job, resource, widget_operator};
    use crate::testing::sandbox::Sandbox;

    #[test]
    fn an_operator_and_what_it_needs_are_orphaned_and_other_stages_are_not() {
        let operator = widget_operator() + &job("prepare", "pre-install", "") + &resource("Widget", "own", "");
        let plan = Sandbox::new()
            .manifests("op", &operator)
            .manifests("db", &deployment("db", ""))
            .manifests("app", &(deployment("app", "") + &resource("Widget", "used", "")))
            .set("op", "dependsOn: [db]")
            .plan();
        let orphaned = plan.prepared.plan.stages.iter().filter(|stage| stage.is_orphaned);
        assert_eq!(Vec::from_iter(orphaned.map(|stage| stage.id.to_string())), ["db", "op-setup", "op"]);
    }
}
