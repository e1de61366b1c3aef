//! Replaces a component's Helm hooks by ordinary objects and setup steps.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::decision::{Decision, Outcome};
use super::hook_table::{self, Events, Verdict};
use super::member::{Kept, Member, Phase};
use super::{tasks, usage, weights};
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::json::entries;
use crate::compile::sources::block::Block;
use crate::compile::stack::Component;
use crate::compile::transform::Expanded;
use crate::kubernetes::{GroupKind, Object, ObjectId};

/// Annotations by which a chart would order or delete things behind the plan's back.
const OVERRULED: [&str; 4] =
    ["helm.sh/hook", "helm.sh/resource-policy", "argocd.argoproj.io/hook", "argocd.argoproj.io/sync-wave"];

/// By the index of an object in its component. An ordinary object has none.
type Verdicts = BTreeMap<usize, Verdict>;

/// `awaited_jobs` has the names by which the stack's pods ask for Jobs.
pub fn replace_hooks<'a>(
    expanded: &'a Expanded,
    awaited_jobs: &BTreeSet<String>,
    decisions: &mut Vec<Decision>,
    report: &mut Report,
) -> Member<'a> {
    let component = expanded.component;
    decisions.extend(expanded.omitted.iter().map(|id| Decision::dropped(&component.name, id, "listed under `omit`")));
    decisions.extend(hooks_inside_blocks(expanded));
    warn_of_unused_entries(expanded, report);

    let mut verdicts = judge(component, &expanded.objects, report);
    drop_what_only_dropped_hooks_use(&expanded.objects, &mut verdicts);
    let running: Vec<_> = with_outcome(&verdicts, Outcome::Run).collect();
    let phases = weights::phases(&expanded.objects, &running);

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
        let plain = without_overruled_annotations(object);
        let (written, task) = match outcome {
            Some(Outcome::Dropped) => continue,
            Some(Outcome::Run) => {
                let (job, task) =
                    tasks::as_task(expanded, index, &without_overruled_pod_annotations(&plain), awaited_jobs);
                (job, Some(task))
            }
            _ => (plain, None),
        };
        let policy = object.annotation("helm.sh/resource-policy").unwrap_or_default();
        let is_marked_keep = policy.trim().eq_ignore_ascii_case("keep");
        let phase = phases.get(&index).copied().unwrap_or(Phase::Main);
        objects.push(Kept { object: written, phase, is_marked_keep, task });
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

fn without_overruled_pod_annotations(job: &Object) -> Object {
    let mut document = job.to_value();
    if let Some(annotations) = document.pointer_mut("/spec/template/metadata/annotations") {
        remove_overruled(annotations);
    }
    job.with_document(document)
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
        let is_for_upgrades = expanded.on_a_cluster.iter().any(|each| each.object.matches(pattern));
        if is_for_upgrades
            || expanded.objects.iter().any(|object| object.id.matches(pattern) && Events::of(object).is_some())
        {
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

    use crate::testing::objects::{CONFIG_MAP, job, manifest};
    use crate::testing::sandbox::Sandbox;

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
