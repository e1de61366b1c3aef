//! Decides the fate of each Helm hook, and takes Helm's annotations off what stays.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Fate, Outcome, usage};
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::digest::Digest;
use crate::compile::expand::Expanded;
use crate::compile::resolve::Component;
use crate::inventory::TASK_NAME;
use crate::kubernetes::{GroupKind, Object, ObjectId};
use crate::language::HookAction;

/// A controller cannot take a fix while it waits for a Job, so none may run for ever.
const TASK_DEADLINE_SECONDS: u32 = 3600;

/// Annotations by which a chart would order or delete things behind the plan's back.
const OVERRULED: [&str; 4] =
    ["helm.sh/hook", "helm.sh/resource-policy", "argocd.argoproj.io/hook", "argocd.argoproj.io/sync-wave"];

pub struct Kept {
    pub object: Object,
    pub timing: Timing,
    pub is_marked_keep: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Timing {
    /// In this step of the setup.
    Before(usize),
    WithWorkloads,
}

/// An object's hook events in Helm's words, including those written for Argo CD.
struct Events(Vec<String>);

impl Events {
    fn of(object: &Object) -> Option<Self> {
        let written = object.annotation("helm.sh/hook").or(object.annotation("argocd.argoproj.io/hook"))?;
        let events = written.split(',').map(|event| match event.trim().to_lowercase().as_str() {
            "presync" => "pre-install".into(),
            "sync" | "postsync" => "post-install".into(),
            other => other.to_owned(),
        });
        Some(Self(events.filter(|event: &String| !event.is_empty()).collect())).filter(|events| !events.0.is_empty())
    }

    fn has(&self, event: &str) -> bool {
        self.0.iter().any(|each| each == event)
    }

    fn at_install(&self) -> bool {
        self.0.iter().any(|event| event.ends_with("-install"))
    }

    fn at_upgrade(&self) -> bool {
        self.0.iter().any(|event| event.ends_with("-upgrade"))
    }

    fn before_workloads(&self) -> bool {
        self.has("pre-install") || (!self.at_install() && self.has("pre-upgrade"))
    }
}

pub fn sort_out(expanded: &Expanded, fates: &mut Vec<Fate>, report: &mut Report) -> Vec<Kept> {
    let component = expanded.component;
    let objects = &expanded.objects;
    fates.extend(expanded.omitted.iter().map(|id| Fate::dropped(&component.name, id, "listed under `omit`")));
    note_linked_hooks(expanded, fates);
    warn_of_idle_decisions(expanded, report);

    let events: Vec<_> = objects.iter().map(Events::of).collect();
    let mut verdicts: BTreeMap<usize, (Outcome, String)> = BTreeMap::new();
    for (index, (object, events)) in objects.iter().zip(&events).enumerate() {
        match events {
            Some(events) => verdicts.extend(decide(component, object, events, report).map(|verdict| (index, verdict))),
            None if object.id.is("batch/Job") => {
                drop(verdicts.insert(index, (Outcome::Run, "runs once for each spec".into())))
            }
            None => {}
        }
    }
    let dropped: BTreeSet<_> =
        verdicts.iter().filter(|(_, verdict)| verdict.0 == Outcome::Dropped).map(|(index, _)| *index).collect();
    for (index, user) in usage::only_used_by(objects, &dropped, |index| events[index].is_some()) {
        verdicts.insert(index, (Outcome::Dropped, format!("only {} uses it", objects[user].id.selector())));
    }
    let outcome = |index: usize| verdicts.get(&index).map(|verdict| verdict.0);

    // Helm runs hooks by weight; each weight becomes a step, and takes what its Jobs refer to with it.
    let mut by_weight: BTreeMap<i64, Vec<usize>> = BTreeMap::new();
    for index in (0..objects.len()).filter(|index| outcome(*index) == Some(Outcome::Run)) {
        if events[index].as_ref().is_some_and(Events::before_workloads) {
            let weight = objects[index].annotation("helm.sh/hook-weight").and_then(|weight| weight.trim().parse().ok());
            by_weight.entry(weight.unwrap_or(0)).or_default().push(index);
        }
    }
    let mut steps = BTreeMap::new();
    for (step, tasks) in by_weight.values().enumerate() {
        for index in tasks.iter().flat_map(|task| usage::needed_by(objects, *task)).chain(tasks.iter().copied()) {
            steps.entry(index).or_insert(step);
        }
    }

    let mut kept = Vec::new();
    for (index, object) in objects.iter().enumerate() {
        if let Some((outcome, reason)) = verdicts.get(&index).cloned() {
            let hook = events[index].as_ref().map(|events| events.0.join(","));
            fates.push(Fate { component: component.name.clone(), object: object.id.clone(), hook, outcome, reason });
        }
        if outcome(index) != Some(Outcome::Dropped) {
            let mut plain = object.clone();
            strip_annotations(plain.metadata.get_mut("annotations"));
            plain
                .metadata
                .retain(|key, value| key != "annotations" || value.as_object().is_some_and(|all| !all.is_empty()));
            kept.push(Kept {
                object: if outcome(index) == Some(Outcome::Run) { as_task(&plain) } else { plain },
                timing: steps.get(&index).map_or(Timing::WithWorkloads, |step| Timing::Before(*step)),
                is_marked_keep: object
                    .annotation("helm.sh/resource-policy")
                    .is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep")),
            });
        }
    }
    kept
}

/// The hook table. `None` means that an error was reported.
fn decide(component: &Component, object: &Object, events: &Events, report: &mut Report) -> Option<(Outcome, String)> {
    let selector = object.id.selector();
    let most_exact = component
        .spec
        .hooks
        .iter()
        .filter(|(pattern, _)| object.id.matches(pattern))
        .max_by_key(|(pattern, _)| pattern.as_str().replace('*', "").len());
    let known = component.facts.iter().flat_map(|facts| &facts.hooks).find(|(pattern, _)| object.id.matches(pattern));
    let decision = most_exact
        .map(|(_, action)| (*action, "as `hooks` says"))
        .or(known.map(|(_, each)| (each.action, each.because.as_str())));
    let verdict = |outcome, reason: &str| Some((outcome, reason.to_owned()));
    let timing = if events.before_workloads() { "runs before the workloads" } else { "runs beside the workloads" };
    match decision {
        Some((HookAction::Drop, reason)) => verdict(Outcome::Dropped, reason),
        _ if !events.at_install() && !events.at_upgrade() => {
            if let Some((pattern, HookAction::Run)) = most_exact.filter(|(pattern, _)| !pattern.as_str().contains('*'))
            {
                let error = Diagnostic::error(format!(
                    "{selector} is a {} hook, and must never run at install",
                    events.0.join(",")
                ));
                report.push(
                    error
                        .at(component.place(&["hooks", pattern.as_str()]))
                        .hint("remove this line; reverse order and finalizers do its work"),
                );
            }
            let is_test = events.0.iter().all(|event| event.starts_with("test"));
            verdict(
                Outcome::Dropped,
                if is_test {
                    "a test hook"
                } else {
                    "a delete or rollback hook; reverse order and finalizers take over"
                },
            )
        }
        _ if !object.is_task() => verdict(Outcome::Kept, "an ordinary object, updated in place"),
        Some((HookAction::Run, reason)) => verdict(Outcome::Run, &format!("{timing}: {reason}")),
        None if events.at_install() => verdict(Outcome::Run, timing),
        None => {
            report.push(
                Diagnostic::error(format!(
                    "{selector} of `{}` runs only on upgrades, which a controller cannot tell from an install",
                    component.name
                ))
                .at(component.place(&["chart"]))
                .hint(format!(
                    "if it only updates CRDs, their stage does that; add to `{}`:  hooks: {{{selector}: drop}}",
                    component.name
                ))
                .hint(format!("if it is safe on a fresh cluster, add:  hooks: {{{selector}: run}}")),
            );
            None
        }
    }
}

fn strip_annotations(annotations: Option<&mut Value>) {
    if let Some(annotations) = annotations.and_then(Value::as_object_mut) {
        annotations.retain(|key, _| !OVERRULED.iter().any(|prefix| key.starts_with(prefix)));
    }
}

/// A Job named after its spec, since that is immutable, and without a TTL, which would make it run for ever.
fn as_task(object: &Object) -> Object {
    let mut value = object.to_value();
    strip_annotations(value.pointer_mut("/spec/template/metadata/annotations"));
    if let Some(spec) = value["spec"].as_object_mut() {
        spec.shift_remove("ttlSecondsAfterFinished");
        let deadline = spec.entry("activeDeadlineSeconds").or_insert(Value::Null);
        if deadline.is_null() {
            *deadline = TASK_DEADLINE_SECONDS.into();
        }
    }
    let name = &object.id.name;
    value["metadata"]["name"] = Digest::of_data(&(name, &value["spec"])).name_after(name).into();
    let mut task = Object { origin: object.origin.clone(), ..Object::generated(value) };
    task.metadata.shift_remove("generateName");
    task.annotate(TASK_NAME, name);
    task
}

fn note_linked_hooks(expanded: &Expanded, fates: &mut Vec<Fate>) {
    for (hook, reason) in expanded.link.iter().flat_map(|link| &link.hooks) {
        fates.push(Fate {
            component: expanded.component.name.clone(),
            object: ObjectId { kind: GroupKind::new(&hook.kind), namespace: None, name: hook.name.clone() },
            hook: Some(hook.events.clone()),
            outcome: Outcome::Tolerated,
            reason: reason.clone(),
        });
    }
}

fn warn_of_idle_decisions(expanded: &Expanded, report: &mut Report) {
    let component = expanded.component;
    let is_hook = |object: &&Object| Events::of(object).is_some();
    for pattern in component.spec.hooks.keys() {
        if !expanded.objects.iter().filter(is_hook).any(|object| object.id.matches(pattern)) {
            let reach = if expanded.link.is_some() { "; a linked chart's are out of reach" } else { "" };
            let warning = Diagnostic::warning(format!("`{pattern}` matches no hook of `{}`{reach}", component.name));
            report.push(warning.at(component.place(&["hooks", pattern.as_str()])).hint("`aicr plan` lists the hooks"));
        }
    }
}
