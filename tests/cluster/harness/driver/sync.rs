//! One sync of Argo CD. It waits without end for what it has applied in any wave but the last, and only a retry takes
//! a newer commit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::Context;
use super::git::{Objects, Repository};
use super::objects::{Applied, Health, annotation};
use crate::support::{identity, items, text};

/// Half of Argo CD's own pause between waves, and of its shortest pause before a retry.
const PAUSE: Duration = Duration::from_secs(1);

pub struct Operation {
    /// The spec from its start, whose sources each retry keeps.
    definition: Arc<Value>,
    /// The objects of a partial sync, which each retry keeps too. It runs no hook.
    only: Option<BTreeSet<String>>,
    not_before: Instant,
    attempt: Option<Attempt>,
    pub last_failure: String,
}

#[derive(Default)]
struct Attempt {
    objects: Objects,
    done: BTreeSet<String>,
    awaited: Objects,
    terminating: Objects,
    rejection: Option<String>,
}

enum Task {
    Apply(Arc<Value>),
    Prune(Arc<Value>),
}

pub fn hook(object: &Value) -> &str {
    annotation(object, "argocd.argoproj.io/hook")
}

pub fn has_option(object: &Value, option: &str) -> bool {
    annotation(object, "argocd.argoproj.io/sync-options").contains(option)
}

fn is_deleted(hook: &Value, when: &str) -> bool {
    annotation(hook, "argocd.argoproj.io/hook-delete-policy").contains(when)
}

pub fn wave(object: &Value) -> i64 {
    let phase = if hook(object) == "PreSync" { -1_000_000 } else { 0 };
    phase + annotation(object, "argocd.argoproj.io/sync-wave").parse().unwrap_or(0)
}

pub fn render(git: &mut Repository, definition: &Value) -> Option<Objects> {
    let mut objects = Vec::new();
    for source in definition["spec"].get("source").into_iter().chain(items(&definition["spec"]["sources"])) {
        objects.extend(git.build(text(&source["path"]))?);
        if let Some(inline) = source["directory"]["jsonnet"]["tlas"][0]["value"].as_str() {
            objects.extend(serde_json::from_str::<Objects>(inline).unwrap());
        }
    }
    Some(objects)
}

/// Hooks are never pruned, and CRDs are not even tracked.
pub fn prunable(applied: &Applied, owner: &str, wanted: &[Arc<Value>]) -> Objects {
    let mut extra = applied.extra(owner, wanted);
    extra.retain(|each| hook(each).is_empty() && each["kind"] != "CustomResourceDefinition");
    extra
}

pub fn ignored_pointers<'a>(application: &'a Value, object: &Value) -> Vec<&'a str> {
    let is_its_rule = |rule: &&Value| rule["kind"] == object["kind"] && rule["name"] == object["metadata"]["name"];
    let rules = items(&application["spec"]["ignoreDifferences"]).iter().filter(is_its_rule);
    rules.flat_map(|rule| items(&rule["jsonPointers"])).map(text).collect()
}

/// Within a wave, Argo CD applies configuration, then workloads, and then the kinds that it does not know.
fn kind_order(object: &Value) -> usize {
    const KINDS: [&str; 14] = [
        "Namespace",
        "ServiceAccount",
        "Secret",
        "ConfigMap",
        "PersistentVolumeClaim",
        "ClusterRole",
        "ClusterRoleBinding",
        "Role",
        "RoleBinding",
        "Service",
        "DaemonSet",
        "Deployment",
        "StatefulSet",
        "Job",
    ];
    KINDS.iter().position(|kind| object["kind"] == *kind).unwrap_or(KINDS.len())
}

impl Operation {
    pub fn new(definition: Arc<Value>, only: Option<BTreeSet<String>>) -> Self {
        Self { definition, only, not_before: Instant::now(), attempt: None, last_failure: String::new() }
    }

    fn has_option(&self, option: &str) -> bool {
        items(&self.definition["spec"]["syncPolicy"]["syncOptions"]).contains(&option.into())
    }

    fn includes(&self, object: &Value) -> bool {
        match &self.only {
            Some(only) => hook(object).is_empty() && only.contains(&identity(object)),
            None => !["PreDelete", "Skip"].contains(&hook(object)),
        }
    }

    /// Says whether it has succeeded. `latest` is the Application's present spec.
    pub fn step(&mut self, context: &mut Context, owner: &str, latest: &Value) -> bool {
        if Instant::now() < self.not_before {
            return false;
        }
        let fresh = || Some(Attempt { objects: render(&mut context.git, &self.definition)?, ..Attempt::default() });
        let Some(mut attempt) = self.attempt.take().or_else(fresh) else { return false };
        let applied = &mut context.applied;
        let health: Vec<_> = attempt.awaited.iter().map(|each| applied.health(each)).collect();
        attempt.terminating.retain(|each| !applied.delete(each));
        if health.contains(&Health::Progressing) || !attempt.terminating.is_empty() {
            self.attempt = Some(attempt);
            return false;
        }
        if health.contains(&Health::Failed) || attempt.rejection.is_some() {
            self.last_failure = attempt.rejection.take().unwrap_or_else(|| "an object is degraded".into());
            attempt.delete_hooks(applied, "HookFailed");
            self.not_before = Instant::now() + PAUSE;
            return false;
        }
        let mut waves = self.pending(applied, owner, &attempt);
        let tasks = waves.pop_first().map(|(_, tasks)| tasks).unwrap_or_default();
        attempt.run(applied, owner, latest, tasks);
        if attempt.rejection.is_some() {
            // With more than one wave, it first waits for what it did apply, even in the last wave.
            let all_waves: BTreeSet<_> =
                attempt.objects.iter().filter(|each| self.includes(each)).map(|each| wave(each)).collect();
            attempt.awaited.retain(|_| all_waves.len() > 1);
        } else if waves.is_empty() && attempt.awaited.iter().all(|each| hook(each).is_empty()) {
            attempt.delete_hooks(applied, "HookSucceeded");
            return true;
        } else {
            self.not_before = Instant::now() + PAUSE;
        }
        self.attempt = Some(attempt);
        false
    }

    /// By wave. The objects that are pruned swap their waves, unless they are pruned last.
    fn pending(&self, applied: &Applied, owner: &str, attempt: &Attempt) -> BTreeMap<i64, Vec<Task>> {
        let is_pending = |object: &Value| self.includes(object) && !attempt.done.contains(&identity(object));
        let mut waves: BTreeMap<i64, Vec<Task>> = BTreeMap::new();
        let mut extra = prunable(applied, owner, &attempt.objects);
        extra.retain(|each| self.includes(each));
        let pruned_waves = Vec::from_iter(BTreeSet::from_iter(extra.iter().map(|each| wave(each))));
        for object in extra.into_iter().filter(|each| is_pending(each)) {
            let from_the_end = pruned_waves.iter().rev().position(|each| *each == wave(&object)).unwrap();
            let is_last = self.has_option("PruneLast=true") || has_option(&object, "PruneLast=true");
            waves
                .entry(if is_last { i64::MAX } else { pruned_waves[from_the_end] })
                .or_default()
                .push(Task::Prune(object));
        }
        let mut objects = Vec::from_iter(attempt.objects.iter().filter(|each| is_pending(each)));
        objects.sort_by_key(|each| kind_order(each));
        for object in objects {
            if !hook(object).is_empty()
                || !self.has_option("ApplyOutOfSyncOnly=true")
                || !applied.is_current(owner, object)
            {
                waves.entry(wave(object)).or_default().push(Task::Apply(object.clone()));
            }
        }
        waves
    }
}

impl Attempt {
    /// Runs the tasks of one wave. Prunes come first, and nothing is applied if one of them is denied.
    fn run(&mut self, applied: &mut Applied, owner: &str, latest: &Value, tasks: Vec<Task>) {
        self.awaited.clear();
        let mut is_prune_denied = false;
        for task in tasks {
            let (Task::Apply(object) | Task::Prune(object)) = &task;
            self.done.insert(identity(object));
            match task {
                Task::Prune(object) if has_option(&object, "Prune=false") => {}
                Task::Prune(object) => match applied.try_delete(&object) {
                    Ok(true) => {}
                    Ok(false) => self.terminating.push(object),
                    Err(reason) => (self.rejection, is_prune_denied) = (Some(reason), true),
                },
                Task::Apply(_) if is_prune_denied => {}
                Task::Apply(object) => {
                    if is_deleted(&object, "BeforeHookCreation") || has_option(&object, "Replace=true") {
                        applied.delete(&object);
                    }
                    match applied.apply(owner, &object, &ignored_pointers(latest, &object)) {
                        Ok(()) => self.awaited.push(object),
                        Err(reason) => self.rejection = Some(reason),
                    }
                }
            }
        }
    }

    fn delete_hooks(&self, applied: &mut Applied, when: &str) {
        for hook in self.objects.iter().filter(|each| is_deleted(each, when) && self.done.contains(&identity(each))) {
            applied.delete(hook);
        }
    }
}
