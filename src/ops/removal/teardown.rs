//! Removes a stack in reverse order. Each step starts from what is on the cluster, so an
//! interrupted run can simply be repeated.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::preflight::{OnStep, OwnResources, installed_crds, wait_for_blockers};
use super::selection::Removal;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::json::{items, text};
use crate::base::words::join;
use crate::compile::emit::{argocd, flux};
use crate::compile::plan::stage::StageId;
use crate::host::kubernetes::ApiClient;
use crate::inventory::{CLUSTER_LABEL, COMPONENT_LABEL, Role, STAGE_LABEL};
use crate::language::Target;

pub struct Teardown<'a> {
    /// Where the controller runs.
    pub controller: &'a ApiClient,
    /// Where the stack runs.
    pub workloads: &'a ApiClient,
    pub removal: &'a Removal,
    /// How long one step may take.
    pub timeout: Duration,
    pub on_step: OnStep<'a>,
}

fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn label<'v>(object: &'v Value, key: &str) -> &'v str {
    text(&object["metadata"]["labels"][key])
}

impl Teardown<'_> {
    fn target(&self) -> Target {
        self.removal.inventory.target
    }

    fn collection(&self, api_version: &str, plural: &str) -> String {
        format!("/apis/{api_version}/namespaces/{}/{plural}", self.removal.inventory.controller)
    }

    fn stages_path(&self) -> String {
        match self.target() {
            Target::ArgoCd => self.collection(argocd::common::API_VERSION, "applications"),
            Target::Flux => self.collection(flux::common::API_VERSION, "kustomizations"),
        }
    }

    /// What belongs to the removal in a collection.
    fn selected(&self, api: &ApiClient, collection: &str) -> Result<Vec<Value>> {
        let mut all =
            api.list(&format!("{collection}?labelSelector={CLUSTER_LABEL}%3D{}", self.removal.inventory.cluster))?;
        all.retain(|object| {
            self.removal.is_whole_stack
                || self.removal.components.keys().any(|name| name.as_str() == label(object, COMPONENT_LABEL))
        });
        Ok(all)
    }

    /// The live stages in the order of their removal; those of one round go together.
    fn live_rounds(&self) -> Result<Vec<Vec<Value>>> {
        let mut stages = self.selected(self.controller, &self.stages_path())?;
        stages.retain(|stage| !label(stage, STAGE_LABEL).is_empty());
        let wave =
            |stage: &Value| text(&stage["metadata"]["annotations"][argocd::common::WAVE]).parse::<i64>().unwrap_or(0);
        let mut rounds = Vec::new();
        while let Some(last_wave) = stages.iter().map(wave).max() {
            let needed: BTreeSet<_> = stages
                .iter()
                .flat_map(|stage| items(&stage["spec"]["dependsOn"]))
                .map(|each| text(&each["name"]).to_owned())
                .collect();
            let round: Vec<_> =
                stages.extract_if(.., |stage| wave(stage) == last_wave && !needed.contains(name_of(stage))).collect();
            if round.is_empty() {
                return Diagnostic::error("the live stages depend on one another in a cycle")
                    .hint("let the controller sync first")
                    .into();
            }
            rounds.push(round);
        }
        Ok(rounds)
    }

    /// The names of the stages that would be removed, round by round.
    pub fn plan(&self) -> Result<Vec<Vec<String>>> {
        self.refuse_if_needed()?;
        let rounds = self.live_rounds()?;
        if !rounds.is_empty() {
            self.refuse_wrong_cluster()?;
        }
        Ok(rounds.iter().map(|round| round.iter().map(|stage| name_of(stage).to_owned()).collect()).collect())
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
        Diagnostic::error(format!("it is still needed by {}", join(dependants)))
            .hint("remove those from the recipe first")
            .into()
    }

    /// With two contexts to name, a check of the wrong cluster would find nothing and pass.
    fn refuse_wrong_cluster(&self) -> Result<()> {
        let expects_crds = self.removal.components.values().any(|record| !record.guarded_kinds.is_empty());
        if self.removal.is_remote() && expects_crds && installed_crds(self.workloads, self.removal)?.is_empty() {
            let checked = &self.workloads.description;
            return Diagnostic::unverified(format!("could not verify: {checked} has none of the stack's CRDs"))
                .hint(format!("`--context` must name the cluster that {} deploys to", self.removal.inventory.cluster))
                .into();
        }
        Ok(())
    }

    pub fn run(&self) -> Result<()> {
        let root = format!("{}/{}", self.stages_path(), self.removal.inventory.cluster);
        self.pause(&root)?;
        for round in self.live_rounds()? {
            self.wait_for_resources(&round)?;
            self.remove_stages(&round)?;
        }
        if self.target() == Target::Flux {
            self.remove_orphaned_policies()?;
        }
        if self.removal.is_whole_stack {
            self.remove_root(&root)?;
        }
        Ok(())
    }

    fn remove_stages(&self, stages: &[Value]) -> Result<()> {
        (self.on_step)(format!("removing {}", join(stages.iter().map(name_of))));
        let paths: Vec<_> = stages.iter().map(|stage| format!("{}/{}", self.stages_path(), name_of(stage))).collect();
        for path in &paths {
            match self.target() {
                Target::ArgoCd => self.pause(path)?,
                // Flux orphans the contents of a suspended Kustomization.
                Target::Flux => self.controller.patch(path, &json!({"spec": {"suspend": false}}))?,
            }
            self.controller.delete(path)?;
        }
        for path in &paths {
            self.wait_until_gone(path)?;
        }
        Ok(())
    }

    fn remove_orphaned_policies(&self) -> Result<()> {
        for plural in ["validatingadmissionpolicybindings", "validatingadmissionpolicies"] {
            let collection = format!("/apis/admissionregistration.k8s.io/v1/{plural}");
            // A cluster too old for policies has none.
            if self.workloads.get(&format!("{collection}?limit=1"))?.is_some() {
                self.delete_selected(self.workloads, &collection)?;
            }
        }
        Ok(())
    }

    /// The root, and what the bootstrap made for it.
    fn remove_root(&self, root: &str) -> Result<()> {
        (self.on_step)(format!("removing the root, {}", self.removal.inventory.cluster));
        self.controller.delete(root)?;
        self.wait_until_gone(root)?;
        let rest = match self.target() {
            Target::ArgoCd => self.collection(argocd::common::API_VERSION, "appprojects"),
            Target::Flux => self.collection(flux::common::SOURCE_API_VERSION, "gitrepositories"),
        };
        self.delete_selected(self.controller, &rest)
    }

    fn delete_selected(&self, api: &ApiClient, collection: &str) -> Result<()> {
        for object in self.selected(api, collection)? {
            api.delete(&format!("{collection}/{}", name_of(&object)))?;
        }
        Ok(())
    }

    /// Stops an Application or Kustomization from putting back what is removed.
    fn pause(&self, path: &str) -> Result<()> {
        if self.target() == Target::Flux {
            return self.controller.patch(path, &json!({"spec": {"suspend": true}}));
        }
        self.controller.patch(path, &json!({"spec": {"syncPolicy": {"automated": null}}}))?;
        // A running sync would go on applying, and blocks deletion.
        self.wait_for(&format!("the sync of {path} to stop"), || {
            let Some(application) =
                self.controller.get(path)?.filter(|application| application["operation"].is_object())
            else {
                return Ok(true);
            };
            if application["status"]["operationState"]["phase"] == "Running" {
                self.controller.patch(path, &json!({"status": {"operationState": {"phase": "Terminating"}}}))?;
            }
            Ok(false)
        })
    }

    /// Before an operator or its guard goes, makes sure that nothing needs it any more.
    fn wait_for_resources(&self, round: &[Value]) -> Result<()> {
        let is_in_round = |id: StageId| round.iter().any(|stage| label(stage, STAGE_LABEL) == id.to_string());
        let mut operators = self.removal.clone();
        operators.components.retain(|name, _| {
            is_in_round(StageId::of(name, Role::Operator)) || is_in_round(StageId::of(name, Role::Guard))
        });
        if operators.components.is_empty() {
            return Ok(());
        }
        let blockers =
            wait_for_blockers(self.workloads, &operators, OwnResources::Counted, self.timeout, self.on_step)?;
        let Some(first) = blockers.first() else { return Ok(()) };
        let listed = blockers.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n");
        Diagnostic::error(format!("{} stays, because these still need it\n{listed}", first.component))
            .hint("delete them, and run this again")
            .into()
    }

    fn wait_until_gone(&self, path: &str) -> Result<()> {
        self.wait_for(&format!("{} to go", path.rsplit('/').next().unwrap_or(path)), || {
            Ok(self.controller.get(path)?.is_none())
        })
    }

    fn wait_for(&self, what: &str, is_done: impl Fn() -> Result<bool>) -> Result<()> {
        let started = Instant::now();
        while !is_done()? {
            if started.elapsed() >= self.timeout {
                return Diagnostic::error(format!("waited {} s for {what}", self.timeout.as_secs()))
                    .hint("see whether the controller runs, and what `aicr preflight` says; then run this again")
                    .into();
            }
            std::thread::sleep(Duration::from_millis(500));
        }
        Ok(())
    }
}
