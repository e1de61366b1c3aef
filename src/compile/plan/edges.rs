//! Infers which stage follows which. Each rule is one method of [`Rules`].

use serde_json::Value;

use super::graph::Graph;
use super::namespaces;
use super::operators::{Definition, Operators};
use super::stage::{Contents, CustomResource, StageId};
use crate::base::json::items;
use crate::compile::stack::{Component, Stack};
use crate::inventory::Role;
use crate::kubernetes::{Crd, Object};
use crate::language::ComponentName;

pub fn infer(stack: &Stack, operators: &Operators, contents: &Contents) -> Graph {
    let mut rules = Rules { stack, operators, contents, graph: Graph::default(), preferred: Vec::new() };
    rules.objects_follow_their_namespace();
    rules.stages_of_a_component_follow_one_another();
    rules.workloads_follow_the_crds_they_watch();
    rules.resources_follow_what_serves_them();
    for component in stack.components.values() {
        rules.annotated_objects_follow_their_injector(component);
        rules.a_component_follows_its_dependencies(component);
    }
    let Rules { mut graph, preferred, .. } = rules;
    for PreferredEdge { later, earlier, reason } in preferred {
        if !graph.follows(earlier, later) {
            graph.add(later, earlier, reason);
        }
    }
    graph
}

struct Rules<'a> {
    stack: &'a Stack,
    operators: &'a Operators,
    contents: &'a Contents,
    graph: Graph,
    preferred: Vec<PreferredEdge<'a>>,
}

/// An edge that is left out if it would close a cycle.
struct PreferredEdge<'a> {
    later: &'a StageId,
    earlier: &'a StageId,
    reason: String,
}

impl<'a> Rules<'a> {
    fn objects_follow_their_namespace(&mut self) {
        let Some(namespaces) = self.contents.get(&StageId::NAMESPACES) else { return };
        let is_created = |name: &&str| namespaces.objects().iter().any(|each| each.object.id.name == *name);
        for (id, content) in self.contents {
            if let Some(name) = namespaces::used_by(self.stack, id, content).into_iter().find(is_created) {
                self.graph.add(id, &StageId::NAMESPACES, format!("it uses the namespace {name}"));
            }
        }
    }

    fn stages_of_a_component_follow_one_another(&mut self) {
        for name in self.stack.components.keys() {
            for pair in self.stages_of(name).windows(2) {
                let (earlier, later) = (pair[0], pair[1]);
                let reason = match (earlier.role, later.role) {
                    (Role::Crds, _) => "it needs its CRDs",
                    (Role::Setup, _) => "its setup comes first",
                    (_, Role::Guard) => "it must be removed before the operator",
                    _ => "its resources need their operator",
                };
                self.graph.add(later, earlier, reason.into());
            }
        }
    }

    fn workloads_follow_the_crds_they_watch(&mut self) {
        for definition in self.operators.definitions.values() {
            let Some(crds) = self.stage_with_crd(definition) else { continue };
            for watcher in definition.watchers.iter().filter(|watcher| **watcher != definition.owner) {
                if let Some(later) = self.first_stage_after_crds(watcher) {
                    let reason = format!("its operator watches {}", definition.crd.kind.kind());
                    self.preferred.push(PreferredEdge { later, earlier: crds, reason });
                }
            }
        }
    }

    /// That is their CRD, their operator, and any webhook that must admit them.
    fn resources_follow_what_serves_them(&mut self) {
        let webhooks: Vec<_> =
            self.objects().filter(|(_, object)| object.id.kind.kind().ends_with("WebhookConfiguration")).collect();
        for (id, content) in self.contents {
            for resource in content.custom_resources() {
                let Some(definition) = self.operators.definitions.get(resource.kind) else { continue };
                if let Some(crds) = self.stage_with_crd(definition) {
                    self.graph.add(id, crds, format!("its {} needs its CRD", resource.kind.kind()));
                }
                for operator in &definition.operators {
                    self.follow_service(id, &resource, operator, "operator");
                }
                for (stage, webhook) in &webhooks {
                    if let Some(owner) = &stage.component
                        && must_admit(webhook, &definition.crd)
                    {
                        self.follow_service(id, &resource, owner, "webhook");
                    }
                }
            }
        }
    }

    fn follow_service(
        &mut self,
        later: &'a StageId,
        resource: &CustomResource,
        provider: &ComponentName,
        service: &str,
    ) {
        if later.component.as_ref() == Some(provider) {
            return;
        }
        let Some(earlier) = self.serving_stage(provider) else { return };
        let reason = format!("its {} needs that {service}", resource.kind.kind());
        if resource.object.is_some() {
            self.graph.add(later, earlier, reason);
        } else {
            // What is inside a block cannot be moved out of a cycle; there, retries get it through.
            self.preferred.push(PreferredEdge { later, earlier, reason });
        }
    }

    fn annotated_objects_follow_their_injector(&mut self, injector: &Component) {
        let (Some(facts), Some(serving)) = (&injector.facts, self.serving_stage(&injector.name)) else { return };
        for annotation in &facts.injects {
            for (id, object) in self.objects() {
                if id.component.as_ref() != Some(&injector.name) && object.annotation(annotation).is_some() {
                    self.graph.add(id, serving, format!("{} asks for {annotation}", object.id.selector()));
                }
            }
        }
    }

    fn a_component_follows_its_dependencies(&mut self, component: &Component) {
        let name = &component.name;
        let Some(first) = self.first_stage_after_crds(name).or(self.stages_of(name).first().copied()) else { return };
        for needed in &component.spec.depends_on {
            let Some(last) = self.stages_of(needed).pop() else { continue };
            let reason = format!("{name} lists {needed} under dependsOn");
            self.graph.add(first, self.serving_stage(needed).unwrap_or(last), reason.clone());
            // Its resources may themselves need this component, as a monitor needs the monitoring stack.
            self.preferred.push(PreferredEdge { later: first, earlier: last, reason });
        }
    }

    /// A component's stages, in order.
    fn stages_of(&self, component: &ComponentName) -> Vec<&'a StageId> {
        self.contents.keys().filter(|id| id.component.as_ref() == Some(component)).collect()
    }

    fn first_stage_after_crds(&self, component: &ComponentName) -> Option<&'a StageId> {
        self.stages_of(component).into_iter().find(|id| id.role > Role::Crds)
    }

    /// The stage after which a component's operator is up and guarded.
    fn serving_stage(&self, component: &ComponentName) -> Option<&'a StageId> {
        self.stages_of(component).into_iter().rfind(|id| id.role <= Role::Guard)
    }

    fn stage_with_crd(&self, definition: &Definition) -> Option<&'a StageId> {
        self.stages_of(&definition.owner).into_iter().find(|id| self.contents[*id].has_crd_of(&definition.crd.kind))
    }

    fn objects(&self) -> impl Iterator<Item = (&'a StageId, &'a Object)> + use<'a> {
        self.contents
            .iter()
            .flat_map(|(id, content)| content.objects().iter().map(move |planned| (id, &planned.object)))
    }
}

/// Whether a webhook configuration names a kind's group, and rejects requests while it is down.
fn must_admit(configuration: &Object, crd: &Crd) -> bool {
    let lists_kind = |rule: &Value| {
        items(&rule["apiGroups"]).iter().any(|group| group == crd.kind.group())
            && items(&rule["resources"]).iter().any(|resource| *resource == crd.plural || resource == "*")
    };
    let mut webhooks = items(configuration.field("webhooks")).iter();
    webhooks.any(|webhook| webhook["failurePolicy"] != "Ignore" && items(&webhook["rules"]).iter().any(lists_kind))
}

#[cfg(test)]
mod tests {

    use crate::testing::objects::{CONFIG_MAP, crd, deployment, job, manifest, resource, widget_operator};
    use crate::testing::sandbox::{Sandbox, widget_summary};

    /// Components in `default`, so that they have no edge to a namespace.
    fn stack(components: &[(&str, &str)]) -> Sandbox {
        let mut project = Sandbox::new();
        for (name, manifests) in components {
            project = project.chart(name, manifests).set(name, "namespace: default");
        }
        project
    }

    fn webhook(group: &str, resource: &str, policy: &str) -> String {
        let body = format!(
            "webhooks: [{{name: a, failurePolicy: {policy}, rules: [{{apiGroups: ['{group}'], resources: ['{resource}']}}]}}]"
        );
        manifest("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "hook", "", &body)
    }

    #[test]
    fn a_stage_follows_the_namespaces_only_if_it_uses_one_of_them() {
        let plan = stack(&[("a", CONFIG_MAP)]).manifests("b", CONFIG_MAP).plan();
        assert_eq!(plan.edges_of("a"), [""; 0]);
        assert_eq!(plan.edges_of("b"), ["namespaces: it uses the namespace b"]);
    }

    #[test]
    fn each_stage_of_a_component_follows_the_one_before() {
        let plan =
            stack(&[("w", &(widget_operator() + &job("j", "pre-install", "") + &resource("Widget", "one", "")))])
                .plan();
        assert_eq!(plan.edges_of("w-setup"), ["w-crds: it needs its CRDs"]);
        assert_eq!(plan.edges_of("w"), ["w-setup: its setup comes first"]);
        assert_eq!(plan.edges_of("w-guard"), ["w: it must be removed before the operator"]);
        assert_eq!(
            plan.edges_of("w-resources"),
            ["w-crds: its Widget needs its CRD", "w-guard: its resources need their operator"]
        );
    }

    #[test]
    fn a_resource_follows_its_crd_and_the_guard_of_its_operator_but_not_that_ones_resources() {
        let operator = widget_operator() + &resource("Widget", "own", "");
        let plan = stack(&[("op", &operator), ("app", &resource("Widget", "one", ""))]).plan();
        assert_eq!(
            plan.edges_of("app-resources"),
            ["op-crds: its Widget needs its CRD", "op-guard: its Widget needs that operator"]
        );
    }

    #[test]
    fn a_resource_follows_a_webhook_that_would_reject_it_while_down() {
        let cases = [
            (webhook("example.com", "widgets", "Fail"), true),
            (webhook("example.com", "*", "Fail"), true),
            (webhook("example.com", "widgets", "Ignore"), false),
            (webhook("example.com", "gadgets", "Fail"), false),
            (webhook("other.com", "widgets", "Fail"), false),
        ];
        for (webhook, follows) in cases {
            let plan =
                stack(&[("crds", &crd("Widget", "")), ("gate", &webhook), ("app", &resource("Widget", "one", ""))])
                    .plan();
            let edge = "gate: its Widget needs that webhook".to_owned();
            assert_eq!(plan.edges_of("app-resources").contains(&edge), follows, "{webhook}");
        }
    }

    #[test]
    fn workloads_follow_a_crd_that_their_chart_has_and_another_component_deploys() {
        let project = stack(&[("a", &crd("Widget", "")), ("b", &widget_operator())]);
        assert_eq!(project.plan().edges_of("b"), ["a-crds: its operator watches Widget"]);
        let project = project.chart("by-facts", &deployment("app", "")).set("by-facts", "namespace: default");
        let plan = project.facts("by-facts", "kinds: {example.com/Widget: {}}").plan();
        assert_eq!(["b", "by-facts"].map(|stage| plan.edges_of(stage)), [["a-crds: its operator watches Widget"]; 2]);
    }

    #[test]
    fn an_object_that_asks_for_injection_follows_the_injector() {
        let asking = |name: &str| manifest("v1", "ConfigMap", name, "annotations: {example.com/inject: ca}", "");
        let injector = deployment("injector", "")
            + &crd("Widget", "").replace(".com}", ".com, annotations: {example.com/inject: ca}}");
        let project = stack(&[("ca", &injector), ("asks", &asking("one")), ("quiet", CONFIG_MAP)]);
        let plan = project.facts("ca", "kinds: {}, injects: [example.com/inject]").plan();
        assert_eq!(plan.edges_of("asks"), ["ca: ConfigMap/one asks for example.com/inject"]);
        assert_eq!(["quiet", "ca-crds"].map(|stage| plan.edges_of(stage).len()), [0, 0]);
    }

    #[test]
    fn depends_on_waits_for_the_other_components_operator_and_resources_but_lets_crds_go_ahead() {
        let needed = widget_operator() + &resource("Widget", "one", "");
        let project = stack(&[("needed", &needed), ("app", &(crd("Gadget", "") + &deployment("app", "")))]);
        let plan = project.set("app", "dependsOn: [needed]").plan();
        let reason = "app lists needed under dependsOn";
        assert_eq!(
            plan.edges_of("app")[1..],
            [format!("needed-guard: {reason}"), format!("needed-resources: {reason}")]
        );
        assert_eq!(plan.edges_of("app-crds"), [""; 0]);
    }

    #[test]
    fn a_component_of_crds_alone_can_depend_on_another() {
        let plan = stack(&[("a", CONFIG_MAP), ("b", &crd("Widget", ""))]).set("b", "dependsOn: [a]").plan();
        assert_eq!(plan.edges_of("b-crds"), ["a: b lists a under dependsOn"]);
    }

    #[test]
    fn depending_on_a_component_whose_resources_need_you_is_no_cycle() {
        let project =
            stack(&[("a", &widget_operator()), ("b", &(deployment("b", "") + &resource("Widget", "monitor", "")))]);
        let plan = project.set("a", "dependsOn: [b]").plan();
        assert_eq!(plan.stages(), ["a-crds", "b", "a", "a-guard", "b-resources"]);
    }

    #[test]
    fn a_resource_inside_a_block_follows_its_operator_unless_that_closes_a_cycle() {
        let contract = "workloads: true, resources: [{kind: example.com/Widget, version: v1}]";
        let project = stack(&[("op", &widget_operator())]).linked("app", contract).set("app", "namespace: default");
        assert_eq!(
            project.plan().edges_of("app"),
            ["op-crds: its Widget needs its CRD", "op-guard: its Widget needs that operator"]
        );
        assert_eq!(project.set("op", "dependsOn: [app]").plan().edges_of("app"), ["op-crds: its Widget needs its CRD"]);
    }

    #[test]
    fn a_written_resource_in_a_cycle_is_refused() {
        let app = deployment("app", "") + &resource("Widget", "needed", "");
        let project = stack(&[("op", &widget_operator()), ("app", &app)]).set("op", "dependsOn: [app]");
        let project = project.facts("op", "kinds: {example.com/Widget: {stage: withWorkload}}");
        project.assert_refused(&["in a cycle", "app follows op: its Widget needs that operator"]);
    }

    #[test]
    fn a_resource_follows_the_block_that_has_its_crd() {
        let source = "linked: {source: {repository: 'https://git.example.com/w', tag: VERSION, path: chart}}";
        let gadgets =
            "{kind: example.com/Gadget, plural: gadgets, scope: Cluster, versions: [v1], spec: x, folder: crds}";
        let edge = |folder: &str| {
            let project =
                stack(&[("app", &resource("Widget", "one", ""))]).facts("op", &format!("kinds: {{}}, {source}"));
            let crds = format!("workloads: true, crds: [{gadgets}, {}]", widget_summary(folder));
            project.linked("op", &crds).plan().edges_of("app-resources").remove(0)
        };
        assert_eq!(edge("folder: crds"), "op-crds: its Widget needs its CRD");
        assert_eq!(edge(""), "op: its Widget needs its CRD");
    }
}
