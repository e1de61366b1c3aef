//! Large projects on the real charts.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use serde_json::{Value, json};

use super::{Project, items, parse, repository_root, sha256, test_data, text, to_yaml};

/// NVIDIA AICR's H100 training recipe as the cluster `c`, with the decisions that the errors ask for.
pub fn imported_training_recipe() -> Project {
    let project = Project::with("").using_real_charts();
    let data = test_data("upstream-aicr");
    project
        .aicr(&format!(
            "import {0}/resolved/h100-eks-ubuntu-training-kubeflow.yaml --data {0}/data --name c --kubernetes 1.34",
            data.display()
        ))
        .ok();
    let decisions = "components:\n  nvsentinel: {enabled: false}\n  kube-prometheus-stack:\n    allowSecrets: [alertmanager-*, grafana]\n";
    project.append("recipes/c/cluster.yaml", decisions);
    project
}

/// Whether tests take their larger inputs, as `scripts/test --exhaustive` asks.
pub fn is_exhaustive() -> bool {
    std::env::var_os("AICR_TEST_EXHAUSTIVE").is_some()
}

/// Clusters from a seeded sample of the combinations of recipes and criteria, of which there are nearly a million.
///
/// Each recipe and each value of a criterion occurs. In an exhaustive run, so does each pair that works in the sample.
pub fn combinations() -> Project {
    let sample = if is_exhaustive() { 50_000 } else { 2000 };
    let project = Project::with("").using_real_charts();
    project.append("aicr.yaml", "layout: shared\n");
    let axes = axes(&project.aicr("list --format json").ok().json());
    let choices: BTreeSet<_> = axes
        .iter()
        .flat_map(|(name, values)| values.iter().flatten().map(move |value| format!("{name}={value}")))
        .collect();
    let total: u64 = axes.iter().map(|(_, values)| values.len() as u64).product();
    let seeded = |seed: u64| u64::from_str_radix(&sha256(seed.to_string())[..12], 16).unwrap() % total;
    let clusters = Vec::from_iter((0..sample).map(|index| combination(&axes, index, seeded(index))));
    let resolved = with_fingerprints(&project, &clusters);
    let covered: BTreeSet<_> = resolved.iter().flat_map(|(_, cluster)| choices_of(cluster)).collect();
    assert_eq!(covered, choices, "some choice occurs in no cluster that works");

    let (mut stacks, mut seen_choices) = (BTreeMap::new(), BTreeSet::new());
    for (fingerprint, cluster) in resolved {
        let mut choices = BTreeSet::from_iter(choices_of(&cluster));
        if is_exhaustive() {
            choices =
                choices.iter().flat_map(|one| choices.iter().map(move |other| format!("{one} {other}"))).collect();
        }
        if !choices.is_subset(&seen_choices) {
            seen_choices.extend(choices);
            stacks.insert(fingerprint, cluster);
        }
    }
    let _ = writeln!(
        std::io::stderr(),
        "{} combinations were resolved, and {} stacks are compiled",
        clusters.len(),
        stacks.len()
    );
    write_clusters(&project, stacks.values());
    project
}

/// `recipe` and each criterion, with what a cluster can say for it.
type Axes = Vec<(String, Vec<Option<String>>)>;

fn axes(catalog: &Value) -> Axes {
    let recipes = items(&catalog["recipes"]).iter().map(|recipe| Some(text(&recipe["name"]).to_owned()));
    let mut axes = vec![("recipe".to_owned(), recipes.collect())];
    for criterion in items(&catalog["criteria"]) {
        let values = text(&criterion["values"]).split(", ").map(|value| Some(value.to_owned()));
        axes.push((text(&criterion["name"]).to_owned(), values.chain([None]).collect()));
    }
    axes
}

/// Each axis takes one digit of `number`.
fn combination(axes: &Axes, index: u64, mut number: u64) -> Value {
    let mut criteria = serde_json::Map::new();
    for (name, values) in axes {
        criteria.extend(values[number as usize % values.len()].clone().map(|value| (name.clone(), value.into())));
        number /= values.len() as u64;
    }
    let kubernetes = if criteria.get("gpuMode").is_some_and(|mode| mode == "dra") { "1.36" } else { "1.35" };
    let recipe = criteria.shift_remove("recipe");
    json!({"kind": "Cluster", "name": format!("c{index}"), "kubernetes": kubernetes, "recipe": recipe, "criteria": criteria})
}

/// A cluster's recipe and criteria, as `name=value`.
fn choices_of(cluster: &Value) -> Vec<String> {
    let criteria =
        cluster["criteria"].as_object().unwrap().iter().map(|(name, value)| format!("{name}={}", text(value)));
    criteria.chain([format!("recipe={}", text(&cluster["recipe"]))]).collect()
}

/// The clusters that resolve, each with a hash of its stack. The others must say why they cannot work.
fn with_fingerprints(project: &Project, clusters: &[Value]) -> Vec<(String, Value)> {
    write_clusters(project, clusters);
    let cache = aicr::Cache::new(project.home.path().join("cache"));
    let workspace = aicr::Workspace { root: project.root.clone(), cache, progress: &|_| {} };
    let fingerprints = aicr::fingerprints(&workspace, &mut aicr::Report::default()).unwrap();
    let mut resolved = Vec::new();
    for cluster in clusters {
        match &fingerprints[text(&cluster["name"])] {
            Ok(fingerprint) => resolved.push((fingerprint.clone(), cluster.clone())),
            Err(errors) => {
                let says_why = errors.diagnostics().iter().all(|each| each.message.contains("cannot"));
                assert!(says_why, "{cluster} fails without saying why:\n{errors}");
            }
        }
    }
    resolved
}

fn write_clusters<'a>(project: &Project, clusters: impl IntoIterator<Item = &'a Value>) {
    let documents: String = clusters.into_iter().map(|cluster| format!("---\n{}", to_yaml(cluster))).collect();
    project.write("recipes/main.yaml", &documents);
}

/// A component of the catalog and its prerequisites, with the values that a user must set.
pub fn with_what_it_needs(name: &str) -> Value {
    let file = repository_root().join(format!("recipes/{name}/{name}.yaml"));
    let component = parse(&std::fs::read_to_string(file).unwrap());
    let mut needed = Vec::from_iter(items(&component["dependsOn"]).iter().map(text));
    let mut components = json!({name: {}});
    // The order after these prerequisites is inferred, so `dependsOn` does not name them.
    match name {
        "slurm-operator" => needed.push("cert-manager"),
        "slurm" => needed.push("slurm-operator"),
        "kserve" => needed.extend(["cert-manager", "kserve-crd"]),
        "kserve-runtimes" => needed.push("kserve"),
        "topograph" => components[name] = json!({"values": {"provider": {"name": "aws"}}}),
        _ => {}
    }
    for prerequisite in needed {
        json_patch::merge(&mut components, &with_what_it_needs(prerequisite));
    }
    components
}

/// Points the catalog's `gateway-api` at the clone in `AICR_TEST_GATEWAY_API`, or else at a repository with one CRD.
pub fn mirror_gateway_api(project: &Project) {
    let stand_in = project.home.path().join("gateway-api");
    let crd = "apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gateways.gateway.networking.k8s.io
  annotations: {api-approved.kubernetes.io: unapproved}
spec:
  group: gateway.networking.k8s.io
  names: {kind: Gateway, plural: gateways}
  scope: Namespaced
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
";
    project.write("../gateway-api/config/crd/standard/gateways.yaml", crd);
    let component = parse(include_str!("../../recipes/gateway-api/gateway-api.yaml"));
    let (url, rest) = text(&component["files"][0]).split_once("//config").unwrap();
    let tag = format!("tag {}", rest.split_once("?ref=").unwrap().1);
    for step in ["init --quiet", "add --all", "commit --quiet --message release", &tag] {
        project.git(&format!("-C ../gateway-api {step}"));
    }
    let repository = std::env::var_os("AICR_TEST_GATEWAY_API").map_or(stand_in, Into::into);
    let mut settings = project.yaml("aicr.yaml");
    settings["mirrors"][url] = json!(format!("file://{}", repository.display()));
    project.write("aicr.yaml", &to_yaml(&settings));
}
