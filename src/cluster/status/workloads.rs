//! Finds the workloads and custom resources that are not ready, and traces each to a pod.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde_json::Value;

use super::blocker::{Blocker, State};
use super::controller::Applied;
use super::pods::{fault_of, last_warning, node_that_is_down};
use crate::base::diagnostic::Result;
use crate::base::json::{items, text};
use crate::base::words::{cluster_list, count};
use crate::host::kubernetes::ApiClient;
use crate::kubernetes::status::{explanation, has_rolled_out, holds, is_observed, is_owned_by, label, name_of, time};
use crate::kubernetes::{GroupKind, ObjectId};
use crate::language::Readiness;
use crate::store::GUARD_JOB;

const WORKLOADS: [(&str, &str); 4] =
    [("apps/v1", "Deployment"), ("apps/v1", "StatefulSet"), ("apps/v1", "DaemonSet"), ("batch/v1", "Job")];

/// How many pods of a workload are inspected. They usually share one fault, so a few are enough.
const MAX_PODS: usize = 5;

pub struct Workloads<'a> {
    cluster: &'a ApiClient,
    readiness: BTreeMap<&'a GroupKind, &'a Readiness>,
    /// Cached lists, by kind and namespace.
    lists: BTreeMap<(&'static str, String), Rc<Vec<Value>>>,
    seen: BTreeSet<ObjectId>,
    pub remarks: Vec<String>,
    /// When the conditions of a ready object last changed.
    pub settled_at: Option<i64>,
}

impl<'a> Workloads<'a> {
    pub fn new(cluster: &'a ApiClient, readiness: BTreeMap<&'a GroupKind, &'a Readiness>) -> Self {
        Self {
            cluster,
            readiness,
            lists: BTreeMap::new(),
            seen: BTreeSet::new(),
            remarks: Vec::new(),
            settled_at: None,
        }
    }

    fn list(&mut self, (api_version, kind): (&str, &'static str), namespace: &str) -> Result<Rc<Vec<Value>>> {
        let key = (kind, namespace.to_owned());
        if !self.lists.contains_key(&key) {
            let all = self.cluster.collection(api_version, kind, Some(namespace))?.list()?;
            self.lists.insert(key.clone(), Rc::new(all));
        }
        Ok(self.lists[&key].clone())
    }

    /// Finds a HelmRelease's workloads by label, because the HelmRelease lists them only once they are ready.
    pub fn of_release(&mut self, release: &str, namespace: &str) -> Result<Vec<Applied>> {
        let mut found = Vec::new();
        for kind in WORKLOADS {
            for workload in self.list(kind, namespace)?.iter() {
                if label(workload, "helm.toolkit.fluxcd.io/name") == release {
                    found.push(Applied { api_version: kind.0.to_owned(), id: ObjectId::of(workload) });
                }
            }
        }
        Ok(found)
    }

    /// Returns a blocker if an object is not ready. The pods of a cluster-scoped resource are sought in `fallback`.
    pub fn check(&mut self, Applied { api_version, id }: &Applied, fallback: &str) -> Result<Option<Blocker>> {
        if !self.seen.insert(id.clone()) {
            return Ok(None);
        }
        let namespace = id.namespace.as_deref().unwrap_or(fallback);
        if let Some(kind) = WORKLOADS.into_iter().find(|kind| *kind == (api_version.as_str(), id.kind.kind())) {
            let all = self.list(kind, namespace)?;
            return match all.iter().find(|each| name_of(each) == id.name) {
                Some(workload) if !has_rolled_out(workload, 0) => self.unready_workload(workload, namespace),
                ready => Ok(self.note_ready(ready)),
            };
        }
        let Some(rule) = self.readiness.get(&id.kind).copied() else { return Ok(None) };
        match self.cluster.get(api_version, id)? {
            Some(resource) if !is_ready(&resource, rule) => self.unready_resource(&resource, rule, namespace).map(Some),
            ready => Ok(self.note_ready(ready.as_ref())),
        }
    }

    fn note_ready(&mut self, object: Option<&Value>) -> Option<Blocker> {
        let object = object?;
        // A Deployment's condition `Progressing` is updated, without a transition, at the end of each rollout.
        let updates = items(&object["status"]["conditions"]).iter().filter(|each| each["type"] == "Progressing");
        let rolled_out = updates.filter_map(|each| time(&each["lastUpdateTime"])).max();
        self.settled_at = self.settled_at.max(last_change(object)).max(rolled_out);
        None
    }

    fn unready_workload(&mut self, workload: &Value, namespace: &str) -> Result<Option<Blocker>> {
        let id = ObjectId::of(workload);
        let (mut pods, mut nodes) = (Vec::new(), Vec::new());
        for pod in self.unready_pods(workload, namespace)? {
            let may_be_excused = pods.len() < MAX_PODS && id.is("apps/DaemonSet");
            if may_be_excused && let Some(node) = node_that_is_down(self.cluster, &pod)? {
                nodes.push(node);
            } else {
                pods.push(pod);
            }
        }
        if !nodes.is_empty() && pods.is_empty() && has_rolled_out(workload, nodes.len() as i64) {
            self.remarks.push(format!("{id} is ready except on nodes that are down: {}", cluster_list(&nodes)));
            return Ok(None);
        }
        if let Some(blocker) = self.faulty_pod(&id, &pods, "")? {
            return Ok(Some(blocker));
        }
        let warning = if pods.is_empty() { last_warning(self.cluster, workload)? } else { None };
        let cannot_start = warning.as_ref().is_some_and(|each| each.starts_with("FailedCreate"));
        // A running guard Job waits for other resources, which are reported as the cause instead.
        if id.name.starts_with(GUARD_JOB) && id.is("batch/Job") && !cannot_start {
            return Ok(None);
        }
        let reason = match (failed_condition(workload).or(warning), pods.first()) {
            (Some(reason), _) => reason,
            (None, Some(pod)) => format!("{} not ready yet, such as Pod/{}", count(pods.len(), "pod"), name_of(pod)),
            (None, None) if nodes.is_empty() => "it is still rolling out".to_owned(),
            (None, None) => format!("its rollout waits for nodes that are down: {}", cluster_list(&nodes)),
        };
        let since = pods.first().map_or_else(|| last_change(workload), created);
        Ok(Some(Blocker::new(State::Unready, id, reason).since(since)))
    }

    fn unready_resource(&mut self, resource: &Value, rule: &Readiness, namespace: &str) -> Result<Blocker> {
        let (id, status) = (ObjectId::of(resource), &resource["status"]);
        let mut parts = Vec::new();
        if status.is_null() || !is_observed(resource) {
            parts.push("its operator has not updated its status yet".to_owned());
        } else {
            parts.extend(rule.field.iter().map(|field| format!("status.{field} is {}", status[field])));
            parts.extend(rule.condition.iter().map(|name| format!("it is not {name}")));
            parts.extend(failed_condition(resource));
        }
        let (reason, pods) = (parts.join("; "), self.unready_pods(resource, namespace)?);
        let with_pod = self.faulty_pod(&id, &pods, &format!("{reason}; "))?;
        Ok(with_pod.unwrap_or_else(|| Blocker::new(State::Unready, id, reason).since(last_change(resource))))
    }

    /// Returns a blocker for the first pod with a known fault. The reason starts with `prefix`.
    fn faulty_pod(&self, owner: &ObjectId, pods: &[Value], prefix: &str) -> Result<Option<Blocker>> {
        for pod in pods.iter().take(MAX_PODS) {
            let fault = match node_that_is_down(self.cluster, pod)? {
                Some(node) => Some(format!("its node {node} is not ready")),
                None => fault_of(self.cluster, pod)?,
            };
            let Some(fault) = fault else { continue };
            let (name, namespace) = (name_of(pod), text(&pod["metadata"]["namespace"]));
            let blocker = Blocker::new(State::Unready, owner, format!("{prefix}Pod/{name}: {fault}"));
            let hint = format!("{} describe pod {name} -n {namespace}", self.cluster.kubectl());
            return Ok(Some(blocker.since(created(pod)).hint(hint)));
        }
        Ok(None)
    }

    /// Returns the unready pods that an object owns, at any depth, newest first.
    fn unready_pods(&mut self, owner: &Value, namespace: &str) -> Result<Vec<Value>> {
        let mut uids = BTreeSet::from([text(&owner["metadata"]["uid"]).to_owned()]);
        for kind in WORKLOADS.into_iter().chain([("apps/v1", "ReplicaSet")]) {
            let all = self.list(kind, namespace)?;
            let owned = Vec::from_iter(all.iter().filter(|each| is_owned_by(&each["metadata"], &uids)));
            uids.extend(owned.iter().map(|each| text(&each["metadata"]["uid"]).to_owned()));
        }
        let is_unready = |pod: &Value| !holds(pod, "Ready") && pod["status"]["phase"] != "Succeeded";
        let all = self.list(("v1", "Pod"), namespace)?;
        let mut pods =
            Vec::from_iter(all.iter().filter(|pod| is_owned_by(&pod["metadata"], &uids) && is_unready(pod)).cloned());
        pods.sort_by_key(|pod| std::cmp::Reverse(created(pod)));
        Ok(pods)
    }
}

fn is_ready(resource: &Value, rule: &Readiness) -> bool {
    let has_value = |field: &String| {
        let value = &resource["status"][field];
        rule.equals.contains(&value.as_str().map_or_else(|| value.to_string(), str::to_owned))
    };
    is_observed(resource)
        && (rule.field.iter().any(has_value) || rule.condition.iter().any(|name| holds(resource, name)))
}

/// Returns the reason and message of the condition that best explains a failure.
fn failed_condition(object: &Value) -> Option<String> {
    const FAULTS: [&str; 4] = ["ReplicaFailure", "Failed", "Error", "Degraded"];
    let conditions = items(&object["status"]["conditions"]);
    let is_fault = |each: &Value| FAULTS.contains(&text(&each["type"]));
    let fault = conditions.iter().find(|each| is_fault(each) && each["status"] == "True");
    let unmet =
        conditions.iter().find(|each| !is_fault(each) && each["type"] != "Available" && each["status"] == "False");
    fault.or(unmet).map(explanation).filter(|reason| !reason.is_empty())
}

fn created(object: &Value) -> Option<i64> {
    time(&object["metadata"]["creationTimestamp"])
}

fn last_change(object: &Value) -> Option<i64> {
    let conditions = items(&object["status"]["conditions"]).iter();
    conditions.filter_map(|each| time(&each["lastTransitionTime"])).max().or(created(object))
}
