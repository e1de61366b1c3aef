//! Reads the status of a Kustomization, its source and its HelmRelease.

use std::rc::Rc;

use serde_json::Value;

use super::blocker::{Blocker, State};
use super::committed::Committed;
use super::controller::{Applied, ChildStatus, Controller};
use super::management::ManagementCluster;
use crate::base::diagnostic::Result;
use crate::base::json::{items, text};
use crate::compile::emit::flux::common::{RELEASE_API_VERSION, SOURCE_API_VERSION};
use crate::kubernetes::status::{condition, explanation, holds, is_observed, label, name_of, time};
use crate::kubernetes::{GroupKind, ObjectId};
use crate::language::ComponentName;
use crate::store::{HEALTH, STAGE_LABEL};

pub struct Flux<'a>(pub &'a ManagementCluster<'a>);

impl Flux<'_> {
    fn source(&self, output: &Committed, kustomization: &Value) -> Result<Option<Rc<Value>>> {
        let name = text(&kustomization["spec"]["sourceRef"]["name"]);
        self.0.find(&output.inventory, (SOURCE_API_VERSION, "GitRepository"), name)
    }

    /// Returns the HelmRelease of a stage that has a linked chart.
    fn release(&self, output: &Committed, child: &Value) -> Result<Option<Rc<Value>>> {
        match output.inventory.stage(label(child, STAGE_LABEL)) {
            Some(stage) if stage.values.is_some() => {
                self.0.find(&output.inventory, (RELEASE_API_VERSION, "HelmRelease"), name_of(child))
            }
            _ => Ok(None),
        }
    }
}

impl Controller for Flux<'_> {
    fn fetched(&self, output: &Committed, root: &Value) -> Result<String> {
        let source = self.source(output, root)?.unwrap_or_default();
        Ok(text(&source["status"]["artifact"]["revision"]).to_owned())
    }

    fn check_root(&self, output: &Committed, root: &Value) -> Result<Option<Blocker>> {
        let Some(source) = self.source(output, root)? else {
            let name = format!("GitRepository/{}", text(&root["spec"]["sourceRef"]["name"]));
            return Ok(Some(Blocker::new(State::NoBootstrap, name, "the root Kustomization's source does not exist")));
        };
        let revision = self.fetched(output, root)?;
        if output.is_in(&revision, None)? {
            return sync_blocker(output, root, None);
        }
        let failure = match holds(&source, "Ready") {
            _ if source["spec"]["suspend"] == true => "it is suspended".to_owned(),
            true => String::new(),
            false => explanation(condition(&source, "Ready")),
        };
        Ok(Some(output.not_fetched(&ObjectId::of(&source), &revision, &failure)))
    }

    fn check_child(&self, output: &Committed, child: &Value, component: Option<&ComponentName>) -> Result<ChildStatus> {
        let mut blocker = sync_blocker(output, child, component)?;
        if component.is_none() && label(child, STAGE_LABEL).ends_with(HEALTH) {
            return Ok(ChildStatus { health: blocker, ..ChildStatus::default() });
        }
        if let Some(release) = self.release(output, child)?
            && let ready = condition(&release, "Ready")
            && ready["status"] == "False"
        {
            let unready = Blocker::new(State::Unready, ObjectId::of(&release), explanation(ready));
            blocker = Some(unready.since(time(&ready["lastTransitionTime"])));
        }
        Ok(ChildStatus { blocker, ..ChildStatus::default() })
    }

    fn objects_of(&self, output: &Committed, child: &Value) -> Result<Vec<Applied>> {
        let release = self.release(output, child)?;
        let entries = &release.as_deref().unwrap_or(child)["status"]["inventory"]["entries"];
        Ok(items(entries).iter().filter_map(applied).collect())
    }
}

/// Parses an entry of Flux's inventory, whose `id` is `NAMESPACE_NAME_GROUP_KIND`.
fn applied(entry: &Value) -> Option<Applied> {
    let (rest, kind) = text(&entry["id"]).rsplit_once('_')?;
    let (rest, group) = rest.rsplit_once('_')?;
    let (namespace, name) = rest.split_once('_')?;
    let kind = GroupKind::of(group, kind);
    let namespace = (!namespace.is_empty()).then(|| namespace.to_owned());
    let api_version = kind.api_version(text(&entry["v"]));
    Some(Applied { api_version, id: ObjectId { kind, namespace, name: name.to_owned() } })
}

fn sync_blocker(
    output: &Committed,
    kustomization: &Value,
    component: Option<&ComponentName>,
) -> Result<Option<Blocker>> {
    let (id, status) = (ObjectId::of(kustomization), &kustomization["status"]);
    // The CRDs of a linked chart come from its publisher's repository, and a new tag changes the spec.
    let reads_our_output = kustomization["spec"]["path"] != "./";
    let revision = &status["lastAppliedRevision"];
    let is_current =
        || if reads_our_output { output.is_in(text(revision), component) } else { Ok(revision.is_string()) };
    // Suspending changes the spec, and Flux never observes that generation, so only the revision is checked.
    if kustomization["spec"]["suspend"] == true {
        let blocker =
            Blocker::new(State::Suspended, id, "it applies nothing while it is suspended").since(output.time());
        return Ok(if is_current()? { None } else { Some(blocker) });
    }
    let has_applied = is_observed(kustomization) && revision.is_string() && is_current()?;
    let ready = condition(kustomization, "Ready");
    let state = match text(&ready["reason"]) {
        _ if ready["status"] != "False" => State::Syncing,
        "DependencyNotReady" => State::Syncing,
        "HealthCheckFailed" => State::Unready,
        _ => State::Failed,
    };
    // Flux reconciles at each interval and after each commit, so a running reconciliation alone is not a blocker.
    let has_failed_last = text(&status["history"][0]["lastReconciledStatus"]).ends_with("Failed");
    if has_applied && state == State::Syncing && !has_failed_last {
        return Ok(None);
    }
    if ready["status"] == "True" || ready.is_null() {
        return Ok(Some(Blocker::new(state, id, "Flux has not applied the commit yet").since(output.time())));
    }
    let progress = condition(kustomization, "Reconciling");
    let relevant = if ready["status"] == "Unknown" && progress.is_object() { progress } else { ready };
    Ok(Some(Blocker::new(state, id, explanation(relevant)).since(time(&ready["lastTransitionTime"]))))
}
