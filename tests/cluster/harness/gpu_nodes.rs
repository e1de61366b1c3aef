//! Nodes as a provider makes them, and what node discovery, the GPU Operator and its agents would do there.
//! There is no GPU. A node offers some only once the real scheduler has placed every agent that this takes.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::api::{Api, is_observed};
use crate::support::{items, text};

pub const GPUS_PER_NODE: usize = 8;
const GPU_NODES: [&str; 2] = ["gpu-1", "gpu-2"];
const SYSTEM_NODE: &str = "system";
const DISCOVERED: &str = "feature.node.kubernetes.io/pci-10de.present";

/// How a cluster's nodes were made. Labels and taints are `key=value`, and every taint is `NoSchedule`.
#[derive(Clone, Copy, Default)]
pub struct Pools {
    pub system_labels: &'static [&'static str],
    pub system_taints: &'static [&'static str],
    pub gpu_labels: &'static [&'static str],
    pub gpu_taints: &'static [&'static str],
    pub is_arm: bool,
    /// Where the GPU nodes have a driver of their own.
    pub driver_root: Option<&'static str>,
    /// The runtime handler of a toolkit that they come with.
    pub runtime: Option<&'static str>,
    pub has_device_plugin: bool,
}

pub struct GpuNodes {
    pub api: Api,
    pub pools: Pools,
}

fn pairs(texts: &[&'static str]) -> impl Iterator<Item = (&'static str, &'static str)> {
    texts.iter().map(|each| each.split_once('=').unwrap())
}

pub fn is_gpu_node(name: &str) -> bool {
    GPU_NODES.contains(&name)
}

impl GpuNodes {
    pub fn create(api: &Api, pools: Pools) -> Self {
        for name in GPU_NODES.into_iter().chain([SYSTEM_NODE]) {
            let (own_labels, taints) = if is_gpu_node(name) {
                (pools.gpu_labels, pools.gpu_taints)
            } else {
                (pools.system_labels, pools.system_taints)
            };
            let architecture = if pools.is_arm && is_gpu_node(name) { "arm64" } else { "amd64" };
            let mut labels = json!({"kubernetes.io/hostname": name, "kubernetes.io/os": "linux", "kubernetes.io/arch": architecture});
            for (key, value) in pairs(own_labels) {
                labels[key] = value.into();
            }
            let taints = pairs(taints).map(|(key, value)| json!({"key": key, "value": value, "effect": "NoSchedule"}));
            let room = json!({"cpu": "64", "memory": "512Gi", "pods": "110"});
            let node = json!({
                "metadata": {"name": name, "labels": labels},
                "spec": {"taints": Value::from_iter(taints)},
                "status": {"capacity": room, "allocatable": room},
            });
            api.post("/api/v1/nodes", &node).unwrap();
        }
        Self { api: api.clone(), pools }
    }

    /// Whether every workload has its pods, and the scheduler has decided on each.
    pub fn is_quiet(&self) -> bool {
        let pods = self.api.list("/api/v1/pods");
        let owned = |owner: &Value| pods.iter().filter(|pod| is_owned_by(pod, owner)).count();
        let has_its_pods = |set: &Value| is_observed(set) && set["status"]["desiredNumberScheduled"] == owned(set);
        self.api.list("/apis/apps/v1/daemonsets").iter().all(has_its_pods)
            && self
                .api
                .list("/apis/apps/v1/deployments")
                .iter()
                .all(|each| each["status"]["replicas"] == each["spec"]["replicas"])
            && pods.iter().all(|pod| !items(&pod["status"]["conditions"]).is_empty())
    }

    /// Does what the pods that are placed would do, or says what goes wrong on a node.
    pub fn step(&self) -> Result<(), String> {
        let pods = self.api.list("/api/v1/pods");
        let runs = |name: &str, node: Option<&str>| {
            let is_there =
                |pod: &Value| pod["spec"]["nodeName"].as_str().is_some_and(|on| node.is_none_or(|node| node == on));
            pods.iter().any(|pod| text(&pod["metadata"]["generateName"]).contains(name) && is_there(pod))
        };
        let has_operator = pods
            .iter()
            .any(|pod| pod["metadata"]["labels"]["app"] == "gpu-operator" && pod["spec"]["nodeName"].is_string());
        if has_operator {
            self.start_agents();
        }
        for node in GPU_NODES {
            if runs("discovery-worker", Some(node)) && runs("discovery-master", None) {
                self.label(node, DISCOVERED);
                if has_operator {
                    self.label(node, "nvidia.com/gpu.present");
                    self.label(node, "nvidia.com/gpu.deploy.client");
                }
            }
            self.offer(node, &|agent| runs(&format!("agent-{agent}"), Some(node)))?;
        }
        Ok(())
    }

    fn label(&self, node: &str, label: &str) {
        self.api.patch(&format!("/api/v1/nodes/{node}"), &json!({"metadata": {"labels": {label: "true"}}})).unwrap();
    }

    fn spec_of(&self, resources: &str) -> Value {
        self.api
            .list(&format!("/apis/nvidia.com/{resources}"))
            .first()
            .map(|each| each["spec"].clone())
            .unwrap_or_default()
    }

    fn start_agents(&self) {
        let [policy, driver, gpu_cluster] =
            ["v1/clusterpolicies", "v1alpha1/nvidiadrivers", "v1alpha1/gpuclusters"].map(|each| self.spec_of(each));
        let is_on = |part: &str| policy[part]["enabled"] == true;
        let of_policy = &policy["daemonsets"]["tolerations"];
        let agents = [
            ("driver", driver.is_object(), &driver["tolerations"]),
            ("driver", is_on("driver") && policy["driver"]["useNvidiaDriverCRD"] != true, of_policy),
            ("toolkit", is_on("toolkit"), of_policy),
            ("plugin", is_on("devicePlugin"), of_policy),
            ("dra", gpu_cluster.is_object(), &gpu_cluster["daemonsets"]["tolerations"]),
        ];
        for (name, _, tolerations) in agents.into_iter().filter(|(_, is_wanted, _)| *is_wanted) {
            let labels = json!({"agent": name});
            let containers = json!([{"name": "main", "image": "agent"}]);
            let pod = json!({"nodeSelector": {"nvidia.com/gpu.present": "true"}, "tolerations": tolerations, "containers": containers});
            self.api.apply(&json!({
                "apiVersion": "apps/v1", "kind": "DaemonSet",
                "metadata": {"name": format!("agent-{name}"), "namespace": "gpu-operator"},
                "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
            }));
        }
    }

    fn offer(&self, node: &str, runs: &dyn Fn(&str) -> bool) -> Result<(), String> {
        let Pools { driver_root, runtime, has_device_plugin, .. } = self.pools;
        let own = [
            ("driver", driver_root.is_some()),
            ("toolkit", runtime.is_some()),
            ("plugin", has_device_plugin),
            ("dra", has_device_plugin),
        ];
        let doubled: Vec<_> =
            own.into_iter().filter(|(agent, is_there)| *is_there && runs(agent)).map(|(agent, _)| agent).collect();
        if !doubled.is_empty() {
            return Err(format!("{node} gets a second {}", doubled.join(", ")));
        }
        let policy = self.spec_of("v1/clusterpolicies");
        // The operator's agents look for a driver at the host's root, and where they are told.
        let finds_driver = runs("driver")
            || driver_root.is_some_and(|root| root == "/" || policy["hostPaths"]["driverInstallDir"] == root);
        if runs("toolkit") && driver_root.is_some() && !finds_driver {
            return Err(format!("the toolkit does not find the driver of {node}"));
        }
        let has_runtime =
            runs("toolkit") || runtime.is_some_and(|handler| policy["operator"]["runtimeClass"] == handler);
        if has_device_plugin || (runs("plugin") && finds_driver && has_runtime) {
            let gpus = json!({"nvidia.com/gpu": GPUS_PER_NODE.to_string()});
            self.api
                .patch(
                    &format!("/api/v1/nodes/{node}/status"),
                    &json!({"status": {"capacity": gpus, "allocatable": gpus}}),
                )
                .unwrap();
        }
        if runs("dra") && finds_driver {
            self.publish_devices(node);
        }
        Ok(())
    }

    fn publish_devices(&self, node: &str) {
        let device = |index| json!({"name": format!("gpu-{index}"), "attributes": {"type": {"string": "gpu"}}});
        let pool = json!({"name": node, "generation": 1, "resourceSliceCount": 1});
        let spec = json!({"driver": "gpu.nvidia.com", "nodeName": node, "pool": pool, "devices": Value::from_iter((0..GPUS_PER_NODE).map(device))});
        self.api.apply(&json!({"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": {"name": node}, "spec": spec}));
        // Like the operator's, this class has no extended resource.
        let selectors = json!([{"cel": {"expression": "device.driver == 'gpu.nvidia.com'"}}]);
        self.api.apply(&json!({"apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass", "metadata": {"name": "gpu.nvidia.com"}, "spec": {"selectors": selectors}}));
    }

    /// Operators belong on the system node, and every agent on every GPU node.
    pub fn check_placement(&self) -> Result<(), String> {
        let pods = self.api.list("/api/v1/pods");
        for pod in pods.iter().filter(|pod| pod["metadata"]["ownerReferences"][0]["kind"] == "ReplicaSet") {
            if pod["spec"]["nodeName"] != SYSTEM_NODE {
                return Err(format!("{} is on {}", pod["metadata"]["name"], pod["spec"]["nodeName"]));
            }
        }
        for agent in self.api.list("/apis/apps/v1/daemonsets") {
            let name = text(&agent["metadata"]["name"]);
            let own = pods.iter().filter(|pod| is_owned_by(pod, &agent));
            let mut nodes: BTreeSet<_> = own.map(|pod| text(&pod["spec"]["nodeName"])).collect();
            if name.contains("discovery-worker") {
                nodes.remove(SYSTEM_NODE);
            }
            if nodes != GPU_NODES.into() {
                return Err(format!("{name} runs on {nodes:?}"));
            }
        }
        Ok(())
    }
}

fn is_owned_by(pod: &Value, owner: &Value) -> bool {
    pod["metadata"]["ownerReferences"][0]["uid"] == owner["metadata"]["uid"]
}
