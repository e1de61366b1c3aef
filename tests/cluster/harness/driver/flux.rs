//! Flux: a Kustomization applies and prunes once its dependencies pass. It takes no newer commit during a health check.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::git::Objects;
use super::objects::{Applied, Health, annotation};
use super::{Context, Shared, cel};
use crate::harness::api::is_observed;
use crate::harness::world::LAB;
use crate::support::{items, text};

#[derive(Default)]
pub struct Flux {
    children: BTreeMap<String, Child>,
    /// The commit at which the root is Ready.
    root_ready_at: Option<String>,
}

#[derive(Default)]
struct Child {
    definition: Arc<Value>,
    generation: i64,
    /// The last generation with which it was Ready.
    observed_generation: i64,
    /// The commit at which it is Ready.
    ready_at: Option<String>,
    check: Option<HealthCheck>,
    is_deleted: bool,
    /// What it last applied, and prunes from.
    inventory: Objects,
}

struct HealthCheck {
    definition: Arc<Value>,
    generation: i64,
    commit: String,
    objects: Objects,
    deadline: Instant,
}

impl Flux {
    pub fn step(&mut self, context: &mut Context, control: &mut Shared) {
        if !control.paused.contains(LAB) {
            self.sync_root(context, control.is_root_deleted);
        }
        let commit = context.git.commit();
        self.children.retain(|name, child| !child.is_deleted || !finalize(&mut context.applied, name, child));
        for name in Vec::from_iter(self.children.keys().filter(|name| !control.paused.contains(*name)).cloned()) {
            let earlier = items(&self.children[&name].definition["spec"]["dependsOn"]);
            let is_due = earlier.iter().all(|dependency| self.passes(dependency, &commit));
            self.children.get_mut(&name).unwrap().step(context, &name, is_due);
        }
        let behind = self
            .children
            .iter()
            .filter(|(name, child)| !child.is_ready_at(&commit) && **name != format!("{LAB}-health"));
        control.unsynced = behind.map(|(name, _)| name.clone()).collect();
        control.unsynced.extend((self.root_ready_at.as_ref() != Some(&commit)).then(|| LAB.to_owned()));
        control.children = self.children.values().map(|child| Value::clone(&child.definition)).collect();
    }

    /// A `readyExpr` replaces every check but that the dependency exists.
    fn passes(&self, dependency: &Value, commit: &str) -> bool {
        let expression = dependency["readyExpr"].as_str();
        if dependency["name"] == LAB {
            return expression
                .map_or(self.root_ready_at.as_deref() == Some(commit), |each| cel::holds(each, &json!({})));
        }
        let Some(child) = self.children.get(text(&dependency["name"])) else { return false };
        let Some(expression) = expression else { return child.is_ready_at(commit) };
        let (metadata, status) =
            (json!({"generation": child.generation}), json!({"observedGeneration": child.observed_generation}));
        cel::holds(
            expression,
            &json!({"dep": {"metadata": metadata, "spec": child.definition["spec"], "status": status}}),
        )
    }

    /// The Kustomizations go to the API server, whose admission policies may deny their deletion.
    fn sync_root(&mut self, context: &mut Context, is_deleted: bool) {
        let Some(wanted) =
            (if is_deleted { Some(Vec::new()) } else { context.git.build(&format!("out/flux/{LAB}/apps")) })
        else {
            return;
        };
        for definition in &wanted {
            if !context.applied.is_current(LAB, definition) {
                context.applied.apply(LAB, definition, &[]).unwrap();
                let child = self.children.entry(text(&definition["metadata"]["name"]).to_owned()).or_default();
                child.generation += i64::from(child.definition["spec"] != definition["spec"]);
                (child.definition, child.is_deleted) = (definition.clone(), false);
            }
        }
        self.root_ready_at = if is_deleted { None } else { Some(context.git.commit()) };
        for definition in context.applied.extra(LAB, &wanted).iter().filter(|each| is_prunable(each)) {
            if context.applied.delete(definition) {
                self.children.get_mut(text(&definition["metadata"]["name"])).unwrap().is_deleted = true;
            } else {
                self.root_ready_at = None;
            }
        }
    }
}

impl Child {
    fn is_ready_at(&self, commit: &str) -> bool {
        !self.is_deleted && self.ready_at.as_deref() == Some(commit) && self.observed_generation == self.generation
    }

    fn step(&mut self, context: &mut Context, name: &str, is_due: bool) {
        let commit = context.git.commit();
        if self.check.is_none() && !self.is_deleted {
            if self.is_ready_at(&commit) && pending_objects(&context.applied, name, &self.inventory).is_empty() {
                return;
            }
            self.ready_at = None;
            let Some(objects) = (if is_due { apply_and_prune(context, name, self) } else { None }) else { return };
            let seconds = text(&self.definition["spec"]["timeout"]).trim_end_matches('s').parse().unwrap();
            let deadline = Instant::now() + Duration::from_secs(seconds);
            self.check = Some(HealthCheck {
                definition: self.definition.clone(),
                generation: self.generation,
                commit,
                objects,
                deadline,
            });
        }
        let Some(check) = self.check.take() else { return };
        let all: Vec<_> =
            check.objects.iter().map(|each| health(&context.applied, &check.definition["spec"], each)).collect();
        if all.iter().all(|each| *each == Health::Ready) {
            (self.ready_at, self.observed_generation) = (Some(check.commit), check.generation);
        } else if !all.contains(&Health::Failed) && Instant::now() < check.deadline {
            self.check = Some(check);
        }
    }
}

fn is_prunable(object: &Value) -> bool {
    annotation(object, "kustomize.toolkit.fluxcd.io/prune") != "disabled"
}

/// Says whether it is done.
fn finalize(applied: &mut Applied, name: &str, child: &Child) -> bool {
    let mut own = applied.extra(name, &[]);
    own.retain(|object| child.definition["spec"]["deletionPolicy"] != "Orphan" && is_prunable(object));
    own.iter().filter(|object| !applied.delete(object)).count() == 0
}

/// The objects that it has yet to apply.
fn pending_objects(applied: &Applied, name: &str, objects: &Objects) -> Objects {
    let is_only_created = |object: &Value| annotation(object, "kustomize.toolkit.fluxcd.io/ssa") == "IfNotPresent";
    let mut pending = objects.clone();
    pending.retain(|object| {
        !(applied.is_current(name, object) || (is_only_created(object) && applied.live(object).is_some()))
    });
    pending
}

/// Returns the objects whose health is to be checked, or `None` if it failed.
fn apply_and_prune(context: &mut Context, name: &str, child: &mut Child) -> Option<Objects> {
    let (spec, applied) = (&child.definition["spec"], &mut context.applied);
    let objects = context.git.build(text(&spec["path"]))?;
    for object in &objects {
        applied.notice_drift(object, &[]);
    }
    let changed = pending_objects(applied, name, &objects);
    // Namespaces and CRDs go first, and one object that fails the dry run keeps all the others back.
    let (first, rest): (Vec<_>, Vec<_>) =
        changed.into_iter().partition(|each| ["Namespace", "CustomResourceDefinition"].contains(&text(&each["kind"])));
    if !first.iter().all(|object| applied.apply(name, object, &[]).is_ok())
        || !rest.iter().all(|object| passes_dry_run(applied, object))
    {
        return None;
    }
    for object in &rest {
        let rules = items(&spec["ignore"]).iter().filter(|rule| rule["target"]["name"] == object["metadata"]["name"]);
        let ignored: Vec<_> = rules.flat_map(|rule| items(&rule["paths"])).map(text).collect();
        applied.apply(name, object, &ignored).ok()?;
    }
    let before = std::mem::replace(&mut child.inventory, objects.clone());
    for stale in applied.extra(name, &objects) {
        if spec["prune"] == true
            && is_prunable(&stale)
            && before.iter().any(|each| each["metadata"]["name"] == stale["metadata"]["name"])
        {
            applied.delete(&stale);
            applied.forget(&stale);
        }
    }
    let named = items(&spec["healthChecks"])
        .iter()
        .map(|check| Arc::new(json!({"apiVersion": check["apiVersion"], "kind": check["kind"], "metadata": check})));
    Some(if spec["wait"] == true { objects } else { named.collect() })
}

fn passes_dry_run(applied: &mut Applied, object: &Value) -> bool {
    match applied.api.try_apply(object, "&dryRun=All") {
        Err((422, _)) if annotation(object, "kustomize.toolkit.fluxcd.io/force") == "enabled" => applied.delete(object),
        result => result.is_ok(),
    }
}

fn health(applied: &Applied, spec: &Value, object: &Value) -> Health {
    let Some(rule) = items(&spec["healthCheckExprs"]).iter().find(|rule| rule["kind"] == object["kind"]) else {
        return applied.health(object);
    };
    let is_current = |live: &Value| live["status"]["observedGeneration"].is_null() || is_observed(live);
    let Some(live) = applied.live(object).filter(is_current) else { return Health::Progressing };
    let holds = |field: &str| rule[field].as_str().is_some_and(|expression| cel::holds(expression, &live));
    if holds("failed") {
        Health::Failed
    } else if holds("current") {
        Health::Ready
    } else {
        Health::Progressing
    }
}
