//! Decides which objects must be ready before a stage is done.
//! A stage waits only for what a later stage needs. It never waits for an object that itself needs a later stage.

use std::collections::{BTreeMap, BTreeSet};

use super::graph::Graph;
use super::operators::Operators;
use super::servers::{Index, device_domains};
use super::stage::{Contents, StageId, Wait, Waits};
use crate::kubernetes::apis::CRD;
use crate::kubernetes::network;
use crate::kubernetes::{Crd, GroupKind, ObjectId};
use crate::store::Role;

/// The waits that the dependency rules request, by stage.
#[derive(Default)]
pub struct Requests {
    /// The reason for each wait, by the object's position in the [`Index`].
    objects: BTreeMap<StageId, BTreeMap<usize, String>>,
    /// Waits for the CRDs that a stage's Jobs or operator create.
    installed_crds: BTreeMap<StageId, Waits>,
}

impl Requests {
    /// Requests a wait for each object. The first reason given for an object is kept.
    pub fn add(&mut self, stage: &StageId, objects: impl IntoIterator<Item = usize>, reason: &str) {
        let waits = self.objects.entry(stage.clone()).or_default();
        for object in objects {
            waits.entry(object).or_insert_with(|| reason.to_owned());
        }
    }

    pub fn add_installed_crd(&mut self, stage: &StageId, crd: &Crd) {
        let id = ObjectId { kind: GroupKind::new(CRD), namespace: None, name: crd.name() };
        let reason = "the CRD is listed under installsCrds".into();
        let wait = Wait { api_version: "apiextensions.k8s.io/v1".into(), reason };
        self.installed_crds.entry(stage.clone()).or_default().insert(id, wait);
    }
}

pub struct Waiting<'a> {
    pub operators: &'a Operators,
    pub contents: &'a Contents,
    pub index: &'a Index,
    pub graph: &'a Graph,
}

impl Waiting<'_> {
    /// Returns the requested waits that cannot deadlock. A stage that nothing depends on waits for no object.
    pub fn grant(&self, requests: Requests) -> BTreeMap<StageId, Waits> {
        let mut granted = requests.installed_crds;
        // The graph, plus the dependencies that the waits granted so far imply.
        let mut order = self.graph.clone();
        for (stage, objects) in requests.objects.into_iter().filter(|(stage, _)| self.graph.is_followed(stage)) {
            for (position, reason) in objects {
                let needed = self.stages_needed_by(position).into_iter();
                let first: BTreeSet<_> = needed.flat_map(|each| self.graph.before(each)).collect();
                if first.iter().any(|each| order.follows(each, &stage)) {
                    continue;
                }
                for each in first {
                    order.add(&stage, each, String::new());
                }
                let object = &self.index.objects[position];
                let wait = Wait { api_version: object.api_version.clone(), reason };
                granted.entry(stage.clone()).or_default().entry(object.id.clone()).or_insert(wait);
            }
        }
        granted
    }

    /// Returns the stages that must be applied before an object can become ready.
    fn stages_needed_by(&self, object: usize) -> BTreeSet<&StageId> {
        let mut stages = BTreeSet::new();
        for needed in self.index.needs_of(object).into_iter().chain([object]) {
            let (stage, needed) = (&self.index.stages[needed], &self.index.objects[needed]);
            stages.insert(stage);
            if network::needs_pod_network(needed) {
                stages.extend(&self.index.cni_stages);
            }
            // Volumes and devices are available only once their operator's custom resources exist.
            if needed.id.is("storage.k8s.io/StorageClass") {
                stages.extend(self.resource_stages(|other| other.component == stage.component));
            }
            for domain in device_domains(needed) {
                for kind in self.operators.definitions.keys().filter(|kind| kind.group() == domain) {
                    stages.extend(self.resource_stages(|other| self.contents[other].kinds().contains(&kind)));
                }
            }
        }
        stages
    }

    fn resource_stages(&self, is_wanted: impl Fn(&StageId) -> bool) -> Vec<&StageId> {
        self.contents.keys().filter(|id| id.role < Role::Post && is_wanted(id)).collect()
    }
}

#[cfg(test)]
mod tests {

    use crate::testing::objects::{claim, crd, deployment, job, manifest, resource, widget_operator};
    use crate::testing::sandbox::Sandbox;

    const SERVES: &str = "Deployment/operator: the operator for Widget must be ready";

    fn with_widget(manifests: &str) -> Sandbox {
        Sandbox::of(&(manifests.to_owned() + &resource("Widget", "one", "")))
    }

    /// A workload with its own ServiceAccount, whose Role has this rule on `example.com`.
    fn workload_with_rule(name: &str, resource: &str, verb: &str) -> String {
        let rbac = "rbac.authorization.k8s.io/v1";
        let rules = format!("rules: [{{apiGroups: [example.com], resources: [{resource}], verbs: [{verb}]}}]");
        let binding =
            format!("roleRef: {{kind: Role, name: {name}}}\nsubjects: [{{kind: ServiceAccount, name: {name}}}]");
        deployment(name, &format!("serviceAccountName: {name}"))
            + &manifest(rbac, "Role", name, "", &rules)
            + &manifest(rbac, "RoleBinding", name, "", &binding)
    }

    fn service(name: &str) -> String {
        manifest("v1", "Service", name, "", &format!("spec: {{selector: {{app: {name}}}, ports: [{{port: 80}}]}}"))
    }

    #[test]
    fn resources_wait_for_their_operator_and_for_nothing_beside_it() {
        let beside = [
            deployment("other", ""),
            deployment("agent", "").replace("Deployment", "DaemonSet"),
            manifest("v1", "PersistentVolumeClaim", "data", "", ""),
            manifest("v1", "Service", "public", "", "spec: {type: LoadBalancer, ports: [{port: 80}]}"),
            job("announce", "post-install", ""),
        ];
        let plan = with_widget(&(widget_operator() + &beside.concat())).plan();
        assert_eq!(
            plan.waits_of("w-crds"),
            ["CustomResourceDefinition/widgets.example.com: a CRD must be established before use"]
        );
        assert_eq!(plan.waits_of("w"), [SERVES]);
        assert_eq!(plan.waits_of("w-resources"), [""; 0]);
    }

    #[test]
    fn an_operator_without_resources_is_not_waited_for() {
        assert_eq!(Sandbox::of(&widget_operator()).plan().waits_of("w"), [""; 0]);
    }

    #[test]
    fn roles_tell_an_operator_from_a_reader_and_from_a_namesake() {
        let reader = workload_with_rule("reader", "widgets", "watch");
        let base = crd("Widget", "") + &deployment("operator", "") + &reader;
        assert_eq!(
            with_widget(&base).plan().waits_of("w"),
            ["Deployment/reader: the operator for Widget must be ready"]
        );
        let plan = with_widget(&(base + &workload_with_rule("real", "widgets/status", "patch"))).plan();
        assert_eq!(plan.waits_of("w"), ["Deployment/real: the operator for Widget must be ready"]);
    }

    #[test]
    fn an_operator_on_every_node_is_not_waited_for() {
        let agent = workload_with_rule("agent", "widgets", "update").replace("Deployment", "DaemonSet");
        let plan = with_widget(&(crd("Widget", "") + &agent + &deployment("ui", ""))).plan();
        assert_eq!(plan.waits_of("w"), [""; 0]);
    }

    #[test]
    fn a_workload_that_reads_what_the_operator_makes_is_no_operator() {
        let reads = "volumes: [{name: v, secret: {secretName: made-for-one}}]";
        let manifests = crd("Widget", "") + &deployment("server", "") + &deployment("client", reads);
        assert_eq!(
            with_widget(&manifests).plan().waits_of("w"),
            ["Deployment/server: the operator for Widget must be ready"]
        );
    }

    #[test]
    fn a_webhook_is_waited_for_through_the_workload_behind_its_service() {
        let body = "webhooks: [{name: a, sideEffects: None, admissionReviewVersions: [v1], \
                    clientConfig: {service: {name: checker, namespace: w}}, \
                    rules: [{apiGroups: [example.com], resources: [widgets]}]}]";
        let webhook = manifest("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "hook", "", body);
        let plan =
            with_widget(&(widget_operator() + &webhook + &service("checker") + &deployment("checker", ""))).plan();
        assert_eq!(plan.waits_of("w"), ["Deployment/checker: the webhook for Widget must be ready", SERVES]);
    }

    #[test]
    fn an_operator_that_calls_a_workload_which_needs_a_later_resource_is_not_waited_for() {
        let operator = crd("Widget", "secretName: {type: string}") + &deployment("operator", "");
        let operator = operator.replace("name: main,", "name: main, args: [ui],").replace("Cluster", "Namespaced");
        let ui = service("ui") + &deployment("ui", "volumes: [{name: v, secret: {secretName: made}}]");
        let plan = Sandbox::of(&(operator + &ui + &resource("Widget", "one", "secretName: made"))).plan();
        assert_eq!(plan.waits_of("w"), [""; 0]);
    }

    #[test]
    fn what_an_operator_calls_is_not_waited_for() {
        let operator = widget_operator().replace("name: main,", "name: main, args: ['--store=store.w.svc:5432'],");
        let plan = with_widget(&(operator + &service("store") + &deployment("store", "") + &service("ui"))).plan();
        assert_eq!(plan.waits_of("w"), [SERVES]);
    }

    #[test]
    fn a_setup_job_that_names_a_later_service_is_still_waited_for() {
        let certify =
            job("certify", "pre-install", "").replace("name: main,", "name: main, args: ['--host=app.w.svc'],");
        let plan = Sandbox::of(&(certify + &service("app") + &deployment("app", ""))).plan();
        assert_eq!(plan.waits_of("w-setup"), ["Job/certify: a setup Job must finish first"]);
    }

    #[test]
    fn depends_on_waits_for_deployments_stateful_sets_and_resources_with_a_rule() {
        let manifests = [
            widget_operator(),
            crd("Gadget", ""),
            deployment("set", "").replace("Deployment", "StatefulSet"),
            deployment("agent", "").replace("Deployment", "DaemonSet"),
            resource("Widget", "one", ""),
            resource("Gadget", "one", ""),
        ];
        let project = Sandbox::new().chart("a", &manifests.concat()).manifests("b", &deployment("b", ""));
        let plan = project.facts("a", "kinds: {example.com/Widget: {ready: {condition: Ready}}}");
        let waits = plan.set("b", "dependsOn: [a]").plan().waits_of("a-ready");
        let reason = ": b lists a under dependsOn";
        assert_eq!(
            waits,
            ["Deployment/operator", "StatefulSet/set", "Widget/one"].map(|each| each.to_owned() + reason)
        );
    }

    #[test]
    fn a_project_turns_off_the_catalogs_ready_rule_with_null() {
        let secret = manifest("external-secrets.io/v1", "ExternalSecret", "s", "", "");
        let project =
            Sandbox::new().manifests("a", &(deployment("a", "") + &secret)).manifests("b", &deployment("b", ""));
        let project = project.set("b", "dependsOn: [a]").cluster("provides: [external-secrets.io/v1]");
        let waits_for_secret = |settings: &str| {
            let project =
                project.clone().facts("site", &format!("kinds: {{external-secrets.io/ExternalSecret: {settings}}}"));
            project.plan().waits_of("a-ready").concat().contains("ExternalSecret/s")
        };
        assert_eq!(["{}", "{ready: null}"].map(waits_for_secret), [true, false]);
    }

    #[test]
    fn nothing_waits_for_a_workload_whose_class_storage_or_device_comes_later() {
        let class = manifest("scheduling.k8s.io/v1", "PriorityClass", "high", "", "value: 1");
        let storage = manifest("storage.k8s.io/v1", "StorageClass", "fast", "", "provisioner: example.com/disk");
        let claim = claim("data", "fast");
        let devices =
            deployment("app", "").replace("name: main,", "name: main, resources: {limits: {example.com/gpu: 1}},");
        let cases = [
            deployment("app", "priorityClassName: high"),
            deployment("app", "volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]") + &claim,
            devices,
        ];
        let provider = [class, storage, widget_operator(), resource("Widget", "one", "")].concat();
        for app in cases {
            let project = Sandbox::new().manifests("a", &(app.clone() + &deployment("free", "")));
            let plan = project.manifests("b", &provider).set("b", "dependsOn: [a]").plan();
            assert_eq!(plan.waits_of("a-ready"), ["Deployment/free: b lists a under dependsOn"], "{app}");
        }
    }

    #[test]
    fn a_crd_that_a_job_installs_is_waited_for_once_it_is_declared() {
        let project = Sandbox::new().manifests("a", &(job("crds", "post-install", "") + &deployment("operator", "")));
        let project = project.manifests("b", &resource("Widget", "one", ""));
        let declaration = "installsCrds: [{kind: example.com/Widget, plural: widgets, version: v1, scope: Namespaced}]";
        project.assert_refused(&[declaration]);
        let plan = project.set("a", declaration).plan();
        assert!(plan.edges_of("b-resources").contains(&"a: Widget resources need their CRD".into()));
        let waits = [
            "CustomResourceDefinition/widgets.example.com: the CRD is listed under installsCrds",
            SERVES,
            "Job/crds: a Job may install the CRD of Widget",
        ];
        assert_eq!(plan.waits_of("a"), waits);
    }
}
