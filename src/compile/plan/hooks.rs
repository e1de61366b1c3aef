//! Replaces a component's Helm hooks with ordinary objects and Jobs, ordered by hook weight.

use std::collections::{BTreeMap, BTreeSet};

use super::decision::{Decision, Outcome};
use super::hook_table::{self, Events};
use super::member::{Kept, Member};
use super::stage::JobPolicy;
use super::weights::Phase;
use super::{cleanup, jobs, usage, weights};
use crate::base::diagnostic::{Diagnostic, Report};
use crate::compile::sources::linked_summary::LinkedChartSummary;
use crate::compile::transform::Expanded;
use crate::kubernetes::stored::stored_form;
use crate::kubernetes::{GroupKind, Object, ObjectId, Origin};
use crate::language::HookAction;
use crate::store::GENERATES;

/// Returns the component's objects to deploy. `awaited_jobs` holds the Job names that pods refer to.
pub fn replace_hooks<'a>(
    expanded: &'a Expanded,
    awaited_jobs: &BTreeSet<String>,
    decisions: &mut Vec<Decision>,
    report: &mut Report,
) -> Member<'a> {
    let component = expanded.component;
    decisions.extend(
        expanded.omitted.iter().map(|object| Decision::dropped(&component.name, &object.id, "listed under `omit`")),
    );
    for (hook, reason) in expanded.linked_charts.iter().flat_map(|linked_chart| &linked_chart.hooks) {
        let id = ObjectId { kind: GroupKind::new(&hook.kind), namespace: None, name: hook.name.clone() };
        let decision = Decision::new(&component.name, &id, Outcome::Tolerated, reason);
        decisions.push(Decision { hook: Some(hook.events.clone()), ..decision });
    }
    for secret in &expanded.generated {
        let reason =
            "created once in the cluster, with random values that Git never has, and never deleted; it needs a backup";
        decisions.push(Decision::new(&component.name, &secret.object.id, Outcome::Generated, reason));
    }
    warn_of_unused_entries(expanded, report);

    let mut by_index = decide_all(expanded, report);
    let is_wanted = |hook: &Object| !matches!(hook_table::chosen_action(component, hook), Some((HookAction::Drop, _)));
    let cleanup = cleanup::find(&expanded.objects, &is_wanted, &mut by_index);
    let running: Vec<_> = with_outcome(&by_index, Outcome::Run).collect();
    let phases = weights::phases(&expanded.objects, &running);

    let mut objects = Vec::new();
    for (index, object) in expanded.objects.iter().enumerate() {
        let outcome = by_index.get(&index).map(|decision| decision.outcome);
        let phase = phases.get(&index).copied().unwrap_or(Phase::Main);
        let is_early = matches!(phase, Phase::Setup(_));
        if let Some(mut decision) = by_index.remove(&index) {
            if is_early
                && outcome == Some(Outcome::Run)
                && !Events::of(object).is_some_and(|each| each.before_workloads())
            {
                decision.reason = "runs before the workloads, as its Argo CD sync wave says".into();
            }
            // The objects that generate Secrets are hooks only in order to be planned as hooks.
            if !matches!(object.origin, Origin::Compiler) {
                decisions.push(Decision { hook: Events::of(object).map(|events| events.to_string()), ..decision });
            } else if object.is_job_or_pod() {
                let is_first = object.annotation(GENERATES).is_some();
                let reason =
                    if is_first { "creates the missing Secrets" } else { "runs only when their settings change" };
                decisions.push(Decision { reason: reason.into(), ..decision });
            }
        }
        let plain = hook_table::without_overruled_annotations(object);
        let (written, job_policy) = match outcome {
            Some(Outcome::Dropped | Outcome::Cleanup) => continue,
            Some(Outcome::Run) => {
                let (job, job_policy) = jobs::prepare_job(expanded, index, &plain, awaited_jobs);
                (job, Some(JobPolicy { is_post_hook: job_policy.is_post_hook && !is_early, ..job_policy }))
            }
            _ if plain.encrypted_file().is_some() => (plain, None),
            _ => (stored_form(&plain).unwrap_or(plain), None),
        };
        let policy = object.annotation("helm.sh/resource-policy").unwrap_or_default();
        let is_marked_keep = policy.trim().eq_ignore_ascii_case("keep");
        objects.push(Kept { object: written, phase, is_marked_keep, job_policy });
    }
    Member { component, expanded, objects, cleanup }
}

/// Returns the decisions by object index. Objects that only dropped hooks use are dropped too.
fn decide_all(Expanded { component, objects, .. }: &Expanded, report: &mut Report) -> BTreeMap<usize, Decision> {
    let mut decisions = BTreeMap::new();
    for (index, object) in objects.iter().enumerate() {
        if let Some(decision) = hook_table::decide(component, object, report) {
            decisions.insert(index, decision);
        }
    }
    let dropped =
        with_outcome(&decisions, Outcome::Dropped).chain(with_outcome(&decisions, Outcome::Cleanup)).collect();
    for (index, user) in usage::only_used_by(objects, &dropped) {
        let reason = format!("only {} uses it", objects[user].id.selector());
        decisions.insert(index, Decision::dropped(&component.name, &objects[index].id, &reason));
    }
    decisions
}

fn with_outcome(decisions: &BTreeMap<usize, Decision>, outcome: Outcome) -> impl Iterator<Item = usize> {
    decisions.iter().filter(move |(_, decision)| decision.outcome == outcome).map(|(index, _)| *index)
}

fn warn_of_unused_entries(expanded: &Expanded, report: &mut Report) {
    let component = expanded.component;
    for pattern in component.spec.hooks.keys() {
        let is_for_upgrades = expanded.live_differences.iter().any(|each| each.object.matches(pattern));
        let is_matching_hook = |object: &Object| object.id.matches(pattern) && Events::of(object).is_some();
        if is_for_upgrades || expanded.objects.iter().any(is_matching_hook) {
            continue;
        }
        let mut message = format!("`{pattern}` matches no hook of `{}`", component.name);
        if !expanded.linked_charts.is_empty() {
            message += &format!("\n`hooks` has no effect on the hooks inside a {}", LinkedChartSummary::NOUN);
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
    fn omitted_objects_and_hooks_in_linked_charts_are_listed() {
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
    fn an_entry_that_matches_no_hook_warns() {
        let warnings =
            |events: &str| Sandbox::of(&job("j", events, "")).set("w", "hooks: {Job/j: drop}").plan().warnings;
        assert!(warnings("").contains("`Job/j` matches no hook of `w`"));
        assert_eq!(warnings("post-install"), "");
    }
}
