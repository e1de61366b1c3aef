//! A project, its Git server, a cluster and a controller, joined as they are in production.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use aicr::{Delivery, Target};
use serde_json::{Value, json};

use super::api::{Api, TOKEN, kubeconfig};
use super::argocd::{self, APPLICATIONS};
use super::driver::Driver;
use super::flux::{self, KUSTOMIZATIONS};
use super::kubernetes::Kubernetes;
use super::stand_in::StandIn;
use super::{Process, eventually, program, until};
use crate::support::server::Server;
use crate::support::{Project, Run, parse, test_data, text, to_yaml};

/// The name of the cluster under test.
pub const LAB: &str = "lab";

#[derive(Clone)]
pub struct Setup {
    pub target: Target,
    pub charts: Delivery,
    pub layout: &'static str,
    /// How long a workload takes to become ready.
    pub start_up: Duration,
    pub gpu_operator: Option<PathBuf>,
    /// Whether the controller runs in a cluster of its own.
    pub is_remote: bool,
    pub sabotage: Option<Sabotage>,
}

/// What is taken out of the output before it is pushed, to show that a scenario can fail.
#[derive(Clone, Copy, PartialEq)]
pub enum Sabotage {
    Order,
    Guards,
}

impl Setup {
    pub fn of(target: Target) -> Self {
        Self {
            target,
            charts: Delivery::Rendered,
            layout: "own",
            start_up: Duration::from_secs(4),
            gpu_operator: None,
            is_remote: false,
            sabotage: None,
        }
    }
}

/// Fields are dropped in order, so the cluster goes last.
pub struct World {
    driver: Option<Driver>,
    _controller: Vec<Process>,
    pub stand_in: StandIn,
    _server: Server,
    pub project: Project,
    pub setup: Setup,
    /// The cluster that runs the stack.
    pub api: Api,
    /// The one that runs the controller.
    pub control: Api,
    is_bootstrapped: Cell<bool>,
    _hub: Option<Kubernetes>,
    pub cluster: Kubernetes,
}

impl World {
    pub fn start(setup: Setup) -> Self {
        let cluster = Kubernetes::start();
        let api = cluster.api.clone();
        let mut project = Project::empty().using_real_charts();
        let hub = setup.is_remote.then(Kubernetes::start);
        let home = hub.as_ref().unwrap_or(&cluster);
        let control = home.api.clone();
        project.write("../hub", &kubeconfig(&control.address, TOKEN).replace("\"test\"", "\"hub\""));
        let files = format!("{}:{}", cluster.kubeconfig.display(), project.home.path().join("hub").display());
        project.environment.insert("KUBECONFIG", files);
        let git = project.home.path().join("git");
        let server = Server::of_sources(git.clone(), test_data("charts"));
        let base = format!("http://{}", server.address);
        let mirrors = json!({
            "https://helm.ngc.nvidia.com/nvidia": format!("{base}/charts"),
            "oci://ghcr.io/kubeflow/charts": format!("{base}/charts"),
            "https://github.com/NVIDIA": format!("{base}/git"),
        });
        let settings = json!({"repository": format!("{base}/git/ops.git"), "target": setup.target, "layout": setup.layout, "timeoutSeconds": 40, "mirrors": mirrors});
        project.write("aicr.yaml", &to_yaml(&settings));
        project.git("init --quiet --bare ../git/ops.git");
        project.commit_all();
        project.git("push --quiet ../git/ops.git main");
        if setup.charts == Delivery::Linked {
            publish_gpu_operator_source(&project);
        }
        if setup.target == Target::Flux {
            control.apply_all(&flux::installation(home));
            until("Flux's API", || control.exists(KUSTOMIZATIONS));
        }
        let controller = match setup.target {
            Target::ArgoCd => program("argocd", "AICR_TEST_ARGOCD").map(|binary| argocd::start(home, &binary)),
            Target::Flux => flux::binaries().map(|binaries| flux::start(home, &binaries)),
        };
        if setup.is_remote {
            control.apply(&credentials(setup.target, &api));
        }
        let ran = if controller.is_some() { "the real controller" } else { "the test driver" };
        // Straight to the terminal: the test runner would swallow `eprintln!`.
        let _ = writeln!(std::io::stderr(), "{} runs on {ran}", std::thread::current().name().unwrap_or_default());
        Self {
            driver: controller.is_none().then(|| Driver::start(api.clone(), setup.target, git.join("ops.git"))),
            _controller: controller.unwrap_or_default(),
            stand_in: StandIn::start(api.clone(), cluster.folder().into(), &setup),
            _server: server,
            is_bootstrapped: Cell::new(false),
            project,
            setup,
            api,
            control,
            _hub: hub,
            cluster,
        }
    }

    pub fn is_real(&self) -> bool {
        self.driver.is_none()
    }

    pub fn is_flux(&self) -> bool {
        self.setup.target == Target::Flux
    }

    /// Describes the cluster anew, and compiles.
    pub fn describe(&self, mode: &str, components: &Value, accept: &[String]) -> Run {
        let cluster = json!({
            "kind": "Cluster", "name": LAB, "kubernetes": "1.34", "charts": self.setup.charts,
            "criteria": {"gpuMode": mode}, "components": components, "accept": accept,
            "destination": if self.setup.is_remote { json!({"name": LAB, "kubeconfigSecret": LAB}) } else { json!({}) },
        });
        self.project.write("recipes/lab.yaml", &to_yaml(&cluster));
        self.project.aicr("compile")
    }

    /// Describes the cluster, commits and pushes. Returns the cluster's revision from before.
    #[track_caller]
    pub fn deploy(&self, mode: &str, components: &Value) -> u64 {
        self.describe(mode, components, &[]).ok();
        self.push()
    }

    pub fn push(&self) -> u64 {
        let before = self.api.revision();
        if let Some(sabotage) = self.setup.sabotage {
            self.sabotage(sabotage);
        }
        self.project.commit_all();
        self.project.git("push --quiet ../git/ops.git main");
        if self.is_real() && !self.is_bootstrapped.replace(true) {
            self.bootstrap();
        }
        before
    }

    /// Pushes the exact inverse of the last commit, output included, without compiling.
    pub fn revert(&self) -> u64 {
        self.project.git("revert --no-edit HEAD");
        self.push()
    }

    /// The steps in the lifecycle page.
    fn bootstrap(&self) {
        let folder = format!("out/{}/{LAB}/bootstrap", self.setup.target);
        if self.is_flux() {
            self.project.run("kubectl", &format!("--context hub apply -k {folder}"));
            let source = format!("/apis/source.toolkit.fluxcd.io/v1/namespaces/flux-system/gitrepositories/{LAB}");
            self.control.patch(&source, &json!({"spec": {"interval": "2s"}})).unwrap();
        } else {
            self.project.run(
                "kubectl",
                &format!(
                    "--context hub -n argocd patch configmap argocd-cm --patch-file {folder}/argocd-cm/patch.yaml"
                ),
            );
            self.project.run("kubectl", &format!("--context hub apply -f {folder}"));
        }
    }

    fn sabotage(&self, sabotage: Sabotage) {
        let folder = format!("out/{}/{LAB}/apps", self.setup.target);
        let is_guard =
            |name: &str| sabotage == Sabotage::Guards && (name.contains("-guard") || name.contains("-removal"));
        for (name, content) in self.project.tree(&folder) {
            let mut document = parse(&content);
            for pointer in ["/resources", "/spec/dependsOn"] {
                let Some(Value::Array(listed)) = document.pointer_mut(pointer) else { continue };
                listed.retain(|each| {
                    !is_guard(&each.to_string()) && (sabotage != Sabotage::Order || pointer == "/resources")
                });
            }
            if sabotage == Sabotage::Order && document["kind"] == "Application" {
                document["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"] = "0".into();
            }
            match is_guard(&name) {
                true => self.project.remove(&format!("{folder}/{name}")),
                false => self.project.write(&format!("{folder}/{name}"), &to_yaml(&document)),
            }
        }
    }

    fn stages_path(&self) -> &'static str {
        if self.is_flux() { KUSTOMIZATIONS } else { APPLICATIONS }
    }

    /// The live Applications or Kustomizations.
    pub fn stages(&self) -> Vec<Value> {
        match &self.driver {
            Some(driver) => driver.live_stages(),
            None => self.control.list(self.stages_path()),
        }
    }

    pub fn state(&self) -> Result<(), String> {
        let commit = self.project.git("rev-parse HEAD");
        match &self.driver {
            Some(driver) => (driver.shared.lock().unwrap().settled_at == Some(commit))
                .then_some(())
                .ok_or("the driver is at work".into()),
            None if self.is_flux() => flux::settled(&self.control, LAB, &commit),
            None => argocd::settled(&self.control, LAB, &commit),
        }
    }

    #[track_caller]
    pub fn settle(&self) {
        eventually("everything to be synced and healthy", || self.state());
    }

    /// What is failing, paused or gone in a stack that had settled. A routine reconciliation is not.
    pub fn trouble(&self) -> Vec<String> {
        match &self.driver {
            Some(driver) => driver.unhealthy(&self.api),
            None if self.is_flux() => flux::trouble(&self.control),
            None => {
                let root = self.control.get(&format!("{APPLICATIONS}/{LAB}")).unwrap();
                let is_paused = root["spec"]["syncPolicy"]["automated"].is_null();
                self.state().err().into_iter().chain(is_paused.then(|| "the root is paused".into())).collect()
            }
        }
    }

    /// The components that have a stage on the cluster.
    pub fn live_components(&self) -> Vec<String> {
        let stages = self.stages();
        let labels = stages.iter().filter_map(|stage| stage["metadata"]["labels"]["aicr.dev/component"].as_str());
        BTreeSet::from_iter(labels).into_iter().map(str::to_owned).collect()
    }

    /// Holds the root back, or lets it go on.
    pub fn pause_root(&self, is_paused: bool) {
        let patch = match &self.driver {
            Some(driver) => return driver.shared.lock().unwrap().is_paused = is_paused,
            None if self.is_flux() => json!({"spec": {"suspend": is_paused}}),
            None => json!({"spec": {"syncPolicy": {"automated": {"enabled": !is_paused}}}}),
        };
        self.control.patch(&format!("{}/{LAB}", self.stages_path()), &patch).unwrap();
    }

    /// Has every child look at Git, and waits until it has.
    pub fn refresh_children(&self) {
        if self.is_real() && !self.is_flux() {
            for stage in self.stages() {
                argocd::refresh(&self.control, text(&stage["metadata"]["name"]));
            }
            until("the children to refresh", || {
                self.stages()
                    .iter()
                    .all(|stage| stage["metadata"]["annotations"]["argocd.argoproj.io/refresh"].is_null())
            });
        }
    }

    /// Has Flux look at a stage's health again, as Argo CD and the driver do all the time.
    pub fn recheck(&self, stage: &str) -> String {
        let token = self.control.revision().to_string();
        if self.is_real() && self.is_flux() {
            let patch = json!({"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": token}}});
            self.control.patch(&format!("{KUSTOMIZATIONS}/{LAB}-{stage}"), &patch).unwrap();
        }
        token
    }

    /// Has one stage apply everything again.
    pub fn resync(&self, stage: &str) {
        let path = format!("{}/{LAB}-{stage}", self.stages_path());
        if let Some(driver) = &self.driver {
            driver.shared.lock().unwrap().must_resync = true;
            until("the driver", || !driver.shared.lock().unwrap().must_resync);
        } else if self.is_flux() {
            let token = self.recheck(stage);
            until("the re-sync", || self.control.get(&path).unwrap()["status"]["lastHandledReconcileAt"] == token);
        } else {
            let options = self.control.get(&path).unwrap()["spec"]["syncPolicy"]["syncOptions"].take();
            self.control
                .patch(&path, &json!({"operation": {"sync": {"prune": true, "syncOptions": options}}}))
                .unwrap();
            until("the re-sync", || self.control.get(&path).unwrap()["operation"].is_null());
        }
        self.settle();
    }

    pub fn delete_root(&self) {
        match &self.driver {
            Some(driver) => driver.shared.lock().unwrap().is_root_deleted = true,
            None => drop(self.control.delete(&format!("{}/{LAB}", self.stages_path())).unwrap()),
        }
    }

    pub fn stage_count(&self) -> usize {
        self.stages().len()
    }

    /// What the guards' Jobs have printed.
    pub fn guard_logs(&self) -> String {
        let logs = std::fs::read_dir(self.cluster.folder())
            .unwrap()
            .flatten()
            .filter(|entry| entry.path().extension().is_some_and(|ending| ending == "job"));
        logs.map(|entry| std::fs::read_to_string(entry.path()).unwrap()).collect()
    }
}

/// The Secret through which a controller reaches another cluster.
fn credentials(target: Target, remote: &Api) -> Value {
    let (namespace, data) = match target {
        Target::Flux => ("flux-system", json!({"value": kubeconfig(&remote.address, TOKEN)})),
        Target::ArgoCd => {
            let config = json!({"bearerToken": TOKEN, "tlsClientConfig": {"insecure": true}});
            ("argocd", json!({"name": LAB, "server": remote.address, "config": config.to_string()}))
        }
    };
    let metadata =
        json!({"name": LAB, "namespace": namespace, "labels": {"argocd.argoproj.io/secret-type": "cluster"}});
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})
}

/// A repository that has the chart's source at each release's tag, as its publisher's does.
fn publish_gpu_operator_source(project: &Project) {
    project.git("init --quiet ../git/gpu-operator");
    let folder = project.home.path().join("git/gpu-operator/deployments");
    for version in ["v25.10.1", "v26.7.0"] {
        let _ = std::fs::remove_dir_all(&folder);
        let archive = std::fs::File::open(test_data("charts").join(format!("gpu-operator-{version}.tgz"))).unwrap();
        tar::Archive::new(flate2::read::GzDecoder::new(archive)).unpack(&folder).unwrap();
        for step in ["add --all", "commit --quiet --message release", &format!("tag {version}")] {
            project.git(&format!("-C ../git/gpu-operator {step}"));
        }
    }
}
