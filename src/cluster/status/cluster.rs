//! Checks one cluster: its bootstrap objects, its Applications or Kustomizations, and optionally its workloads.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;

use super::argocd::ArgoCd;
use super::blocker::{Blocker, ClusterStatus, State};
use super::committed::Committed;
use super::controller::Controller;
use super::flux::Flux;
use super::gates::ClosedGate;
use super::management::ManagementCluster;
use super::workloads::Workloads;
use super::{bootstrap, drift};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::words::join;
use crate::cluster::removal::preflight::preflight;
use crate::cluster::removal::selection::Removal;
use crate::compile::emit::child_kind;
use crate::compile::load::project::Project;
use crate::host::kubernetes::ApiClient;
use crate::kubernetes::ObjectId;
use crate::kubernetes::status::{label, name_of, time};
use crate::language::{ComponentName, Target};
use crate::store::{COMPONENT_LABEL, Inventory, STAGE_LABEL};

struct Child {
    live: Rc<Value>,
    component: Option<ComponentName>,
    /// The blocker that the controller reports.
    blocker: Option<Blocker>,
    gate: Option<ClosedGate>,
}

/// Returns a cluster's status. Workloads are checked only if `workloads`, the cluster that runs them, is given.
pub fn check(
    project: &Project,
    management: &ManagementCluster,
    output: Committed,
    workloads: Option<&ApiClient>,
) -> Result<ClusterStatus> {
    let controller: &dyn Controller = match output.inventory.target {
        Target::ArgoCd => &ArgoCd,
        Target::Flux => &Flux(management),
    };
    let root = management.root(&output.inventory)?;
    let fetched = root.as_ref().map(|root| controller.fetched(&output, root)).transpose()?;
    let later = output.later(&fetched.unwrap_or_default())?;
    let mut remarks = Vec::new();
    if later.as_ref().is_some_and(|later| later.inventory != output.inventory) {
        remarks.push(format!("a later commit has replaced the output of {:.12}", output.commit.to_string()));
    }
    let output = later.unwrap_or(output);
    if output.has_newer_sources() {
        let remark =
            "sources were committed after the last compile, and may not be deployed; run `aicr compile --check`";
        remarks.push(remark.into());
    }
    let mut blockers = bootstrap::blockers(management, &output)?;
    match management.versions.too_old(management.api, &output) {
        Ok(blocker) => blockers.extend(blocker),
        Err(_) => remarks.push("the controller's version was not checked: its Deployments could not be listed".into()),
    }
    let mut checker = Checker {
        project,
        management,
        controller,
        output: &output,
        blockers,
        remarks,
        settled_at: output.changed_at(),
    };
    if let Some(root) = root {
        checker.check_from_root(&root, workloads)?;
    }
    let Checker { mut blockers, remarks, settled_at, .. } = checker;
    blockers.sort_by_key(|blocker| blocker.state);
    Ok(ClusterStatus {
        cluster: output.inventory.cluster.clone(),
        target: output.inventory.target,
        commit: output.commit.to_string(),
        state: blockers.first().map_or(State::Reached, |first| first.state),
        blockers,
        remarks,
        saw_workloads: workloads.is_some(),
        settled_at: settled_at.unwrap_or_default(),
    })
}

struct Checker<'a> {
    project: &'a Project,
    management: &'a ManagementCluster<'a>,
    controller: &'a dyn Controller,
    output: &'a Committed<'a>,
    blockers: Vec<Blocker>,
    remarks: Vec<String>,
    settled_at: Option<i64>,
}

impl Checker<'_> {
    fn check_from_root(&mut self, root: &Value, workloads: Option<&ApiClient>) -> Result<()> {
        let root_blocker = match being_deleted(root) {
            None => self.controller.check_root(self.output, root)?,
            deleted => deleted,
        };
        let root_state = root_blocker.as_ref().map(|blocker| blocker.state);
        self.blockers.extend(root_blocker);
        if matches!(root_state, Some(State::NotFetched | State::NoBootstrap)) {
            return Ok(());
        }
        let children = self.children(root_state.is_none(), workloads.is_some())?;
        self.find_children_outside_the_output()?;
        if let Some(api) = workloads {
            self.find_unready(api, &children)?;
            self.find_blockers(api, &children)?;
            self.find_stale_admission_cache(api, &children)?;
            let applied = Vec::from_iter(children.iter().filter(|child| child.blocker.is_none()));
            self.refuse_wrong_cluster(api, &applied)?;
            if self.output.inventory.target == Target::Flux {
                for child in applied {
                    let drifted = drift::blockers(api, self.management, self.output, &child.live)?;
                    self.blockers.extend(drifted.into_iter().map(|blocker| blocker.of(child.component.as_ref())));
                }
            }
        }
        self.add_reported(children);
        Ok(())
    }

    fn children(&mut self, has_root_synced: bool, sees_workloads: bool) -> Result<Vec<Child>> {
        let inventory = &self.output.inventory;
        let mut children = Vec::new();
        for name in self.output.children() {
            let Some(live) = self.management.child(inventory, name)? else {
                if has_root_synced {
                    let object = format!("{}/{}-{name}", child_kind(inventory.target).1, inventory.cluster);
                    self.blockers.push(Blocker::new(State::Drift, object, "it was deleted"));
                }
                continue;
            };
            let component = live["metadata"]["labels"][COMPONENT_LABEL].as_str().map(ComponentName::new);
            let status = self.controller.check_child(self.output, &live, component.as_ref())?;
            self.settled_at = self.settled_at.max(settled_at(&live, sees_workloads));
            let health = if sees_workloads { None } else { status.health };
            let blocker = being_deleted(&live).or(status.blocker).or(health).map(|each| each.of(component.as_ref()));
            children.push(Child { live, component, blocker, gate: status.gate });
        }
        Ok(children)
    }

    /// Finds Applications or Kustomizations that left the output. After a revert, an operator's is not pruned.
    fn find_children_outside_the_output(&mut self) -> Result<()> {
        let mut children = self.management.children(&self.output.inventory)?;
        children.retain(|name, _| self.output.children().all(|wanted| wanted != name));
        for live in children.into_values() {
            let id = ObjectId::of(&live);
            match time(&live["metadata"]["deletionTimestamp"]) {
                Some(since) if live["operation"].is_object() => {
                    let reason = "it is not in the output, and Argo CD does not delete it while its sync runs";
                    let blocker = Blocker::new(State::OldCommit, &id, reason).since(Some(since));
                    self.blockers.push(blocker.hint(format!("argocd app terminate-op {}", id.name)));
                }
                Some(since) => {
                    self.blockers.push(Blocker::new(State::Removing, id, "it is being deleted").since(Some(since)))
                }
                None => self.remarks.push(format!(
                    "{id} is not in the output, and its objects may still be running; remove them with \
                     `aicr teardown --component NAME --from REF`, where REF is a commit that has the component"
                )),
            }
        }
        Ok(())
    }

    /// Finds gates that wait for an object that has long existed. The API server has then stopped watching its kind.
    fn find_stale_admission_cache(&mut self, cluster: &ApiClient, children: &[Child]) -> Result<()> {
        const SECONDS_TO_NOTICE: i64 = 60;
        for Child { live, component, gate, .. } in children {
            let Some((api_version, id)) = gate.as_ref().and_then(|gate| gate.missing.as_ref()) else { continue };
            let Some(awaited) = cluster.get(api_version, id)? else { continue };
            let last_attempt = time(&live["status"]["operationState"]["finishedAt"]);
            if let Some((created, attempt)) = time(&awaited["metadata"]["creationTimestamp"]).zip(last_attempt)
                && attempt - created > SECONDS_TO_NOTICE
            {
                let reason =
                    "it exists, but the API server's admission policies do not see it (kubernetes/kubernetes#130887)";
                let blocker = Blocker::new(State::Failed, id, reason).of(component.as_ref());
                self.blockers.push(blocker.hint("restart the API server; on a managed cluster, ask your provider"));
            }
        }
        Ok(())
    }

    /// Fails if `--context` seems to name the wrong cluster, where no workload would be found unready.
    fn refuse_wrong_cluster(&self, cluster: &ApiClient, applied: &[&Child]) -> Result<()> {
        if !self.output.inventory.destination.is_remote() {
            return Ok(());
        }
        let mut objects = Vec::new();
        for child in applied {
            objects.extend(self.controller.objects_of(self.output, &child.live)?);
        }
        objects.retain(|object| !object.id.is("Secret"));
        for object in &objects {
            if cluster.get(&object.api_version, &object.id)?.is_some() {
                return Ok(());
            }
        }
        if objects.is_empty() {
            return Ok(());
        }
        let (seen, name) = (&cluster.description, &self.output.inventory.cluster);
        Diagnostic::unverified(format!("could not verify: {seen} has none of the objects that were applied"))
            .hint(format!("`--context` must name the cluster that {name} deploys to"))
            .into()
    }

    fn find_unready(&mut self, cluster: &ApiClient, children: &[Child]) -> Result<()> {
        let inventory = &self.output.inventory;
        let mut workloads = Workloads::new(cluster, self.project.readiness());
        for Child { live, component, .. } in children {
            let namespace = component
                .as_ref()
                .and_then(|name| inventory.component(name))
                .map_or("default", |each| each.namespace_in_use());
            let mut objects = self.controller.objects_of(self.output, live)?;
            if inventory.stage(label(live, STAGE_LABEL)).is_some_and(|stage| stage.values.is_some()) {
                objects.extend(workloads.of_release(name_of(live), namespace)?);
            }
            for object in objects {
                self.blockers
                    .extend(workloads.check(&object, namespace)?.map(|blocker| blocker.of(component.as_ref())));
            }
        }
        self.settled_at = self.settled_at.max(workloads.settled_at);
        self.remarks.extend(workloads.remarks);
        Ok(())
    }

    fn find_blockers(&mut self, api: &ApiClient, children: &[Child]) -> Result<()> {
        let inventory = &self.output.inventory;
        if inventory.removed.is_empty() {
            return Ok(());
        }
        let unfinished = children.iter().filter(|child| child.blocker.is_some());
        let being_removed: BTreeSet<_> = unfinished.filter_map(|child| child.component.as_ref()).collect();
        for blocking in preflight(api, &Removal::pending_in(inventory), Duration::ZERO, &drop)? {
            let is_removed = !being_removed.contains(&blocking.component);
            // Another component may run the operator now, or the operator may have been retained.
            let mut guarded = inventory.components.values().flat_map(|record| &record.guarded_kinds);
            let has_operator =
                inventory.removed[&blocking.component].retained || guarded.any(|each| each.crd == blocking.crd);
            let reason = match (is_removed, blocking.is_terminating) {
                (true, _) if has_operator => continue,
                (true, _) => "its operator was removed; add the component back so that the operator can finalize it",
                (false, true) => "the operator is kept until it has finalized this terminating resource",
                (false, false) => "the operator is kept until this resource is deleted",
            };
            let state = if is_removed { State::Stranded } else { State::RemovalBlocked };
            let verb = if is_removed || blocking.is_terminating { "describe" } else { "delete" };
            let blocker = Blocker::new(state, &blocking, reason).of(Some(&blocking.component));
            self.blockers.push(blocker.since(self.output.time()).hint(format!("{} {verb} {blocking}", api.kubectl())));
        }
        Ok(())
    }

    /// Adds the blockers that the controller reports, except those that only repeat a known cause.
    fn add_reported(&mut self, children: Vec<Child>) {
        let mut reports = Vec::from_iter(children.into_iter().filter_map(|child| Some((child.blocker?, child.gate))));
        reports.sort_by_key(|(reported, _)| reported.state);
        let all = reports.iter().map(|(reported, _)| reported).chain(&self.blockers);
        let blocked: BTreeSet<_> = all.filter_map(|each| each.component.clone()).collect();
        for (mut reported, gate) in reports {
            let only_waits = matches!(reported.state, State::Syncing | State::Unready);
            if only_waits && let Some(component) = reported.component.clone() {
                let has_cause =
                    self.blockers.iter().any(|each| each.component == reported.component && each.state != State::Drift);
                if has_cause && gate.is_none() {
                    continue;
                }
                self.explain_wait(&component, &blocked, &mut reported);
            }
            self.blockers.push(reported);
        }
    }

    fn explain_wait(&self, component: &ComponentName, blocked: &BTreeSet<ComponentName>, reported: &mut Blocker) {
        let Inventory { components, removed, .. } = &self.output.inventory;
        let mut awaited = Vec::new();
        if let Some(record) = components.get(component) {
            if reported.state == State::Syncing {
                awaited.extend(&record.needs);
            }
        } else {
            reported.state = State::Removing;
            awaited.extend(removed.iter().filter(|(_, each)| each.needs.contains(component)).map(|(name, _)| name));
        }
        awaited.retain(|name| blocked.contains(*name));
        if !awaited.is_empty() {
            reported.reason = format!("it waits for {}: {}", join(awaited), reported.reason);
        }
    }
}

/// Returns when an Application or Kustomization last applied a change or recovered. Argo CD's health also changes
/// whenever a node joins, so it counts only if the workloads cannot be read.
fn settled_at(child: &Value, sees_workloads: bool) -> Option<i64> {
    let status = &child["status"];
    let health = if sees_workloads { None } else { time(&status["health"]["lastTransitionTime"]) };
    time(&status["operationState"]["finishedAt"]).max(time(&status["history"][0]["firstReconciled"])).max(health)
}

fn being_deleted(object: &Value) -> Option<Blocker> {
    let since = time(&object["metadata"]["deletionTimestamp"])?;
    Some(Blocker::new(State::Drift, ObjectId::of(object), "it is being deleted").since(Some(since)))
}
