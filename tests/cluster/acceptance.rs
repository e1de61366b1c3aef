//! A real API server accepts what we write, wave by wave, with strict validation.

use std::collections::BTreeSet;

use aicr::Scope;
use serde_json::{Value, json};

use crate::harness::api::{Api, namespace};
use crate::harness::kubernetes::Kubernetes;
use crate::harness::{argocd_crds, flux_installation};
use crate::support::stacks::{combinations, imported_training_recipe};
use crate::support::{Project, items, parse, sha256, text};

fn with_controllers_crds() -> Kubernetes {
    let cluster = Kubernetes::bare();

    argocd_crds()
        .iter()
        .chain(&flux_installation(&cluster))
        .chain([&namespace("argocd")])
        .for_each(|object| drop(cluster.api.apply(object)));
    cluster
}

/// Submits all of a project's output for a target, and returns how many distinct objects that was.
/// Only what later objects depend on is stored, so that stacks which exclude each other can share a server.
fn submit(api: &Api, project: &Project, target: &str, seen: &mut BTreeSet<String>) -> usize {
    let before = seen.len();
    let mut submit = |cluster: &str, file: &str| {
        // What differs only in the cluster's name is submitted once.
        let anonymous = file
            .replace(&format!("{cluster}-"), "")
            .replace(&format!("{cluster}/"), "")
            .replace(&format!(": {cluster}\n"), "");
        if !seen.insert(sha256(anonymous)) {
            return;
        }
        let object = parse(file);
        let inline = [&object["spec"]["source"], &object["spec"]["sources"][0]]
            .map(|source| source["directory"]["jsonnet"]["tlas"][0]["value"].as_str());
        let inline = inline.into_iter().flatten().flat_map(|json| serde_json::from_str::<Vec<Value>>(json).unwrap());
        for object in inline.chain([object.clone()]).filter(|object| object["metadata"].is_object()) {
            if ["Namespace", "CustomResourceDefinition"].contains(&text(&object["kind"])) {
                api.apply(&object);
                continue;
            }
            crate::harness::eventually(&format!("{} {}", object["kind"], object["metadata"]["name"]), || {
                match api.try_apply(&object, "&dryRun=All") {
                    Err((404 | 429 | 503, reason)) => Err(reason),
                    other => other.map(drop).map_err(|failure| {
                        panic!("{} {} was rejected: {failure:?}", object["kind"], object["metadata"]["name"])
                    }),
                }
            });
        }
    };
    let root = format!("out/{target}");
    let all = project.tree(&root);
    let mut folders = BTreeSet::new();
    let mut under = |folder: String| {
        let is_new = folders.insert(folder.clone());
        all.range(format!("{folder}/")..format!("{folder}0")).filter(move |_| is_new).map(|(_, file)| file)
    };
    for (cluster, inventory) in
        all.iter().filter_map(|(path, file)| Some((path.strip_suffix("/inventory.yaml")?, parse(file))))
    {
        let folder = |stage: &Value| {
            stage["folder"]
                .as_str()
                .map(|folder| format!("{cluster}/{folder}"))
                .or(stage["shared"].as_str().map(|name| format!("_shared/{name}")))
        };
        let stages = items(&inventory["stages"]).iter().filter_map(folder);
        stages
            .chain(["apps", "bootstrap"].map(|folder| format!("{cluster}/{folder}")))
            .flat_map(&mut under)
            .for_each(|file| submit(cluster, file));
    }
    seen.len() - before
}

#[test]
#[ignore = "needs a cluster and the real charts"]
fn real_example_in_both_modes_and_for_both_targets() {
    let cluster = with_controllers_crds();
    let mut seen = BTreeSet::new();
    for (mode, charts) in [("dra", "rendered"), ("device-plugin", "rendered"), ("dra", "linked")] {
        for target in ["argocd", "flux"] {
            let project = Project::starter().using_real_charts();
            project.replace("recipes/clusters/h100-eks.yaml", "gpuMode: dra", &format!("gpuMode: {mode}"));
            project.append("aicr.yaml", "flux: {receiver: {type: github, secret: hook}}\n");
            project.append("recipes/clusters/h100-eks.yaml", "destination: {name: edge, kubeconfigSecret: edge}\n");
            project.aicr(&format!("compile --target {target} --charts {charts}")).ok();
            assert!(submit(&cluster.api, &project, target, &mut seen) > 0);
        }
    }
}

#[test]
#[ignore = "needs a cluster and the real charts"]
fn real_catalog_in_every_distinct_stack() {
    let cluster = with_controllers_crds();
    let project = combinations();
    // The components that no recipe or overlay adds, on APIs that the stacks before them have brought.
    let provided = json!(["nfd.k8s-sigs.io/v1alpha1", "monitoring.coreos.com/v1/ServiceMonitor"]);
    let listed = project.aicr("list --format json").ok().json();
    for name in items(&listed["components"]).iter().map(|component| text(&component["name"])) {
        let needed = crate::support::stacks::with_what_it_needs(name);
        project.append(
            "recipes/main.yaml",
            &format!(
                "---\nkind: Cluster\nname: only-{}\nkubernetes: 1.34\nprovides: {provided}\ncomponents: {}\n",
                &sha256(name)[..4],
                json!(needed)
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
    let release = crate::support::parse_all(&built).into_iter().find(|object| object["kind"] == "HelmRelease").unwrap();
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
