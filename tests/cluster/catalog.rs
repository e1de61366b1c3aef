//! The catalog's platforms and add-ons install in order and leave again.
//!
//! An operator is a stand-in, unless `AICR_TEST_OPERATORS` has its program.

use aicr::Target;
use serde_json::{Value, json};

use crate::harness::api::Api;
use crate::harness::world::{LAB, Setup, World};
use crate::harness::{until, within};
use crate::support::stacks::{mirror_gateway_api, with_what_it_needs};
use crate::support::{code_blocks, identity, items, parse, text, to_yaml};

fn world(target: Target) -> World {
    let real_operators = std::env::var_os("AICR_TEST_OPERATORS").map(Into::into);
    let setup = Setup {
        real_operators,
        starts_any_pod: true,
        is_node_down: false,
        resync_seconds: 30,
        ..Setup::with_real_charts(target)
    };
    World::start(setup)
}

/// Compiles the cluster, accepts its hazards, pushes it and waits. Returns the cluster's revision from before.
fn deploy(world: &World, cluster: &Value) -> u64 {
    let mut cluster = cluster.clone();
    cluster["name"] = json!(LAB);
    world.project.write("recipes/lab.yaml", &to_yaml(&cluster));
    cluster["accept"] = json!(world.project.aicr("compile").hazards());
    world.project.write("recipes/lab.yaml", &to_yaml(&cluster));
    world.project.compile();
    let since = world.push();
    within(600, "everything to be synced and ready", || {
        std::thread::sleep(std::time::Duration::from_secs(2));
        world.state()
    });
    since
}

fn deployment(name: &str) -> String {
    format!("/apis/apps/v1/namespaces/{}", name.replace('/', "/deployments/"))
}

#[track_caller]
fn assert_created_when_ready(api: &Api, since: u64, operator: &str, path: &str) {
    let ready = api.first(&deployment(operator), since, |event| event.object["status"]["readyReplicas"].is_number());
    assert!(ready < api.created(path, since), "out of order: {path} came before {operator} was ready");
}

/// Checks that every object in the output is on the cluster.
fn assert_installed(world: &World) {
    let target = world.setup.target.to_string();
    for (_, object) in world.project.objects(&target, LAB) {
        let path = world.api.path_of(&object).unwrap_or_else(|| panic!("no API for {}", identity(&object)));
        let is_removed_when_done = object["kind"] == "Job";
        assert!(is_removed_when_done || world.api.exists(&path), "{} is missing", identity(&object));
    }
}

fn remove_everything(world: &World) -> u64 {
    let since = deploy(world, &json!({"kind": "Cluster", "kubernetes": "1.34"}));
    for collection in [
        "/apis/apps/v1/deployments",
        "/apis/apps/v1/daemonsets",
        "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
        "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations",
    ] {
        until(&format!("{collection} to be empty"), || world.api.list(collection).is_empty());
    }
    since
}

/// Installs and removes a cluster from the guide. `resources` has each operator with one of its resources.
fn platform_installs_and_leaves(target: Target, platform: &str, resources: &[(&str, &str)]) {
    let clusters = code_blocks("docs/guides/platforms.md", "yaml");
    let cluster = clusters.iter().map(|block| parse(block)).find(|each| each["criteria"]["platform"] == platform);
    let world = world(target);
    let since = deploy(&world, &cluster.unwrap());
    assert_installed(&world);
    for (operator, path) in resources {
        assert_created_when_ready(&world.api, since, operator, path);
    }
    let since = remove_everything(&world);
    for (operator, path) in resources {
        let is_in_order = world.api.deleted(path, since) < world.api.deleted(&deployment(operator), since);
        assert!(is_in_order, "out of order: {path} outlived {operator}");
    }
}

fn real_slurm_cluster_installs_and_leaves(target: Target) {
    let resources = [
        ("cert-manager/cert-manager-webhook", "/apis/apps/v1/namespaces/slinky/deployments/slurm-operator-webhook"),
        ("slinky/slurm-operator-webhook", "/apis/slinky.slurm.net/v1beta1/namespaces/slurm/controllers/slurm"),
        ("slinky/slurm-operator", "/apis/slinky.slurm.net/v1beta1/namespaces/slurm/nodesets/slurm-worker-gpu"),
    ];
    platform_installs_and_leaves(target, "slurm", &resources);
}

fn real_kserve_cluster_installs_and_leaves(target: Target) {
    let runtime = "/apis/serving.kserve.io/v1alpha1/clusterservingruntimes/kserve-huggingfaceserver";
    let resources = [
        ("cert-manager/cert-manager-webhook", "/apis/apps/v1/namespaces/kserve/deployments/kserve-controller-manager"),
        ("kserve/kserve-controller-manager", runtime),
    ];
    platform_installs_and_leaves(target, "kserve", &resources);
}

fn real_add_ons_install_and_leave(target: Target) {
    let world = world(target);
    mirror_gateway_api(&world.project);
    let mut components = json!({});
    for name in ["lws", "grove", "agentgateway", "volcano", "topograph", "dranet", "external-secrets", "gatekeeper"] {
        json_patch::merge(&mut components, &with_what_it_needs(name));
    }
    let since = deploy(&world, &json!({"kind": "Cluster", "kubernetes": "1.34", "components": components}));
    assert_installed(&world);
    let api = &world.api;
    let gateway = api.created(&deployment("agentgateway-system/agentgateway"), since);
    for crd in ["gateways.gateway.networking.k8s.io", "agentgatewaypolicies.agentgateway.dev"] {
        assert!(
            api.created(&format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{crd}"), since) < gateway
        );
    }
    let jobs = api.list("/apis/batch/v1/namespaces/volcano-system/jobs");
    let certificate = format!("/apis/batch/v1/namespaces/volcano-system/jobs/{}", text(&jobs[0]["metadata"]["name"]));
    let done = api.first(&certificate, since, |event| !items(&event.object["status"]["conditions"]).is_empty());
    assert!(done < api.created(&deployment("volcano-system/volcano-admission"), since));
    remove_everything(&world);
}

crate::on_both_targets!(
    real_slurm_cluster_installs_and_leaves,
    real_kserve_cluster_installs_and_leaves,
    real_add_ons_install_and_leave
);
