//! Makes the pods of a TrainJob: Kubeflow Trainer's and JobSet's own controllers if they are on `PATH`,
//! and else a stand-in that takes the runtime's template.

use std::net::TcpStream;

use base64::Engine;
use serde_json::{Value, json};

use super::gpu_nodes::GPUS_PER_NODE;
use super::kubernetes::Kubernetes;
use super::{Process, eventually, free_port, until};
use crate::support::{Run, items, text};

pub const NAMESPACE: &str = "team";
pub const POD_COUNT: usize = 2;
const PROGRAMS: [&str; 2] = ["trainer-controller-manager", "jobset-controller"];
/// Where both look for their certificate, under `TMPDIR`.
const CERTIFICATES: &str = "k8s-webhook-server/serving-certs";

pub struct Trainer<'a> {
    cluster: &'a Kubernetes,
    is_real: bool,
    ports: [u16; 2],
    processes: Vec<Process>,
}

impl<'a> Trainer<'a> {
    pub fn new(cluster: &'a Kubernetes) -> Self {
        let is_real = PROGRAMS.iter().all(|program| which::which(program).is_ok());
        std::fs::create_dir_all(cluster.folder().join(CERTIFICATES)).unwrap();
        let request = format!(
            "req -x509 -newkey rsa:2048 -nodes -subj /CN=webhook -addext subjectAltName=IP:127.0.0.1 \
             -keyout {CERTIFICATES}/tls.key -out {CERTIFICATES}/tls.crt"
        );
        Run::of(cluster.command("openssl").args(request.split_whitespace())).ok();
        Self { cluster, is_real, ports: [free_port(), free_port()], processes: Vec::new() }
    }

    pub fn is_real(&self) -> bool {
        self.is_real
    }

    /// A webhook configuration that calls the real controllers on loopback. `None` for one that nothing would answer.
    pub fn reachable(&self, mut configuration: Value) -> Option<Value> {
        let certificate = std::fs::read(self.cluster.folder().join(CERTIFICATES).join("tls.crt")).unwrap();
        for webhook in configuration["webhooks"].as_array_mut()? {
            let service = &webhook["clientConfig"]["service"];
            let owner = ["trainer", "jobset"].iter().rposition(|name| text(&service["name"]).contains(name))?;
            let url = format!("https://127.0.0.1:{}{}", self.ports[owner], text(&service["path"]));
            webhook["clientConfig"] =
                json!({"url": url, "caBundle": base64::engine::general_purpose::STANDARD.encode(&certificate)});
        }
        self.is_real.then_some(configuration)
    }

    /// Once their CRDs are there.
    pub fn start(&mut self) {
        if !self.is_real || !self.processes.is_empty() {
            return;
        }
        let groups = [("trainer.kubeflow.org", "certManagement"), ("jobset.x-k8s.io", "internalCertManagement")];
        for ((program, port), (group, certificates)) in PROGRAMS.into_iter().zip(self.ports).zip(groups) {
            let settings = json!({
                "apiVersion": format!("config.{group}/v1alpha1"), "kind": "Configuration",
                "webhook": {"host": "127.0.0.1", "port": port}, certificates: {"enable": false},
                "metrics": {"bindAddress": "0"}, "health": {"healthProbeBindAddress": "0"}, "leaderElection": {"leaderElect": false},
            });
            let file = self.cluster.folder().join(format!("{program}.json"));
            std::fs::write(&file, settings.to_string()).unwrap();
            let mut process = self.cluster.spawn(self.cluster.command(program).arg("--config").arg(file), program);
            until(program, || {
                assert!(process.0.try_wait().unwrap().is_none(), "{program} has ended");
                TcpStream::connect(("127.0.0.1", port)).is_ok()
            });
            self.processes.push(process);
        }
    }

    /// A job that takes whole nodes.
    pub fn submit(&self) {
        let api = &self.cluster.api;
        let resources = json!({"limits": {"nvidia.com/gpu": GPUS_PER_NODE}});
        let spec = json!({"runtimeRef": {"name": "torch-distributed"}, "trainer": {"numNodes": POD_COUNT, "resourcesPerNode": resources}});
        let metadata = json!({"name": "train", "namespace": NAMESPACE});
        let job = json!({"apiVersion": "trainer.kubeflow.org/v1alpha1", "kind": "TrainJob", "metadata": metadata, "spec": spec});
        eventually("the TrainJob to be admitted", || api.try_apply(&job, "").map(drop).map_err(|(_, reason)| reason));
        if self.is_real {
            return;
        }
        let runtime = api.get("/apis/trainer.kubeflow.org/v1alpha1/clustertrainingruntimes/torch-distributed").unwrap();
        let jobs = items(&runtime["spec"]["template"]["spec"]["replicatedJobs"]);
        let mut pod =
            jobs.iter().find(|job| job["name"] == "node").unwrap()["template"]["spec"]["template"]["spec"].clone();
        // As in Trainer, this drops any claim that the runtime has.
        pod["containers"][0]["resources"] = resources;
        for _ in 0..POD_COUNT {
            api.post(
                &format!("/api/v1/namespaces/{NAMESPACE}/pods"),
                &json!({"metadata": {"generateName": "train-"}, "spec": pod}),
            )
            .unwrap();
        }
    }
}
