//! What a scheduler and the kubelets of two nodes would do. Kubernetes' own controllers make the pods and judge
//! the workloads. No image is pulled: our own Jobs run as processes, and so may the pods of operators.
//! Other pods only report their state.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::api::{Api, has_condition, kubeconfig};
use super::operators::open_crd;
use super::real_pods::RealPods;
use super::{Process, sealed};
use crate::support::{items, text};

/// An image or a version with this in it never becomes ready.
pub const BROKEN: &str = "broken";
/// The first pod of a Job with this in its name fails.
pub const FLAKY: &str = "flaky";

pub const NODE: &str = "/api/v1/nodes/first";

pub struct Kubelet {
    api: Api,
    folder: PathBuf,
    start_up: Duration,
    is_second_node_down: bool,
    /// Whether pods start without their volumes and Secrets, which only their real operators would provide.
    pub starts_any_pod: bool,
    pub real_pods: Option<RealPods>,
    first_seen: BTreeMap<String, Instant>,
    running: BTreeMap<String, Process>,
    failed_once: BTreeSet<String>,
    /// A pod crashes for as long as its image contains one of these strings.
    pub crashing: Arc<Mutex<BTreeSet<String>>>,
}

fn path_of(pod: &Value) -> String {
    format!("/api/v1/namespaces/{}/pods/{}", text(&pod["metadata"]["namespace"]), text(&pod["metadata"]["name"]))
}

fn containers(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["spec"]["initContainers"]).iter().chain(items(&pod["spec"]["containers"]))
}

impl Kubelet {
    pub fn new(api: Api, folder: PathBuf, start_up: Duration, is_second_node_down: bool) -> Self {
        for name in ["first", "second"] {
            let metadata = json!({"name": name, "labels": {"kubernetes.io/os": "linux"}});
            api.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}));
            let status = if name == "second" && is_second_node_down { "Unknown" } else { "True" };
            let conditions = json!({"status": {"conditions": [{"type": "Ready", "status": status}]}});
            api.patch(&format!("/api/v1/nodes/{name}/status"), &conditions).unwrap();
        }
        let (first_seen, running, failed_once, crashing) = Default::default();
        Self {
            api,
            folder,
            start_up,
            is_second_node_down,
            starts_any_pod: false,
            real_pods: None,
            first_seen,
            running,
            failed_once,
            crashing,
        }
    }

    pub fn step(&mut self) {
        let pods = self.api.list("/api/v1/pods?fieldSelector=status.phase!%3DSucceeded,status.phase!%3DFailed");
        let is_alive = |pod: &&Value| pod["metadata"]["deletionTimestamp"].is_null();
        let has_pod = |uid: &str| pods.iter().filter(is_alive).any(|pod| pod["metadata"]["uid"] == uid);
        self.running.retain(|uid, _| has_pod(uid));
        if let Some(real_pods) = &mut self.real_pods {
            real_pods.stop_all_but(has_pod);
        }
        for pod in &pods {
            if pod["spec"]["nodeName"].is_null() {
                self.schedule(pod);
            } else if pod["spec"]["nodeName"] == "second" && self.is_second_node_down {
                continue;
            } else if !is_alive(&pod) {
                self.report(pod, "Failed", false);
                self.api.delete_at_once(&path_of(pod));
            } else if self.is_crashing(pod) {
                self.report(pod, "Running", false);
            } else if self.real_pods.as_ref().is_some_and(|real_pods| real_pods.has_program_for(pod)) {
                let is_ready = self.can_start(pod) && self.real_pods.as_mut().unwrap().step(pod);
                self.report(pod, "Running", is_ready);
            } else if has_condition(pod, "Ready") {
                continue;
            } else if self.can_start(pod) {
                self.run(pod);
            } else {
                self.complain(pod);
            }
        }
    }

    fn is_crashing(&self, pod: &Value) -> bool {
        let image = text(&pod["spec"]["containers"][0]["image"]);
        self.crashing.lock().unwrap().iter().any(|part| image.contains(part))
    }

    /// A pod of a DaemonSet names its node, and all others go to the first.
    fn schedule(&self, pod: &Value) {
        let namespace = text(&pod["metadata"]["namespace"]);
        for volume in items(&pod["spec"]["volumes"]) {
            let Some(claim) = volume["persistentVolumeClaim"]["claimName"].as_str() else { continue };
            let claim = self.api.get(&format!("/api/v1/namespaces/{namespace}/persistentvolumeclaims/{claim}"));
            if !self.starts_any_pod && claim.is_none_or(|claim| claim["status"]["phase"] != "Bound") {
                return;
            }
        }
        for (resource, _) in containers(pod).filter_map(|each| each["resources"]["limits"].as_object()).flatten() {
            if resource.contains('/') && self.api.get(NODE).unwrap()["status"]["capacity"][resource].is_null() {
                return;
            }
        }
        let named = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution/nodeSelectorTerms/0/matchFields/0/values/0";
        let node = pod.pointer(named).map_or("first", text);
        let binding = json!({"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": node}});
        let _ = self.api.post(&format!("{}/binding", path_of(pod)), &binding);
    }

    fn can_start(&self, pod: &Value) -> bool {
        let namespace = text(&pod["metadata"]["namespace"]);
        let mut needed = Vec::new();
        inputs_of(&pod["spec"], &mut needed);
        needed.extend(pod["spec"]["serviceAccountName"].as_str().map(|account| format!("serviceaccounts/{account}")));
        let has_inputs = needed.iter().all(|each| self.api.exists(&format!("/api/v1/namespaces/{namespace}/{each}")));
        let mut arguments = containers(pod).flat_map(|each| items(&each["args"])).map(text);
        let is_whole = !containers(pod).any(|each| text(&each["image"]).contains(BROKEN));
        is_whole
            && (has_inputs || self.starts_any_pod)
            && arguments.all(|argument| self.lets_it_go_on(namespace, argument))
    }

    /// As a kubelet does: of a volume in an event, and of an image or a variable in the container's state.
    fn complain(&self, pod: &Value) {
        let (metadata, container) = (&pod["metadata"], &pod["spec"]["containers"][0]);
        let namespace = format!("/api/v1/namespaces/{}", text(&metadata["namespace"]));
        let missing_in = |part: &Value| {
            let mut needed = Vec::new();
            inputs_of(part, &mut needed);
            let missing = needed.into_iter().find(|each| !self.api.exists(&format!("{namespace}/{each}")))?;
            let (kind, name) = missing.split_once("s/")?;
            Some(format!("{kind} \"{name}\" not found"))
        };
        let waiting = if let Some(missing) = missing_in(&pod["spec"]["volumes"]) {
            let event = json!({
                "metadata": {"name": metadata["name"]},
                "involvedObject": {"kind": "Pod", "namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]},
                "type": "Warning", "reason": "FailedMount", "message": format!("MountVolume.SetUp failed: {missing}"),
            });
            let _ = self.api.post(&format!("{namespace}/events"), &event);
            json!({"reason": "ContainerCreating"})
        } else if text(&container["image"]).contains(BROKEN) {
            json!({"reason": "ImagePullBackOff", "message": format!("Back-off pulling image {}", container["image"])})
        } else if let Some(missing) = missing_in(container) {
            json!({"reason": "CreateContainerConfigError", "message": missing})
        } else {
            return;
        };
        if pod["status"]["containerStatuses"][0]["state"]["waiting"] != waiting {
            let state = json!({"name": container["name"], "image": container["image"], "state": {"waiting": waiting}});
            let _ =
                self.api.patch(&format!("{}/status", path_of(pod)), &json!({"status": {"containerStatuses": [state]}}));
        }
    }

    /// A container waits for `job/NAME` to complete, and for the object at `await=PATH` to exist.
    fn lets_it_go_on(&self, namespace: &str, argument: &str) -> bool {
        if let Some(job) = argument.strip_prefix("job/") {
            let job = self.api.get(&format!("/apis/batch/v1/namespaces/{namespace}/jobs/{job}"));
            return job.is_some_and(|job| has_condition(&job, "Complete"));
        }
        argument.strip_prefix("await=").is_none_or(|path| self.api.exists(path))
    }

    fn run(&mut self, pod: &Value) {
        let uid = text(&pod["metadata"]["uid"]);
        let job = pod["metadata"]["labels"]["job-name"].as_str();
        if text(&pod["metadata"]["name"]).starts_with("aicr-") {
            return self.run_for_real(pod);
        }
        let takes = if job.is_some() { Duration::from_secs(1) } else { self.start_up };
        if self.first_seen.entry(uid.into()).or_insert_with(Instant::now).elapsed() < takes {
            return;
        }
        let Some(job) = job else { return self.report(pod, "Running", true) };
        if job.contains(FLAKY) && self.failed_once.insert(job.into()) {
            return self.report(pod, "Failed", false);
        }
        for argument in containers(pod).flat_map(|each| items(&each["args"])) {
            if let Some(kind) = text(argument).strip_prefix("install=") {
                self.api.apply(&open_crd(kind));
            }
        }
        self.report(pod, "Succeeded", false);
    }

    fn run_for_real(&mut self, pod: &Value) {
        let uid = text(&pod["metadata"]["uid"]);
        if let Some(process) = self.running.get_mut(uid) {
            match process.0.try_wait() {
                Ok(Some(status)) if status.success() => self.report(pod, "Succeeded", false),
                Ok(Some(_)) => drop(self.running.remove(uid)),
                _ => {}
            }
            return;
        }
        let container = &pod["spec"]["containers"][0];
        let words: Vec<_> = items(&container["command"]).iter().chain(items(&container["args"])).map(text).collect();
        assert!(
            !words.concat().contains("$(") && !words.concat().contains("$$"),
            "a kubelet would rewrite this command"
        );
        if let Some(mut command) = command_as(&self.api, &self.folder, pod, &pod["spec"], words[0]) {
            let log = self.folder.join(format!("{}.job", text(&pod["metadata"]["name"])));
            self.running.insert(uid.into(), Process::start(command.args(&words[1..]), &log));
        }
    }

    fn report(&self, pod: &Value, phase: &str, is_ready: bool) {
        let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }, "lastTransitionTime": pod["metadata"]["creationTimestamp"]});
        if pod["status"]["phase"] != phase || has_condition(pod, "Ready") != is_ready {
            // An EndpointSlice needs an address that is not loopback. This one is reserved, and nothing dials it.
            let status =
                json!({"phase": phase, "conditions": [ready], "containerStatuses": null, "podIP": "192.0.2.1"});
            let _ = self.api.patch(&format!("{}/status", path_of(pod)), &json!({"status": status}));
        }
    }
}

/// The Secrets and ConfigMaps without which a pod does not start, as `plural/name`.
fn inputs_of(value: &Value, found: &mut Vec<String>) {
    for item in items(value) {
        inputs_of(item, found);
    }
    for (key, field) in value.as_object().into_iter().flatten().filter(|(_, field)| field["optional"] != true) {
        let name = field["secretName"].as_str().unwrap_or(text(&field["name"]));
        match key.as_str() {
            "secret" | "secretRef" | "secretKeyRef" => found.push(format!("secrets/{name}")),
            "configMap" | "configMapRef" | "configMapKeyRef" => found.push(format!("configmaps/{name}")),
            _ => inputs_of(field, found),
        }
    }
}

/// A command with the variables of a pod's first container, and the credentials of its ServiceAccount.
pub fn command_as(
    api: &Api,
    folder: &std::path::Path,
    owner: &Value,
    pod_spec: &Value,
    program: impl AsRef<std::ffi::OsStr>,
) -> Option<Command> {
    let (namespace, account) = (text(&owner["metadata"]["namespace"]), text(&pod_spec["serviceAccountName"]));
    let token = api
        .post(&format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"), &json!({"spec": {}}))
        .ok()?;
    let file = folder.join(format!("{}.kubeconfig", text(&owner["metadata"]["uid"])));
    std::fs::write(&file, kubeconfig(&api.address, text(&token["status"]["token"]))).unwrap();
    let mut command = sealed(program, folder);
    for variable in items(&pod_spec["containers"][0]["env"]).iter().filter(|variable| variable["name"] != "HOME") {
        let reference = &variable["valueFrom"]["secretKeyRef"];
        let value = match reference["name"].as_str() {
            Some(name) => {
                let secret = api.get(&format!("/api/v1/namespaces/{namespace}/secrets/{name}"))?;
                String::from_utf8(STANDARD.decode(secret["data"][text(&reference["key"])].as_str()?).unwrap()).unwrap()
            }
            None => variable["value"].as_str().unwrap_or(namespace).to_owned(),
        };
        command.env(text(&variable["name"]), value);
    }
    command.env("KUBECONFIG", file);
    Some(command)
}
