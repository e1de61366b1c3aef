//! Infers the dependencies between stages (the edges of the graph), and requests the waits that each one needs.
//! Each rule is one method of [`Rules`].

use super::brought_kinds::BroughtKinds;
use super::graph::Graph;
use super::operators::{Definition, Operators};
use super::pod_webhooks::{Subject, is_opt_in, needs_a_driver};
use super::servers::{self, Index};
use super::stage::{Contents, CustomResource, StageId};
use super::waits::Requests;
use super::{namespaces, usage};
use crate::base::json::text;
use crate::compile::load::project::Project;
use crate::compile::stack::{Component, Stack};
use crate::kubernetes::{GroupKind, Object, apis};
use crate::language::{ComponentName, KindSettings, KindStage};
use crate::store::{GENERATES, Role};

pub struct Rules<'a> {
    pub project: &'a Project,
    pub stack: &'a Stack,
    pub operators: &'a Operators,
    pub brought: &'a BroughtKinds,
    pub contents: &'a Contents,
    pub index: &'a Index,
}

#[derive(Default)]
pub struct Inferred {
    pub graph: Graph,
    pub waits: Requests,
    /// Edges that are left out if they would close a cycle.
    preferred: Vec<(StageId, StageId, String)>,
    /// The edges of custom resources that were placed with the workloads only in case the workloads need them.
    of_movable: Vec<(StageId, StageId, GroupKind)>,
}

impl Inferred {
    /// Returns a stage and a kind in it whose operator comes after that stage. Those resources must move later.
    pub fn misplaced(&self) -> Option<(&StageId, &GroupKind)> {
        let (stage, _, kind) = self.of_movable.iter().find(|(later, earlier, _)| self.graph.follows(earlier, later))?;
        Some((stage, kind))
    }
}

impl<'a> Rules<'a> {
    pub fn infer(&self) -> Inferred {
        let mut found = Inferred::default();
        self.objects_follow_their_namespace(&mut found);
        for name in self.stack.components.keys() {
            self.stages_of_a_component_follow_one_another(name, &mut found);
        }
        self.workloads_follow_the_crds_they_watch(&mut found);
        self.resources_follow_what_serves_them(&mut found);
        self.workloads_follow_the_secrets_they_read(&mut found);
        for component in self.stack.components.values() {
            self.annotated_objects_follow_their_injector(component, &mut found);
            self.a_component_follows_the_workloads_of_its_dependencies(component, &mut found);
        }
        for (later, earlier, reason) in std::mem::take(&mut found.preferred) {
            if !found.graph.follows(&earlier, &later) {
                found.graph.add(&later, &earlier, reason);
            }
        }
        for component in self.stack.components.values() {
            self.a_component_waits_for_its_dependencies(component, &mut found);
        }
        self.workloads_follow_the_webhooks_that_affect_them(&mut found);
        found
    }

    fn objects_follow_their_namespace(&self, found: &mut Inferred) {
        let Some(namespaces) = self.contents.get(&StageId::NAMESPACES) else { return };
        let is_created = |name: &&str| namespaces.objects().iter().any(|each| each.object.id.name == *name);
        for (id, content) in self.contents {
            if let Some(name) = namespaces::used_by(content).into_iter().find(is_created) {
                found.graph.add(id, &StageId::NAMESPACES, format!("the namespace {name} must exist first"));
            }
        }
    }

    fn stages_of_a_component_follow_one_another(&self, name: &ComponentName, found: &mut Inferred) {
        let mut stages = self.stages_of(name);
        if let Some(position) = stages.iter().position(|id| id.role == Role::Guard) {
            let guard = stages.remove(position);
            if let Some(operator) = position.checked_sub(1) {
                found.graph.add(guard, stages[operator], "the admission policies need the operator's CRDs".into());
            }
            if let Some(next) = stages.get(position) {
                found.graph.add(next, guard, "the policies for exclusive kinds must exist first".into());
            }
        }
        for pair in stages.windows(2) {
            let (earlier, later) = (pair[0], pair[1]);
            let reason = match (earlier.role, later.role) {
                (Role::Crds, _) => "the component's CRDs must exist first",
                (Role::Inputs, _) => "the component's PVCs, Secrets or RBAC objects must exist first",
                (Role::Setup, _) => "the component's setup Jobs and prerequisites come first",
                (_, Role::Post) => "the Helm hooks in this stage have a higher weight",
                (Role::Operator, _) => "the component's workloads come first",
                _ => "a component's stages are applied in order",
            };
            found.graph.add(later, earlier, reason.into());
            if later.role == Role::Post {
                let jobs = self.post_install_jobs_before(later);
                found.waits.add(earlier, jobs, "Helm hooks with a higher weight must run later");
            }
        }
        for stage in stages {
            if stage.role == Role::Crds {
                found.waits.add(
                    stage,
                    self.index.matching(|id, _| id == stage),
                    "a CRD must be established before use",
                );
            } else if stage.role == Role::Setup {
                found.waits.add(stage, self.jobs_in(stage), "a setup Job must finish first");
            }
        }
    }

    /// Returns the post-install Jobs with the hook weight just below that of a `post` stage.
    fn post_install_jobs_before(&self, post: &StageId) -> Vec<usize> {
        if let Some(step) = post.step.checked_sub(1) {
            return self.jobs_in(&StageId { step, ..post.clone() });
        }
        let earlier = self.contents.iter().filter(|(id, _)| id.component == post.component && id.role < Role::Post);
        let planned = earlier.flat_map(|(_, content)| content.objects());
        let hooks: Vec<_> =
            planned.filter(|each| each.job_policy.as_ref().is_some_and(|job_policy| job_policy.is_post_hook)).collect();
        self.index.matching(|_, object| hooks.iter().any(|hook| hook.object.id == object.id))
    }

    fn workloads_follow_the_crds_they_watch(&self, found: &mut Inferred) {
        for definition in self.operators.definitions.values() {
            let Some(crds) = self.stage_with_crd(definition) else { continue };
            for watcher in definition.watchers.iter().filter(|watcher| **watcher != definition.owner) {
                if let Some(later) = self.first_stage_that_runs(watcher) {
                    let reason = format!("this component's operator watches {}", definition.crd.kind.kind());
                    found.preferred.push((later.clone(), crds.clone(), reason));
                }
            }
        }
    }

    /// Covers Secrets from a SealedSecret, an ExternalSecret or the like, and objects in SOPS-encrypted files.
    fn workloads_follow_the_secrets_they_read(&self, found: &mut Inferred) {
        let Index { objects, stages, .. } = self.index;
        let secrets = self.index.matching(|_, object| {
            apis::generates_secret(&object.id.kind)
                || object.encrypted_file().is_some()
                || object.annotation(GENERATES).is_some()
        });
        if secrets.is_empty() {
            return;
        }
        for workload in self.index.matching(|_, object| object.pod_spec().is_some()) {
            for secret in usage::needed_by(objects, &self.index.lookup, workload)
                .into_iter()
                .filter(|needed| secrets.contains(needed))
            {
                if stages[secret].component != stages[workload].component {
                    let [reader, read] = [workload, secret].map(|each| objects[each].id.selector());
                    let reason = format!("{reader} reads {read}");
                    found.preferred.push((stages[workload].clone(), stages[secret].clone(), reason));
                }
            }
        }
    }

    /// Puts each custom resource after its CRD, its operator, and any admission webhook that it must pass.
    fn resources_follow_what_serves_them(&self, found: &mut Inferred) {
        let configurations = self.index.matching(|_, object| !object.webhooks().is_empty());
        for (id, content) in self.contents {
            let mut resources = content.custom_resources();
            resources.sort_by_key(|resource| resource.kind);
            resources.dedup_by_key(|resource| resource.kind);
            for resource in resources {
                self.follow_bringers(id, resource.kind, found);
                let Some(definition) = self.operators.definitions.get(resource.kind) else { continue };
                let (crd, kind) = (&definition.crd, resource.kind.kind());
                self.follow_crd(id, &resource, definition, found);
                for operator in &definition.operators {
                    if self.needs_operator(id, resource.kind, operator)
                        && let Some(serving) = self.follow_service(id, &resource, operator, "operator", found)
                    {
                        found.waits.add(
                            serving,
                            self.index.operators_of(serving, crd),
                            &format!("the operator for {kind} must be ready"),
                        );
                    }
                }
                for configuration in &configurations {
                    let Some(owner) = &self.index.stages[*configuration].component else { continue };
                    for webhook in servers::admitting(&self.index.objects[*configuration], crd) {
                        let Some(serving) = self.follow_service(id, &resource, owner, "webhook", found) else {
                            continue;
                        };
                        let mut backends = self.index.backends_of(&webhook["clientConfig"]);
                        backends.retain(|each| self.index.objects[*each].is_service_workload());
                        found.waits.add(serving, backends, &format!("the webhook for {kind} must be ready"));
                    }
                }
            }
        }
    }

    /// Whether a kind must come after an operator.
    /// A kind that no workload needs and nothing finalizes, such as a ServiceMonitor, needs only its CRD.
    fn needs_operator(&self, stage: &StageId, kind: &GroupKind, operator: &ComponentName) -> bool {
        let needs_only_its_crd = |facts: &KindSettings| {
            facts.stage == Some(KindStage::Resources)
                && !facts.keeps_operator()
                && !matches!(facts.ready, Some(Some(_)))
        };
        stage.component.as_ref() == Some(operator) || !self.project.kind_facts(kind).is_some_and(needs_only_its_crd)
    }

    fn follow_crd(&self, later: &StageId, resource: &CustomResource, definition: &Definition, found: &mut Inferred) {
        let kind = resource.kind.kind();
        if let Some(crds) = self.stage_with_crd(definition) {
            found.graph.add(later, crds, format!("{kind} resources need their CRD"));
        } else if let Some(installer) = self.follow_service(later, resource, &definition.owner, "CRD", found) {
            found.waits.add(installer, self.jobs_in(installer), &format!("a Job may install the CRD of {kind}"));
            // A resource that brings the CRD may itself wait for the installer.
            if self.brought.get(later, resource.kind).is_none() {
                found.waits.add_installed_crd(installer, &definition.crd);
            }
        }
    }

    fn follow_bringers(&self, later: &StageId, kind: &GroupKind, found: &mut Inferred) {
        let Some(bringers) = self.brought.get(later, kind) else { return };
        for each in
            self.index.matching(|id, object| id.component != later.component && bringers.resources.contains(&object.id))
        {
            let (earlier, bringer) = (&self.index.stages[each], self.index.objects[each].id.selector());
            if !bringers.is_certain {
                found.preferred.push((
                    later.clone(),
                    earlier.clone(),
                    format!("{bringer} may bring the CRD of {}", kind.kind()),
                ));
                continue;
            }
            found.graph.add(later, earlier, format!("{bringer} brings the CRD of {}", kind.kind()));
            if later.role <= Role::Operator {
                found.of_movable.push((later.clone(), earlier.clone(), kind.clone()));
            }
        }
    }

    /// A pod that starts before its sidecar injector runs without the sidecar. No other edge gives way to these.
    fn workloads_follow_the_webhooks_that_affect_them(&self, found: &mut Inferred) {
        let Index { objects, stages, .. } = self.index;
        let configurations = self.index.matching(|_, object| !object.webhooks().is_empty());
        if configurations.is_empty() {
            return;
        }
        let namespaces = self.contents.get(&StageId::NAMESPACES).map(|stage| stage.objects()).unwrap_or_default();
        let may_wait =
            |id: &StageId, object: &Object| object.pod_spec().is_some() && !self.comes_before_pod_network(id);
        for workload in self.index.matching(may_wait) {
            let (later, workload) = (&stages[workload], &objects[workload]);
            let namespace = namespaces
                .iter()
                .map(|each| &each.object)
                .find(|each| workload.id.namespace.as_ref() == Some(&each.id.name));
            let subject = Subject::new(workload, namespace);
            for &index in &configurations {
                let Some(owner) = &stages[index].component else { continue };
                let keys = self.stack.components[owner].facts.as_ref().map_or(&[][..], |facts| &facts.injects);
                if later.component.as_ref() == Some(owner) || !(keys.is_empty() || subject.has_any_key(keys)) {
                    continue;
                }
                for webhook in objects[index].webhooks() {
                    if !subject.is_affected_by(&objects[index], webhook) {
                        continue;
                    }
                    let mut backends = self.index.backends_of(&webhook["clientConfig"]);
                    backends.retain(|each| objects[*each].is_service_workload());
                    let earlier = backends.iter().map(|each| &stages[*each]).fold(&stages[index], Ord::max);
                    let mut needed =
                        backends.iter().flat_map(|each| self.index.needs_of(*each).into_iter().chain([*each]));
                    let may_need_it = !is_opt_in(webhook) && needed.any(|each| needs_a_driver(&objects[each]));
                    if !may_need_it && !found.graph.follows(earlier, later) {
                        let name = text(&webhook["name"]);
                        found.graph.add(
                            later,
                            earlier,
                            format!("the webhook {name} would change or refuse {}", workload.id.selector()),
                        );
                        found.waits.add(earlier, backends, &format!("the webhook {name} must be ready"));
                    }
                }
            }
        }
    }

    /// Puts a resource after the workloads of `provider`. Returns their stage, or `None` if it cannot come first.
    fn follow_service(
        &self,
        later: &StageId,
        resource: &CustomResource,
        provider: &ComponentName,
        need: &str,
        found: &mut Inferred,
    ) -> Option<&'a StageId> {
        let earlier = self.serving_stage(provider)?;
        if later.component.as_ref() == Some(provider) {
            return if earlier < later { Some(earlier) } else { None };
        }
        let reason = format!("{} resources need their {need}", resource.kind.kind());
        if resource.object.is_none() {
            // A resource in a linked chart cannot be moved to break a cycle. The controller's retries then apply it.
            found.preferred.push((later.clone(), earlier.clone(), reason));
            return Some(earlier);
        }
        found.graph.add(later, earlier, reason);
        let must_stay =
            self.project.kind_facts(resource.kind).is_some_and(|facts| facts.stage == Some(KindStage::WithOperator));
        if later.role <= Role::Operator && !must_stay {
            found.of_movable.push((later.clone(), earlier.clone(), resource.kind.clone()));
        }
        Some(earlier)
    }

    fn annotated_objects_follow_their_injector(&self, injector: &Component, found: &mut Inferred) {
        let (Some(facts), Some(serving)) = (&injector.facts, self.serving_stage(&injector.name)) else { return };
        for annotation in &facts.injects {
            let annotated = self.index.matching(|id, object| {
                id.component.as_ref() != Some(&injector.name)
                    && object.annotation(annotation).is_some()
                    && !self.comes_before_pod_network(id)
            });
            for each in annotated {
                let reason = format!("{} needs the injector for {annotation}", self.index.objects[each].id.selector());
                found.graph.add(&self.index.stages[each], serving, reason);
                let workloads = self.index.without_clients(self.workloads_in(serving));
                found.waits.add(serving, workloads, &format!("the injector for {annotation} must be ready"));
            }
        }
    }

    /// Whether a stage has a CNI plugin, or is an earlier stage of that plugin's component.
    fn comes_before_pod_network(&self, stage: &StageId) -> bool {
        self.index.cni_stages.iter().any(|cni| cni.component == stage.component && stage <= cni)
    }

    fn a_component_follows_the_workloads_of_its_dependencies(&self, component: &Component, found: &mut Inferred) {
        for (first, needed, reason) in self.dependencies_of(component) {
            if let Some(earlier) = self.serving_stage(needed).or(self.stages_of(needed).first().copied()) {
                found.graph.add_provisional(first, earlier, reason);
            }
        }
    }

    /// Extends each `dependsOn` from the dependency's workloads to all of its stages, unless that closes a cycle.
    /// For example, the dependency may have a ServiceMonitor that needs this component.
    fn a_component_waits_for_its_dependencies(&self, component: &Component, found: &mut Inferred) {
        let readiness = self.project.readiness();
        for (first, needed, reason) in self.dependencies_of(component) {
            let Some(last) = self.stages_of(needed).into_iter().rfind(|id| id.role != Role::Guard) else { continue };
            let serving = self.serving_stage(needed);
            if found.graph.follows(last, first) {
                if let Some(serving) = serving {
                    found.waits.add(serving, self.workloads_in(serving), &reason);
                }
                continue;
            }
            let awaited = self.index.matching(|id, object| {
                id.component.as_ref() == Some(needed)
                    && (object.is_service_workload() || readiness.contains_key(&object.id.kind))
            });
            let mut earlier = last.clone();
            if !awaited.is_empty() {
                earlier = StageId::of(needed, Role::Ready);
                found.graph.add(&earlier, last, "the whole component must be applied first".into());
                found.waits.add(&earlier, awaited, &reason);
            }
            if let Some(serving) = serving {
                found.graph.remove_provisional(first, serving);
            }
            found.graph.add(first, &earlier, reason);
        }
    }

    /// Returns, for each `dependsOn` entry, the stage that waits, the component that it waits for, and the reason.
    fn dependencies_of(&self, component: &'a Component) -> Vec<(&'a StageId, &'a ComponentName, String)> {
        let name = &component.name;
        let Some(first) = self.first_stage_that_runs(name).or(self.stages_of(name).first().copied()) else {
            return Vec::new();
        };
        let needed = component.spec.depends_on.iter();
        needed.map(|needed| (first, needed, format!("{name} lists {needed} under dependsOn"))).collect()
    }

    /// Returns a component's stages, in order.
    fn stages_of(&self, component: &ComponentName) -> Vec<&'a StageId> {
        self.contents.keys().filter(|id| id.component.as_ref() == Some(component)).collect()
    }

    /// Returns the first stage after the CRDs and inputs. Those run nothing, so they need not wait for dependencies.
    fn first_stage_that_runs(&self, component: &ComponentName) -> Option<&'a StageId> {
        self.stages_of(component).into_iter().find(|id| id.role > Role::Inputs && id.role != Role::Guard)
    }

    /// Returns the stage after which a component's operator is running.
    fn serving_stage(&self, component: &ComponentName) -> Option<&'a StageId> {
        self.stages_of(component).into_iter().rfind(|id| id.role <= Role::Operator)
    }

    fn stage_with_crd(&self, definition: &Definition) -> Option<&'a StageId> {
        self.stages_of(&definition.owner).into_iter().find(|id| self.contents[*id].has_crd_of(&definition.crd.kind))
    }

    fn workloads_in(&self, stage: &StageId) -> Vec<usize> {
        self.index.matching(|id, object| id == stage && object.is_service_workload())
    }

    fn jobs_in(&self, stage: &StageId) -> Vec<usize> {
        let planned = self.contents.get(stage).map(|content| content.objects()).unwrap_or_default();
        let is_job =
            |object: &Object| planned.iter().any(|each| each.job_policy.is_some() && each.object.id == object.id);
        self.index.matching(|id, object| id == stage && object.is_job_or_pod() && is_job(object))
    }
}

#[cfg(test)]
mod tests {

    use crate::testing::objects::{self, CONFIG_MAP, crd, deployment, job, manifest, resource, widget_operator};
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
        let rules = format!("failurePolicy: {policy}, rules: [{{apiGroups: ['{group}'], resources: ['{resource}']}}]");
        let body = objects::webhook("elsewhere", &rules);
        manifest("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "hook", "", &body)
    }

    #[test]
    fn a_stage_follows_the_namespaces_only_if_it_uses_one_of_them() {
        let plan = stack(&[("a", CONFIG_MAP)]).manifests("b", CONFIG_MAP).plan();
        assert_eq!(plan.edges_of("a"), [""; 0]);
        assert_eq!(plan.edges_of("b"), ["namespaces: the namespace b must exist first"]);
    }

    #[test]
    fn each_stage_of_a_component_follows_the_one_before() {
        let plan =
            stack(&[("w", &(widget_operator() + &job("j", "pre-install", "") + &resource("Widget", "one", "")))])
                .plan();
        assert_eq!(plan.edges_of("w-setup"), ["w-crds: the component's CRDs must exist first"]);
        assert_eq!(plan.edges_of("w"), ["w-setup: the component's setup Jobs and prerequisites come first"]);
        let edges = ["w-crds: Widget resources need their CRD", "w: the component's workloads come first"];
        assert_eq!(plan.edges_of("w-resources"), edges);
    }

    #[test]
    fn a_resource_follows_its_crd_and_its_operator_but_not_that_ones_resources() {
        let operator = widget_operator() + &resource("Widget", "own", "");
        let plan = stack(&[("op", &operator), ("app", &resource("Widget", "one", ""))]).plan();
        assert_eq!(
            plan.edges_of("app-resources"),
            ["op-crds: Widget resources need their CRD", "op: Widget resources need their operator"]
        );
    }

    #[test]
    fn a_resource_follows_a_webhook_that_would_reject_it_while_down() {
        let cases = [
            (webhook("example.com", "widgets", "Fail"), true),
            (webhook("example.com", "*", "Fail"), true),
            (webhook("example.com", "*/*", "Fail"), true),
            (webhook("example.com", "widgets/*", "Fail"), true),
            (webhook("example.com", "*/status", "Fail"), false),
            (webhook("example.com", "widgets", "Ignore"), false),
            (webhook("example.com", "gadgets", "Fail"), false),
            (webhook("other.com", "widgets", "Fail"), false),
        ];
        for (webhook, follows) in cases {
            let plan =
                stack(&[("crds", &crd("Widget", "")), ("gate", &webhook), ("app", &resource("Widget", "one", ""))])
                    .plan();
            let edge = "gate: Widget resources need their webhook".to_owned();
            assert_eq!(plan.edges_of("app-resources").contains(&edge), follows, "{webhook}");
        }
    }

    #[test]
    fn workloads_follow_a_crd_that_their_chart_has_and_another_component_deploys() {
        let project = stack(&[("a", &crd("Widget", "")), ("b", &widget_operator())]);
        assert_eq!(project.plan().edges_of("b"), ["a-crds: this component's operator watches Widget"]);
        let project = project.chart("by-facts", &deployment("app", "")).set("by-facts", "namespace: default");
        let plan = project.facts("by-facts", "kinds: {example.com/Widget: {}}").plan();
        assert_eq!(
            ["b", "by-facts"].map(|stage| plan.edges_of(stage)),
            [["a-crds: this component's operator watches Widget"]; 2]
        );
    }

    #[test]
    fn an_object_that_asks_for_injection_follows_the_injector() {
        let annotated = |name: &str| manifest("v1", "ConfigMap", name, "annotations: {example.com/inject: ca}", "");
        let injector = deployment("injector", "")
            + &crd("Widget", "").replace(".com}", ".com, annotations: {example.com/inject: ca}}");
        let project = stack(&[("ca", &injector), ("asks", &annotated("one")), ("quiet", CONFIG_MAP)]);
        let plan = project.facts("ca", "kinds: {}, injects: [example.com/inject]").plan();
        assert_eq!(plan.edges_of("asks"), ["ca: ConfigMap/one needs the injector for example.com/inject"]);
        assert_eq!(["quiet", "ca-crds"].map(|stage| plan.edges_of(stage).len()), [0, 0]);
    }

    #[test]
    fn depends_on_waits_for_the_other_components_operator_and_resources_but_lets_crds_go_ahead() {
        let needed = widget_operator() + &resource("Widget", "one", "");
        let project = stack(&[("needed", &needed), ("app", &(crd("Gadget", "") + &deployment("app", "")))]);
        let plan = project.set("app", "dependsOn: [needed]").plan();
        assert_eq!(plan.edges_of("app")[1..], ["needed-ready: app lists needed under dependsOn"]);
        assert_eq!(plan.edges_of("needed-ready"), ["needed-resources: the whole component must be applied first"]);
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
        assert_eq!(plan.stages(), ["a-crds", "b", "a", "b-resources"]);
        assert_eq!(plan.waits_of("b"), ["Deployment/b: a lists b under dependsOn"]);
    }

    #[test]
    fn a_resource_in_a_linked_chart_follows_its_operator_unless_that_closes_a_cycle() {
        let contract = "workloads: true, resources: [{kind: example.com/Widget, version: v1}]";
        let project = stack(&[("op", &widget_operator())]).linked("app", contract).set("app", "namespace: default");
        assert_eq!(
            project.plan().edges_of("app"),
            ["op-crds: Widget resources need their CRD", "op: Widget resources need their operator"]
        );
        assert_eq!(
            project.set("op", "dependsOn: [app]").plan().edges_of("app"),
            ["op-crds: Widget resources need their CRD"]
        );
    }

    #[test]
    fn a_resource_of_another_operator_is_applied_with_the_workloads_or_before_them_if_it_has_a_webhook() {
        let app = deployment("app", "") + &resource("Widget", "needed", "");
        let project = stack(&[("op", &widget_operator()), ("app", &app)]);
        assert_eq!(project.plan().stage_of("Widget/needed"), "app");
        let admitted = project.chart("op", &(widget_operator() + &webhook("example.com", "widgets", "Fail")));
        assert_eq!(admitted.plan().stage_of("Widget/needed"), "app-setup");
        let provided = stack(&[("app", &app)]).cluster("provides: [example.com/v1]");
        assert_eq!(provided.plan().stage_of("Widget/needed"), "app");
    }

    #[test]
    fn a_resource_that_nothing_needs_or_finalizes_waits_only_for_its_crd() {
        let project = stack(&[
            ("op", &widget_operator()),
            ("app", &(deployment("app", "") + &resource("Widget", "monitor", ""))),
        ]);
        let edges = |facts: &str| {
            let facts = format!("kinds: {{example.com/Widget: {{stage: resources, {facts}}}}}");
            project.clone().facts("op", &facts).plan().edges_of("app-resources")[1..].to_vec()
        };
        assert_eq!(edges(""), ["op-crds: Widget resources need their CRD"]);
        assert_eq!(edges("finalizer: a/b").len(), 2);
    }

    #[test]
    fn a_resource_that_must_stay_in_a_cycle_is_refused() {
        let app = deployment("app", "") + &resource("Widget", "needed", "");
        let project = stack(&[("op", &widget_operator()), ("app", &app)]).set("op", "dependsOn: [app]");
        let project = project.facts("op", "kinds: {example.com/Widget: {stage: withOperator}}");
        project.assert_refused(&["in a cycle", "app comes after op: Widget resources need their operator"]);
    }

    #[test]
    fn a_resource_follows_the_linked_chart_that_has_its_crd() {
        let source = "linked: {source: {repository: 'https://git.example.com/w', tag: VERSION, path: chart}}";
        let gadgets =
            "{kind: example.com/Gadget, plural: gadgets, scope: Cluster, versions: [v1], spec: x, folder: crds}";
        let edge = |folder: &str| {
            let project =
                stack(&[("app", &resource("Widget", "one", ""))]).facts("op", &format!("kinds: {{}}, {source}"));
            let crds = format!("workloads: true, crds: [{gadgets}, {}]", widget_summary(folder));
            project.linked("op", &crds).plan().edges_of("app-resources").remove(0)
        };
        assert_eq!(edge("folder: crds"), "op-crds: Widget resources need their CRD");
        assert_eq!(edge(""), "op: Widget resources need their CRD");
    }
}
