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
    pub is_every_job_healthy: bool,
}

impl Applied {
    pub fn new(api: Api) -> Self {
        Self { api, owners: BTreeMap::new(), doubted: BTreeSet::new(), is_every_job_healthy: false }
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

    /// An error is the server's reason for rejecting it. Fields at the `ignored` pointers keep their live values.
    pub fn apply(&mut self, owner: &str, object: &Arc<Value>, ignored: &[&str]) -> Result<(), String> {
        let mut wanted = Value::clone(object);
        if let Some(live) = Some(ignored).filter(|all| !all.is_empty()).and_then(|_| self.live(object)) {
            for pointer in ignored {
                if let (Some(field), Some(kept)) = (wanted.pointer_mut(pointer), live.pointer(pointer)) {
                    *field = kept.clone();
                }
            }
        }
        self.api.try_apply(&wanted, "").map_err(|(_, reason)| reason)?;
        self.owners.insert(identity(object), (owner.to_owned(), object.clone()));
        self.doubted.remove(&identity(object));
        Ok(())
    }

    /// Says whether an object was deleted, or its image or size was changed, and then has it applied again.
    /// To keep the load low, only Deployments and the resources of `example.com` are looked at.
    pub fn notice_drift(&mut self, object: &Value, ignored: &[&str]) -> bool {
        if object["kind"] != "Deployment" && object["apiVersion"] != "example.com/v1" {
            return false;
        }
        let image = "/spec/template/spec/containers/0/image";
        let compared = [image, "/spec/size"].into_iter().filter(|pointer| !ignored.contains(pointer));
        let has_drifted =
            self.live(object).is_none_or(|live| compared.into_iter().any(|at| live.pointer(at) != object.pointer(at)));
        if has_drifted {
            self.doubted.insert(identity(object));
        }
        has_drifted
    }

    /// What an owner has applied and no longer wants.
    pub fn extra(&self, owner: &str, wanted: &[Arc<Value>]) -> Objects {
        let wanted: BTreeSet<_> = wanted.iter().map(|object| identity(object)).collect();
        let own = self.owners.iter().filter(|(id, (name, _))| name == owner && !wanted.contains(*id));
        own.map(|(_, (_, object))| object.clone()).collect()
    }

    /// Says whether it is gone.
    pub fn delete(&mut self, object: &Value) -> bool {
        self.try_delete(object) == Ok(true)
    }

    /// As [`Self::delete`]. An error is the server's reason for denying the deletion.
    pub fn try_delete(&mut self, object: &Value) -> Result<bool, String> {
        if let Some(path) = self.api.path_of(object)
            && let Err((status, reason)) = self.api.delete(&path)
            && status != 404
        {
            return Err(reason);
        }
        let is_gone = self.live(object).is_none();
        if is_gone {
            self.forget(object);
        }
        Ok(is_gone)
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
        if !CHECKED.contains(&text(&object["kind"])) || (self.is_every_job_healthy && object["kind"] == "Job") {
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
