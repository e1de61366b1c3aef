//! Questions that tests ask of a plan. Objects are named as `Kind/name`, and a Job by its first name.

use std::sync::Arc;

use serde_json::Value;

use crate::compile::emit::emitter::Prepared;
use crate::compile::plan::stage::{Planned, Policy, Stage};
use crate::kubernetes::ObjectId;
use crate::store::JOB_NAME;

pub struct PlanOutcome {
    pub prepared: Arc<Prepared>,
    pub warnings: String,
}

impl PlanOutcome {
    fn find(&self, selector: &str) -> Option<(&Stage, &Planned)> {
        self.prepared.plan.objects().find(|(_, Planned { object, .. })| {
            let name = object.annotation(JOB_NAME).unwrap_or(&object.id.name);
            format!("{}/{name}", object.id.kind.kind()) == selector
        })
    }

    #[track_caller]
    fn require(&self, selector: &str) -> (&Stage, &Planned) {
        let Some(found) = self.find(selector) else { panic!("{selector} is not in the plan") };
        found
    }

    pub fn has(&self, selector: &str) -> bool {
        self.find(selector).is_some()
    }

    #[track_caller]
    pub fn stage_of(&self, selector: &str) -> String {
        self.require(selector).0.id.to_string()
    }

    #[track_caller]
    pub fn policy_of(&self, selector: &str) -> Policy {
        self.require(selector).1.policy
    }

    #[track_caller]
    pub fn object(&self, selector: &str) -> Value {
        self.require(selector).1.object.to_value()
    }

    /// In wave order.
    pub fn stages(&self) -> Vec<String> {
        self.prepared.plan.stages.iter().map(|stage| stage.id.to_string()).collect()
    }

    #[track_caller]
    fn stage(&self, name: &str) -> &Stage {
        let found = self.prepared.plan.stages.iter().find(|each| each.id.to_string() == name);
        let Some(found) = found else { panic!("{name} is not among {:?}", self.stages()) };
        found
    }

    /// The stages that one follows directly, as `stage: reason`.
    #[track_caller]
    pub fn edges_of(&self, stage: &str) -> Vec<String> {
        self.stage(stage).after.iter().map(|(earlier, reason)| format!("{earlier}: {reason}")).collect()
    }

    /// As `Kind/name: reason`.
    #[track_caller]
    pub fn waits_of(&self, stage: &str) -> Vec<String> {
        self.stage(stage).waits.iter().map(|(id, wait)| format!("{}: {}", self.selector(id), wait.reason)).collect()
    }

    /// As `Kind/name paths`.
    #[track_caller]
    pub fn ignored_in(&self, stage: &str) -> Vec<String> {
        let ignored = self.stage(stage).ignored.iter();
        ignored
            .map(|each| format!("{}/{} {}", each.kind, each.name.as_deref().unwrap_or("*"), each.paths.join(" ")))
            .collect()
    }

    fn selector(&self, id: &ObjectId) -> String {
        let found = self.prepared.plan.objects().find(|(_, planned)| planned.object.id == *id);
        found
            .and_then(|(_, planned)| planned.job_policy.as_ref())
            .map_or(id, |job_policy| &job_policy.original)
            .selector()
    }

    /// As `Outcome Kind/name: reason`, without the remark on retries.
    pub fn decisions(&self) -> Vec<String> {
        let all = self.prepared.plan.decisions.iter();
        let reason = |reason: &str| reason.split("; retried").next().unwrap().to_owned();
        all.map(|each| format!("{:?} {}: {}", each.outcome, each.object.selector(), reason(&each.reason))).collect()
    }

    #[track_caller]
    pub fn values_of(&self, component: &str) -> Value {
        self.prepared.stack.components[component].values.to_value()
    }
}
