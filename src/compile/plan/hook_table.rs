//! Reads hook annotations, and decides whether a hook is kept, run or dropped.

use std::fmt;

use serde_json::Value;

use super::decision::{Decision, Outcome};
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::json::entries;
use crate::compile::stack::Component;
use crate::kubernetes::{Object, Origin, Pattern};
use crate::language::HookAction;

/// Removes the Helm and Argo CD annotations that would override the plan's order or deletion policy.
pub fn remove_overruled(annotations: &mut Value) {
    const OVERRULED: [&str; 4] =
        ["helm.sh/hook", "helm.sh/resource-policy", "argocd.argoproj.io/hook", "argocd.argoproj.io/sync-wave"];
    if let Some(annotations) = annotations.as_object_mut() {
        annotations.retain(|key, _| !OVERRULED.iter().any(|prefix| key.starts_with(prefix)));
    }
}

pub fn without_overruled_annotations(object: &Object) -> Object {
    let mut plain = object.clone();
    if let Some(annotations) = plain.metadata.get_mut("annotations") {
        remove_overruled(annotations);
        if entries(annotations).next().is_none() {
            plain.metadata.shift_remove("annotations");
        }
    }
    plain
}

/// An object's hook events. Argo CD's hook phases are translated to Helm's event names.
pub struct Events(Vec<String>);

impl Events {
    /// Returns `None` if the object is not a hook.
    pub fn of(object: &Object) -> Option<Self> {
        let written = object.annotation("helm.sh/hook").or(object.annotation("argocd.argoproj.io/hook"))?;
        let mut events = Vec::new();
        for event in written.split(',') {
            match event.trim().to_lowercase().as_str() {
                "" => {}
                "presync" => events.extend(["pre-install".into(), "pre-upgrade".into()]),
                "sync" | "postsync" => events.extend(["post-install".into(), "post-upgrade".into()]),
                "predelete" => events.push("pre-delete".into()),
                "postdelete" => events.push("post-delete".into()),
                other => events.push(other.to_owned()),
            }
        }
        if events.is_empty() { None } else { Some(Self(events)) }
    }

    pub fn has(&self, event: &str) -> bool {
        self.0.iter().any(|each| each == event)
    }

    pub fn at_install(&self) -> bool {
        self.0.iter().any(|event| event.ends_with("-install"))
    }

    pub fn at_upgrade(&self) -> bool {
        self.0.iter().any(|event| event.ends_with("-upgrade"))
    }

    fn are_tests(&self) -> bool {
        self.0.iter().all(|event| event.starts_with("test"))
    }

    pub fn before_workloads(&self) -> bool {
        self.has("pre-install") || (!self.at_install() && self.has("pre-upgrade"))
    }
}

impl fmt::Display for Events {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join(","))
    }
}

/// Decides what to do with a hook or a plain Job.
/// Returns `None` for any other object.
pub fn decide(component: &Component, hook: &Object, report: &mut Report) -> Option<Decision> {
    let decision = |outcome, reason: &str| Some(Decision::new(&component.name, &hook.id, outcome, reason));
    let Some(events) = Events::of(hook) else {
        let is_job = hook.id.is("batch/Job");
        let mut reason = "runs once, and again if its spec changes".to_owned();
        if is_job && !hook.field("spec")["ttlSecondsAfterFinished"].is_null() {
            reason += "; never expires, or the controller would run it again";
        }
        return if is_job { decision(Outcome::Run, &reason) } else { None };
    };
    let chosen = chosen_action(component, hook);
    if let Some((HookAction::Drop, reason)) = chosen {
        return decision(Outcome::Dropped, reason);
    }
    if !events.at_install() && !events.at_upgrade() {
        if let Some(event) = ["pre-delete", "post-delete"].into_iter().find(|event| events.has(event)) {
            let moment = if event == "pre-delete" { "before" } else { "after" };
            if hook.is_job_or_pod() {
                return decision(
                    Outcome::Cleanup,
                    &format!("runs when the component is removed, {moment} its workloads are deleted"),
                );
            }
            return decision(Outcome::Dropped, "no delete hook that runs needs it");
        }
        refuse_running_by_name(component, hook, &events, report);
        if events.are_tests() {
            return decision(Outcome::Dropped, "Helm tests are not deployed");
        }
        return decision(Outcome::Dropped, "rollback hooks never run, because a revert is an upgrade");
    }
    if !hook.is_job_or_pod() {
        return decision(Outcome::Kept, "deployed as an ordinary object, and updated in place");
    }
    let timing = if events.before_workloads() { "runs before the workloads" } else { "runs alongside the workloads" };
    if let Some((HookAction::Run, reason)) = chosen {
        return decision(Outcome::Run, &format!("{timing}: {reason}"));
    }
    let when = match (events.at_install(), events.at_upgrade()) {
        (true, false) => ", at install only",
        (false, _) => ", at upgrades only",
        (true, true) => "",
    };
    decision(Outcome::Run, &format!("{timing}{when}"))
}

/// Returns the most specific entry of the component's `hooks` that matches a hook.
fn own_entry<'a>(component: &'a Component, hook: &Object) -> Option<(&'a Pattern, &'a HookAction)> {
    let matching = component.spec.hooks.iter().filter(|(pattern, _)| hook.id.matches(pattern));
    matching.max_by_key(|(pattern, _)| pattern.as_str().replace('*', "").len())
}

/// Whether the component's `hooks` set this hook to `run` without a wildcard.
pub fn is_run_by_name(component: &Component, hook: &Object) -> bool {
    matches!(own_entry(component, hook), Some((pattern, HookAction::Run)) if !pattern.as_str().contains('*'))
}

/// Returns the action and reason that the component, or else its `Chart` document, gives for a hook.
pub fn chosen_action<'a>(component: &'a Component, hook: &Object) -> Option<(HookAction, &'a str)> {
    // A wildcard is meant for the chart's hooks, and not for the Jobs that generate its Secrets.
    if matches!(hook.origin, Origin::Compiler) {
        return None;
    }
    let is_deployed = Events::of(hook).is_some_and(|events| events.at_install() || events.at_upgrade());
    // A `run` with a wildcard must not bring back a delete hook that the catalog drops.
    let applies = |action: &HookAction| is_deployed || *action == HookAction::Drop || is_run_by_name(component, hook);
    if let Some((_, action)) = own_entry(component, hook).filter(|(_, action)| applies(action)) {
        return Some((*action, "set under `hooks`"));
    }
    let (_, known) = component.facts.as_ref()?.hooks.iter().find(|(pattern, _)| hook.id.matches(pattern))?;
    Some((known.action, &known.because))
}

/// Refuses a `run` that names a test or rollback hook. A `run` with a wildcard is meant for other hooks.
fn refuse_running_by_name(component: &Component, hook: &Object, events: &Events, report: &mut Report) {
    if let Some((pattern, _)) = own_entry(component, hook)
        && is_run_by_name(component, hook)
    {
        report.push(
            Diagnostic::error(format!("{} is a {events} hook, and must never run at install", hook.id.selector()))
                .at(component.place(&["hooks", pattern.as_str()]))
                .hint("remove this entry from `hooks`; test and rollback hooks are always dropped"),
        );
    }
}

#[cfg(test)]
mod tests {

    use crate::testing::objects::{hook, job, manifest};
    use crate::testing::sandbox::Sandbox;

    const BEFORE: &str = "Run Job/j: runs before the workloads";
    const BESIDE: &str = "Run Job/j: runs alongside the workloads";

    #[test]
    fn a_jobs_events_decide_whether_and_when_it_runs() {
        let cases = [
            ("pre-install", "Run Job/j: runs before the workloads, at install only"),
            ("pre-install, post-upgrade", BEFORE),
            ("post-install,post-upgrade", BESIDE),
            ("post-install,pre-upgrade", BESIDE),
            ("test,post-install", "Run Job/j: runs alongside the workloads, at install only"),
            ("test-success", "Dropped Job/j: Helm tests are not deployed"),
            ("pre-upgrade", "Run Job/j: runs before the workloads, at upgrades only"),
            ("pre-rollback", "Dropped Job/j: rollback hooks never run, because a revert is an upgrade"),
            ("test,pre-delete", "Cleanup Job/j: runs when the component is removed, before its workloads are deleted"),
        ];
        for (events, decision) in cases {
            assert_eq!(Sandbox::of(&job("j", events, "")).plan().decisions(), [decision], "{events}");
        }
    }

    #[test]
    fn hooks_written_for_argocd_count_as_helms() {
        for (phase, decision) in [("PreSync", BEFORE), ("Sync", BESIDE), ("PostSync", BESIDE)] {
            let hook = job("j", phase, "").replace("helm.sh/hook:", "argocd.argoproj.io/hook:");
            assert_eq!(Sandbox::of(&hook).plan().decisions(), [decision], "{phase}");
        }
    }

    #[test]
    fn a_hook_that_does_not_run_is_an_ordinary_object() {
        let plan = Sandbox::of(&manifest("v1", "ConfigMap", "m", &hook("pre-upgrade"), "")).plan();
        assert_eq!(plan.decisions(), ["Kept ConfigMap/m: deployed as an ordinary object, and updated in place"]);
        assert_eq!(plan.stage_of("ConfigMap/m"), "w");
    }

    #[test]
    fn a_job_for_upgrades_can_be_made_to_run_at_install_too() {
        for (events, timing) in [("pre-upgrade", BEFORE), ("post-upgrade", BESIDE)] {
            let project = Sandbox::of(&job("j", events, ""));
            assert_eq!(
                project.set("w", "hooks: {Job/j: run}").plan().decisions(),
                [format!("{timing}: set under `hooks`")]
            );
        }
    }

    #[test]
    fn the_most_exact_entry_wins_and_facts_come_last() {
        let project = Sandbox::new()
            .chart("w", &job("j", "post-install", ""))
            .facts("w", "hooks: {Job/j: {action: drop, because: known}}");
        assert_eq!(project.plan().decisions(), ["Dropped Job/j: known"]);
        assert!(project.clone().set("w", "hooks: {'Job/*': run}").plan().has("Job/j"));
        for entries in ["Job/j: drop, 'Job/*': run", "'Job/*': run, Job/j: drop"] {
            assert!(!project.clone().set("w", &format!("hooks: {{{entries}}}")).plan().has("Job/j"), "{entries}");
        }
    }

    #[test]
    fn a_delete_or_test_hook_never_runs_at_install() {
        Sandbox::of(&job("j", "test", ""))
            .set("w", "hooks: {Job/j: run}")
            .assert_refused(&["must never run at install"]);
        let project = Sandbox::new().chart("w", &job("j", "pre-delete", ""));
        let project = project.facts("w", "hooks: {Job/j: {action: drop, because: known}}");
        assert_eq!(project.clone().set("w", "hooks: {'Job/*': run}").plan().decisions(), ["Dropped Job/j: known"]);
        let plan = project.set("w", "hooks: {Job/j: run}").plan();
        assert!(!plan.has("Job/j") && plan.decisions()[0].starts_with("Cleanup"));
    }
}
