//! Argo CD's root and Applications: when each starts a sync, heals drift, is replaced or is deleted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::git::Objects;
use super::objects::Health;
use super::sync::{Operation, has_option, hook, ignored_pointers, prunable, render, wave};
use super::{Context, Shared};
use crate::harness::world::LAB;
use crate::support::{identity, text};

const DRIFT_INTERVAL: Duration = Duration::from_secs(2);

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
    drift_checked_at: Instant,
}

#[derive(PartialEq)]
enum Deletion {
    NotAsked,
    Hooks,
    Cascade,
}

impl ArgoCd {
    pub fn step(&mut self, context: &mut Context, control: &mut Shared) {
        if control.is_root_deleted {
            for child in self.children.values_mut().filter(|child| !has_option(&child.definition, "Delete=false")) {
                child.start_deletion();
            }
        } else if !control.paused.contains(LAB) {
            self.sync_root(context);
        }
        self.children.retain(|name, child| control.paused.contains(name) || child.step(context));
        control.unsynced.clear();
        for child in self.children.values().filter(|child| !child.is_synced(context)) {
            let failure = child.operation.as_ref().map_or("", |operation| &operation.last_failure);
            control.unsynced.push(format!("{} {failure}", child.name));
        }
        control.unsynced.extend((self.root_synced_at != context.git.commit()).then(|| LAB.to_owned()));
        control.children = self.children.values().map(|child| Value::clone(&child.definition)).collect();
    }

    /// The root waits for the health of a wave only if the output brings a health check for Applications.
    fn sync_root(&mut self, context: &mut Context) {
        let Some(mut wanted) = context.git.build(&format!("out/argocd/{LAB}/apps")) else { return };
        let patch = context.git.build(&format!("out/argocd/{LAB}/bootstrap/argocd-cm")).unwrap();
        let waits = patch[0]["data"]["resource.customizations.health.argoproj.io_Application"].is_string();
        wanted.retain(|each| each["kind"] == "Application");
        wanted.sort_by_key(|each| wave(each));
        for in_wave in wanted.chunk_by(|a, b| wave(a) == wave(b)) {
            for definition in in_wave {
                let name = text(&definition["metadata"]["name"]).to_owned();
                let child = self.children.entry(name.clone()).or_insert_with(|| Application {
                    name,
                    definition: definition.clone(),
                    operation: None,
                    deletion: Deletion::NotAsked,
                    drift_checked_at: Instant::now(),
                });
                if child.definition != *definition && has_option(definition, "Replace=true") {
                    child.operation = None;
                }
                child.definition = definition.clone();
            }
            if waits && !in_wave.iter().all(|each| self.children[text(&each["metadata"]["name"])].is_healthy(context)) {
                return;
            }
        }
        self.root_synced_at = context.git.commit();
        for child in self.children.values_mut() {
            let is_wanted = wanted.iter().any(|each| each["metadata"]["name"] == child.name);
            if !is_wanted && !has_option(&child.definition, "Prune=false") {
                child.start_deletion();
            }
        }
    }
}

impl Application {
    fn start_deletion(&mut self) {
        if self.deletion == Deletion::NotAsked {
            self.deletion = Deletion::Hooks;
        }
    }

    /// Says whether it still exists. A running sync keeps its finalizers from starting.
    fn step(&mut self, context: &mut Context) -> bool {
        if self.deletion != Deletion::NotAsked && self.definition["metadata"]["finalizers"].is_null() {
            return false;
        }
        if let Some(operation) = &mut self.operation {
            if operation.step(context, &self.name, &self.definition) {
                self.operation = None;
            }
        } else if self.deletion != Deletion::NotAsked {
            return !self.delete(context);
        } else if self.definition["spec"]["syncPolicy"]["automated"].is_object() {
            self.operation = self.next_operation(context);
        }
        true
    }

    /// A new commit gets a full sync. Drift gets a self-heal, which syncs only the drifted objects.
    fn next_operation(&mut self, context: &mut Context) -> Option<Operation> {
        if self.is_out_of_sync(context)? {
            return Some(Operation::new(self.definition.clone(), None));
        }
        if self.drift_checked_at.elapsed() < DRIFT_INTERVAL {
            return None;
        }
        self.drift_checked_at = Instant::now();
        let mut drifted = BTreeSet::new();
        for object in render(&mut context.git, &self.definition)?.iter().filter(|each| hook(each).is_empty()) {
            if context.applied.notice_drift(object, &ignored_pointers(&self.definition, object)) {
                drifted.insert(identity(object));
            }
        }
        if drifted.is_empty() { None } else { Some(Operation::new(self.definition.clone(), Some(drifted))) }
    }

    /// `None` if it cannot be rendered.
    fn is_out_of_sync(&self, context: &mut Context) -> Option<bool> {
        let objects: Objects = render(&mut context.git, &self.definition)?;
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
                (applied.is_current(&self.name, each) || applied.apply(&self.name, each, &[]).is_ok())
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
