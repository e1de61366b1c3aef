//! Judges one cluster: its bootstrap, its root, each child, and if they can be seen, its workloads.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;

use super::argocd::ArgoCd;
use super::committed::Committed;
use super::controller::Controller;
use super::flux::Flux;
use super::holdup::{ClusterStatus, Holdup, State};
use super::hub::{Hub, child_kind};
use super::workloads::Workloads;
use super::{bootstrap, drift};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::words::join;
use crate::compile::load::project::Project;
use crate::host::discovery::Discovery;
use crate::host::kubernetes::ApiClient;
use crate::inventory::{COMPONENT_LABEL, Inventory, STAGE_LABEL};
use crate::kubernetes::ObjectId;
use crate::kubernetes::status::{label, name_of, time};
use crate::language::{ComponentName, Target};
use crate::ops::removal::preflight::preflight;
use crate::ops::removal::selection::Removal;

struct Child {
    live: Rc<Value>,
    component: Option<ComponentName>,
    /// The controller's own account.
    holdup: Option<Holdup>,
}

/// `workloads` is the cluster that runs the stack, if it is to be looked at.
pub fn judge(project: &Project, hub: &Hub, output: Committed, workloads: Option<&ApiClient>) -> Result<ClusterStatus> {
    let controller: &dyn Controller = match output.inventory.target {
        Target::ArgoCd => &ArgoCd,
        Target::Flux => &Flux(hub),
    };
    let root = hub.root(&output.inventory)?;
    let fetched = root.as_ref().map(|root| controller.fetched(&output, root)).transpose()?;
    let later = output.later(&fetched.unwrap_or_default())?;
    let is_replaced = later.as_ref().is_some_and(|later| later.inventory != output.inventory);
    let remarks = Vec::from_iter(
        is_replaced.then(|| format!("a later commit has replaced the output of {:.12}", output.commit.to_string())),
    );
    let output = later.unwrap_or(output);
    let mut judge =
        Judge { project, hub, controller, output: &output, holdups: bootstrap::holdups(hub, &output)?, remarks };
    if let Some(root) = root {
        judge.below(&root, workloads)?;
    }
    let Judge { mut holdups, remarks, .. } = judge;
    holdups.sort_by_key(|holdup| holdup.state);
    Ok(ClusterStatus {
        cluster: output.inventory.cluster.clone(),
        target: output.inventory.target,
        commit: output.commit.to_string(),
        state: holdups.first().map_or(State::Reached, |first| first.state),
        holdups,
        remarks,
        saw_workloads: workloads.is_some(),
    })
}

struct Judge<'a> {
    project: &'a Project,
    hub: &'a Hub<'a>,
    controller: &'a dyn Controller,
    output: &'a Committed<'a>,
    holdups: Vec<Holdup>,
    remarks: Vec<String>,
}

impl Judge<'_> {
    fn below(&mut self, root: &Value, workloads: Option<&ApiClient>) -> Result<()> {
        let of_root = being_deleted(root)
            .map_or_else(|| self.controller.judge_root(self.output, root), |going| Ok(Some(going)))?;
        let root_state = of_root.as_ref().map(|holdup| holdup.state);
        self.holdups.extend(of_root);
        if matches!(root_state, Some(State::NotFetched | State::NoBootstrap)) {
            return Ok(());
        }
        let children = self.children(root_state.is_none(), workloads.is_some())?;
        let Some(api) = workloads else {
            self.add_accounts_of(children);
            return Ok(());
        };
        let cluster = Discovery::of(api)?;
        self.find_unready(&cluster, &children)?;
        self.find_blockers(api, &children)?;
        let is_applied = Vec::from_iter(children.iter().filter(|child| child.holdup.is_none()));
        self.refuse_wrong_cluster(&cluster, &is_applied)?;
        if self.output.inventory.target == Target::Flux {
            for child in is_applied {
                let drifted = drift::holdups(&cluster, self.hub, self.output, &child.live)?;
                self.holdups.extend(drifted.into_iter().map(|holdup| holdup.of(child.component.as_ref())));
            }
        }
        self.add_accounts_of(children);
        Ok(())
    }

    fn children(&mut self, has_root_synced: bool, sees_workloads: bool) -> Result<Vec<Child>> {
        let inventory = &self.output.inventory;
        let mut children = Vec::new();
        for name in self.output.children() {
            let Some(live) = self.hub.child(inventory, name)? else {
                if has_root_synced {
                    let object = format!("{}/{}-{name}", child_kind(inventory.target).1, inventory.cluster);
                    self.holdups.push(Holdup::new(State::Drift, object, "it was deleted"));
                }
                continue;
            };
            let component = live["metadata"]["labels"][COMPONENT_LABEL].as_str().map(ComponentName::new);
            let verdict = self.controller.judge_child(self.output, &live, component.as_ref())?;
            let health = if sees_workloads { None } else { verdict.health };
            let holdup = being_deleted(&live).or(verdict.holdup).or(health);
            children.push(Child { holdup: holdup.map(|each| each.of(component.as_ref())), live, component });
        }
        Ok(children)
    }

    /// With two contexts to name, a look at the wrong cluster would find nothing unready.
    fn refuse_wrong_cluster(&self, cluster: &Discovery, applied: &[&Child]) -> Result<()> {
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
        let (seen, name) = (&cluster.api.description, &self.output.inventory.cluster);
        Diagnostic::unverified(format!("could not verify: {seen} has nothing of what the controller has applied"))
            .hint(format!("`--context` must name the cluster that {name} deploys to"))
            .into()
    }

    fn find_unready(&mut self, cluster: &Discovery, children: &[Child]) -> Result<()> {
        let inventory = &self.output.inventory;
        let mut workloads = Workloads::new(cluster, self.project.readiness());
        for Child { live, component, .. } in children {
            let home =
                component.as_ref().and_then(|name| inventory.component(name)).map_or("default", |each| each.home());
            let mut objects = self.controller.objects_of(self.output, live)?;
            if inventory.stage(label(live, STAGE_LABEL)).is_some_and(|stage| stage.values.is_some()) {
                objects.extend(workloads.of_release(name_of(live), home)?);
            }
            for object in objects {
                self.holdups.extend(workloads.judge(&object, home)?.map(|holdup| holdup.of(component.as_ref())));
            }
        }
        self.remarks.extend(workloads.remarks);
        Ok(())
    }

    fn find_blockers(&mut self, api: &ApiClient, children: &[Child]) -> Result<()> {
        let inventory = &self.output.inventory;
        let waiting =
            children.iter().filter(|child| child.holdup.is_some()).filter_map(|child| child.component.as_ref());
        let leaving: BTreeSet<_> = waiting.filter(|name| inventory.removed.contains_key(*name)).collect();
        if leaving.is_empty() {
            return Ok(());
        }
        for blocker in preflight(api, &Removal::pending_in(inventory), Duration::ZERO, &drop)? {
            let (reason, verb) = match blocker.is_terminating {
                true => ("it is terminating, and the operator stays until it has finalized it", "describe"),
                false => ("it still needs the operator, which stays until it is deleted", "delete"),
            };
            if leaving.contains(&blocker.component) {
                let holdup = Holdup::new(State::RemovalBlocked, &blocker, reason).of(Some(&blocker.component));
                self.holdups.push(holdup.since(self.output.time()).hint(format!("{} {verb} {blocker}", api.kubectl())));
            }
        }
        Ok(())
    }

    /// Adds what the controller says, unless that only repeats a cause which is known.
    fn add_accounts_of(&mut self, children: Vec<Child>) {
        let inventory = &self.output.inventory;
        let mut accounts = Vec::from_iter(children.into_iter().filter_map(|child| child.holdup));
        let troubled: BTreeSet<_> =
            accounts.iter().chain(&self.holdups).filter_map(|each| each.component.clone()).collect();
        accounts.sort_by_key(|account| account.state);
        for mut account in accounts {
            let only_waits = matches!(account.state, State::Syncing | State::Unready);
            if only_waits && let Some(component) = account.component.clone() {
                if self.holdups.iter().any(|each| each.component == account.component && each.state != State::Drift) {
                    continue;
                }
                explain_wait(inventory, &component, &troubled, &mut account);
            }
            self.holdups.push(account);
        }
    }
}

fn being_deleted(object: &Value) -> Option<Holdup> {
    let since = time(&object["metadata"]["deletionTimestamp"])?;
    Some(Holdup::new(State::Drift, ObjectId::of(object), "it is being deleted").since(Some(since)))
}

fn explain_wait(
    inventory: &Inventory,
    component: &ComponentName,
    troubled: &BTreeSet<ComponentName>,
    account: &mut Holdup,
) {
    let mut awaited = Vec::new();
    if let Some(record) = inventory.components.get(component) {
        if account.state == State::Syncing {
            awaited.extend(&record.needs);
        }
    } else {
        account.state = State::Removing;
        awaited
            .extend(inventory.removed.iter().filter(|(_, each)| each.needs.contains(component)).map(|(name, _)| name));
    }
    awaited.retain(|name| troubled.contains(*name));
    if !awaited.is_empty() {
        account.reason = format!("it waits for {}", join(awaited));
    }
}
