//! etcd, kube-apiserver, kube-controller-manager and kube-scheduler on loopback.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::api::{Api, TOKEN, kubeconfig};
use super::webhooks::Webhooks;
use super::{Process, free_port, sealed, until};

/// For a cluster without controllers, where nothing answers a webhook or creates a ServiceAccount.
/// Routing by endpoints keeps the API server from dialling any Service.
const WITHOUT_PODS: [&str; 2] = ["--disable-admission-plugins=ServiceAccount", "--enable-aggregator-routing"];
const NO_WEBHOOKS: &str = "--disable-admission-plugins=MutatingAdmissionWebhook,ValidatingAdmissionWebhook";
/// Sends every call to a Service through the tunnel of [`Webhooks`].
const THROUGH_TUNNEL: &str = "--egress-selector-config-file=egress.json";

pub struct Kubernetes {
    processes: Vec<Process>,
    webhooks: Option<Webhooks>,
    pub api: Api,
    pub kubeconfig: PathBuf,
    folder: TempDir,
}

impl Kubernetes {
    /// Only the API server and its storage.
    pub fn bare() -> Self {
        Self::api_server(&[&WITHOUT_PODS[..], &[NO_WEBHOOKS]].concat())
    }

    fn api_server(flags: &[&str]) -> Self {
        let folder = tempfile::Builder::new().prefix("aicr-cluster-").tempdir().unwrap();
        let home = folder.path();
        let [client, peer] = [free_port(), free_port()].map(|port| format!("http://127.0.0.1:{port}"));
        let port = free_port();
        let mut etcd = sealed("etcd", home);
        etcd.args([
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            "--listen-client-urls",
            &client,
            "--advertise-client-urls",
            &client,
        ]);
        etcd.args([
            "--listen-peer-urls",
            &peer,
            "--initial-advertise-peer-urls",
            &peer,
            &format!("--initial-cluster=default={peer}"),
        ]);
        let etcd = Process::start(&mut etcd, &home.join("etcd.log"));

        assert!(
            sealed("openssl", home).args(["genrsa", "-out", "accounts.key", "2048"]).output().unwrap().status.success()
        );
        fs::write(home.join("tokens.csv"), format!("{TOKEN},admin,admin,system:masters\n")).unwrap();
        let mut server = sealed("kube-apiserver", home);
        server.args([
            &format!("--etcd-servers={client}"),
            &format!("--secure-port={port}"),
            "--bind-address=127.0.0.1",
            "--cert-dir=certificates",
        ]);
        server.args([
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=127.96.0.0/16",
        ]);
        server.args([
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            "--enable-priority-and-fairness=false",
        ]);
        server.args([
            "--service-account-key-file=accounts.key",
            "--service-account-signing-key-file=accounts.key",
            "--service-account-issuer=test",
        ]);
        server.arg("--disable-admission-plugins=TaintNodesByCondition");
        server.args(flags);
        // A watch then replays any part of the past from etcd.
        server.args(["--watch-cache=false", "--etcd-compaction-interval=0"]);
        let api = Api::new(port);
        let webhooks = flags.contains(&THROUGH_TUNNEL).then(|| Webhooks::start(api.clone(), home));
        server.env("SSL_CERT_FILE", home.join("ca.crt"));
        let server = Process::start(&mut server, &home.join("apiserver.log"));

        let path = home.join("kubeconfig");
        fs::write(&path, kubeconfig(&api.address, TOKEN)).unwrap();
        let cluster = Self { processes: vec![server, etcd], webhooks, api, kubeconfig: path, folder };
        until("the API server", || {
            cluster.api.raw("GET", "/readyz", [("Accept", "*/*"), ("Content-Type", "text/plain")], b"").0 == 200
        });
        cluster
    }

    /// With the controllers that make pods, bind claims, scale, collect garbage and delete namespaces.
    /// Webhooks are called, and a pod needs its ServiceAccount.
    pub fn start() -> Self {
        Self::with_controllers(Self::api_server(&[THROUGH_TUNNEL]), &[])
    }

    /// The same, but an APIService whose pod runs its real program is served too.
    pub fn with_aggregation() -> Self {
        let flags = [
            THROUGH_TUNNEL,
            "--requestheader-client-ca-file=ca.crt",
            "--requestheader-username-headers=X-Remote-User",
            "--requestheader-group-headers=X-Remote-Group",
            "--proxy-client-cert-file=ca.crt",
            "--proxy-client-key-file=ca.key",
        ];
        Self::with_controllers(Self::api_server(&flags), &["endpointslice"])
    }

    /// With the scheduler too, and with webhooks on. `flags` go to it and to the API server.
    pub fn with_scheduler(flags: &[&str]) -> Self {
        let mut cluster = Self::with_controllers(Self::api_server(&[&WITHOUT_PODS, flags].concat()), &[]);
        let mut scheduler = cluster.command("kube-scheduler");
        scheduler.arg("--kubeconfig").arg(&cluster.kubeconfig).args(["--secure-port=0", "--leader-elect=false"]);
        let scheduler = cluster.spawn(scheduler.args(flags), "scheduler");
        cluster.processes.insert(0, scheduler);
        cluster
    }

    fn with_controllers(mut cluster: Self, more: &[&str]) -> Self {
        let mut manager = cluster.command("kube-controller-manager");
        manager.arg("--kubeconfig").arg(&cluster.kubeconfig).args(["--secure-port=0", "--leader-elect=false"]);
        const CONTROLLERS: [&str; 14] = [
            "deployment",
            "replicaset",
            "daemonset",
            "statefulset",
            "job",
            "horizontal-pod-autoscaler",
            "persistentvolume-binder",
            "persistentvolumeclaim-protection",
            "serviceaccount",
            "resourcequota",
            "garbage-collector",
            "namespace",
            "root-ca-certificate-publisher",
            "clusterrole-aggregation",
        ];
        let names = Vec::from_iter(CONTROLLERS.iter().chain(more).map(|name| format!("{name}-controller")));
        manager.arg(format!("--controllers={}", names.join(",")));
        manager.arg("--flex-volume-plugin-dir=volume-plugins");
        let manager = cluster.spawn(&mut manager, "controller-manager");
        cluster.processes.insert(0, manager);
        cluster
    }

    /// For each call to a webhook so far: its Service's namespace, and `down`, `allowed` or `rejected`.
    pub fn webhook_calls(&self) -> Vec<(String, &'static str)> {
        self.webhooks.as_ref().unwrap().calls.lock().unwrap().clone()
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// A command that knows this cluster and no other.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> std::process::Command {
        let mut command = sealed(program, self.folder());
        command.env("KUBECONFIG", &self.kubeconfig).env("GOGC", "300");
        command
    }

    pub fn spawn(&self, command: &mut std::process::Command, name: &str) -> Process {
        Process::start(command, &self.folder().join(format!("{name}.log")))
    }
}

impl Drop for Kubernetes {
    fn drop(&mut self) {
        self.processes.clear();
        if std::thread::panicking() && std::env::var_os("AICR_TEST_KEEP_LOGS").is_some() {
            self.folder.disable_cleanup(true);
            eprintln!("the cluster's logs are in {}", self.folder().display());
        }
    }
}
