//! What is compiled, and the same work for helmfile and for Helm alone.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::measure::{Measure, measure};
use crate::support::stacks::imported_training_recipe;
use crate::support::{Project, test_data, text, to_yaml};

const KUBERNETES: &str = "1.34.0";
const PROVIDED_API: &str = "resource.k8s.io/v1";
/// The component in whose values each cluster's name is.
const MONITORING: &str = "kube-prometheus-stack";

fn with_own_cache(mut project: Project) -> Project {
    project.environment.insert("AICR_CACHE_DIR", project.root.join("cache").to_string_lossy().into());
    project.write(".gitignore", "/cache\n/peer\n");
    project
}

/// The imported training recipe, with its decisions in an overlay.
pub fn stack() -> Project {
    let project = with_own_cache(imported_training_recipe());
    let decisions = project.yaml("recipes/c/cluster.yaml")["components"].take();
    project.write("overlays/decisions.yaml", &to_yaml(&json!({"kind": "Overlay", "components": decisions})));
    project
}

pub fn small_stack() -> Project {
    let mut components = json!({});
    for (name, version) in [
        ("cert-manager", "v1.17.2"),
        ("gpu-operator", "v25.10.1"),
        ("kubeflow-trainer", "2.1.0"),
        ("prometheus-operator-crds", "27.0.0"),
        ("aws-ebs-csi-driver", "2.55.0"),
    ] {
        let chart = json!({"repository": "https://charts.example.com", "name": name, "version": version});
        components[format!("own-{name}")] = json!({"namespace": name, "chart": chart});
    }
    let cluster =
        json!({"kind": "Cluster", "name": "c", "kubernetes": "1.34", "charts": "rendered", "components": components});
    with_own_cache(Project::with(&to_yaml(&cluster)).using_real_charts())
}

/// The stack on many clusters, each with the settings that `components_of` gives for its number.
fn fleet(size: usize, components_of: impl Fn(usize) -> Value) -> Project {
    let project = stack();
    project.remove("recipes/c/cluster.yaml");
    project.append("aicr.yaml", "layout: shared\n");
    for index in 0..size {
        let cluster = json!({
            "kind": "Cluster", "name": format!("gpu-{index}"), "recipe": "imported-c", "kubernetes": "1.34",
            "destination": {"server": format!("https://gpu-{index}.example.com")},
            "components": components_of(index),
        });
        project.write(&format!("recipes/fleet/gpu-{index}.yaml"), &to_yaml(&cluster));
    }
    project
}

pub fn alike_fleet(size: usize) -> Project {
    const VALUE_SETS: usize = 20;
    let driver = |index: usize| json!({"version": format!("580.{}.1", index % VALUE_SETS)});
    fleet(size, |index| json!({"gpu-operator": {"values": {"driver": driver(index)}}}))
}

pub fn differing_fleet(size: usize) -> Project {
    let spec = |index: usize| json!({"externalLabels": {"cluster": format!("site-{index}")}});
    fleet(size, |index| json!({MONITORING: {"values": {"prometheus": {"prometheusSpec": spec(index)}}}}))
}

/// Writes the values of each component whose chart is in the test data to `peer/`, and gives helmfile's releases.
fn releases(project: &Project, document: &str, cluster: &str) -> Vec<Value> {
    let mut releases = Vec::new();
    for (name, spec) in project.yaml(document)["components"].as_object().into_iter().flatten() {
        let file = format!("{}-{}.tgz", text(&spec["chart"]["name"]), text(&spec["chart"]["version"]));
        let archive = test_data("charts").join(file);
        if archive.exists() {
            let values = project.aicr(&format!("values {cluster} {name} --show-secrets")).ok().stdout;
            project.write(&format!("peer/{name}.yaml"), &values);
            let values = [format!("{name}.yaml")];
            releases.push(json!({"name": name, "namespace": spec["namespace"], "chart": archive, "values": values}));
        }
    }
    releases
}

/// `document` is the file that lists the components of the cluster `c`.
pub fn helmfile(project: &Project, document: &str, charts: usize, runs: usize) -> Measure {
    let releases = releases(project, document, "c");
    assert_eq!(releases.len(), charts);
    let file = json!({"kubeVersion": KUBERNETES, "apiVersions": [PROVIDED_API], "releases": releases});
    project.write("peer/helmfile.yaml", &to_yaml(&file));
    measure(project, runs, "helmfile", "--quiet --file peer/helmfile.yaml template --include-crds --skip-deps", |_| ())
}

/// One `helm template` for each distinct chart and values of a [`differing_fleet`], on all cores.
pub fn helm_alone(project: &Project, size: usize) -> Measure {
    let mut calls = BTreeSet::new();
    for release in releases(project, "recipes/c/recipe.yaml", "gpu-0") {
        let [name, namespace, chart] = ["name", "namespace", "chart"].map(|field| text(&release[field]));
        let values = project.read(&format!("peer/{name}.yaml"));
        for index in 0..if name == MONITORING { size } else { 1 } {
            project.write(&format!("peer/{name}-{index}.yaml"), &values.replace("site-0", &format!("site-{index}")));
            calls.insert(format!("{name} {chart} --namespace {namespace} --values peer/{name}-{index}.yaml\n"));
        }
    }
    assert_eq!(calls.len(), size + 10);
    run_helm(project, calls)
}

fn run_helm(project: &Project, calls: BTreeSet<String>) -> Measure {
    project.write("peer/calls", &String::from_iter(calls));
    let cores = std::thread::available_parallelism().expect("a number of cores");
    let helm = format!("helm template --include-crds --kube-version {KUBERNETES} --api-versions {PROVIDED_API}");
    measure(project, 1, "xargs", &format!("--arg-file peer/calls -L 1 -P {cores} {helm}"), |_| ())
}

/// Eight public charts. Those with a path have the cluster's name in the value at that path.
const WIDE_CHARTS: [(&str, &str, Option<&str>); 8] = [
    ("fluent-bit", "0.58.1", Some("config.service")),
    ("karpenter", "1.14.1", Some("settings.clusterName")),
    ("aws-cloudwatch-metrics", "0.0.11", Some("clusterName")),
    ("traefik", "41.3.0", Some("deployment.podLabels.cluster")),
    ("argo-rollouts", "2.41.0", None),
    ("kube-state-metrics", "8.4.0", None),
    ("nvidia-device-plugin", "0.20.0", None),
    ("prometheus-blackbox-exporter", "11.17.2", None),
];

fn wide_values(path: Option<&str>, cluster: &str) -> Value {
    path.map_or(json!({}), |path| path.rsplit('.').fold(json!(cluster), |inner, key| json!({key: inner})))
}

pub fn wide_fleet(size: usize) -> Project {
    let mut components = json!({});
    for (name, version, path) in WIDE_CHARTS {
        let chart = json!({"repository": "https://charts.example.com", "name": name, "version": version});
        components[format!("own-{name}")] =
            json!({"chart": chart, "release": name, "values": wide_values(path, "{{cluster.name}}")});
    }
    let mut project =
        with_own_cache(Project::with(&to_yaml(&json!({"kind": "Recipe", "name": "wide", "components": components}))));
    project.environment.insert("AICR_CHART_DIR", test_data("wide-charts").to_string_lossy().into());
    project.append("aicr.yaml", "layout: shared\n");
    for index in 0..size {
        let cluster =
            json!({"kind": "Cluster", "name": format!("site-{index}"), "recipe": "wide", "kubernetes": "1.34"});
        project.write(&format!("recipes/fleet/site-{index}.yaml"), &to_yaml(&cluster));
    }
    project
}

/// One `helm template` for each distinct chart and values of a [`wide_fleet`], on all cores.
pub fn helm_alone_on_wide(project: &Project, size: usize) -> Measure {
    let mut calls = BTreeSet::new();
    for (name, version, path) in WIDE_CHARTS {
        let chart = test_data("wide-charts").join(format!("{name}-{version}.tgz"));
        for index in 0..if path.is_some() { size } else { 1 } {
            project.write(&format!("peer/{name}-{index}.yaml"), &to_yaml(&wide_values(path, &format!("site-{index}"))));
            calls.insert(format!(
                "{name} {} --namespace own-{name} --values peer/{name}-{index}.yaml\n",
                chart.display()
            ));
        }
    }
    run_helm(project, calls)
}
