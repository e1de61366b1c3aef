//! Flux: a Kustomization applies and prunes once those it depends on are ready at the same commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::git::Objects;
use super::objects::{Applied, Health, annotation};
use super::{Context, Shared};
use crate::harness::world::LAB;
use crate::support::{items, text};

#[derive(Default)]
pub struct Flux {
    children: BTreeMap<String, Child>,
    /// The commit at which each is Ready, the root among them.
    ready_at: BTreeMap<String, String>,
}

struct Child {
    definition: Arc<Value>,
    is_deleted: bool,
    /// What it last applied, and prunes from.
    inventory: Objects,
}

impl Flux {
    pub fn step(&mut self, context: &mut Context, control: &mut Shared) {
        if !control.paused.contains(LAB) {
            self.sync_root(context, control.is_root_deleted);
        }
        let commit = context.git.commit();
        self.children.retain(|name, child| !child.is_deleted || !finalize(&mut context.applied, name, child));
        for (name, child) in
            self.children.iter_mut().filter(|(name, child)| !child.is_deleted && !control.paused.contains(*name))
        {
            let mut earlier = items(&child.definition["spec"]["dependsOn"]).iter();
            let is_due = earlier.all(|each| self.ready_at.get(text(&each["name"])) == Some(&commit));
            if is_due && reconcile(context, name, child, self.ready_at.get(name) == Some(&commit)) {
                self.ready_at.insert(name.clone(), commit.clone());
            } else {
                self.ready_at.remove(name);
            }
        }
        let names = self.children.keys().map(String::as_str).chain([LAB]);
        let behind = names.filter(|name| self.ready_at.get(*name) != Some(&commit) && *name != format!("{LAB}-health"));
        control.unsynced = behind.map(str::to_owned).collect();
        control.children = self.children.values().map(|child| Value::clone(&child.definition)).collect();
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
                assert!(context.applied.apply(LAB, definition, &[]), "Flux's CRD refuses {definition}");
                let name = text(&definition["metadata"]["name"]).to_owned();
                self.ready_at.remove(&name);
                let inventory = self.children.remove(&name).map(|child| child.inventory).unwrap_or_default();
                self.children.insert(name, Child { definition: definition.clone(), is_deleted: false, inventory });
            }
        }
        self.ready_at.insert(LAB.into(), context.git.commit());
        for definition in context.applied.extra(LAB, &wanted) {
            let name = text(&definition["metadata"]["name"]);
            if context.applied.delete(&definition) {
                self.ready_at.remove(name);
                self.children.get_mut(name).unwrap().is_deleted = true;
            } else {
                self.ready_at.remove(LAB);
            }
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

/// Says whether it is Ready.
fn reconcile(context: &mut Context, name: &str, child: &mut Child, was_ready: bool) -> bool {
    let (spec, applied) = (&child.definition["spec"], &mut context.applied);
    let Some(objects) = context.git.build(text(&spec["path"])) else { return false };
    let is_only_created = |object: &Value| annotation(object, "kustomize.toolkit.fluxcd.io/ssa") == "IfNotPresent";
    let mut changed = objects.clone();
    changed.retain(|object| {
        !(applied.is_current(name, object) || (is_only_created(object) && applied.live(object).is_some()))
    });
    if was_ready && changed.is_empty() {
        return true;
    }
    // Namespaces and CRDs go first, and one object that fails the dry run keeps all the others back.
    let (first, rest): (Vec<_>, Vec<_>) =
        changed.into_iter().partition(|each| ["Namespace", "CustomResourceDefinition"].contains(&text(&each["kind"])));
    if !first.iter().all(|object| applied.apply(name, object, &[]))
        || !rest.iter().all(|object| passes_dry_run(applied, object))
    {
        return false;
    }
    for object in &rest {
        let rules = items(&spec["ignore"]).iter().filter(|rule| rule["target"]["name"] == object["metadata"]["name"]);
        let ignored: Vec<_> = rules.flat_map(|rule| items(&rule["paths"])).map(text).collect();
        if !applied.apply(name, object, &ignored) {
            return false;
        }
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
    let checked = if spec["wait"] == true { objects } else { named.collect() };
    checked.iter().all(|object| is_ready(applied, spec, object))
}

fn passes_dry_run(applied: &mut Applied, object: &Value) -> bool {
    match applied.api.try_apply(object, "&dryRun=All") {
        Err((422, _)) if annotation(object, "kustomize.toolkit.fluxcd.io/force") == "enabled" => applied.delete(object),
        result => result.is_ok(),
    }
}

fn is_ready(applied: &Applied, spec: &Value, object: &Value) -> bool {
    if items(&spec["healthCheckExprs"]).iter().any(|rule| rule["kind"] == object["kind"]) {
        return applied.live(object).is_some_and(|live| live["status"]["state"] == "ready");
    }
    applied.health(object) == Health::Ready
}
