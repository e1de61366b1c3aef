//! Runs a component's clean-up hooks during a teardown, where no controller does.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::rounds::Child;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::json::{items, text};
use crate::host::kubernetes::{ApiClient, Collection};
use crate::kubernetes::ObjectId;
use crate::language::ComponentName;
use crate::store::{CleanupJob, CleanupMoment, Role};

/// The index of a round, and whether the moment is after that round.
pub type Position = (usize, bool);

/// Returns `None` if the Job's moment has passed.
pub fn position_of(job: &CleanupJob, component: &ComponentName, rounds: &[Vec<Child>]) -> Option<Position> {
    let is_own = |child: &Child| child.component.as_ref() == Some(component) && !child.stages.is_empty();
    let position = |is_it: &dyn Fn(&Child) -> bool| {
        rounds.iter().position(|round| round.iter().any(|each| is_own(each) && is_it(each)))
    };
    match job.runs {
        CleanupMoment::BeforeResources => Some((position(&|_| true)?, false)),
        CleanupMoment::BeforeWorkloads => {
            Some((position(&|child| child.stages.iter().any(|each| each.role <= Role::Operator))?, false))
        }
        CleanupMoment::AfterWorkloads => Some((rounds.iter().rposition(|round| round.iter().any(is_own))?, true)),
    }
}

fn collection_of<'a>(workloads: &'a ApiClient, object: &Value) -> Result<Collection<'a>> {
    workloads.collection(text(&object["apiVersion"]), text(&object["kind"]), object["metadata"]["namespace"].as_str())
}

/// Creates the Job and what it needs, and waits for it. Returns false if the Job cannot run any more.
pub fn run(workloads: &ApiClient, cleanup: &CleanupJob, timeout: Duration) -> Result<bool> {
    let Some((job, needed)) = cleanup.objects.split_last() else { return Ok(false) };
    let id = ObjectId::of(job);
    for object in needed {
        collection_of(workloads, object)?.create(object)?;
    }
    // An earlier, interrupted run may have removed the workloads already, and their ServiceAccount with them.
    let pod = job.pointer("/spec/template/spec").unwrap_or(&job["spec"]);
    let accounts = workloads.collection("v1", "ServiceAccount", id.namespace.as_deref())?;
    if accounts.get(pod["serviceAccountName"].as_str().unwrap_or("default"))?.is_none() {
        return Ok(false);
    }
    let (jobs, started) = (collection_of(workloads, job)?, Instant::now());
    jobs.create(job)?;
    loop {
        let status = jobs.get(&id.name)?.unwrap_or_default()["status"].take();
        let is_complete = |condition: &Value| condition["type"] == "Complete" && condition["status"] == "True";
        if status["phase"] == "Succeeded" || items(&status["conditions"]).iter().any(is_complete) {
            return Ok(true);
        }
        if started.elapsed() >= timeout {
            return Diagnostic::error(format!(
                "timed out after {}s waiting for the clean-up hook {id}",
                timeout.as_secs()
            ))
            .hint("read the logs of its pod, fix the cause, and run `aicr teardown` again")
            .hint("or go on without the hooks:  aicr teardown --skip-hooks")
            .into();
        }
        std::thread::sleep(Duration::from_millis(500));
    }
}

pub fn delete(workloads: &ApiClient, cleanup: &CleanupJob) -> Result<()> {
    for object in cleanup.objects.iter().rev() {
        collection_of(workloads, object)?.delete(&ObjectId::of(object).name)?;
    }
    Ok(())
}
