//! Removes a cluster's components in reverse order. Each step starts from the live state, so an
//! interrupted run can be repeated.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::cleanup::{self, Position, position_of};
use super::old_formats;
use super::preflight::{OnStep, OwnResources, installed_crds, wait_for_blockers};
use super::rounds::{Child, rounds};
use super::selection::Removal;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::json::items;
use crate::base::words::join;
use crate::compile::emit::argocd::keep_list::KEEPS;
use crate::compile::emit::{argocd, child_kind, flux};
use crate::host::kubernetes::{ApiClient, Collection};
use crate::kubernetes::status::name_of;
use crate::language::{ComponentName, Target};
use crate::store::{COMPONENT_LABEL, CleanupJob, resource_in_key, system_namespace};

pub struct Teardown<'a> {
    /// The cluster that runs Argo CD or Flux.
    pub controller: &'a ApiClient,
    /// The cluster that runs the components.
    pub workloads: &'a ApiClient,
    pub removal: &'a Removal,
    /// How long one step may take.
    pub timeout: Duration,
    /// Whether to run the charts' delete hooks.
    pub runs_hooks: bool,
    pub on_step: OnStep<'a>,
}

impl Teardown<'_> {
    /// Returns the objects of one kind in the controller's namespace.
    fn of_controller(&self, api_version: &str, kind: &str) -> Result<Collection<'_>> {
        self.controller.collection(api_version, kind, Some(self.removal.inventory.controller.as_str()))
    }

    /// Returns the Applications or Kustomizations.
    fn children(&self) -> Result<Collection<'_>> {
        let (api_version, kind) = child_kind(self.removal.target());
        self.of_controller(api_version, kind)?.served()
    }

    /// Returns the live Applications or Kustomizations below the root, in deletion order.
    fn live_rounds(&self) -> Result<Vec<Vec<Child>>> {
        let inventory = &self.removal.inventory;
        let mut children = Vec::new();
        for live in self.removal.objects_in(&self.children()?)? {
            if name_of(&live) != inventory.cluster.as_str() {
                let component = live["metadata"]["labels"][COMPONENT_LABEL].as_str().map(ComponentName::new);
                children.push(Child::new(inventory, name_of(&live), component));
            }
        }
        Ok(rounds(inventory, children))
    }

    /// Returns the names of the Applications or Kustomizations to delete, round by round.
    pub fn plan(&self) -> Result<Vec<Vec<String>>> {
        self.refuse_if_needed()?;
        let rounds = self.live_rounds()?;
        if !rounds.is_empty() {
            self.refuse_wrong_cluster()?;
        }
        Ok(rounds.iter().map(|round| round.iter().map(|child| child.name.clone()).collect()).collect())
    }

    fn refuse_if_needed(&self) -> Result<()> {
        let mut dependants = Vec::new();
        for (name, record) in self.removal.staying() {
            if record.needs.iter().any(|needed| self.removal.components.contains_key(needed)) {
                dependants.push(name);
            }
        }
        if dependants.is_empty() {
            return Ok(());
        }
        let (component, dependants) = (join(self.removal.components.keys()), join(dependants));
        Diagnostic::error(format!("cannot remove {component}: it is still needed by {dependants}"))
            .hint(format!("remove {dependants} from the recipe first"))
            .into()
    }

    /// Fails if `--context` seems to name the wrong cluster, where the check would find no resources and pass.
    fn refuse_wrong_cluster(&self) -> Result<()> {
        let expects_crds = self.removal.components.values().any(|record| !record.guarded_kinds.is_empty());
        if self.removal.is_remote() && expects_crds && installed_crds(self.workloads, self.removal)?.is_empty() {
            let checked = &self.workloads.description;
            return Diagnostic::unverified(format!("could not verify: {checked} has none of the components' CRDs"))
                .hint(format!("`--context` must name the cluster that {} deploys to", self.removal.inventory.cluster))
                .into();
        }
        Ok(())
    }

    pub fn run(&self) -> Result<()> {
        self.pause(self.removal.cluster())?;
        let rounds = self.live_rounds()?;
        let mut cleanup = Vec::new();
        if self.runs_hooks {
            for (name, record) in &self.removal.components {
                cleanup.extend(record.cleanup.iter().filter_map(|job| Some((position_of(job, name, &rounds)?, job))));
            }
        }
        for (index, round) in rounds.iter().enumerate() {
            (self.on_step)(format!("removing {}", join(round.iter().map(|child| &child.name))));
            if self.removal.target() == Target::ArgoCd {
                for child in round {
                    self.pause(&child.name)?;
                    old_formats::delete_own_resources(self.workloads, self.removal, child)?;
                }
            }
            self.wait_for_resources(round)?;
            self.run_hooks(&cleanup, (index, false), round)?;
            self.remove_children(round)?;
            self.wait_for_finalizers(round)?;
            self.run_hooks(&cleanup, (index, true), round)?;
        }
        for (_, job) in cleanup {
            cleanup::delete(self.workloads, job)?;
        }
        if self.removal.target() == Target::Flux {
            old_formats::delete_orphaned_policies(self.workloads, self.removal)?;
        }
        if self.removal.is_whole_cluster {
            self.remove_root()?;
        }
        Ok(())
    }

    fn run_hooks(&self, all: &[(Position, &CleanupJob)], now: Position, round: &[Child]) -> Result<()> {
        for (_, job) in all.iter().filter(|(position, _)| *position == now) {
            // Flux would undo what the hook does to the component's objects.
            for child in round {
                self.pause(&child.name)?;
            }
            (self.on_step)(format!("running the delete hook {}", job.selector()));
            if !cleanup::run(self.workloads, job, self.timeout)? {
                (self.on_step)(format!("skipped {}, because its ServiceAccount is gone", job.selector()));
            }
        }
        Ok(())
    }

    /// Deletes the PodTemplates that list an operator's objects. An admission policy denies deleting listed objects.
    fn allow_deletion(&self, application: &str) -> Result<()> {
        let namespace = system_namespace(&self.removal.inventory.cluster);
        let collection = self.workloads.collection("v1", "PodTemplate", Some(&namespace))?;
        let prefix = format!("{}.keep-", &application[self.removal.cluster().len() + 1..]);
        for list in collection.list_labelled(KEEPS)? {
            if name_of(&list).starts_with(&prefix) {
                collection.delete(name_of(&list))?;
            }
        }
        Ok(())
    }

    /// Flux stops waiting for finalizers after 30 seconds, but the next round may delete a Secret that they need.
    fn wait_for_finalizers(&self, round: &[Child]) -> Result<()> {
        for resource in round.iter().flat_map(|child| &child.stages).flat_map(|stage| &stage.resources) {
            let (crd, namespace, name) = resource_in_key(resource);
            let is_terminating = |metadata: &Value| {
                metadata["name"] == name
                    && metadata["namespace"].as_str() == namespace
                    && metadata["deletionTimestamp"].is_string()
            };
            self.wait_for(&format!("{resource} to be finalized"), || {
                Ok(!self.workloads.resources_of(crd)?.iter().any(is_terminating))
            })?;
        }
        Ok(())
    }

    /// Stops Flux from orphaning the objects of a suspended or operator Kustomization. CRDs and Namespaces stay.
    fn make_deletion_prune(&self, name: &str) -> Result<()> {
        let Some(kustomization) = self.children()?.get(name)? else { return Ok(()) };
        let mut spec = json!({"suspend": false});
        if kustomization["spec"]["prune"] == true {
            spec["deletionPolicy"] = "WaitForTermination".into();
        }
        self.children()?.patch(name, &json!({"spec": spec}))
    }

    fn remove_children(&self, round: &[Child]) -> Result<()> {
        let children = self.children()?;
        for Child { name, .. } in round {
            match self.removal.target() {
                Target::ArgoCd => {
                    self.allow_deletion(name)?;
                    self.make_deletion_cascade(name)?;
                    children.delete(name)?;
                    old_formats::skip_delete_hooks(&children, name)?;
                }
                Target::Flux => {
                    self.make_deletion_prune(name)?;
                    children.delete(name)?;
                }
            }
        }
        for child in round {
            self.wait_until_gone(&child.name)?;
        }
        Ok(())
    }

    /// Adds the cascade finalizer, which is missing on an operator's Application and on a manually synced removal.
    fn make_deletion_cascade(&self, name: &str) -> Result<()> {
        let Some(application) = self.children()?.get(name)? else { return Ok(()) };
        let has_handed_over = items(&application["spec"]["syncPolicy"]["syncOptions"]).contains(&"Delete=false".into());
        if has_handed_over || !items(&application["metadata"]["finalizers"]).is_empty() {
            return Ok(());
        }
        let cascade = format!("{}/background", argocd::common::CASCADE);
        self.children()?.patch(name, &json!({"metadata": {"finalizers": [cascade]}}))
    }

    /// Deletes the root Application or Kustomization, the other bootstrap objects, and aicr's system namespace.
    fn remove_root(&self) -> Result<()> {
        let root = self.removal.cluster();
        (self.on_step)(format!("removing the root {} {root}", child_kind(self.removal.target()).1));
        self.children()?.delete(root)?;
        self.wait_until_gone(root)?;
        self.removal.delete_from(&match self.removal.target() {
            Target::ArgoCd => self.of_controller(argocd::common::API_VERSION, "AppProject")?.served()?,
            Target::Flux => self.of_controller(flux::common::SOURCE_API_VERSION, "GitRepository")?,
        })?;
        self.workloads.collection("v1", "Namespace", None)?.delete(&system_namespace(&self.removal.inventory.cluster))
    }

    /// Stops an Application or Kustomization from recreating deleted objects.
    fn pause(&self, name: &str) -> Result<()> {
        if self.removal.target() == Target::Flux {
            return self.children()?.patch(name, &json!({"spec": {"suspend": true}}));
        }
        self.children()?.patch(name, &json!({"spec": {"syncPolicy": {"automated": null}}}))?;
        // A running sync would go on applying, and blocks deletion.
        self.wait_for(&format!("the sync of {name} to stop"), || {
            let application = self.children()?.get(name)?.unwrap_or_default();
            if !application["operation"].is_object() {
                return Ok(true);
            }
            if application["status"]["operationState"]["phase"] == "Running" {
                self.children()?.patch(name, &json!({"status": {"operationState": {"phase": "Terminating"}}}))?;
            }
            Ok(false)
        })
    }

    /// Before an operator or its guard is deleted, waits until no resource needs the operator.
    fn wait_for_resources(&self, round: &[Child]) -> Result<()> {
        let mut operators = self.removal.clone();
        operators.components.retain(|name, _| {
            round.iter().any(|child| child.component.as_ref() == Some(name) && child.may_have_operator())
        });
        if operators.components.is_empty() {
            return Ok(());
        }
        let blockers =
            wait_for_blockers(self.workloads, &operators, OwnResources::Counted, self.timeout, self.on_step)?;
        let Some(first) = blockers.first() else { return Ok(()) };
        let listed = blockers.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n");
        Diagnostic::error(format!(
            "cannot remove {}: these resources still need its operator\n{listed}",
            first.component
        ))
        .hint("delete the resources, then run `aicr teardown` again")
        .into()
    }

    fn wait_until_gone(&self, name: &str) -> Result<()> {
        self.wait_for(&format!("{name} to be deleted"), || Ok(self.children()?.get(name)?.is_none()))
    }

    fn wait_for(&self, what: &str, is_done: impl Fn() -> Result<bool>) -> Result<()> {
        let started = Instant::now();
        while !is_done()? {
            if started.elapsed() >= self.timeout {
                return Diagnostic::error(format!("timed out after {}s waiting for {what}", self.timeout.as_secs()))
                    .hint("check that the controller is running, run `aicr preflight`, then run `aicr teardown` again")
                    .into();
            }
            std::thread::sleep(Duration::from_millis(500));
        }
        Ok(())
    }
}
