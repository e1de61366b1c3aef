//! Replaces a component's Helm hooks by ordinary objects and setup steps.

use std::collections::BTreeMap;

use serde_json::Value;

use super::decision::{Decision, Outcome};
use super::hook_table::{self, Events, Verdict};
use super::member::{Kept, Member};
use super::usage;
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::digest::Digest;
use crate::base::json::entries;
use crate::compile::sources::block::Block;
use crate::compile::stack::Component;
use crate::compile::transform::Expanded;
use crate::inventory::TASK_NAME;
use crate::kubernetes::{GroupKind, Object, ObjectId};

/// A controller cannot take a fix while it waits for a Job, so none may run for ever.
const TASK_DEADLINE_SECONDS: u32 = 3600;

/// Annotations by which a chart would order or delete things behind the plan's back.
const OVERRULED: [&str; 4] =
    ["helm.sh/hook", "helm.sh/resource-policy", "argocd.argoproj.io/hook", "argocd.argoproj.io/sync-wave"];

/// By the index of an object in its component. An ordinary object has none.
type Verdicts = BTreeMap<usize, Verdict>;

pub fn replace_hooks<'a>(expanded: &'a Expanded, decisions: &mut Vec<Decision>, report: &mut Report) -> Member<'a> {
    let component = expanded.component;
    decisions.extend(expanded.omitted.iter().map(|id| Decision::dropped(&component.name, id, "listed under `omit`")));
    decisions.extend(hooks_inside_blocks(expanded));
    warn_of_unused_entries(expanded, report);

    let mut verdicts = judge(component, &expanded.objects, report);
    drop_what_only_dropped_hooks_use(&expanded.objects, &mut verdicts);
    let setup_steps = setup_steps(&expanded.objects, &verdicts);

    let mut objects = Vec::new();
    for (index, object) in expanded.objects.iter().enumerate() {
        let verdict = verdicts.remove(&index);
        let outcome = verdict.as_ref().map(|verdict| verdict.outcome);
        if let Some(Verdict { outcome, reason }) = verdict {
            let hook = Events::of(object).map(|events| events.to_string());
            decisions.push(Decision {
                component: component.name.clone(),
                object: object.id.clone(),
                hook,
                outcome,
                reason,
            });
        }
        let written = match outcome {
            Some(Outcome::Dropped) => continue,
            Some(Outcome::Run) => as_task(&without_overruled_annotations(object)),
            _ => without_overruled_annotations(object),
        };
        let policy = object.annotation("helm.sh/resource-policy").unwrap_or_default();
        let is_marked_keep = policy.trim().eq_ignore_ascii_case("keep");
        objects.push(Kept { object: written, setup_step: setup_steps.get(&index).copied(), is_marked_keep });
    }
    Member { component, expanded, objects }
}

fn judge(component: &Component, objects: &[Object], report: &mut Report) -> Verdicts {
    let mut verdicts = Verdicts::new();
    for (index, object) in objects.iter().enumerate() {
        let verdict = match Events::of(object) {
            Some(events) => hook_table::decide(component, object, &events, report),
            None if object.id.is("batch/Job") => Some(Verdict::new(Outcome::Run, "runs once for each spec")),
            None => None,
        };
        if let Some(verdict) = verdict {
            verdicts.insert(index, verdict);
        }
    }
    verdicts
}

fn with_outcome(verdicts: &Verdicts, outcome: Outcome) -> impl Iterator<Item = usize> {
    verdicts.iter().filter(move |(_, verdict)| verdict.outcome == outcome).map(|(index, _)| *index)
}

fn drop_what_only_dropped_hooks_use(objects: &[Object], verdicts: &mut Verdicts) {
    let dropped = with_outcome(verdicts, Outcome::Dropped).collect();
    for (index, user) in usage::only_used_by(objects, &dropped) {
        let reason = format!("only {} uses it", objects[user].id.selector());
        verdicts.insert(index, Verdict::new(Outcome::Dropped, reason));
    }
}

/// Helm runs hooks by weight. Each weight becomes a step, which takes what its Jobs refer to with it.
fn setup_steps(objects: &[Object], verdicts: &Verdicts) -> BTreeMap<usize, usize> {
    let mut jobs_by_weight: BTreeMap<i64, Vec<usize>> = BTreeMap::new();
    for index in with_outcome(verdicts, Outcome::Run) {
        let job = &objects[index];
        if Events::of(job).is_some_and(|events| events.before_workloads()) {
            let weight = job.annotation("helm.sh/hook-weight").and_then(|weight| weight.trim().parse().ok());
            jobs_by_weight.entry(weight.unwrap_or(0)).or_default().push(index);
        }
    }
    let mut steps = BTreeMap::new();
    for (step, jobs) in jobs_by_weight.into_values().enumerate() {
        for job in jobs {
            for index in usage::needed_by(objects, job).into_iter().chain([job]) {
                steps.entry(index).or_insert(step);
            }
        }
    }
    steps
}

fn without_overruled_annotations(object: &Object) -> Object {
    let mut plain = object.clone();
    if let Some(annotations) = plain.metadata.get_mut("annotations") {
        remove_overruled(annotations);
        if entries(annotations).next().is_none() {
            plain.metadata.shift_remove("annotations");
        }
    }
    plain
}

fn remove_overruled(annotations: &mut Value) {
    if let Some(annotations) = annotations.as_object_mut() {
        annotations.retain(|key, _| !OVERRULED.iter().any(|prefix| key.starts_with(prefix)));
    }
}

/// A Job named after its spec, since that is immutable, and without a TTL, which would make it run again and again.
fn as_task(job: &Object) -> Object {
    let mut document = job.to_value();
    if let Some(annotations) = document.pointer_mut("/spec/template/metadata/annotations") {
        remove_overruled(annotations);
    }
    if let Some(spec) = document["spec"].as_object_mut() {
        spec.shift_remove("ttlSecondsAfterFinished");
        let deadline = spec.entry("activeDeadlineSeconds").or_insert(Value::Null);
        if deadline.is_null() {
            *deadline = TASK_DEADLINE_SECONDS.into();
        }
    }
    let name = &job.id.name;
    document["metadata"]["name"] = Digest::of_data(&(name, &document["spec"])).name_after(name).into();
    let mut task = job.with_document(document);
    task.metadata.shift_remove("generateName");
    task.annotate(TASK_NAME, name);
    task
}

fn hooks_inside_blocks(expanded: &Expanded) -> Vec<Decision> {
    let hooks = expanded.blocks.iter().flat_map(|block| &block.hooks);
    let decisions = hooks.map(|(hook, reason)| Decision {
        component: expanded.component.name.clone(),
        object: ObjectId { kind: GroupKind::new(&hook.kind), namespace: None, name: hook.name.clone() },
        hook: Some(hook.events.clone()),
        outcome: Outcome::Tolerated,
        reason: reason.clone(),
    });
    decisions.collect()
}

fn warn_of_unused_entries(expanded: &Expanded, report: &mut Report) {
    let component = expanded.component;
    for pattern in component.spec.hooks.keys() {
        if expanded.objects.iter().any(|object| object.id.matches(pattern) && Events::of(object).is_some()) {
            continue;
        }
        let mut message = format!("`{pattern}` matches no hook of `{}`", component.name);
        if !expanded.blocks.is_empty() {
            message += &format!("; a {}'s are out of reach", Block::NOUN);
        }
        let warning = Diagnostic::warning(message).at(component.place(&["hooks", pattern.as_str()]));
        report.push(warning.hint("`aicr plan` lists the hooks"));
    }
}

#[cfg(test)]
mod tests {

    use serde_json::json;

    use crate::testing::objects::{CONFIG_MAP, access, job, manifest};
    use crate::testing::sandbox::Sandbox;

    fn weighted(name: &str, weight: &str, pod: &str) -> String {
        job(name, "pre-install", pod)
            .replace("annotations: {", &format!("annotations: {{helm.sh/hook-weight: '{weight}', "))
    }

    #[test]
    fn each_weight_is_a_step_and_what_jobs_share_comes_with_the_first() {
        let pod = "serviceAccountName: shared";
        let jobs = [
            weighted("late", "10", pod),
            weighted("soon", " -5", pod),
            job("usual", "pre-install", ""),
            job("after", "post-install", ""),
        ];
        let plan = Sandbox::of(&(jobs.concat() + &access("shared", ""))).plan();
        let stages =
            ["Job/soon", "ServiceAccount/shared", "Job/usual", "Job/late", "Job/after"].map(|each| plan.stage_of(each));
        assert_eq!(stages, ["w-setup", "w-setup", "w-setup-2", "w-setup-3", "w"]);
    }

    #[test]
    fn annotations_that_order_or_delete_go_and_others_stay() {
        let overruled = "helm.sh/hook-weight: '1', helm.sh/resource-policy: keep, \
                         argocd.argoproj.io/hook-delete-policy: HookSucceeded, argocd.argoproj.io/sync-wave: '1'";
        let map = |name: &str, own: &str| {
            manifest("v1", "ConfigMap", name, &format!("annotations: {{{overruled}, {own} }}"), "")
        };
        let plan = Sandbox::of(&(map("bare", "") + &map("noted", "note: kept"))).plan();
        assert_eq!(plan.object("ConfigMap/bare")["metadata"], json!({"name": "bare", "namespace": "w"}));
        assert_eq!(plan.object("ConfigMap/noted")["metadata"]["annotations"], json!({"note": "kept"}));
    }

    #[test]
    fn a_job_has_a_deadline_and_no_ttl_and_is_named_after_its_spec() {
        let written = |manifest: &str| Sandbox::of(manifest).plan().object("Job/j");
        let plain = job("j", "", "");
        let first = written(&plain);
        assert_eq!(first["spec"]["activeDeadlineSeconds"], 3600);
        assert_eq!(first["spec"].get("ttlSecondsAfterFinished"), None);
        let limited = written(&(plain.clone() + "  activeDeadlineSeconds: 5\n"));
        assert_eq!(limited["spec"]["activeDeadlineSeconds"], 5);
        assert_ne!(limited["metadata"]["name"], first["metadata"]["name"]);
        assert_eq!(written(&plain.replace("name: j,", "generateName: j,"))["metadata"].get("generateName"), None);
        let annotated = written(&(plain + "    metadata: {annotations: {helm.sh/hook: test}}\n"));
        assert_eq!(annotated["spec"]["template"]["metadata"]["annotations"], json!({}));
    }

    #[test]
    fn omitted_objects_and_hooks_inside_blocks_are_listed() {
        let plan = Sandbox::of(CONFIG_MAP)
            .set("w", "omit: [ConfigMap]")
            .linked("w", "workloads: true, hooks: [{kind: Job, name: tidy, events: pre-delete}]")
            .facts("w", "linked: {tolerated: {Job/tidy: harmless}}")
            .plan();
        assert_eq!(
            plan.decisions(),
            ["Dropped ConfigMap/settings: listed under `omit`", "Tolerated Job/tidy: harmless"]
        );
    }

    #[test]
    fn an_entry_that_matches_no_hook_draws_a_warning() {
        let warnings =
            |events: &str| Sandbox::of(&job("j", events, "")).set("w", "hooks: {Job/j: drop}").plan().warnings;
        assert!(warnings("").contains("`Job/j` matches no hook of `w`"));
        assert_eq!(warnings("post-install"), "");
    }
}
