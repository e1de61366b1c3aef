//! The real scheduler binds a TrainJob's pods to GPU nodes, on nodes that offer only what the output makes them offer.
//! No GPU is involved, and no container runs.

use std::collections::BTreeSet;
use std::io::Write;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::harness::api::{has_condition, namespace};
use crate::harness::gpu_nodes::{GPUS_PER_NODE, GpuNodes, Pools, is_gpu_node};
use crate::harness::kubernetes::Kubernetes;
use crate::harness::trainer::{NAMESPACE, POD_COUNT, Trainer};
use crate::harness::{eventually, until};
use crate::support::{Project, Run, items, parse_all, sha256, test_data, text};

const CLUSTER: &str = "recipes/clusters/h100-eks.yaml";
const GPU_TAINT: &str = "nvidia.com/gpu=present";
/// Published for amd64 alone.
const AMD64_IMAGE: &str = "pytorch/pytorch:";

fn eks() -> Pools {
    Pools {
        system_labels: &["eks.amazonaws.com/nodegroup=system"],
        gpu_labels: &["eks.amazonaws.com/nodegroup=gpu", "node.kubernetes.io/instance-type=p5.48xlarge"],
        gpu_taints: &[GPU_TAINT],
        ..Pools::default()
    }
}

fn gke() -> Pools {
    Pools {
        system_labels: &["cloud.google.com/gke-nodepool=system"],
        gpu_labels: &["cloud.google.com/gke-nodepool=gpu", "cloud.google.com/gke-accelerator=nvidia-h100-80gb"],
        gpu_taints: &[GPU_TAINT],
        driver_root: Some("/home/kubernetes/bin/nvidia"),
        has_device_plugin: true,
        ..Pools::default()
    }
}

fn aks() -> Pools {
    Pools {
        system_labels: &["kubernetes.azure.com/mode=system"],
        system_taints: &["CriticalAddonsOnly=true"],
        gpu_labels: &["kubernetes.azure.com/mode=user", "kubernetes.azure.com/accelerator=nvidia"],
        gpu_taints: &["sku=gpu"],
        driver_root: Some("/"),
        runtime: Some("nvidia-container-runtime"),
        ..Pools::default()
    }
}

const AKS_SCHEDULING: &str = "system: {tolerations: [{key: CriticalAddonsOnly, operator: Exists}]}, gpu: {tolerations: [{key: sku, value: gpu}]}";

fn oke() -> Pools {
    Pools {
        system_labels: &["node.kubernetes.io/instance-type=VM.Standard.E5.Flex"],
        gpu_labels: &["node.kubernetes.io/instance-type=BM.GPU.H100.8", "nvidia.com/gpu=true"],
        gpu_taints: &[GPU_TAINT],
        driver_root: Some("/"),
        runtime: Some("nvidia"),
        has_device_plugin: true,
        ..Pools::default()
    }
}

fn training(criteria: &str, scheduling: &str) -> Project {
    let fields = format!("recipe: training\nkubernetes: 1.34\ncriteria: {{{criteria}}}\nscheduling: {{{scheduling}}}");
    let project = Project::with(&format!("kind: Cluster\nname: h100-eks\n{fields}\n")).using_real_charts();
    project.compile();
    project
}

/// All that the output deploys, with linked charts rendered as a controller would.
fn deployed_objects(project: &Project) -> Vec<Value> {
    let mut objects: Vec<_> = project.objects("argocd", "h100-eks").into_iter().map(|(_, object)| object).collect();
    let inventory = project.yaml("out/argocd/h100-eks/inventory.yaml");
    for stage in items(&inventory["stages"]).iter().filter(|stage| stage["values"].is_object()) {
        let component = &inventory["components"][text(&stage["component"])];
        let [name, version, release] = ["name", "version", "release"].map(|field| text(&component["chart"][field]));
        project.write("values.json", &stage["values"].to_string());
        let archive = test_data("charts").join(format!("{name}-{version}.tgz"));
        let options = format!("-n {} -f values.json --include-crds --no-hooks", text(&component["namespace"]));
        let printed = project.run("helm", &format!("template {release} {} {options}", archive.display()));
        for mut object in parse_all(&printed) {
            object["metadata"]["namespace"] = component["namespace"].clone();
            objects.push(object);
        }
    }
    objects.retain(|object| !text(&object["metadata"]["name"]).starts_with("aicr-"));
    objects
}

/// One cluster, on which one stack after another is tried.
struct Bench<'a> {
    cluster: &'a Kubernetes,
    trainer: Trainer<'a>,
    definitions: BTreeSet<String>,
}

impl<'a> Bench<'a> {
    fn on(cluster: &'a Kubernetes) -> Self {
        let trainer = Trainer::new(cluster);
        let maker = if trainer.is_real() { "Trainer's and JobSet's own controllers" } else { "a stand-in" };
        let _ = writeln!(std::io::stderr(), "a TrainJob's pods are made by {maker}");
        cluster.api.apply(&namespace(NAMESPACE));
        Self { cluster, trainer, definitions: BTreeSet::new() }
    }

    fn train(&mut self, pools: Pools, project: &Project) -> Result<(), String> {
        self.clear();
        let nodes = GpuNodes::create(&self.cluster.api, pools);
        self.deploy(deployed_objects(project));
        // Discovery, the agents and the offer follow one another.
        for _ in 0..3 {
            until("the pods to be placed", || nodes.is_quiet());
            nodes.step()?;
            std::thread::sleep(Duration::from_millis(300));
        }
        self.trainer.submit();
        for pod in self.bound_pods(&nodes)? {
            assert!(is_gpu_node(text(&pod["spec"]["nodeName"])));
            if pools.is_arm && text(&pod["spec"]["containers"][0]["image"]).starts_with(AMD64_IMAGE) {
                return Err("the job's image does not run on arm64".into());
            }
        }
        patiently(|| nodes.step().and_then(|()| nodes.check_placement()))
    }

    fn deploy(&mut self, mut objects: Vec<Value>) {
        let api = &self.cluster.api;
        for object in
            objects.extract_if(.., |each| ["Namespace", "CustomResourceDefinition"].contains(&text(&each["kind"])))
        {
            if self.definitions.insert(sha256(object["spec"].to_string() + text(&object["metadata"]["name"]))) {
                api.apply(&object);
            }
        }
        let is_established = |crd: &Value| has_condition(crd, "Established");
        until("the CRDs", || {
            api.list("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").iter().all(is_established)
        });
        self.trainer.start();
        for object in objects {
            let object = if object["webhooks"].is_array() { self.trainer.reachable(object) } else { Some(object) };
            api.apply_all(object.as_slice());
        }
    }

    /// The job's pods, or what the scheduler has against one.
    fn bound_pods(&self, nodes: &GpuNodes) -> Result<Vec<Value>, String> {
        let pods = || self.cluster.api.list(&format!("/api/v1/namespaces/{NAMESPACE}/pods"));
        until("the job's pods", || pods().len() == POD_COUNT && nodes.is_quiet());
        patiently(|| {
            nodes.step()?;
            match pods().iter().find(|pod| pod["spec"]["nodeName"].is_null()) {
                Some(pending) => Err(text(&pending["status"]["conditions"][0]["message"]).into()),
                None => Ok(pods()),
            }
        })
    }

    fn clear(&self) {
        const KINDS: [&str; 12] = [
            "trainer.kubeflow.org/v1alpha1/trainjobs",
            "jobset.x-k8s.io/v1alpha2/jobsets",
            "nvidia.com/v1/clusterpolicies",
            "nvidia.com/v1alpha1/nvidiadrivers",
            "nvidia.com/v1alpha1/gpuclusters",
            "resource.k8s.io/v1/resourceslices",
            "resource.k8s.io/v1/deviceclasses",
            "batch/v1/jobs",
            "apps/v1/deployments",
            "apps/v1/replicasets",
            "apps/v1/daemonsets",
            "pods",
        ];
        let api = &self.cluster.api;
        eventually("the last stack to go", || {
            let mut left = Vec::new();
            for kind in KINDS.into_iter().chain(["nodes"]) {
                let (base, plural) = kind
                    .rsplit_once('/')
                    .map_or(("/api/v1".into(), kind), |(group, plural)| (format!("/apis/{group}"), plural));
                for object in api.list(&format!("{base}/{plural}")) {
                    let scope = object["metadata"]["namespace"].as_str().map(|name| format!("/namespaces/{name}"));
                    let path =
                        format!("{base}{}/{plural}/{}", scope.unwrap_or_default(), text(&object["metadata"]["name"]));
                    api.delete_at_once(&path);
                    left.push(path);
                }
            }
            if left.is_empty() { Ok(()) } else { Err(left.join(" ")) }
        });
    }
}

/// A failure counts once it has lasted longer than the scheduler waits before it tries a pod again.
fn patiently<T>(mut attempt: impl FnMut() -> Result<T, String>) -> Result<T, String> {
    let started = Instant::now();
    loop {
        let result = attempt();
        if result.is_ok() || started.elapsed() > Duration::from_secs(20) {
            return result;
        }
        std::thread::sleep(Duration::from_millis(400));
    }
}

#[test]
#[ignore = "needs a cluster and the real charts"]
fn real_trainjob_is_placed_for_the_starter_and_on_each_providers_nodes() {
    let cluster = Kubernetes::with_scheduler(&[]);
    let mut bench = Bench::on(&cluster);
    let starter = Project::starter();
    starter.compile();
    assert_eq!(bench.train(eks(), &starter), Ok(()), "the starter");

    let amazon = Pools { gpu_taints: &[], driver_root: Some("/"), runtime: Some("nvidia"), ..eks() };
    let arm = Pools { is_arm: true, gpu_taints: &[GPU_TAINT, "kubernetes.io/arch=arm64"], ..gke() };
    let racks = Pools { gpu_taints: &[GPU_TAINT, "team=research"], ..Pools::default() };
    for (pools, criteria, scheduling) in [
        (amazon, "service: eks, os: amazonlinux", "system: {nodeSelector: {eks.amazonaws.com/nodegroup: system}}"),
        (gke(), "service: gke, os: cos", ""),
        (arm, "service: gke, os: cos, accelerator: gb200", ""),
        (aks(), "service: aks", AKS_SCHEDULING),
        (oke(), "service: oke, os: oraclelinux", ""),
        (racks, "service: bare-metal, os: ubuntu", "gpu: {tolerations: [{key: team, value: research}]}"),
    ] {
        assert_eq!(bench.train(pools, &training(criteria, scheduling)), Ok(()), "{criteria}");
    }
}

#[test]
#[ignore = "needs a cluster and the real charts"]
fn real_trainjob_is_not_placed_for_the_released_starter_nor_beside_a_second_driver() {
    let cluster = Kubernetes::with_scheduler(&[]);
    let mut bench = Bench::on(&cluster);
    let starter = Project::starter();
    starter.replace(CLUSTER, "gpuMode: device-plugin", "gpuMode: dra");
    if let Some(released) = std::env::var_os("AICR_TEST_RELEASED") {
        Run::of(starter.command(released).arg("compile")).ok();
    } else {
        starter.append(CLUSTER, "accept: [obstacle/trainjob-under-dra]\n");
        starter.compile();
    }
    let reason = bench.train(Pools { gpu_taints: &[], ..eks() }, &starter).unwrap_err();
    assert!(reason.contains("Insufficient nvidia.com/gpu"), "{reason}");
    assert_eq!(cluster.api.list("/apis/resource.k8s.io/v1/resourceslices").len(), 2, "the DRA driver did not come up");

    let over_the_providers = training("service: aks, gpuStack: operator", AKS_SCHEDULING);
    assert_eq!(bench.train(aks(), &over_the_providers), Err("gpu-1 gets a second driver, toolkit".into()));
}

#[test]
#[ignore = "needs a cluster and the real charts"]
fn real_trainjob_gets_its_gpus_from_resource_slices_in_the_dra_example() {
    let project = Project::starter_with_dra();
    project.compile();
    // An earlier server stands in for 1.36 with the feature that is on by default there.
    let version = project.run("kube-scheduler", "--version");
    let is_earlier = ["v1.34.", "v1.35."].iter().any(|each| version.contains(each));
    let cluster =
        Kubernetes::with_scheduler(if is_earlier { &["--feature-gates=DRAExtendedResource=true"] } else { &[] });
    assert_eq!(Bench::on(&cluster).train(eks(), &project), Ok(()));
    let claims = cluster.api.list("/apis/resource.k8s.io/v1/resourceclaims");
    let devices = claims.iter().flat_map(|claim| items(&claim["status"]["allocation"]["devices"]["results"]));
    assert_eq!(devices.count(), POD_COUNT * GPUS_PER_NODE);
}
