//! Removes a stack in reverse order. Each step starts from what is on the cluster, so an
//! interrupted run can simply be repeated.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Selection;
use super::api::Api;
use super::preflight::{self, Own};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::json::{items, text};
use crate::base::words::join;
use crate::compile::emit::{argocd, flux};
use crate::compile::plan::stage::StageId;
use crate::inventory::{CLUSTER_LABEL, COMPONENT_LABEL, Role, STAGE_LABEL};
use crate::language::Target;

pub struct Teardown<'a> {
    /// Where the controller runs.
    pub controller: &'a Api,
    /// Where the stack runs.
    pub workloads: &'a Api,
    pub selection: &'a Selection<'a>,
    /// How long one step may take.
    pub patience: Duration,
    pub say: &'a dyn Fn(String),
}

fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

fn label<'v>(object: &'v Value, key: &str) -> &'v str {
    text(&object["metadata"]["labels"][key])
}

impl Teardown<'_> {
    fn target(&self) -> Target {
        self.selection.inventory.target
    }

    fn collection(&self, api_version: &str, plural: &str) -> String {
        format!("/apis/{api_version}/namespaces/{}/{plural}", self.selection.inventory.controller)
    }

    fn stages_path(&self) -> String {
        match self.target() {
            Target::ArgoCd => self.collection(argocd::common::API_VERSION, "applications"),
            Target::Flux => self.collection(flux::common::API_VERSION, "kustomizations"),
        }
    }

    /// What belongs to the selection in a collection.
    fn selected(&self, api: &Api, collection: &str) -> Result<Vec<Value>> {
        let mut all =
            api.list(&format!("{collection}?labelSelector={CLUSTER_LABEL}%3D{}", self.selection.inventory.cluster))?;
        all.retain(|object| {
            self.selection.is_whole
                || self.selection.components.keys().any(|name| name.as_str() == label(object, COMPONENT_LABEL))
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
        let inventory = self.selection.inventory;
        let others = inventory.components.iter().filter(|(name, _)| !self.selection.components.contains_key(name));
        let dependants: Vec<_> = others
            .filter(|(_, record)| record.needs.iter().any(|needed| self.selection.components.contains_key(needed)))
            .map(|(name, _)| name)
            .collect();
        if !dependants.is_empty() {
            return Diagnostic::error(format!("it is still needed by {}", join(dependants)))
                .hint("remove those from the recipe first")
                .into();
        }
        let rounds = self.live_rounds()?;
        let expects_crds = self.selection.components.values().any(|record| !record.guarded_kinds.is_empty());
        let finds_none = || {
            Ok::<_, crate::base::diagnostic::Report>(
                preflight::installed_crds(self.workloads, self.selection)?.values().all(Vec::is_empty),
            )
        };
        if inventory.destination.is_remote() && expects_crds && !rounds.is_empty() && finds_none()? {
            let error = Diagnostic::unverified(format!(
                "could not verify: {} has none of the stack's CRDs",
                self.workloads.description
            ));
            return error
                .hint(format!("`--context` must name the cluster that {} deploys to", inventory.cluster))
                .into();
        }
        Ok(rounds.iter().map(|round| round.iter().map(|stage| name_of(stage).to_owned()).collect()).collect())
    }

    pub fn run(&self) -> Result<()> {
        let root = format!("{}/{}", self.stages_path(), self.selection.inventory.cluster);
        self.pause(&root)?;
        for round in self.live_rounds()? {
            self.await_resources(&round)?;
            (self.say)(format!("removing {}", join(round.iter().map(name_of))));
            let paths: Vec<_> =
                round.iter().map(|stage| format!("{}/{}", self.stages_path(), name_of(stage))).collect();
            for path in &paths {
                match self.target() {
                    Target::ArgoCd => self.pause(path)?,
                    // Flux orphans the contents of a suspended Kustomization.
                    Target::Flux => self.controller.patch(path, &json!({"spec": {"suspend": false}}))?,
                }
                self.controller.delete(path)?;
            }
            paths.iter().try_for_each(|path| self.await_gone(path))?;
        }
        if self.target() == Target::Flux {
            for plural in ["validatingadmissionpolicybindings", "validatingadmissionpolicies"] {
                let collection = format!("/apis/admissionregistration.k8s.io/v1/{plural}");
                // A cluster too old for policies has none.
                if self.workloads.get(&format!("{collection}?limit=1"))?.is_some() {
                    self.delete_selected(self.workloads, &collection)?;
                }
            }
        }
        if !self.selection.is_whole {
            return Ok(());
        }
        (self.say)(format!("removing the root, {}", self.selection.inventory.cluster));
        self.controller.delete(&root)?;
        self.await_gone(&root)?;
        let rest = match self.target() {
            Target::ArgoCd => self.collection(argocd::common::API_VERSION, "appprojects"),
            Target::Flux => self.collection(flux::common::SOURCE_API_VERSION, "gitrepositories"),
        };
        self.delete_selected(self.controller, &rest)
    }

    fn delete_selected(&self, api: &Api, collection: &str) -> Result<()> {
        self.selected(api, collection)?
            .iter()
            .try_for_each(|object| api.delete(&format!("{collection}/{}", name_of(object))))
    }

    /// Stops an Application or Kustomization from putting back what is removed.
    fn pause(&self, path: &str) -> Result<()> {
        if self.target() == Target::Flux {
            return self.controller.patch(path, &json!({"spec": {"suspend": true}}));
        }
        self.controller.patch(path, &json!({"spec": {"syncPolicy": {"automated": null}}}))?;
        // A running sync would go on applying, and blocks deletion.
        self.await_that(&format!("the sync of {path} to stop"), || {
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
    fn await_resources(&self, round: &[Value]) -> Result<()> {
        let mut components = self.selection.components.clone();
        components.retain(|name, _| {
            round.iter().any(|stage| {
                [Role::Operator, Role::Guard]
                    .into_iter()
                    .any(|role| StageId::of(name, role).to_string() == label(stage, STAGE_LABEL))
            })
        });
        if components.is_empty() {
            return Ok(());
        }
        let blockers = preflight::settle(
            self.workloads,
            &Selection { components, ..*self.selection },
            Own::Counted,
            self.patience,
            self.say,
        )?;
        let Some(first) = blockers.first() else { return Ok(()) };
        let listed = blockers.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n");
        Diagnostic::error(format!("{} stays, because these still need it\n{listed}", first.component))
            .hint("delete them, and run this again")
            .into()
    }

    fn await_gone(&self, path: &str) -> Result<()> {
        self.await_that(&format!("{} to go", path.rsplit('/').next().unwrap_or(path)), || {
            Ok(self.controller.get(path)?.is_none())
        })
    }

    fn await_that(&self, what: &str, is_done: impl Fn() -> Result<bool>) -> Result<()> {
        let started = Instant::now();
        while !is_done()? {
            if started.elapsed() >= self.patience {
                return Diagnostic::error(format!("waited {} s for {what}", self.patience.as_secs()))
                    .hint("see whether the controller runs, and what `aicr preflight` says; then run this again")
                    .into();
            }
            std::thread::sleep(Duration::from_millis(500));
        }
        Ok(())
    }
}
