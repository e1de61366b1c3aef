//! A real API server accepts what we write, wave by wave, with strict validation.

use std::collections::BTreeSet;

use aicr::Scope;
use serde_json::{Value, json};

use crate::harness::api::{Api, namespace};
use crate::harness::kubernetes::Kubernetes;
use crate::harness::{argocd_crds, eventually, flux_installation};
use crate::support::stacks::{combinations, imported_training_recipe, mirror_gateway_api, with_what_it_needs};
use crate::support::{Project, identity, items, parse, parse_all, sha256, text};

fn with_controllers_crds() -> Kubernetes {
    let cluster = Kubernetes::bare();
    cluster.api.apply_all(&argocd_crds());
    cluster.api.apply_all(&flux_installation(&cluster));
    cluster.api.apply(&namespace("argocd"));
    cluster
}

/// Submits all of a project's output for a target, and returns how many distinct objects that was.
fn submit(api: &Api, project: &Project, target: &str, seen: &mut BTreeSet<String>) -> usize {
    let before = seen.len();
    let all = project.tree(&format!("out/{target}"));
    let mut seen_folders = BTreeSet::new();
    for (path, inventory) in &all {
        let Some(cluster) = path.strip_suffix("/inventory.yaml") else { continue };
        let mut pending = folders_in_order(cluster, &parse(inventory));
        pending.reverse();
        while let Some(folder) = pending.pop() {
            if !seen_folders.insert(folder.clone()) {
                continue;
            }
            for (path, file) in all.range(format!("{folder}/")..format!("{folder}0")) {
                if path.ends_with("/kustomization.yaml") {
                    let listing = parse(file);
                    let beside =
                        items(&listing["resources"]).iter().filter_map(|entry| text(entry).strip_prefix("../"));
                    pending.extend(beside.map(|name| format!("_shared/{name}")));
                    continue;
                }
                // What differs only in the cluster's name is submitted once.
                let anonymous = file
                    .replace(&format!("{cluster}-"), "")
                    .replace(&format!("{cluster}/"), "")
                    .replace(&format!(": {cluster}\n"), "");
                // Each cluster has a namespace of its own for its gates.
                if seen.insert(sha256(anonymous)) || path.contains("aicr-system/") {
                    for object in parse_all(file).into_iter().filter(|each| each["kind"].is_string()) {
                        submit_object(api, &object);
                    }
                }
            }
        }
    }
    seen.len() - before
}

/// Our namespace, a cluster's stages in wave order, the gates, and then the controller's own objects.
fn folders_in_order(cluster: &str, inventory: &Value) -> Vec<String> {
    let mut folders = vec![format!("{cluster}/applications/aicr-system"), format!("{cluster}/aicr-system")];
    for stage in items(&inventory["stages"]) {
        folders.extend(stage["folder"].as_str().map(|own| format!("{cluster}/{own}")));
        folders.extend(stage["shared"].as_str().map(|shared| format!("_shared/{shared}")));
    }
    for (path, _) in inventory["files"].as_object().unwrap() {
        folders.extend(path.strip_suffix("/aicr-order.yaml").map(|own| format!("{cluster}/{own}")));
    }
    folders.extend(["health", "apps", "bootstrap"].map(|folder| format!("{cluster}/{folder}")));
    folders
}

/// Only what later objects depend on is stored, so that stacks which exclude each other can share a server.
fn submit_object(api: &Api, object: &Value) {
    if ["Namespace", "CustomResourceDefinition"].contains(&text(&object["kind"])) {
        api.apply(object);
        return;
    }
    eventually(&identity(object), || match api.try_apply(object, "&dryRun=All") {
        Ok(_) => Ok(()),
        Err((404 | 429 | 503, reason)) => Err(reason),
        Err(failure) => panic!("{} was rejected: {failure:?}", identity(object)),
    });
}

#[test]
#[ignore = "needs a cluster and the real charts"]
fn real_example_in_both_modes_and_for_both_targets() {
    let cluster = with_controllers_crds();
    let mut seen = BTreeSet::new();
    for (mode, charts) in [("dra", "rendered"), ("device-plugin", "rendered"), ("dra", "linked")] {
        for target in ["argocd", "flux"] {
            let project = Project::starter().using_real_charts();
            project.replace("recipes/clusters/h100-eks.yaml", "gpuMode: device-plugin", &format!("gpuMode: {mode}"));
            project.replace("recipes/clusters/h100-eks.yaml", "1.34", "1.36");
            project.append("aicr.yaml", "flux: {receiver: {type: github, secret: hook}}\n");
            project.append("recipes/clusters/h100-eks.yaml", "destination: {name: edge, kubeconfigSecret: edge}\n");
            project.aicr(&format!("compile --target {target} --charts {charts}")).ok();
            assert!(submit(&cluster.api, &project, target, &mut seen) > 0);
        }
    }
}

#[test]
#[ignore = "needs a cluster and the real charts"]
fn real_catalog_in_its_distinct_stacks() {
    let cluster = with_controllers_crds();
    let project = combinations();
    mirror_gateway_api(&project);
    // The components that no recipe or overlay adds, on APIs that the stacks before them have brought.
    let provided = json!(["nfd.k8s-sigs.io/v1alpha1", "monitoring.coreos.com/v1/ServiceMonitor"]);
    let listed = project.aicr("list --format json").ok().json();
    for name in items(&listed["components"]).iter().map(|component| text(&component["name"])) {
        let needed = with_what_it_needs(name);
        project.append(
            "recipes/main.yaml",
            &format!(
                "---\nkind: Cluster\nname: only-{}\nkubernetes: 1.34\nprovides: {provided}\ncomponents: {needed}\n",
                &sha256(name)[..4],
            ),
        );
    }
    project.compile();
    assert!(submit(&cluster.api, &project, "argocd", &mut BTreeSet::new()) > 500);
}

#[test]
#[ignore = "needs a cluster, the real charts and NVIDIA AICR's recipes"]
fn real_imported_recipe() {
    let cluster = with_controllers_crds();
    let project = imported_training_recipe();
    for target in ["argocd", "flux"] {
        project.aicr(&format!("compile --target {target}")).ok();
        assert!(submit(&cluster.api, &project, target, &mut BTreeSet::new()) > 300);
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_null_in_a_helm_releases_values_is_stored() {
    let cluster = with_controllers_crds();
    let project = Project::starter();
    project.aicr("compile --target flux --set gpu-operator:operator.resources.limits=null").ok();
    let built = project.run("flux", "build kustomization h100-eks-gpu-operator --dry-run --path out/flux/h100-eks/manifests/gpu-operator/operator --kustomization-file out/flux/h100-eks/apps/gpu-operator.stage.yaml");
    let release = parse_all(&built).into_iter().find(|object| object["kind"] == "HelmRelease").unwrap();
    assert_eq!(cluster.api.apply(&release)["spec"]["values"]["operator"]["resources"], json!({"limits": null}));
}

#[test]
#[ignore = "needs a cluster"]
fn our_table_of_built_in_apis_is_the_servers() {
    let cluster = Kubernetes::bare();
    let api = &cluster.api;
    let groups = api.get("/apis").unwrap();
    let versions = items(&groups["groups"])
        .iter()
        .flat_map(|group| items(&group["versions"]))
        .map(|version| text(&version["groupVersion"]));
    let mut served = BTreeSet::new();
    for (version, path) in
        versions.map(|version| (version, format!("/apis/{version}"))).chain([("v1", "/api/v1".into())])
    {
        let list = api.get(&path).unwrap();
        let resources = items(&list["resources"]).iter().filter(|each| !text(&each["name"]).contains('/'));
        served.extend(resources.map(|each| format!("{version} {} {}", text(&each["kind"]), each["namespaced"])));
    }
    let version = serde_json::from_value(json!(format!("1.{}", text(&api.get("/version").unwrap()["minor"])))).unwrap();
    let ours = aicr::built_in_apis(&version)
        .map(|each| format!("{} {} {}", each.api_version, each.kind.kind(), each.scope == Scope::Namespaced));
    assert_eq!(ours.collect::<BTreeSet<_>>(), served);
}
