//! What a kubelet and the operators would do. An operator acts only while its Deployment is
//! up, and with that Deployment's own ServiceAccount, so it needs its RBAC too.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::api::{Api, is_rolled_out, kubeconfig};
use super::world::Setup;
use super::{Loop, Process, sealed};
use crate::support::{items, text};

/// An image or a version with this in it never becomes ready.
pub const BROKEN: &str = "broken";
/// A Job of this name fails the first time that it is created.
pub const FLAKY: &str = "flaky";

pub const GPU_OPERATOR: &str = "/apis/apps/v1/namespaces/gpu-operator/deployments/gpu-operator";
pub const TRAINER: &str = "/apis/apps/v1/namespaces/kubeflow/deployments/kubeflow-trainer-controller-manager";
pub const NIM_OPERATOR: &str = "/apis/apps/v1/namespaces/nim-operator/deployments/k8s-nim-operator";
/// What the stand-in makes for a GPUCluster, owned by it, in place of its DaemonSets.
pub const OPERAND: &str = "/api/v1/namespaces/gpu-operator/configmaps/operand";

/// A kind's group and version, plural, operator, finalizer and ready state.
type Served<'a> = (&'a str, &'a str, &'a str, Option<&'a str>, Option<&'a str>);

const KINDS: [Served; 5] = [
    (
        "nvidia.com/v1alpha1",
        "gpuclusters",
        GPU_OPERATOR,
        Some("gpucluster.nvidia.com/dra-resourceclaim"),
        Some("ready"),
    ),
    ("nvidia.com/v1alpha1", "nvidiadrivers", GPU_OPERATOR, None, Some("ready")),
    ("nvidia.com/v1", "clusterpolicies", GPU_OPERATOR, None, Some("ready")),
    (
        "trainer.kubeflow.org/v1alpha1",
        "clustertrainingruntimes",
        TRAINER,
        Some("trainer.kubeflow.org/resource-in-use"),
        None,
    ),
    ("apps.nvidia.com/v1alpha1", "nimservices", NIM_OPERATOR, Some("finalizer.nimservice.apps.nvidia.com"), None),
];

pub struct StandIn {
    /// How long finalizing takes.
    pub finalizing: Arc<Mutex<Duration>>,
    _loop: Loop,
}

struct State {
    api: Api,
    folder: PathBuf,
    start_up: Duration,
    finalizing: Arc<Mutex<Duration>>,
    first_seen: BTreeMap<String, Instant>,
    running: BTreeMap<String, Process>,
    failed_once: BTreeSet<String>,
    /// The real GPU Operator, to run in place of the stand-in for its kinds.
    gpu_operator: Option<PathBuf>,
}

impl StandIn {
    pub fn start(api: Api, folder: PathBuf, setup: &Setup) -> Self {
        let finalizing = Arc::new(Mutex::new(Duration::from_secs(4)));
        let mut state = State {
            api,
            folder,
            finalizing: finalizing.clone(),
            first_seen: BTreeMap::new(),
            running: BTreeMap::new(),
            failed_once: BTreeSet::new(),
            start_up: setup.start_up,
            gpu_operator: setup.gpu_operator.clone(),
        };
        let step = move || {
            state.workloads();
            state.jobs();
            state.operators();
        };
        Self { finalizing, _loop: Loop::start(step) }
    }
}

fn path(base: &str, plural: &str, object: &Value) -> String {
    let scope = object["metadata"]["namespace"]
        .as_str()
        .map(|namespace| format!("/namespaces/{namespace}"))
        .unwrap_or_default();
    format!("/apis/{base}{scope}/{plural}/{}", text(&object["metadata"]["name"]))
}

impl State {
    fn has_waited(&mut self, key: String, duration: Duration) -> bool {
        self.first_seen.entry(key).or_insert_with(Instant::now).elapsed() >= duration
    }

    fn workloads(&mut self) {
        for plural in ["deployments", "daemonsets"] {
            for workload in self.api.list(&format!("/apis/apps/v1/{plural}")).iter().filter(|each| !is_rolled_out(each))
            {
                let generation = &workload["metadata"]["generation"];
                if workload["spec"].to_string().contains(BROKEN)
                    || !self.has_waited(format!("{}{generation}", workload["metadata"]["uid"]), self.start_up)
                {
                    continue;
                }
                let count = workload["spec"]["replicas"].as_u64().unwrap_or(1);
                let fields = match plural {
                    "deployments" => ["replicas", "updatedReplicas", "readyReplicas", "availableReplicas"].as_slice(),
                    _ => &[
                        "desiredNumberScheduled",
                        "currentNumberScheduled",
                        "updatedNumberScheduled",
                        "numberReady",
                        "numberAvailable",
                    ],
                };
                let mut status: Value = fields.iter().map(|field| (*field, count)).collect();
                status["observedGeneration"] = generation.clone();
                status["conditions"] = json!([{"type": "Available", "status": "True"}, {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"}]);
                let _ = self
                    .api
                    .patch(&format!("{}/status", path("apps/v1", plural, workload)), &json!({"status": status}));
            }
        }
    }

    /// A command that has the credentials of a workload's ServiceAccount.
    fn command_of(&self, workload: &Value, program: impl AsRef<std::ffi::OsStr>) -> Option<std::process::Command> {
        let (namespace, account) = (
            text(&workload["metadata"]["namespace"]),
            text(&workload["spec"]["template"]["spec"]["serviceAccountName"]),
        );
        let token = self
            .api
            .post(&format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"), &json!({"spec": {}}))
            .ok()?;
        let file = self.folder.join(format!("{account}.kubeconfig"));
        std::fs::write(&file, kubeconfig(&self.api.address, text(&token["status"]["token"]))).unwrap();
        let mut command = sealed(program, &self.folder);
        for variable in items(&workload["spec"]["template"]["spec"]["containers"][0]["env"]) {
            command.env(text(&variable["name"]), variable["value"].as_str().unwrap_or(namespace));
        }
        command.env("KUBECONFIG", file);
        Some(command)
    }

    /// Runs the guards' scripts for real, and lets any other Job succeed.
    fn jobs(&mut self) {
        let jobs = self.api.list("/apis/batch/v1/jobs");
        self.running.retain(|key, _| key == GPU_OPERATOR || jobs.iter().any(|job| job["metadata"]["uid"] == **key));
        for job in jobs.iter().filter(|job| job["status"]["conditions"].is_null()) {
            let (uid, name) = (text(&job["metadata"]["uid"]), text(&job["metadata"]["name"]));
            let has_succeeded = if !name.starts_with("aicr-") {
                if !self.has_waited(uid.into(), Duration::from_secs(2)) {
                    continue;
                }
                !(name.contains(FLAKY) && self.failed_once.insert(name.into()))
            } else if let Some(process) = self.running.get_mut(uid) {
                let Ok(Some(status)) = process.0.try_wait() else { continue };
                status.success()
            } else {
                let words: Vec<_> =
                    items(&job["spec"]["template"]["spec"]["containers"][0]["command"]).iter().map(text).collect();
                if let Some(mut command) = self.command_of(job, words[0]) {
                    self.running.insert(
                        uid.into(),
                        Process::start(command.args(&words[1..]), &self.folder.join(format!("{name}.job"))),
                    );
                }
                continue;
            };
            let time = &job["metadata"]["creationTimestamp"];
            let conditions = |types: [&str; 2]| types.map(|each| json!({"type": each, "status": "True"}));
            let status = match has_succeeded {
                true => {
                    json!({"startTime": time, "completionTime": time, "succeeded": 1, "conditions": conditions(["SuccessCriteriaMet", "Complete"])})
                }
                false => json!({"startTime": time, "failed": 1, "conditions": conditions(["FailureTarget", "Failed"])}),
            };
            let _ = self.api.patch(&format!("{}/status", path("batch/v1", "jobs", job)), &json!({"status": status}));
        }
    }

    fn operators(&mut self) {
        for operator in [GPU_OPERATOR, TRAINER, NIM_OPERATOR] {
            let Some(deployment) = self.api.get(operator).filter(|each| each["status"]["readyReplicas"].is_number())
            else {
                self.running.remove(operator);
                continue;
            };
            if let Some(binary) = &self.gpu_operator
                && operator == GPU_OPERATOR
            {
                if let Some(mut command) =
                    (!self.running.contains_key(operator)).then(|| self.command_of(&deployment, binary)).flatten()
                {
                    command.args(["--metrics-bind-address=0", "--health-probe-bind-address=0"]);
                    self.running
                        .insert(operator.into(), Process::start(&mut command, &self.folder.join("gpu-operator.log")));
                }
                continue;
            }
            let account = self.api.as_account(
                text(&deployment["metadata"]["namespace"]),
                text(&deployment["spec"]["template"]["spec"]["serviceAccountName"]),
            );
            for (base, plural, _, finalizer, ready) in KINDS.into_iter().filter(|kind| kind.2 == operator) {
                for resource in self.api.list(&format!("/apis/{base}/{plural}")) {
                    self.reconcile(&account, &path(base, plural, &resource), &resource, finalizer, ready);
                }
            }
        }
    }

    fn reconcile(&mut self, account: &Api, path: &str, resource: &Value, finalizer: Option<&str>, ready: Option<&str>) {
        let metadata = &resource["metadata"];
        let set_finalizers = |finalizers: Vec<&str>| {
            account.patch(
                path,
                &json!({"metadata": {"resourceVersion": metadata["resourceVersion"], "finalizers": finalizers}}),
            )
        };
        let finalizers: Vec<_> = items(&metadata["finalizers"]).iter().map(text).collect();
        if metadata["deletionTimestamp"].is_string() {
            let duration = *self.finalizing.lock().unwrap();
            if self.has_waited(format!("{} going", metadata["uid"]), duration) {
                let _ = set_finalizers(finalizers.into_iter().filter(|each| Some(*each) != finalizer).collect());
            }
        } else if let Some(finalizer) = finalizer.filter(|finalizer| !finalizers.contains(finalizer)) {
            if resource["kind"] == "GPUCluster" {
                let owner = json!({"apiVersion": resource["apiVersion"], "kind": "GPUCluster", "name": metadata["name"], "uid": metadata["uid"], "blockOwnerDeletion": true});
                let metadata = json!({"name": "operand", "namespace": "gpu-operator", "ownerReferences": [owner]});
                self.api.apply(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
            }
            let _ = set_finalizers([finalizers, vec![finalizer]].concat());
        } else if let Some(state) =
            ready.map(|ready| if resource["spec"].to_string().contains(BROKEN) { "notReady" } else { ready })
            && resource["status"]["state"] != state
        {
            let _ = account.patch(&format!("{path}/status"), &json!({"status": {"state": state}}));
        }
    }
}
