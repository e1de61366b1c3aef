//! Turns hook weights and Argo CD waves into steps. Helm creates hooks in order of weight and waits only for Jobs, so each weight
//! that has a Job ends a step. Objects are identified by their index in `objects`.

use std::collections::{BTreeMap, BTreeSet};

use super::hook_table::Events;
use super::lookup::Lookup;
use super::{mentions, usage};
use crate::kubernetes::Object;

/// When an object is applied, according to hook weights.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// In this setup step, because the object is a Job of that step, or such a Job refers to it.
    Setup(usize),
    /// In this setup step, only because of the object's own hook weight.
    SetupByWeight(usize),
    Main,
    /// In this step after the first post-install Jobs.
    Post(usize),
}

/// Returns the phase of each object that is not in [`Phase::Main`]. `running` holds the Jobs that are run.
pub fn phases(objects: &[Object], running: &[usize]) -> BTreeMap<usize, Phase> {
    let (before, after) = hooks_by_weight(objects, running);
    let lookup = &Lookup::of(objects);
    let mut phases = BTreeMap::new();

    let setup_weights = weights_of_jobs(&before, running);
    for (weight, index) in &before {
        let step = setup_weights.range(..weight).count();
        if running.contains(index) {
            for needed in usage::needed_by(objects, lookup, *index).into_iter().chain([*index]) {
                let earliest = match phases.get(&needed) {
                    Some(Phase::Setup(earlier) | Phase::SetupByWeight(earlier)) => step.min(*earlier),
                    _ => step,
                };
                phases.insert(needed, Phase::Setup(earliest));
            }
            for named in mentions::needed_or_named_by(objects, lookup, *index) {
                phases.entry(named).or_insert(Phase::SetupByWeight(step));
            }
        } else if step < setup_weights.len() {
            phases.entry(*index).or_insert(Phase::SetupByWeight(step));
        }
    }

    let post_weights = weights_of_jobs(&after, running);
    // Go from the highest weight down, so that an object that several steps use ends up in the earliest.
    let mut post_steps = BTreeMap::new();
    for (weight, index) in after.iter().rev() {
        let step = post_weights.range(..weight).count();
        post_steps.entry(*index).or_insert(step);
        if running.contains(index) {
            post_steps
                .extend(mentions::needed_or_named_by(objects, lookup, *index).into_iter().map(|needed| (needed, step)));
        }
    }
    let used_by_workloads = used_by_ordinary_workloads(objects, lookup);
    for (_, index) in after {
        if let Some(step) = post_steps[&index].checked_sub(1)
            && !used_by_workloads.contains(&index)
        {
            phases.entry(index).or_insert(Phase::Post(step));
        }
    }
    phases
}

/// Orders hooks. An Argo CD wave, which has `true` here, comes after every Helm weight.
type Weight = (bool, i64);
/// Objects as weight and index, in the order in which they are applied.
type Weighted = BTreeSet<(Weight, usize)>;

pub fn weight_of(hook: &Object) -> i64 {
    hook.annotation("helm.sh/hook-weight").map_or_else(|| wave_of(hook), |weight| weight.trim().parse().unwrap_or(0))
}

fn wave_of(object: &Object) -> i64 {
    object.annotation("argocd.argoproj.io/sync-wave").and_then(|wave| wave.trim().parse().ok()).unwrap_or(0)
}

/// Whether Argo CD would apply an object together with the ordinary objects, in the order of their waves.
fn is_ordered_by_wave(object: &Object) -> bool {
    match object.annotation("argocd.argoproj.io/hook") {
        Some(phase) => phase.trim() == "Sync" && !Events::of(object).is_some_and(|events| events.before_workloads()),
        None => Events::of(object).is_none(),
    }
}

/// Returns the last wave that has a Job and is followed by a wave with a workload.
fn last_early_wave(objects: &[Object], running: &[usize]) -> Option<i64> {
    let is_workload =
        |object: &&Object| object.pod_spec().is_some() && !object.is_job_or_pod() && is_ordered_by_wave(object);
    let last_workload = objects.iter().filter(is_workload).map(wave_of).max()?;
    let jobs = running.iter().map(|index| &objects[*index]).filter(|job| is_ordered_by_wave(job));
    // A resource of the component's own operator always follows the workloads, and a later Job may need it.
    let kinds: BTreeSet<_> = objects.iter().filter_map(|object| Some(&object.body.crd.as_ref()?.kind)).collect();
    let first_resource = objects.iter().filter(|object| kinds.contains(&object.id.kind)).map(wave_of).min();
    jobs.map(wave_of).filter(|wave| *wave < last_workload && first_resource.is_none_or(|first| *wave < first)).max()
}

/// Returns the objects that go before the workloads, and the hooks that run after them.
fn hooks_by_weight(objects: &[Object], running: &[usize]) -> (Weighted, Weighted) {
    let (mut before, mut after) = (Weighted::new(), Weighted::new());
    let early = last_early_wave(objects, running);
    for (index, object) in objects.iter().enumerate() {
        if early.is_some_and(|last| wave_of(object) <= last) && is_ordered_by_wave(object) {
            before.insert(((true, wave_of(object)), index));
        } else if let Some(events) = Events::of(object).filter(|events| events.at_install() || events.at_upgrade()) {
            let hooks = if events.before_workloads() { &mut before } else { &mut after };
            hooks.insert(((false, weight_of(object)), index));
        }
    }
    (before, after)
}

fn weights_of_jobs(hooks: &Weighted, running: &[usize]) -> BTreeSet<Weight> {
    hooks.iter().filter(|(_, index)| running.contains(index)).map(|(weight, _)| *weight).collect()
}

fn used_by_ordinary_workloads(objects: &[Object], lookup: &Lookup) -> BTreeSet<usize> {
    let ordinary = (0..objects.len()).filter(|index| Events::of(&objects[*index]).is_none());
    ordinary.flat_map(|index| mentions::needed_or_named_by(objects, lookup, index)).collect()
}

#[cfg(test)]
mod tests {

    use crate::testing::objects::{access, deployment, hook, job, manifest, weighted};
    use crate::testing::sandbox::Sandbox;

    #[test]
    fn each_weight_is_a_step_and_what_jobs_share_comes_with_the_first() {
        let pod = "serviceAccountName: shared";
        let jobs = [
            weighted(&job("late", "pre-install", pod), "10"),
            weighted(&job("soon", "pre-install", pod), " -5"),
            job("usual", "pre-install", ""),
            job("after", "post-install", ""),
        ];
        let plan = Sandbox::of(&(jobs.concat() + &access("shared", ""))).plan();
        let stages =
            ["Job/soon", "ServiceAccount/shared", "Job/usual", "Job/late", "Job/after"].map(|each| plan.stage_of(each));
        assert_eq!(stages, ["w-setup", "w-setup", "w-setup-2", "w-setup-3", "w"]);
    }

    #[test]
    fn a_hook_of_any_kind_comes_no_later_than_a_job_of_its_weight() {
        let agent = |name: &str, weight: &str| {
            weighted(&manifest("apps/v1", "DaemonSet", name, &hook("pre-install"), ""), weight)
        };
        let jobs = job("first", "pre-install", "") + &weighted(&job("second", "pre-install", ""), "5");
        let agents = [agent("a", "-5"), agent("b", "0"), agent("c", "1"), agent("d", "6")];
        let plan = Sandbox::of(&(jobs + &agents.concat())).plan();
        let stages = ["a", "b", "c", "d"].map(|name| plan.stage_of(&format!("DaemonSet/{name}")));
        assert_eq!(stages, ["w-setup", "w-setup", "w-setup-2", "w"]);
        assert_eq!(plan.waits_of("w-setup"), ["Job/first: a setup Job must finish first"]);
    }

    #[test]
    fn a_later_post_install_hook_waits_for_the_jobs_before_it_unless_they_or_a_workload_use_it() {
        let map = |name: &str| weighted(&manifest("v1", "ConfigMap", name, &hook("post-install"), ""), "9");
        let mounts = |name: &str| format!("volumes: [{{name: v, configMap: {{name: {name}}}}}]");
        let manifests = [
            deployment("app", &mounts("of-app")),
            job("first", "post-install", &mounts("of-first")),
            weighted(&job("second", "post-install", ""), "5"),
            map("of-app"),
            map("of-first"),
            map("last"),
        ];
        let plan = Sandbox::of(&manifests.concat()).plan();
        for beside in ["Job/first", "ConfigMap/of-app", "ConfigMap/of-first"] {
            assert_eq!(plan.stage_of(beside), "w", "{beside}");
        }
        assert_eq!([plan.stage_of("Job/second"), plan.stage_of("ConfigMap/last")], ["w-post", "w-post-2"]);
        assert_eq!(plan.waits_of("w"), ["Job/first: Helm hooks with a higher weight must run later"]);
        assert_eq!(plan.waits_of("w-post"), ["Job/second: Helm hooks with a higher weight must run later"]);
    }

    #[test]
    fn a_job_stays_before_the_workloads_of_later_argocd_waves() {
        let in_wave = |object: String, annotations: &str| {
            object.replacen("metadata: {", &format!("metadata: {{annotations: {{{annotations}}}, "), 1)
        };
        let wave = |number: i32| format!("argocd.argoproj.io/sync-wave: '{number}'");
        let deployment = |name: &str, number| in_wave(crate::testing::objects::deployment(name, ""), &wave(number));
        for hook in ["", "argocd.argoproj.io/hook: Sync, "] {
            let migrate = |number| in_wave(job("migrate", "", ""), &format!("{hook}{}", wave(number)));
            let plan = Sandbox::of(&(deployment("db", 0) + &migrate(1) + &deployment("app", 2))).plan();
            assert_eq!(
                ["Deployment/db", "Job/migrate", "Deployment/app"].map(|each| plan.stage_of(each)),
                ["w-setup", "w-setup", "w"]
            );
            assert_eq!(plan.waits_of("w-setup"), ["Job/migrate: a setup Job must finish first"]);
            assert_eq!(Sandbox::of(&(migrate(0) + &deployment("app", 0))).plan().stage_of("Job/migrate"), "w");
        }
        let database =
            crate::testing::objects::widget_operator() + &crate::testing::objects::resource("Widget", "db", "");
        let migrate = in_wave(job("migrate", "", ""), &wave(1));
        assert_eq!(Sandbox::of(&(database + &migrate + &deployment("app", 2))).plan().stage_of("Job/migrate"), "w");
        let late = in_wave(job("seed", "", ""), &format!("argocd.argoproj.io/hook: PostSync, {}", wave(-1)));
        assert_eq!(Sandbox::of(&(late + &deployment("app", 0))).plan().stage_of("Job/seed"), "w");
    }
}
