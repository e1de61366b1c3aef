//! cert-manager, Kueue, Trainer and JobSet themselves, with their own webhooks, certificates and finalizers.

use aicr::Target;
use serde_json::{Value, json};

use crate::harness::api::{Api, has_condition, namespace};
use crate::harness::operators::TRAINER;
use crate::harness::world::{Setup, World};
use crate::harness::{eventually, throughout, until};
use crate::support::{items, parse};

const KUEUE: &str = "/apis/apps/v1/namespaces/kueue-system/deployments/kueue-controller-manager";
const CERT_MANAGER: &str = "/apis/apps/v1/namespaces/cert-manager/deployments/cert-manager";
const ISSUER: &str = "/apis/cert-manager.io/v1/clusterissuers/site";
const QUEUE: &str = "/apis/kueue.x-k8s.io/v1beta2/clusterqueues/site";
const FLAVOR: &str = "/apis/kueue.x-k8s.io/v1beta2/resourceflavors/site";
const RUNTIME: &str = "/apis/trainer.kubeflow.org/v1alpha1/clustertrainingruntimes/torch-distributed";

/// What the platform team keeps in Git.
const SITE: &str = "
{apiVersion: cert-manager.io/v1, kind: ClusterIssuer, metadata: {name: site}, spec: {selfSigned: {}}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: site}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: site}
spec:
  namespaceSelector: {}
  resourceGroups: [{coveredResources: [cpu], flavors: [{name: site, resources: [{name: cpu, nominalQuota: '4'}]}]}]
";

fn resource(api_version: &str, kind: &str, spec: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "mine", "namespace": "team"}, "spec": parse(spec)})
}

fn certificate(fields: &str) -> Value {
    let spec = format!("{{secretName: mine, issuerRef: {{kind: ClusterIssuer, name: site}}, {fields}}}");
    resource("cert-manager.io/v1", "Certificate", &spec)
}

fn train_job(runtime: &str) -> Value {
    resource("trainer.kubeflow.org/v1alpha1", "TrainJob", &format!("runtimeRef: {{name: {runtime}}}"))
}

/// A Job in a queue. Its pod never starts, so the Job keeps its quota.
fn queued_job(queue: &str) -> Value {
    let container = "{name: main, image: broken, resources: {requests: {cpu: 1}}}";
    let mut job = resource(
        "batch/v1",
        "Job",
        &format!("template: {{spec: {{restartPolicy: Never, containers: [{container}]}}}}"),
    );
    job["metadata"]["labels"] = json!({"kueue.x-k8s.io/queue-name": queue});
    job
}

#[track_caller]
fn wait_for(api: &Api, path: &str, condition: &str) {
    eventually(path, || {
        let object = api.get(path).unwrap_or_default();
        if has_condition(&object, condition) { Ok(()) } else { Err(object["status"].to_string()) }
    });
}

fn install(world: &World) {
    let api = &world.api;
    world.project.write("recipes/site.yaml", SITE);
    let components =
        json!({"cert-manager": {}, "kueue": {}, "kubeflow-trainer": {}, "site": {"manifests": ["site.yaml"]}});
    let since = world.deploy("device-plugin", &components);
    world.settle();
    for (operator, path) in [(CERT_MANAGER, ISSUER), (KUEUE, QUEUE), (TRAINER, RUNTIME)] {
        let ready = api.first(operator, since, |event| event.object["status"]["readyReplicas"] == 1);
        assert!(ready < api.created(path, since), "{path} was created before its operator was ready");
    }
    wait_for(api, ISSUER, "Ready");
    wait_for(api, QUEUE, "Active");
    wait_for(api, "/apis/apiregistration.k8s.io/v1/apiservices/v1beta2.visibility.kueue.x-k8s.io", "Available");

    // The operators have written certificates into Secrets and webhook configurations. A re-sync must keep those.
    for stage in ["cert-manager", "kueue", "kubeflow-trainer"] {
        world.resync(stage);
    }
    throughout(20, "the stack stays in sync", || world.trouble().is_empty());
}

/// Returns the paths of the TrainJob and the Job.
fn use_the_operators(api: &Api) -> [String; 2] {
    let mut team = namespace("team");
    team["metadata"]["labels"] = json!({"kueue-managed": "true"});
    api.apply(&team);
    for invalid in [certificate("duration: 1s"), queued_job("Not_A_Name"), train_job("missing")] {
        let (_, reason) = api.try_apply(&invalid, "").expect_err("only the real webhook rejects this");
        assert!(reason.contains("denied the request"), "{reason}");
    }
    let queue = resource("kueue.x-k8s.io/v1beta2", "LocalQueue", "clusterQueue: site");
    let objects = [certificate("commonName: mine"), train_job("torch-distributed"), queued_job("mine"), queue];
    api.apply_all(&objects);
    let [certificate, train_job, job, _] = objects.map(|object| api.path_of(&object).unwrap());
    wait_for(api, &certificate, "Ready");
    wait_for(api, &train_job, "Complete");
    until("Kueue to admit the Job", || {
        let workloads = api.list("/apis/kueue.x-k8s.io/v1beta2/namespaces/team/workloads");
        workloads.iter().any(|workload| has_condition(workload, "Admitted"))
            && api.get(&job).unwrap()["spec"]["suspend"] == false
    });
    [train_job, job]
}

fn remove(world: &World, users_resources: &[String]) {
    let api = &world.api;
    let hazards = world.describe("device-plugin", &json!({}), &[]).hazards();
    world.describe("device-plugin", &json!({}), &hazards).ok();
    let since = world.push();

    // The user's Job uses the queue, so Kueue keeps its finalizer there.
    until("the queue to be terminating", || api.is_terminating(QUEUE));
    throughout(45, "both operators stay", || [KUEUE, TRAINER].iter().all(|each| api.exists(each)));
    assert!(!items(&api.get(QUEUE).unwrap()["metadata"]["finalizers"]).is_empty());
    for path in users_resources {
        api.delete(path).unwrap();
    }
    world.settle();
    until("every operator to leave", || api.list("/apis/apps/v1/deployments").is_empty());
    for (operator, path) in [(KUEUE, QUEUE), (KUEUE, FLAVOR), (TRAINER, RUNTIME)] {
        assert!(api.deleted(path, since) < api.deleted(operator, since), "{path} outlived its operator");
    }
    for kind in ["validating", "mutating"] {
        let path = format!("/apis/admissionregistration.k8s.io/v1/{kind}webhookconfigurations");
        until("the webhooks to leave", || api.list(&path).is_empty());
    }
    assert!(api.exists("/api/v1/namespaces/team/secrets/mine"), "the user's certificate is gone");

    // A leftover finalizer, webhook or APIService would keep the namespace in Terminating.
    api.delete("/api/v1/namespaces/team").unwrap();
    until("the user's namespace to leave", || !api.exists("/api/v1/namespaces/team"));
}

fn are_installed_used_and_removed(target: Target) {
    let programs = std::env::var_os("AICR_TEST_OPERATORS").expect("this test needs AICR_TEST_OPERATORS");
    let world = World::start(Setup { real_operators: Some(programs.into()), ..Setup::with_real_charts(target) });
    install(&world);
    let users_resources = use_the_operators(&world.api);
    remove(&world, &users_resources);
}

crate::on_both_targets!(are_installed_used_and_removed);
