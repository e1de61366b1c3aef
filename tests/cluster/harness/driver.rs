//! Stands in for a controller whose binary is not at hand. It reads only the committed output, and
//! follows the order written there: Argo CD's waves, or Flux's `dependsOn` and unordered deletion.
//! It shows that the order is right; only the real controller shows that the order is obeyed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use aicr::Target;
use serde_json::Value;

use super::Loop;
use super::api::{Api, has_condition, is_rolled_out};
use crate::support::{identity, items, parse, text};

#[derive(Default)]
pub struct Shared {
    /// The commit at which everything is applied and healthy.
    pub settled_at: Option<String>,
    pub is_paused: bool,
    pub is_root_deleted: bool,
    pub must_resync: bool,
    live: Vec<Arc<Stage>>,
}

pub struct Driver {
    pub shared: Arc<Mutex<Shared>>,
    _loop: Loop,
}

#[derive(Clone, PartialEq)]
struct Stage {
    /// Its Application or Kustomization.
    definition: Value,
    objects: Vec<Value>,
}

struct State {
    api: Api,
    target: Target,
    repository: PathBuf,
    commit: String,
    wanted: BTreeMap<String, Arc<Stage>>,
    live: BTreeMap<String, Arc<Stage>>,
    healthy: BTreeSet<String>,
}

fn annotation<'a>(object: &'a Value, key: &str) -> &'a str {
    text(&object["metadata"]["annotations"][key])
}

fn is_delete_hook(object: &Value) -> bool {
    annotation(object, "argocd.argoproj.io/hook") == "PreDelete"
}

/// Whether the output tells its controller to leave a live Secret's data alone.
fn is_only_created(stage: &Stage, object: &Value) -> bool {
    let ignores_data = |rule: &Value| {
        rule["kind"] == object["kind"]
            && rule["name"] == object["metadata"]["name"]
            && rule["jsonPointers"][0] == "/data"
    };
    annotation(object, "kustomize.toolkit.fluxcd.io/ssa") == "IfNotPresent"
        || items(&stage.definition["spec"]["ignoreDifferences"]).iter().any(ignores_data)
}

fn wave(stage: &Stage) -> i64 {
    annotation(&stage.definition, "argocd.argoproj.io/sync-wave").parse().unwrap_or(0)
}

impl Driver {
    pub fn start(api: Api, target: Target, repository: PathBuf) -> Self {
        let shared = Arc::new(Mutex::new(Shared::default()));
        let mut state = State {
            api,
            target,
            repository,
            commit: String::new(),
            wanted: BTreeMap::new(),
            live: BTreeMap::new(),
            healthy: BTreeSet::new(),
        };
        let control = shared.clone();
        let step = move || {
            let mut control = control.lock().unwrap();
            if !control.is_paused {
                state.read_git(control.is_root_deleted);
                let is_settled = state.reconcile(std::mem::take(&mut control.must_resync));
                control.settled_at = is_settled.then(|| state.commit.clone());
                control.live = state.live.values().cloned().collect();
            }
        };
        Self { shared, _loop: Loop::start(step) }
    }

    /// The Application or Kustomization of each stage that it has applied and not removed.
    pub fn live_stages(&self) -> Vec<Value> {
        self.shared.lock().unwrap().live.iter().map(|stage| stage.definition.clone()).collect()
    }

    /// The workloads and resources of those stages that are now gone or unhealthy.
    pub fn unhealthy(&self, api: &Api) -> Vec<String> {
        let stages = self.shared.lock().unwrap().live.clone();
        let mut found = Vec::new();
        for object in stages.iter().flat_map(|stage| &stage.objects) {
            let is_watched = ["Deployment", "DaemonSet", "GPUCluster", "ClusterPolicy", "NVIDIADriver"]
                .contains(&text(&object["kind"]));
            if is_watched && !api.get(&api.path_of(object).unwrap()).is_some_and(|live| is_healthy(&live)) {
                found.push(identity(object));
            }
        }
        found
    }
}

impl State {
    fn read_git(&mut self, is_root_deleted: bool) {
        let repository = git2::Repository::open(&self.repository).unwrap();
        let tip = repository.refname_to_id("refs/heads/main").unwrap();
        if is_root_deleted {
            return self.wanted.clear();
        }
        if std::mem::replace(&mut self.commit, tip.to_string()) == self.commit {
            return;
        }
        let tree = repository.find_commit(tip).unwrap().tree().unwrap();
        if tree.get_name("out").is_none() {
            return;
        }
        let documents = |folder: &str| {
            let mut documents = Vec::new();
            let entry = tree.get_path(Path::new(folder.trim_start_matches("./"))).unwrap();
            for file in &repository.find_tree(entry.id()).unwrap() {
                let name = String::from_utf8_lossy(file.name_bytes());
                if name.ends_with(".yaml") && name != "kustomization.yaml" {
                    let blob = repository.find_blob(file.id()).unwrap();
                    documents.push(parse(str::from_utf8(blob.content()).unwrap()));
                }
            }
            documents
        };
        let stage = |definition: Value| {
            let spec = &definition["spec"];
            let sources = [spec, &spec["source"]]
                .into_iter()
                .chain(items(&spec["sources"]))
                .filter(|source| source["path"].is_string());
            let objects =
                sources.flat_map(|source| match source["directory"]["jsonnet"]["tlas"][0]["value"].as_str() {
                    Some(inline) => serde_json::from_str(inline).unwrap(),
                    None => documents(text(&source["path"])),
                });
            (
                text(&definition["metadata"]["name"]).to_owned(),
                Arc::new(Stage { objects: objects.collect(), definition }),
            )
        };
        let definitions = documents(&format!("out/{}/lab/apps", self.target));
        self.wanted = definitions
            .into_iter()
            .filter(|each| each["metadata"]["labels"]["aicr.dev/stage"].is_string())
            .map(stage)
            .collect();
        self.healthy.clear();
    }

    /// Goes as far as it can without waiting, and says whether that was all the way.
    fn reconcile(&mut self, must_resync: bool) -> bool {
        if must_resync {
            self.healthy.clear();
        }
        let wanted = self.wanted.clone();
        let mut stages: Vec<_> = wanted.iter().collect();
        stages.sort_by_key(|(_, stage)| wave(stage));
        for (name, stage) in &stages {
            let earlier = |(other, each): &&(&String, &Arc<Stage>)| {
                wave(each) < wave(stage)
                    || items(&stage.definition["spec"]["dependsOn"]).iter().any(|needed| needed["name"] == **other)
            };
            let is_due = !self.healthy.contains(*name)
                && stages.iter().filter(earlier).all(|(other, _)| self.healthy.contains(*other));
            if is_due && self.sync(name, stage) {
                self.healthy.insert((*name).clone());
            }
        }
        let removed: Vec<_> = self
            .live
            .iter()
            .filter(|(name, _)| !wanted.contains_key(*name))
            .map(|(name, stage)| (name.clone(), stage.clone()))
            .collect();
        let is_gated = stages.iter().any(|(name, stage)| wave(stage) < 0 && !self.healthy.contains(*name));
        let last_wave = removed.iter().map(|(_, stage)| wave(stage)).max();
        for (name, stage) in removed.iter().filter(|(_, stage)| !is_gated && Some(wave(stage)) == last_wave) {
            if self.remove(stage) {
                self.live.remove(name);
            }
        }
        removed.is_empty() && wanted.keys().all(|name| self.healthy.contains(name))
    }

    fn sync(&mut self, name: &str, stage: &Arc<Stage>) -> bool {
        let before = self.live.get(name).map(|before| before.objects.clone()).unwrap_or_default();
        let dropped: Vec<_> =
            before.into_iter().filter(|old| stage.objects.iter().all(|new| identity(new) != identity(old))).collect();
        if self.target == Target::ArgoCd && !self.delete(&dropped) {
            return false;
        }
        let own = (self.target == Target::Flux).then_some(&stage.definition);
        let applied: Vec<_> = own
            .into_iter()
            .chain(&stage.objects)
            .filter(|object| !is_delete_hook(object))
            .filter(|object| {
                !(is_only_created(stage, object) && self.api.path_of(object).is_some_and(|path| self.api.exists(&path)))
            })
            .map(|object| self.api.try_apply(object, ""))
            .collect();
        if applied.iter().any(Result::is_err) {
            return false;
        }
        self.delete(&dropped);
        self.live.insert(name.to_owned(), stage.clone());
        applied.iter().flatten().all(is_healthy)
    }

    fn remove(&self, stage: &Stage) -> bool {
        if self.target == Target::Flux {
            let is_admitted =
                matches!(self.api.delete(&self.api.path_of(&stage.definition).unwrap()), Ok(_) | Err((404, _)));
            return is_admitted
                && (stage.definition["spec"]["deletionPolicy"] == "Orphan" || self.delete(&stage.objects));
        }
        let account = stage
            .objects
            .iter()
            .find(|object| object["kind"] == "ServiceAccount")
            .and_then(|account| self.api.path_of(account));
        let mut hooks = stage
            .objects
            .iter()
            .filter(|object| is_delete_hook(object) && account.as_ref().is_some_and(|path| self.api.exists(path)));
        hooks.all(|hook| self.api.try_apply(hook, "").is_ok_and(|job| is_healthy(&job))) && self.delete(&stage.objects)
    }

    /// Deletes what is not protected, and says whether all that is gone.
    fn delete(&self, objects: &[Value]) -> bool {
        let is_protected = |object: &&Value| {
            annotation(object, "argocd.argoproj.io/sync-options").contains("Prune=false")
                || annotation(object, "kustomize.toolkit.fluxcd.io/prune") == "disabled"
        };
        let paths: Vec<_> = objects
            .iter()
            .filter(|object| !is_protected(object))
            .filter_map(|object| self.api.path_of(object))
            .collect();
        for path in &paths {
            let _ = self.api.delete(path);
        }
        paths.iter().all(|path| !self.api.exists(path))
    }
}

fn is_healthy(object: &Value) -> bool {
    match text(&object["kind"]) {
        "Deployment" | "DaemonSet" => is_rolled_out(object),
        "Job" => has_condition(object, "Complete"),
        "CustomResourceDefinition" => has_condition(object, "Established"),
        "GPUCluster" | "ClusterPolicy" | "NVIDIADriver" => {
            object["status"]["state"] == "ready" && !object["spec"].to_string().contains(super::stand_in::BROKEN)
        }
        _ => true,
    }
}
