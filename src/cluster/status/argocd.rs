//! Reads an Application's status.

use serde_json::Value;

use super::blocker::{Blocker, State};
use super::committed::Committed;
use super::controller::{Applied, ChildStatus, Controller};
use super::gates;
use crate::base::diagnostic::Result;
use crate::base::json::{items, text};
use crate::base::words::cluster_list;
use crate::compile::emit::argocd::removal::guards_name;
use crate::kubernetes::status::{name_of, time};
use crate::kubernetes::{GroupKind, ObjectId};
use crate::language::ComponentName;
use crate::store::{CLUSTER_LABEL, COMPONENT_LABEL, SYSTEM, system_namespace};

pub struct ArgoCd;

impl Controller for ArgoCd {
    fn fetched(&self, _: &Committed, root: &Value) -> Result<String> {
        Ok(our_revision(&root["status"]["sync"]).to_owned())
    }

    fn check_root(&self, output: &Committed, root: &Value) -> Result<Option<Blocker>> {
        sync_blocker(output, root, None)
    }

    fn check_child(&self, output: &Committed, child: &Value, component: Option<&ComponentName>) -> Result<ChildStatus> {
        let has_handed_over = items(&child["spec"]["syncPolicy"]["syncOptions"]).contains(&"Delete=false".into());
        if has_handed_over || has_only_expired_guards(output, child, component) {
            return Ok(ChildStatus::default());
        }
        let health = &child["status"]["health"];
        let unhealthy = || {
            let reason = format!("Argo CD reports it as {} {}", text(&health["status"]), text(&health["message"]));
            Blocker::new(State::Unready, ObjectId::of(child), reason).since(time(&health["lastTransitionTime"]))
        };
        let mut status = ChildStatus { blocker: sync_blocker(output, child, component)?, ..ChildStatus::default() };
        if let Some(blocker) = status.blocker.as_mut().filter(|blocker| blocker.state == State::Failed)
            && let Some((rejected, message)) = rejection(child)
            && blocker.object == rejected.to_string()
            && let Some(gate) = gates::explain(output, &rejected, message)?
        {
            let has_given_up = child["operation"].is_null();
            let (id, seconds) = (ObjectId::of(child), blocker.seconds);
            let state = if has_given_up { State::ManualSync } else { State::Syncing };
            *blocker = Blocker { seconds, ..Blocker::new(state, &id, format!("its gate is {}", gate.reason)) };
            if has_given_up {
                let selector = component.map(|name| format!(",{COMPONENT_LABEL}={name}")).unwrap_or_default();
                let cluster = &output.inventory.cluster;
                blocker.hint =
                    Some(format!("argocd app sync --prune --async --selector {CLUSTER_LABEL}={cluster}{selector}"));
            }
            status.gate = Some(gate);
        }
        // The policy that protects an operator sees a moment late that the removal has released the operator.
        let protection = format!("'{}.keep'", system_namespace(&output.inventory.cluster));
        if let Some(blocker) = &mut status.blocker
            && blocker.reason.contains(&protection)
            && component.is_some_and(|name| output.inventory.removed.contains_key(name))
        {
            blocker.state = State::Removing;
            blocker.reason = "the API server still protects the operator's objects, and Argo CD is retrying".into();
        }
        match text(&health["status"]) {
            _ if status.blocker.is_some() => {}
            "Healthy" | "Suspended" => {}
            // Argo CD has health checks for kinds that have no readiness rule here.
            "Degraded" | "Missing" => status.blocker = Some(unhealthy()),
            _ => status.health = Some(unhealthy()),
        }
        Ok(status)
    }

    /// Hooks are listed only with the sync that runs them.
    fn objects_of(&self, _: &Committed, child: &Value) -> Result<Vec<Applied>> {
        let operation = &child["status"]["operationState"];
        let of_sync =
            if operation["phase"] == "Succeeded" { &[] } else { items(&operation["syncResult"]["resources"]) };
        let staying = items(&child["status"]["resources"]).iter().filter(|each| each["requiresPruning"] != true);
        let applied = |entry: &Value| {
            let id = id_of(entry);
            Applied { api_version: id.kind.api_version(text(&entry["version"])), id }
        };
        Ok(staying.chain(of_sync.iter().filter(|each| each["hookType"].is_string())).map(applied).collect())
    }
}

/// Under manual sync, a completed guard Job is deleted. That is harmless: a gate that still needs it reports so.
fn has_only_expired_guards(output: &Committed, child: &Value, component: Option<&ComponentName>) -> bool {
    let Some(component) = component else { return false };
    name_of(child) == format!("{}-{}", output.inventory.cluster, guards_name(component))
        && child["spec"]["syncPolicy"]["automated"].is_null()
        && child["status"]["operationState"]["phase"] == "Succeeded"
        && child["status"]["health"]["status"] != "Progressing"
}

fn has_synced_marker(application: &Value) -> bool {
    let is_marker = |entry: &&Value| entry["kind"] == "PodTemplate" && text(&entry["namespace"]).ends_with(SYSTEM);
    let markers = Vec::from_iter(items(&application["status"]["resources"]).iter().filter(is_marker));
    !markers.is_empty() && markers.iter().all(|entry| entry["status"] == "Synced")
}

fn id_of(entry: &Value) -> ObjectId {
    ObjectId {
        kind: GroupKind::of(text(&entry["group"]), text(&entry["kind"])),
        namespace: entry["namespace"].as_str().filter(|name| !name.is_empty()).map(str::to_owned),
        name: text(&entry["name"]).to_owned(),
    }
}

/// Returns the revision of the output. In a multi-source Application, the output is the last source.
fn our_revision(result: &Value) -> &str {
    text(items(&result["revisions"]).last().unwrap_or(&result["revision"]))
}

fn reads_our_output(application: &Value) -> bool {
    let spec = &application["spec"];
    let source = items(&spec["sources"]).last().unwrap_or(&spec["source"]);
    text(&source["path"]).contains("argocd/")
}

fn has_sources_of_spec(application: &Value, result: &Value) -> bool {
    let spec = &application["spec"];
    ["source", "sources"].iter().all(|field| spec[field].is_null() || spec[field] == result[field])
}

fn sync_blocker(output: &Committed, application: &Value, component: Option<&ComponentName>) -> Result<Option<Blocker>> {
    let (id, status) = (ObjectId::of(application), &application["status"]);
    let is_committed = |result: &Value| match reads_our_output(application) {
        true => output.is_in(our_revision(result), component),
        false => Ok(true),
    };
    let is_error = |each: &&Value| each["type"] == "ComparisonError" || each["type"] == "InvalidSpecError";
    let error = items(&status["conditions"]).iter().find(is_error);
    let sync = &status["sync"];
    if !is_committed(sync)? {
        let failure = error.map_or("", |error| text(&error["message"]));
        return Ok(Some(output.not_fetched(&id, our_revision(sync), failure)));
    }
    if let Some(error) = error {
        let since = time(&error["lastTransitionTime"]);
        return Ok(Some(Blocker::new(State::Failed, id, text(&error["message"])).since(since)));
    }
    if !has_sources_of_spec(application, &sync["comparedTo"]) {
        return Ok(Some(
            Blocker::new(State::Syncing, id, "Argo CD has not read its new spec yet").since(output.time()),
        ));
    }

    let operation = &status["operationState"];
    let is_running = application["operation"].is_object();
    let has_tried =
        has_sources_of_spec(application, &operation["syncResult"]) && is_committed(&operation["syncResult"])?;
    if is_running && let Some(blocker) = outdated_sync(output, application, has_tried) {
        return Ok(Some(blocker));
    }
    let started = time(&operation["startedAt"]);
    let blocker = match failure(application) {
        Some(failure) if is_running || has_tried => failure.since(started),
        _ if is_running => Blocker::new(State::Syncing, id, progress_of(operation)).since(started),
        _ if sync["status"] == "Synced" => return Ok(None),
        // Replacing an Application clears the record of its last sync.
        _ => out_of_sync(output, application, has_tried || (operation.is_null() && has_synced_marker(application))),
    };
    Ok(Some(blocker))
}

/// Returns what a running sync is doing. Between waves, Argo CD names objects that have no health to wait for.
fn progress_of(operation: &Value) -> &str {
    let message = text(&operation["message"]);
    let is_between_waves = ["of /PodTemplate/", "of /ConfigMap/"].iter().any(|kind| message.contains(kind));
    if message.is_empty() || is_between_waves { "Argo CD is applying its sync waves" } else { message }
}

fn outdated_sync(output: &Committed, application: &Value, has_tried: bool) -> Option<Blocker> {
    let (name, operation) = (name_of(application), &application["status"]["operationState"]);
    if operation["phase"] != "Running" {
        return None;
    }
    let (result, started) = (&operation["syncResult"], time(&operation["startedAt"]));
    let running_on = our_revision(result);
    // A retry uses the newest commit, but keeps the sources of the original sync.
    let has_old_sources = result.is_object() && !has_sources_of_spec(application, result);
    // A retried self-heal keeps its list of objects, so it never applies the rest of a later commit.
    let is_partial = !items(&operation["operation"]["sync"]["resources"]).is_empty();
    let mut hint = format!("if this lasts more than a minute: argocd app terminate-op {name}");
    let problem = if has_old_sources || (!running_on.is_empty() && !has_tried) {
        &format!("its sync is still running on {running_on:.12} or an earlier spec")
    } else if is_partial && started < output.time() {
        hint += &format!(" && argocd app sync --prune {name}");
        "a self-heal from before this commit is still retrying"
    } else {
        return None;
    };
    let reason = format!("{problem}: {}", text(&operation["message"]));
    Some(Blocker::new(State::OldCommit, ObjectId::of(application), reason).since(started).hint(hint))
}

/// Returns the object that failed in the last sync, and the error. Prefers the user's objects to aicr's own.
fn rejection(application: &Value) -> Option<(ObjectId, &str)> {
    let entries = items(&application["status"]["operationState"]["syncResult"]["resources"]).iter();
    // In format 2, a gate was a hook Job that failed after each attempt.
    let is_failed_hook = |entry: &Value| entry["hookPhase"] == "Failed" && !text(&entry["name"]).starts_with("aicr-");
    let failed = entries.filter(|entry| entry["status"] == "SyncFailed" || is_failed_hook(entry));
    let first = failed.min_by_key(|entry| text(&entry["namespace"]).ends_with(SYSTEM))?;
    Some((id_of(first), text(&first["message"])))
}

/// Returns a blocker if the Application's last sync failed.
fn failure(application: &Value) -> Option<Blocker> {
    let operation = &application["status"]["operationState"];
    if operation["phase"] == "Succeeded" {
        return None;
    }
    if let Some((rejected, message)) = rejection(application) {
        return Some(Blocker::new(State::Failed, rejected, message));
    }
    let has_ended = operation["phase"] == "Failed" || operation["phase"] == "Error";
    (has_ended && application["status"]["sync"]["status"] != "Synced")
        .then(|| Blocker::new(State::Failed, ObjectId::of(application), text(&operation["message"])))
}

/// `has_synced` means that the committed output was synced successfully, so any difference is drift.
fn out_of_sync(output: &Committed, application: &Value, has_synced: bool) -> Blocker {
    let (id, status) = (ObjectId::of(application), &application["status"]);
    let entries = items(&status["resources"]).iter().filter(|each| each["status"] == "OutOfSync");
    let objects = Vec::from_iter(entries.map(id_of));
    let automated = &application["spec"]["syncPolicy"]["automated"];
    let is_manual = automated.is_null() || automated["enabled"] == false;
    let blocker = match objects.first() {
        Some(first) if has_synced => {
            let reason =
                format!("Argo CD reports a difference from Git after the last sync: {}", cluster_list(&objects));
            Blocker::new(State::Drift, first, reason)
        }
        _ => {
            let state = if is_manual { State::ManualSync } else { State::Syncing };
            Blocker::new(state, &id, format!("not synced yet: {}", cluster_list(&objects))).since(output.time())
        }
    };
    if is_manual { blocker.hint(format!("argocd app sync --prune {}", id.name)) } else { blocker }
}
