//! A project, its Git server, a cluster and a controller, joined as they are in production.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use aicr::{Delivery, Target};
use serde_json::{Value, json};

use super::api::{Api, TOKEN, has_condition, is_rolled_out, kubeconfig};
use super::argocd::{self, APPLICATIONS};
use super::driver::Driver;
use super::flux::{self, KUSTOMIZATIONS};
use super::kubelet::{BROKEN, Kubelet};
use super::kubernetes::Kubernetes;
use super::operators::Operators;
use super::real_pods::RealPods;
use super::registry::Registry;
use super::sabotage::Sabotage;
use super::{Loop, Process, eventually, program, until};
use crate::support::server::Server;
use crate::support::{Project, Run, identity, test_data, text, to_yaml};

/// A Deployment with this in its name is not expected to become ready.
pub const STUCK: &str = "stuck";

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
    /// A folder with the real programs of operators, which their pods then run.
    pub real_operators: Option<PathBuf>,
    /// Whether the controller runs in a cluster of its own.
    pub is_remote: bool,
    pub sabotage: Option<Sabotage>,
    pub is_node_down: bool,
    pub starts_any_pod: bool,
    /// How often the real Argo CD compares every Application with Git.
    pub resync_seconds: u32,
    /// Whether the first output is of format 1, which needs Jsonnet, knows no plain-HTTP registry and names no account.
    pub starts_released: bool,
    /// Whether the catalog's charts are served. The other tests need no test data.
    pub has_real_charts: bool,
}

impl Setup {
    pub fn of(target: Target) -> Self {
        Self {
            target,
            charts: Delivery::Rendered,
            layout: "own",
            start_up: Duration::from_secs(3),
            gpu_operator: None,
            real_operators: None,
            is_remote: false,
            sabotage: None,
            is_node_down: true,
            starts_any_pod: false,
            resync_seconds: 10,
            starts_released: false,
            has_real_charts: false,
        }
    }

    pub fn with_real_charts(target: Target) -> Self {
        Self { has_real_charts: true, ..Self::of(target) }
    }

    fn kubelet(&self, cluster: &Kubernetes) -> Kubelet {
        let mut kubelet = Kubelet::new(cluster.api.clone(), cluster.folder().into(), self.start_up, self.is_node_down);
        kubelet.starts_any_pod = self.starts_any_pod;
        if let Some(programs) = &self.real_operators {
            kubelet.real_pods = Some(RealPods::new(cluster.api.clone(), cluster.folder().into(), programs.clone()));
        }
        kubelet
    }
}

/// Fields are dropped in order, so the cluster goes last.
pub struct World {
    driver: Option<Driver>,
    _controller: Vec<Process>,
    _stand_ins: [Loop; 2],
    _registry: Option<Registry>,
    /// How long finalizing takes.
    pub finalizing: Arc<Mutex<Duration>>,
    crashing: Arc<Mutex<BTreeSet<String>>>,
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
        let cluster = if setup.real_operators.is_some() { Kubernetes::with_aggregation() } else { Kubernetes::start() };
        let api = cluster.api.clone();
        let mut project = if setup.has_real_charts { Project::empty().using_real_charts() } else { Project::empty() };
        let hub = setup.is_remote.then(Kubernetes::start);
        let home = hub.as_ref().unwrap_or(&cluster);
        let control = home.api.clone();
        project.write("../hub", &kubeconfig(&control.address, TOKEN).replace("\"test\"", "\"hub\""));
        let files = format!("{}:{}", cluster.kubeconfig.display(), project.home.path().join("hub").display());
        project.environment.insert("KUBECONFIG", files);
        let git = project.home.path().join("git");
        let charts = if setup.has_real_charts { test_data("charts") } else { project.home.path().join("no-charts") };
        let server = Server::of_sources(git.clone(), charts);
        let base = format!("http://{}", server.address);
        let registry = (setup.charts == Delivery::Linked && !setup.starts_released).then(|| {
            let archives =
                ["2.1.0", "2.3.0"].map(|version| test_data("charts").join(format!("kubeflow-trainer-{version}.tgz")));
            Registry::start(home, &archives.each_ref().map(PathBuf::as_path))
        });
        let oci = registry.as_ref().map(|registry| format!("oci://{}", registry.path));
        let mirrors = json!({
            "https://helm.ngc.nvidia.com/nvidia": format!("{base}/charts"),
            "oci://ghcr.io/kubeflow/charts": oci.clone().unwrap_or(format!("{base}/charts")),
            "https://github.com/NVIDIA": format!("{base}/git"),
        });
        let mut settings = json!({"repository": format!("{base}/git/ops.git"), "target": setup.target, "layout": setup.layout, "timeoutSeconds": 40, "mirrors": mirrors});
        if let Some(oci) = oci {
            settings["flux"] = json!({"repositories": {oci: {"insecure": true}}});
        }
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
            Target::ArgoCd => {
                program("argocd", "AICR_TEST_ARGOCD").map(|binary| argocd::start(home, &binary, setup.resync_seconds))
            }
            Target::Flux => flux::binaries()
                .map(|binaries| flux::start(home, &binaries, !setup.starts_released && !setup.is_remote)),
        };
        if let (Target::ArgoCd, Some(_)) = (setup.target, &controller) {
            argocd::configure(&control, setup.starts_released, registry.as_ref().map(|each| each.path.as_str()));
        }
        if setup.is_remote {
            control.apply(&credentials(setup.target, &api));
        }
        let ran = if controller.is_some() { "the real controller" } else { "the test driver" };
        // Straight to the terminal: the test runner would swallow `eprintln!`.
        let _ = writeln!(std::io::stderr(), "{} runs on {ran}", std::thread::current().name().unwrap_or_default());
        let finalizing = Arc::new(Mutex::new(Duration::from_secs(4)));
        let mut kubelet = setup.kubelet(&cluster);
        let mut operators = Operators {
            api: api.clone(),
            folder: cluster.folder().into(),
            finalizing: finalizing.clone(),
            gpu_operator: setup.gpu_operator.clone(),
            running_gpu_operator: None,
            is_trainer_real: setup.real_operators.is_some(),
            going_since: BTreeMap::new(),
        };
        Self {
            crashing: kubelet.crashing.clone(),
            driver: controller.is_none().then(|| Driver::start(api.clone(), setup.target, git.join("ops.git"))),
            _controller: controller.unwrap_or_default(),
            _stand_ins: [Loop::start(move || kubelet.step()), Loop::start(move || operators.step())],
            _registry: registry,
            finalizing,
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
        // These tests are about order, and run no TrainJob.
        let accept = [accept, &["obstacle/trainjob-under-dra".into()]].concat();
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
        let mut run = self.describe(mode, components, &[]);
        // A user may accept a switch of mode, and the order must then hold.
        let switches = run.hazards().into_iter().filter(|name| name.starts_with("unsupported-switch/"));
        if let switches @ [_, ..] = &Vec::from_iter(switches)[..] {
            run = self.describe(mode, components, switches);
        }
        run.ok();
        self.push()
    }

    pub fn push(&self) -> u64 {
        let before = self.api.revision();
        if let Some(sabotage) = self.setup.sabotage {
            sabotage.commit_on(&self.project, self.setup.target);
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

    /// The steps in the lifecycle page. Only format 1 gets its patch for `argocd-cm`.
    pub fn bootstrap(&self) {
        let folder = format!("out/{}/{LAB}/bootstrap", self.setup.target);
        if self.is_flux() {
            self.project.run("kubectl", &format!("--context hub apply -k {folder}"));
            let source = format!("/apis/source.toolkit.fluxcd.io/v1/namespaces/flux-system/gitrepositories/{LAB}");
            self.control.patch(&source, &json!({"spec": {"interval": "2s"}})).unwrap();
            return;
        }
        if self.setup.starts_released {
            let patch = format!("patch configmap argocd-cm --patch-file {folder}/argocd-cm/patch.yaml");
            self.project.run("kubectl", &format!("--context hub -n argocd {patch}"));
        }
        self.project.run("kubectl", &format!("--context hub apply -f {folder}"));
    }

    fn stages_path(&self) -> &'static str {
        if self.is_flux() { KUSTOMIZATIONS } else { APPLICATIONS }
    }

    /// The live Applications or Kustomizations.
    pub fn stages(&self) -> Vec<Value> {
        match &self.driver {
            Some(driver) => driver.shared.lock().unwrap().children.clone(),
            None => self.control.list(self.stages_path()),
        }
    }

    /// Passes once the controller has carried out the last commit.
    pub fn synced(&self) -> Result<(), String> {
        let commit = self.project.git("rev-parse HEAD");
        match &self.driver {
            Some(driver) => {
                let shared = driver.shared.lock().unwrap();
                if shared.commit == commit && shared.unsynced.is_empty() {
                    Ok(())
                } else {
                    Err(format!("{:?}", shared.unsynced))
                }
            }
            None if self.is_flux() => flux::synced(&self.control, LAB, &commit),
            None => argocd::synced(&self.control, &commit),
        }
    }

    /// The Deployments, the chart's Jobs and the GPU drivers that are not ready, though they should be.
    fn unready(&self) -> Vec<String> {
        let name = |object: &Value| text(&object["metadata"]["name"]).to_owned();
        let mut found = self.api.list("/apis/apps/v1/deployments");
        found.retain(|each| !is_rolled_out(each) && !name(each).contains(STUCK));
        let jobs = self.api.list("/apis/batch/v1/jobs").into_iter();
        found.extend(jobs.filter(|job| !has_condition(job, "Complete") && !name(job).starts_with("aicr-")));
        let drivers = self.api.list("/apis/nvidia.com/v1alpha1/nvidiadrivers").into_iter();
        found.extend(drivers.filter(|driver| driver["spec"].to_string().contains(BROKEN)));
        found.iter().map(identity).collect()
    }

    pub fn state(&self) -> Result<(), String> {
        self.synced()?;
        let unready = self.unready();
        if unready.is_empty() { Ok(()) } else { Err(format!("unready: {unready:?}")) }
    }

    #[track_caller]
    pub fn settle(&self) {
        eventually("everything to be synced and ready", || self.state());
    }

    /// What is failing, paused or unready in a stack that had settled. A routine reconciliation is not.
    pub fn trouble(&self) -> Vec<String> {
        let mut found = self.unready();
        if self.is_real() && self.is_flux() {
            found.extend(flux::trouble(&self.control));
            return found;
        }
        found.extend(self.synced().err());
        if self.is_real()
            && self.control.get(&format!("{APPLICATIONS}/{LAB}")).unwrap()["spec"]["syncPolicy"]["automated"].is_null()
        {
            found.push("the root is paused".into());
        }
        found
    }

    /// Whether a real controller tells its users that all is well.
    pub fn looks_healthy(&self) -> bool {
        let is_healthy = |each: &Value| each["status"]["health"]["status"] == "Healthy" || has_condition(each, "Ready");
        self.stages().iter().all(is_healthy)
    }

    /// Every error condition and Degraded root that a real Argo CD has shown since a revision.
    pub fn argocd_errors(&self, since: u64) -> BTreeSet<String> {
        let mut errors = BTreeSet::new();
        if !self.is_real() || self.is_flux() {
            return errors;
        }
        for name in self.stages().iter().map(|each| text(&each["metadata"]["name"])) {
            for event in self.control.history(&format!("{APPLICATIONS}/{name}"), since) {
                let status = &event.object["status"];
                let has_failed = status["conditions"].to_string().contains("Error")
                    || (name == LAB && status["health"]["status"] == "Degraded");
                if has_failed {
                    errors.insert(format!("{name}: {} {}", status["health"]["status"], status["conditions"]));
                }
            }
        }
        errors
    }

    /// The components that have a stage on the cluster.
    pub fn live_components(&self) -> Vec<String> {
        let stages = self.stages();
        let labels = stages.iter().filter_map(|stage| stage["metadata"]["labels"]["aicr.dev/component"].as_str());
        BTreeSet::from_iter(labels).into_iter().map(str::to_owned).collect()
    }

    /// Crashes each pod whose image contains a string, or lets those pods recover.
    pub fn crash(&self, image: &str, is_crashing: bool) {
        let mut crashing = self.crashing.lock().unwrap();
        crashing.retain(|each| each != image);
        crashing.extend(is_crashing.then(|| image.to_owned()));
    }

    /// Overrides Argo CD's health check for Jobs, as some teams do in `argocd-cm`.
    pub fn call_every_job_healthy(&self) {
        let Some(driver) = &self.driver else {
            let data = json!({"data": {"resource.customizations.health.batch_Job": "return {status = 'Healthy'}"}});
            self.control.patch("/api/v1/namespaces/argocd/configmaps/argocd-cm", &data).unwrap();
            return;
        };
        driver.shared.lock().unwrap().is_every_job_healthy = true;
    }

    pub fn pause_root(&self, is_paused: bool) {
        self.pause(LAB, is_paused);
    }

    /// Holds an Application or Kustomization back, or lets it go on.
    pub fn pause(&self, name: &str, is_paused: bool) {
        let patch = match &self.driver {
            Some(driver) => {
                let paused = &mut driver.shared.lock().unwrap().paused;
                paused.retain(|each| each != name);
                return paused.extend(is_paused.then(|| name.to_owned()));
            }
            None if self.is_flux() => json!({"spec": {"suspend": is_paused}}),
            None => json!({"spec": {"syncPolicy": {"automated": {"enabled": !is_paused}}}}),
        };
        self.control.patch(&format!("{}/{name}", self.stages_path()), &patch).unwrap();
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

    /// Has one Application or Kustomization apply everything again.
    pub fn resync(&self, stage: &str) {
        let path = format!("{}/{LAB}-{stage}", self.stages_path());
        if let Some(driver) = &self.driver {
            driver.shared.lock().unwrap().must_resync = true;
            until("the driver", || !driver.shared.lock().unwrap().must_resync);
        } else if self.is_flux() {
            let token = self.control.revision().to_string();
            self.control
                .patch(&path, &json!({"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": token}}}))
                .unwrap();
            until("the re-sync", || self.control.get(&path).unwrap()["status"]["lastHandledReconcileAt"] == token);
        } else {
            let mut options = self.control.get(&path).unwrap()["spec"]["syncPolicy"]["syncOptions"].take();
            options.as_array_mut().unwrap().retain(|option| option != "ApplyOutOfSyncOnly=true");
            self.control
                .patch(&path, &json!({"operation": {"sync": {"prune": true, "syncOptions": options}}}))
                .unwrap();
            until("the re-sync", || self.control.get(&path).unwrap()["operation"].is_null());
        }
        self.settle();
    }

    /// Starts what `argocd app sync --prune` does: a sync of the newest commit, with the Application's own options.
    pub fn sync_by_hand(&self, application: &str) {
        let path = format!("{APPLICATIONS}/{LAB}-{application}");
        let policy = self.control.get(&path).unwrap()["spec"]["syncPolicy"].take();
        let sync = json!({"prune": true, "revision": self.project.git("rev-parse HEAD"), "syncOptions": policy["syncOptions"]});
        self.control.patch(&path, &json!({"operation": {"sync": sync, "retry": policy["retry"]}})).unwrap();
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
