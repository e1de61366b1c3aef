//! Argo CD: each Application syncs by itself, in waves. A sync waits for what it has applied in any wave but
//! the last, without end, and only a retry takes a newer commit.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::git::{Objects, Repository};
use super::objects::{Applied, Health, annotation};
use super::{Context, Shared};
use crate::harness::world::LAB;
use crate::support::{identity, items, text};

#[derive(Default)]
pub struct ArgoCd {
    children: BTreeMap<String, Application>,
    root_synced_at: String,
}

struct Application {
    name: String,
    definition: Arc<Value>,
    operation: Option<Operation>,
    deletion: Deletion,
}

#[derive(PartialEq)]
enum Deletion {
    NotAsked,
    Hooks,
    Cascade,
}

struct Operation {
    /// The spec from its start, whose sources each retry keeps.
    definition: Arc<Value>,
    /// `None` until the next attempt.
    objects: Option<Objects>,
    not_before: Instant,
    done: BTreeSet<String>,
    awaited: Objects,
    terminating: Objects,
    was_rejected: bool,
}

fn hook(object: &Value) -> &str {
    annotation(object, "argocd.argoproj.io/hook")
}

fn has_option(object: &Value, option: &str) -> bool {
    annotation(object, "argocd.argoproj.io/sync-options").contains(option)
}

fn is_deleted(hook: &Value, when: &str) -> bool {
    annotation(hook, "argocd.argoproj.io/hook-delete-policy").contains(when)
}

fn wave(object: &Value) -> i64 {
    let phase = if hook(object) == "PreSync" { -1_000_000 } else { 0 };
    phase + annotation(object, "argocd.argoproj.io/sync-wave").parse().unwrap_or(0)
}

fn render(git: &mut Repository, definition: &Value) -> Option<Objects> {
    let mut objects = Vec::new();
    for source in definition["spec"].get("source").into_iter().chain(items(&definition["spec"]["sources"])) {
        objects.extend(git.build(text(&source["path"]))?);
        if let Some(inline) = source["directory"]["jsonnet"]["tlas"][0]["value"].as_str() {
            objects.extend(serde_json::from_str::<Objects>(inline).unwrap());
        }
    }
    Some(objects)
}

impl ArgoCd {
    pub fn step(&mut self, context: &mut Context, control: &mut Shared) {
        if control.is_root_deleted {
            for child in self.children.values_mut().filter(|child| child.deletion == Deletion::NotAsked) {
                child.deletion = Deletion::Hooks;
            }
        } else if !control.paused.contains(LAB) {
            self.sync_root(context);
        }
        self.children.retain(|name, child| control.paused.contains(name) || child.step(context));
        control.unsynced =
            self.children.values().filter(|child| !child.is_synced(context)).map(|child| child.name.clone()).collect();
        control.unsynced.extend((self.root_synced_at != context.git.commit()).then(|| LAB.to_owned()));
        control.children = self.children.values().map(|child| Value::clone(&child.definition)).collect();
    }

    /// It waits for the health of a wave only if the output brings a check for Applications.
    fn sync_root(&mut self, context: &mut Context) {
        let Some(mut wanted) = context.git.build(&format!("out/argocd/{LAB}/apps")) else { return };
        let patch = context.git.build(&format!("out/argocd/{LAB}/bootstrap/argocd-cm")).unwrap();
        let waits = patch[0]["data"]["resource.customizations.health.argoproj.io_Application"].is_string();
        wanted.retain(|each| each["kind"] == "Application");
        wanted.sort_by_key(|each| wave(each));
        for in_wave in wanted.chunk_by(|a, b| wave(a) == wave(b)) {
            for definition in in_wave {
                let name = text(&definition["metadata"]["name"]).to_owned();
                let new = Application {
                    name: name.clone(),
                    definition: definition.clone(),
                    operation: None,
                    deletion: Deletion::NotAsked,
                };
                self.children.entry(name).or_insert(new).definition = definition.clone();
            }
            if waits && !in_wave.iter().all(|each| self.children[text(&each["metadata"]["name"])].is_healthy(context)) {
                return;
            }
        }
        self.root_synced_at = context.git.commit();
        for child in self.children.values_mut().filter(|child| child.deletion == Deletion::NotAsked) {
            let is_wanted = wanted.iter().any(|each| each["metadata"]["name"] == child.name);
            if !is_wanted && !has_option(&child.definition, "Prune=false") {
                child.deletion = Deletion::Hooks;
            }
        }
    }
}

impl Application {
    /// Says whether it still exists. A sync that is running keeps a deletion from starting.
    fn step(&mut self, context: &mut Context) -> bool {
        if let Some(operation) = &mut self.operation {
            if operation.step(context, &self.name, &self.definition) {
                self.operation = None;
            }
        } else if self.deletion != Deletion::NotAsked {
            return !self.delete(context);
        } else if self.definition["spec"]["syncPolicy"]["automated"].is_object()
            && self.is_out_of_sync(context) == Some(true)
        {
            let (done, awaited, terminating, was_rejected) = Default::default();
            let definition = self.definition.clone();
            self.operation = Some(Operation {
                definition,
                objects: None,
                not_before: Instant::now(),
                done,
                awaited,
                terminating,
                was_rejected,
            });
        }
        true
    }

    /// `None` if it cannot be rendered.
    fn is_out_of_sync(&self, context: &mut Context) -> Option<bool> {
        let objects = render(&mut context.git, &self.definition)?;
        let has_changed =
            objects.iter().any(|each| hook(each).is_empty() && !context.applied.is_current(&self.name, each));
        let is_due = |each: &Arc<Value>| !has_option(each, "Prune=false") && context.applied.live(each).is_some();
        Some(has_changed || prunable(&context.applied, &self.name, &objects).iter().any(is_due))
    }

    fn is_synced(&self, context: &mut Context) -> bool {
        self.operation.is_none() && self.deletion == Deletion::NotAsked && self.is_out_of_sync(context) == Some(false)
    }

    fn is_healthy(&self, context: &mut Context) -> bool {
        let own = context.applied.extra(&self.name, &[]);
        self.is_synced(context)
            && own.iter().all(|each| !hook(each).is_empty() || context.applied.health(each) == Health::Ready)
    }

    /// Says whether it is gone.
    fn delete(&mut self, context: &mut Context) -> bool {
        let finalizers = self.definition["metadata"]["finalizers"].to_string();
        if self.deletion == Deletion::Hooks && finalizers.contains("pre-delete") {
            let Some(mut hooks) = render(&mut context.git, &self.definition) else { return false };
            hooks.retain(|each| hook(each) == "PreDelete");
            let applied = &mut context.applied;
            let is_done = |each: &&Arc<Value>| {
                (applied.is_current(&self.name, each) || applied.apply(&self.name, each, &[]))
                    && applied.health(each) == Health::Ready
            };
            if hooks.iter().filter(is_done).count() < hooks.len() {
                return false;
            }
        }
        self.deletion = Deletion::Cascade;
        let mut own = context.applied.extra(&self.name, &[]);
        own.retain(|each| finalizers.contains("resources-finalizer") && !has_option(each, "Delete=false"));
        let last_wave = own.iter().map(|each| wave(each)).max();
        for object in own.iter().filter(|each| Some(wave(each)) == last_wave) {
            context.applied.delete(object);
        }
        own.is_empty()
    }
}

/// Hooks are never pruned, and CRDs are not even tracked.
fn prunable(applied: &Applied, owner: &str, wanted: &[Arc<Value>]) -> Objects {
    let mut extra = applied.extra(owner, wanted);
    extra.retain(|each| hook(each).is_empty() && each["kind"] != "CustomResourceDefinition");
    extra
}

/// One thing to do in a wave.
enum Task {
    Apply(Arc<Value>),
    Prune(Arc<Value>),
}

impl Operation {
    /// Says whether it has succeeded. `latest` is the Application's present spec.
    fn step(&mut self, context: &mut Context, owner: &str, latest: &Value) -> bool {
        if self.objects.is_none() && Instant::now() >= self.not_before {
            self.objects = render(&mut context.git, &self.definition);
        }
        let (Some(objects), applied) = (self.objects.clone(), &mut context.applied) else { return false };
        let health: Vec<_> = self.awaited.iter().map(|each| applied.health(each)).collect();
        self.terminating.retain(|each| !applied.delete(each));
        if health.contains(&Health::Progressing) || !self.terminating.is_empty() {
            return false;
        }
        if health.contains(&Health::Failed) || self.was_rejected {
            return self.fail(applied, &objects);
        }
        let mut waves = self.pending(applied, owner, &objects);
        let tasks = waves.pop_first().map(|(_, tasks)| tasks).unwrap_or_default();
        self.awaited.clear();
        if !self.run(applied, owner, latest, tasks) {
            // With more than one wave, it first waits for what it did apply, even in the last.
            self.was_rejected = true;
            let has_waves = objects.iter().any(|each| hook(each) != "PreDelete" && wave(each) != 0);
            self.awaited.retain(|each| has_waves && applied.is_current(owner, each));
            return false;
        }
        let is_done = waves.is_empty() && self.awaited.iter().all(|each| hook(each).is_empty());
        if is_done {
            for each in objects.iter().filter(|each| hook(each) != "PreDelete" && is_deleted(each, "HookSucceeded")) {
                applied.delete(each);
            }
        }
        is_done
    }

    /// By wave. What is pruned swaps waves with what else is still to be pruned.
    fn pending(&self, applied: &Applied, owner: &str, objects: &Objects) -> BTreeMap<i64, Vec<Task>> {
        let skips_unchanged =
            self.definition["spec"]["syncPolicy"]["syncOptions"].to_string().contains("ApplyOutOfSyncOnly");
        let mut waves: BTreeMap<i64, Vec<Task>> = BTreeMap::new();
        for object in objects
            .iter()
            .filter(|each| !["PreDelete", "Skip"].contains(&hook(each)) && !self.done.contains(&identity(each)))
        {
            if !hook(object).is_empty() || !skips_unchanged || !applied.is_current(owner, object) {
                waves.entry(wave(object)).or_default().push(Task::Apply(object.clone()));
            }
        }
        let extra = prunable(applied, owner, objects);
        let pruned_waves = Vec::from_iter(BTreeSet::from_iter(extra.iter().map(|each| wave(each))));
        for object in extra.into_iter().filter(|each| !self.done.contains(&identity(each))) {
            let from_the_end = pruned_waves.iter().rev().position(|each| *each == wave(&object)).unwrap();
            waves.entry(pruned_waves[from_the_end]).or_default().insert(0, Task::Prune(object));
        }
        waves
    }

    /// Says whether the server took it all.
    fn run(&mut self, applied: &mut Applied, owner: &str, latest: &Value, tasks: Vec<Task>) -> bool {
        let mut has_succeeded = true;
        for task in tasks {
            let (Task::Apply(object) | Task::Prune(object)) = &task;
            self.done.insert(identity(object));
            if let Task::Prune(object) = task {
                if !has_option(&object, "Prune=false") && !applied.delete(&object) {
                    self.terminating.push(object);
                }
                continue;
            }
            if is_deleted(object, "BeforeHookCreation") || has_option(object, "Replace=true") {
                applied.delete(object);
            }
            let is_its_rule =
                |rule: &&Value| rule["kind"] == object["kind"] && rule["name"] == object["metadata"]["name"];
            let rules = items(&latest["spec"]["ignoreDifferences"]).iter().filter(is_its_rule);
            let ignored: Vec<_> = rules.flat_map(|rule| items(&rule["jsonPointers"])).map(text).collect();
            has_succeeded &= applied.apply(owner, object, &ignored);
            self.awaited.push(object.clone());
        }
        has_succeeded
    }

    fn fail(&mut self, applied: &mut Applied, objects: &Objects) -> bool {
        for each in objects.iter().filter(|each| is_deleted(each, "HookFailed") && self.done.contains(&identity(each)))
        {
            applied.delete(each);
        }
        self.objects = None;
        self.not_before = Instant::now() + Duration::from_secs(2);
        (self.done, self.awaited, self.was_rejected) = Default::default();
        false
    }
}
