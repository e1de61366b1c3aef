//! Makes Kubernetes retry the Jobs that something waits for. Neither controller runs a failed Job again, so one failure
//! would otherwise block the install for good. All other Jobs keep their owner's limits.

use serde_json::Value;

use super::decision::Decision;
use super::stage::{Content, Stage};
use crate::compile::stack::Stack;
use crate::compile::transform::edit::last_patch_of;
use crate::kubernetes::Object;

/// A `backoffLimit` so high that a Job never fails permanently.
pub const UNLIMITED_BACKOFF: u32 = 1_000_000;

pub fn retry_awaited_jobs(stack: &Stack, stages: &mut [Stage], decisions: &mut [Decision]) {
    for Stage { id, content, waits, .. } in stages {
        let (Some(name), Content::Objects(objects)) = (&id.component, content) else { continue };
        for planned in objects {
            let Some(job) = &planned.job_policy else { continue };
            let spec = planned.object.field("spec");
            let has_limits = ["backoffLimit", "podFailurePolicy", "activeDeadlineSeconds"]
                .iter()
                .any(|field| !spec[field].is_null());
            let reason = if job.keeps_name || waits.contains_key(&planned.object.id) {
                "retried until it succeeds, because something waits for it"
            } else if job.is_hook && !has_limits {
                "retried until it succeeds, because it sets no limit"
            } else {
                continue;
            };
            let is_patched =
                |field: &str| last_patch_of(&stack.components[name], &job.original, &["spec", field]).is_some();
            let retried = retrying(&planned.object, is_patched);
            let is_its = |each: &&mut Decision| each.component == *name && each.object == job.original;
            if !is_patched("backoffLimit")
                && let Some(decision) = decisions.iter_mut().find(is_its)
            {
                decision.reason += &format!("; {reason}");
            }
            planned.object = retried;
        }
    }
}

/// Removes a Job's limits, except those that a patch sets. `activeDeadlineSeconds` then limits each attempt.
pub(super) fn retrying(job: &Object, is_patched: impl Fn(&str) -> bool) -> Object {
    let mut document = job.to_value();
    let Some(spec) = document["spec"].as_object_mut() else { return job.clone() };
    let (field, value): (_, Value) = if job.id.is("Pod") {
        ("restartPolicy", "OnFailure".into())
    } else {
        ("backoffLimit", UNLIMITED_BACKOFF.into())
    };
    if !is_patched(field) {
        spec.insert(field.into(), value);
    }
    let mut take = |field: &str| if is_patched(field) { None } else { spec.shift_remove(field) };
    take("podFailurePolicy");
    if let Some(deadline) = take("activeDeadlineSeconds").filter(Value::is_number)
        && let Some(Value::Object(pod)) = document.pointer_mut("/spec/template/spec")
    {
        pod.entry("activeDeadlineSeconds").or_insert(deadline);
    }
    job.with_document(document)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::objects::{deployment, job};
    use crate::testing::sandbox::Sandbox;

    const LIMITS: &str = "backoffLimit: 0\n  activeDeadlineSeconds: 60";

    fn with_limits(events: &str) -> Sandbox {
        let limited = job("train", events, "").replace("ttlSecondsAfterFinished: 10", LIMITS);
        Sandbox::new().chart("w", &(limited + &deployment("web", "")))
    }

    fn limits(project: &Sandbox) -> Value {
        let spec = project.plan().object("Job/train")["spec"].take();
        json!([spec["backoffLimit"], spec["activeDeadlineSeconds"]])
    }

    #[test]
    fn a_job_that_nothing_waits_for_keeps_its_limits() {
        for events in ["", "post-install"] {
            assert_eq!(limits(&with_limits(events)), json!([0, 60]), "{events}");
        }
    }

    #[test]
    fn an_awaited_job_is_retried_unless_a_patch_sets_its_limits() {
        let project = with_limits("pre-install");
        assert_eq!(limits(&project), json!([UNLIMITED_BACKOFF, null]));
        assert!(project.plan().prepared.plan.decisions[0].reason.ends_with("because something waits for it"));
        for patch in [
            "merge: {spec: {backoffLimit: 0, activeDeadlineSeconds: 60}}",
            "json: [{op: add, path: /spec/backoffLimit, value: 0}, {op: add, path: /spec/activeDeadlineSeconds, value: 60}]",
        ] {
            let patched = project.clone().set("w", &format!("patches: [{{target: Job/train, {patch}}}]"));
            assert_eq!(limits(&patched), json!([0, 60]));
        }
    }
}
