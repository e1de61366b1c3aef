//! The lifecycle scenarios. Each is driven by Git commits, and judged by the order in which
//! the API server stored the changes.

use std::time::Duration;

use aicr::Delivery;
use serde_json::{Value, json};

use crate::harness::api::{Event, has_condition, is_rolled_out, namespace};
use crate::harness::kubelet::BROKEN;
use crate::harness::operators::{GPU_OPERATOR, NIM_OPERATOR, OPERAND, TRAINER};
use crate::harness::world::{LAB, World};
use crate::harness::{throughout, until};

pub const GPU_CLUSTER: &str = "/apis/nvidia.com/v1alpha1/gpuclusters/gpu-cluster";
const CLUSTER_POLICY: &str = "/apis/nvidia.com/v1/clusterpolicies/cluster-policy";
const DRIVER: &str = "/apis/nvidia.com/v1alpha1/nvidiadrivers/default";
const RUNTIME: &str = "/apis/trainer.kubeflow.org/v1alpha1/clustertrainingruntimes/torch-distributed";
const GPU_ACCESS: &str = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/gpu-operator";
/// Secrets that the charts ship empty, and that operators fill.
const CERTIFICATES: [&str; 2] = [
    "/api/v1/namespaces/kubeflow/secrets/jobset-webhook-server-cert",
    "/api/v1/namespaces/kubeflow/secrets/kubeflow-trainer-webhook-cert",
];
pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

/// Argo CD's five default retries are over after 5 + 10 + 20 + 40 + 80 seconds.
pub const BEYOND_DEFAULT_RETRIES: Duration = Duration::from_secs(165);

fn crd(name: &str) -> String {
    format!("{CRDS}/{name}")
}

pub fn both() -> Value {
    json!({"gpu-operator": {}, "kubeflow-trainer": {}})
}

pub fn gpu_only() -> Value {
    json!({"gpu-operator": {}})
}

pub fn both_old() -> Value {
    json!({"gpu-operator": {"chart": {"version": "v25.10.1"}}, "kubeflow-trainer": {"chart": {"version": "2.1.0"}}})
}

fn with(components: &Value, change: &Value) -> Value {
    let mut changed = components.clone();
    json_patch::merge(&mut changed, change);
    changed
}

fn is_ready(event: &Event) -> bool {
    is_rolled_out(&event.object)
}

fn issue_certificates(world: &World) {
    for path in CERTIFICATES {
        world.api.patch(path, &json!({"data": {"tls.crt": "Y2VydA=="}})).unwrap();
    }
}

fn assert_certificates_kept(world: &World) {
    for path in CERTIFICATES {
        assert_eq!(world.api.get(path).unwrap()["data"]["tls.crt"], "Y2VydA==", "{path}");
    }
}

/// 1. CRDs, then operators, then resources; and it stays so.
pub fn install(world: &World, mode: &str, components: &Value) {
    let api = &world.api;
    let start = world.deploy(mode, components);
    world.settle();
    let mut chains = vec![("nvidiadrivers.nvidia.com", GPU_OPERATOR, DRIVER)];
    chains.extend((mode == "dra").then_some(("gpuclusters.nvidia.com", GPU_OPERATOR, GPU_CLUSTER)));
    chains.extend(
        components.get("kubeflow-trainer").map(|_| ("clustertrainingruntimes.trainer.kubeflow.org", TRAINER, RUNTIME)),
    );
    for (definition, operator, resource) in chains {
        let is_established = |event: &Event| has_condition(&event.object, "Established");
        let is_in_order = api.first(operator, start, is_ready) < api.created(resource, start)
            // A linked chart's own CRDs are applied with it, and only have to come first.
            && match (world.setup.charts, operator) {
                (Delivery::Linked, TRAINER) => api.created(&crd(definition), start),
                _ => api.first(&crd(definition), start, is_established),
            } < api.created(operator, start);
        assert!(is_in_order, "out of order: {definition}, then {operator} ready, then {resource}");
    }
    let quiet = api.revision();
    throughout(12, "nothing fails or drifts", || world.trouble().is_empty());
    world.settle();
    assert!(api.history(GPU_OPERATOR, quiet).is_empty(), "the operator keeps being rewritten");
}

/// 2. The runtime, and what operators have written, come through a re-sync untouched.
pub fn resync(world: &World) {
    let api = &world.api;
    let uid = api.uid(RUNTIME);
    issue_certificates(world);
    api.patch("/api/v1/namespaces/gpu-operator", &json!({"metadata": {"labels": {"set-by": "operator"}}})).unwrap();
    world.resync("namespaces");
    world.resync("kubeflow-trainer");
    world.resync("kubeflow-trainer-resources");
    assert_eq!(api.uid(RUNTIME), uid);
    assert_certificates_kept(world);
    assert_eq!(api.get("/api/v1/namespaces/gpu-operator").unwrap()["metadata"]["labels"]["set-by"], "operator");
}

/// 3. From [`both_old`] in one commit, with the children seeing it first. The new NVIDIADriver has fields that the old CRD lacks.
pub fn upgrade(world: &World) {
    let api = &world.api;
    let definitions =
        ["trainjobs.trainer.kubeflow.org", "clustertrainingruntimes.trainer.kubeflow.org", "jobsets.jobset.x-k8s.io"]
            .map(crd);
    let identities = || {
        definitions.iter().map(String::as_str).chain([RUNTIME, DRIVER]).map(|path| api.uid(path)).collect::<Vec<_>>()
    };
    let before = identities();
    issue_certificates(world);
    // The new CRDs drop fields that nothing here uses; accepting that is part of the commit.
    let accepted = world.describe("device-plugin", &both(), &[]).hazards();
    assert!(!accepted.is_empty() && accepted.iter().all(|name| name.starts_with("crd/")), "{accepted:?}");
    world.describe("device-plugin", &both(), &accepted).ok();
    world.pause_root(true);
    let start = world.push();
    world.refresh_children();
    std::thread::sleep(Duration::from_secs(4));
    world.pause_root(false);
    world.settle();

    let is_new = |event: &Event| event.object["spec"].to_string().contains("v26.7.0");
    let steps = [
        api.first(&crd("nvidiadrivers.nvidia.com"), start, |event| {
            event.object["spec"].to_string().contains("maxParallelUpgrades")
        }),
        api.first(GPU_OPERATOR, start, is_new),
        api.first(GPU_OPERATOR, start, |event| is_new(event) && is_ready(event)),
        api.first(DRIVER, start, |event| event.object["spec"]["upgradePolicy"].is_object()),
    ];
    assert!(steps.is_sorted(), "out of order: CRD, operator, ready, resource at {steps:?}");
    assert_eq!(identities(), before);
    assert_certificates_kept(world);
    assert_eq!(world.argocd_errors(start), [].into());
}

/// 4. From DRA to the device plugin and back. Where one commit is refused, its two steps are taken.
pub fn switch_modes(world: &World, components: &Value, finalizing: Duration) {
    let api = &world.api;
    let driver = api.uid(DRIVER);
    let usual = std::mem::replace(&mut *world.finalizing.lock().unwrap(), finalizing);
    let is_linked = world.setup.charts == Delivery::Linked;
    let ways = [
        ("dra", "device-plugin", "GPUCluster", GPU_CLUSTER, CLUSTER_POLICY, !world.is_flux() && is_linked),
        ("device-plugin", "dra", "ClusterPolicy", CLUSTER_POLICY, GPU_CLUSTER, false),
    ];
    for (from, to, kind, old, new, takes_two) in ways {
        let start = api.revision();
        if takes_two {
            world.describe(to, components, &[]).refused(&format!("omit: [{kind}]"));
            world.deploy(from, &with(components, &json!({"gpu-operator": {"omit": [kind]}})));
            until("the first step to be taken", || !api.exists(old) || api.is_terminating(old));
        }
        world.deploy(to, components);
        until("the new kind", || api.exists(new));
        world.settle();
        assert!(api.deleted(old, start) < api.created(new, start), "{old} and {new} existed together");
        *world.finalizing.lock().unwrap() = usual;
    }
    assert_eq!(api.uid(DRIVER), driver);
}

fn assert_finalized_first(world: &World, start: u64) {
    let api = &world.api;
    until("the operator to go", || !api.exists(GPU_OPERATOR) && !api.exists(GPU_ACCESS));
    assert!(!api.exists(GPU_CLUSTER), "stranded: the operator went before its GPUCluster");
    let finalized = api.deleted(GPU_CLUSTER, start);
    assert!(
        finalized < api.deleted(GPU_OPERATOR, start).min(api.deleted(GPU_ACCESS, start)),
        "stranded: the operator went first"
    );
    let cut_short =
        api.history(OPERAND, start).iter().any(|event| event.action == "DELETED" && event.revision < finalized);
    assert!(!cut_short, "what the GPUCluster owns was collected before it was finalized");
    assert!(api.exists(&crd("gpuclusters.nvidia.com")) && api.exists(&crd("clusterpolicies.nvidia.com")));
    assert!(api.exists("/api/v1/namespaces/gpu-operator") && !api.is_terminating("/api/v1/namespaces/gpu-operator"));
}

/// 5. The GPU Operator leaves the recipe, in one commit.
pub fn remove(world: &World, components: &Value) {
    until("the finalizer", || {
        world.api.get(GPU_CLUSTER).is_some_and(|resource| resource["metadata"]["finalizers"].is_array())
    });
    let rest = with(components, &json!({"gpu-operator": null}));
    let start = world.deploy("dra", &rest);
    assert_finalized_first(world, start);
    world.settle();
}

pub fn nim_service(namespace: &str, name: &str) -> Value {
    json!({
        "apiVersion": "apps.nvidia.com/v1alpha1",
        "kind": "NIMService",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"authSecret": "key", "image": {"repository": "example.com/model", "tag": "1"}},
    })
}

/// Creates a user's NIMService, and returns its path once it has its finalizer.
pub fn create_nim_service(world: &World, place: &str) -> String {
    world.api.apply(&namespace(place));
    let path = world.api.path_of(&world.api.apply(&nim_service(place, "llama"))).unwrap();
    until("the finalizer", || world.api.get(&path).unwrap()["metadata"]["finalizers"].is_array());
    path
}

/// 6, and the revert of 8. A user's NIMService holds its operator.
pub fn blocked_removal(world: &World) {
    let api = &world.api;
    let (installed, nothing) = (json!({"k8s-nim-operator": {}}), json!({}));
    world.deploy("dra", &installed);
    world.settle();
    let operator = api.uid(NIM_OPERATOR);
    let service = create_nim_service(world, "team-a");
    let is_kept = || api.get(NIM_OPERATOR).is_some_and(|live| live["metadata"]["uid"] == *operator);
    let block = || {
        world.pause_root(true);
        let start = world.deploy("dra", &nothing);
        world.refresh_children();
        world.pause_root(false);
        throughout(15, "stranded: the operator is kept", is_kept);
        start
    };
    block();
    until("the guard to name the resource", || world.guard_logs().contains("nimservices.apps.nvidia.com team-a/llama"));
    world
        .project
        .aicr("preflight lab --component k8s-nim-operator")
        .refused("delete nimservices.apps.nvidia.com llama -n team-a");
    world.revert();
    world.settle();
    assert!(is_kept() && !api.is_terminating(&service));

    let start = block();
    *world.finalizing.lock().unwrap() = Duration::from_secs(12);
    api.delete(&service).unwrap();
    until("the removal to finish by itself", || !api.exists(NIM_OPERATOR));
    assert!(
        !api.exists(&service) && api.deleted(&service, start) < api.deleted(NIM_OPERATOR, start),
        "stranded: a terminating resource was not waited for"
    );
    world.settle();
    tidy(world);
    assert_eq!(world.live_components(), [""; 0]);
    assert!(api.exists(&crd("nimservices.apps.nvidia.com")));
}

/// Drops what is left of removed stages.
pub fn tidy(world: &World) {
    world.project.aicr("compile --tidy").ok();
    world.push();
    world.settle();
}

/// 7. Deleting the root deletes our resources, and leaves their operators running. `teardown` then removes those.
pub fn delete_root(world: &World) {
    let api = &world.api;
    let mut operators = vec![GPU_OPERATOR, TRAINER];
    operators.retain(|path| api.exists(path));
    let uids = || Vec::from_iter(operators.iter().map(|path| api.uid(path)));
    let before = uids();
    assert!(!before.is_empty());
    world.delete_root();
    until("our resources to be finalized", || [GPU_CLUSTER, RUNTIME, DRIVER].iter().all(|path| !api.exists(path)));
    throughout(8, "the operators stay", || uids() == before);
    if world.is_real() {
        until("the root to go", || world.stages().iter().all(|each| each["metadata"]["name"] != LAB));
        world.project.aicr("teardown lab --yes").ok();
        assert_eq!((world.stage_count(), api.list("/apis/apps/v1/deployments").len()), (0, 0));
        until("our namespace to go", || !api.exists("/api/v1/namespaces/lab-aicr-system"));
    }
    for collection in ["/api/v1/namespaces", CRDS] {
        let kept = api.list(collection);
        let terminating: Vec<_> =
            kept.iter().filter(|each| each["metadata"]["deletionTimestamp"].is_string()).collect();
        assert!(!kept.is_empty() && terminating.is_empty(), "{collection}: {terminating:?}");
    }
}

/// 8. An operator, and then a resource, that never becomes ready does not keep its fix out.
pub fn fix_gets_through(world: &World, mode: &str, components: &Value) {
    let faults =
        [(json!({"operator": {"version": BROKEN}}), GPU_OPERATOR), (json!({"driver": {"version": BROKEN}}), DRIVER)];
    for (values, path) in faults {
        let is_broken = || world.api.get(path).unwrap()["spec"].to_string().contains(BROKEN);
        world.deploy(mode, &with(components, &json!({"gpu-operator": {"values": values}})));
        until("the bad commit to arrive", is_broken);
        throughout(3, "the bad commit is applied", is_broken);
        until("the controller to be waiting", || world.state().is_err());
        throughout(5, "the controller is waiting", || world.state().is_err());
        world.deploy(mode, components);
        world.settle();
        assert!(!is_broken());
    }
}

/// The two commits that the `move` hazard asks for keep an operator running, while a user's resource needs it.
pub fn rename(world: &World) {
    let api = &world.api;
    world.deploy("dra", &json!({"k8s-nim-operator": {}}));
    world.settle();
    let service = create_nim_service(world, "nim-operator");
    let operator = api.uid(NIM_OPERATOR);
    let chart =
        json!({"repository": "https://helm.ngc.nvidia.com/nvidia", "name": "k8s-nim-operator", "version": "3.1.2"});
    let renamed = json!({"serving": {"chart": chart, "namespace": "nim-operator", "release": "k8s-nim-operator"}});
    world.describe("dra", &renamed, &[]).refused("retain: [\"*\"]");
    for step in [json!({"k8s-nim-operator": {"retain": ["*"]}}), renamed] {
        world.deploy("dra", &step);
        world.settle();
    }
    tidy(world);
    assert_eq!(world.live_components(), ["serving"]);
    assert!(api.uid(NIM_OPERATOR) == operator && !api.is_terminating(&service));
}

/// With the controller in another cluster, on which nothing of the stack may land.
pub fn remote(world: &World) {
    install(world, "dra", &both());
    assert!(
        !world.control.exists(&crd("gpuclusters.nvidia.com")) && !world.control.exists("/api/v1/namespaces/kubeflow")
    );
    let start = world.api.revision();
    world.deploy("dra", &json!({"kubeflow-trainer": {}}));
    assert_finalized_first(world, start);
    world.settle();
    users_resource_holds_a_remote_operator(world);
    world.project.aicr("teardown lab --yes").refused("--controller-context");
    world.project.aicr("teardown lab --yes --controller-context hub").ok();
    assert!(world.api.deleted(RUNTIME, start) < world.api.deleted(TRAINER, start));
    assert_eq!(world.stage_count(), 0);
}

fn users_resource_holds_a_remote_operator(world: &World) {
    let nim = json!({"k8s-nim-operator": {"charts": "rendered"}, "kubeflow-trainer": {}});
    world.deploy("dra", &nim);
    world.settle();
    let service = create_nim_service(world, "team-a");
    world.deploy("dra", &json!({"kubeflow-trainer": {}}));
    until("the guard to name the resource", || world.guard_logs().contains("team-a/llama"));
    throughout(8, "stranded: the operator is kept", || world.api.exists(NIM_OPERATOR));
    world.api.delete(&service).unwrap();
    until("the removal to finish by itself", || !world.api.exists(NIM_OPERATOR));
    assert!(!world.api.exists(&service));
    world.settle();
}
