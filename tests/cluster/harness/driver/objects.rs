//! What the driver has applied, who owns it, and how it fares.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::git::Objects;
use crate::harness::api::{Api, has_condition, is_observed, is_rolled_out};
use crate::support::{identity, items, text};

pub fn annotation<'a>(object: &'a Value, key: &str) -> &'a str {
    text(&object["metadata"]["annotations"][key])
}

pub struct Applied {
    pub api: Api,
    /// By identity: the Application or Kustomization that last applied an object, and what it applied.
    owners: BTreeMap<String, (String, Arc<Value>)>,
    /// Objects to apply again although they have not changed.
    doubted: BTreeSet<String>,
}

impl Applied {
    pub fn new(api: Api) -> Self {
        Self { api, owners: BTreeMap::new(), doubted: BTreeSet::new() }
    }

    pub fn doubt_everything(&mut self) {
        self.doubted = self.owners.keys().cloned().collect();
    }

    pub fn is_current(&self, owner: &str, object: &Arc<Value>) -> bool {
        let id = identity(object);
        let is_same = |(name, applied): &(String, Arc<Value>)| {
            name == owner && (Arc::ptr_eq(applied, object) || applied == object)
        };
        !self.doubted.contains(&id) && self.owners.get(&id).is_some_and(is_same)
    }

    pub fn live(&self, object: &Value) -> Option<Value> {
        self.api.get(&self.api.path_of(object)?)
    }

    /// Says whether the server took it. Fields at the `ignored` pointers keep their live values.
    pub fn apply(&mut self, owner: &str, object: &Arc<Value>, ignored: &[&str]) -> bool {
        let mut wanted = Value::clone(object);
        if let Some(live) = Some(ignored).filter(|all| !all.is_empty()).and_then(|_| self.live(object)) {
            for pointer in ignored {
                if let (Some(field), Some(kept)) = (wanted.pointer_mut(pointer), live.pointer(pointer)) {
                    *field = kept.clone();
                }
            }
        }
        let is_accepted = self.api.try_apply(&wanted, "").is_ok();
        if is_accepted {
            self.owners.insert(identity(object), (owner.to_owned(), object.clone()));
            self.doubted.remove(&identity(object));
        }
        is_accepted
    }

    /// What an owner has applied and no longer wants.
    pub fn extra(&self, owner: &str, wanted: &[Arc<Value>]) -> Objects {
        let wanted: BTreeSet<_> = wanted.iter().map(|object| identity(object)).collect();
        let own = self.owners.iter().filter(|(id, (name, _))| name == owner && !wanted.contains(*id));
        own.map(|(_, (_, object))| object.clone()).collect()
    }

    /// Says whether it is gone.
    pub fn delete(&mut self, object: &Value) -> bool {
        if let Some(path) = self.api.path_of(object) {
            let _ = self.api.delete(&path);
        }
        let is_gone = self.live(object).is_none();
        if is_gone {
            self.forget(object);
        }
        is_gone
    }

    pub fn forget(&mut self, object: &Value) {
        self.owners.remove(&identity(object));
    }

    /// By the checks that both controllers have built in. A custom resource has none.
    pub fn health(&self, object: &Value) -> Health {
        const CHECKED: [&str; 8] = [
            "Deployment",
            "StatefulSet",
            "DaemonSet",
            "Job",
            "Pod",
            "PersistentVolumeClaim",
            "Service",
            "CustomResourceDefinition",
        ];
        if !CHECKED.contains(&text(&object["kind"])) {
            return Health::Ready;
        }
        let Some(live) = self.live(object) else { return Health::Progressing };
        let status = &live["status"];
        let is_overdue = items(&status["conditions"]).iter().any(|each| each["reason"] == "ProgressDeadlineExceeded");
        if (is_overdue && is_observed(&live)) || has_condition(&live, "Failed") {
            return Health::Failed;
        }
        let is_ready = match text(&live["kind"]) {
            "Deployment" | "StatefulSet" => is_rolled_out(&live),
            "DaemonSet" => is_observed(&live) && status["numberReady"] == status["desiredNumberScheduled"],
            "Job" => has_condition(&live, "Complete"),
            "Pod" => status["phase"] == "Succeeded",
            "PersistentVolumeClaim" => status["phase"] == "Bound",
            "Service" => live["spec"]["type"] != "LoadBalancer" || status["loadBalancer"]["ingress"].is_array(),
            _ => has_condition(&live, "Established"),
        };
        if is_ready { Health::Ready } else { Health::Progressing }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Health {
    Ready,
    Progressing,
    Failed,
}
