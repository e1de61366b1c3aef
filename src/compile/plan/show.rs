//! Formats a plan for `aicr plan`, as text, JSON or a Mermaid diagram.

use std::fmt::Write;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::Plan;
use super::stage::{Stage, StageId};
use crate::base::words::{count, join};
use crate::compile::sources::linked_summary::LinkedChartSummary;
use crate::kubernetes::apis::{self, CRD};
use crate::language::{ClusterName, Target};
use crate::store::Role;

fn summary(stage: &Stage) -> String {
    const MOST_NAMED: usize = 3;
    if let Some(linked_chart) = stage.content.linked_chart() {
        return linked_chart.description.clone();
    }
    if stage.id.role == Role::Guard {
        return "admission policies that stop exclusive kinds from existing together".into();
    }
    if stage.id.role == Role::Ready {
        return "no objects; `dependsOn` waits for this stage".into();
    }
    let objects = stage.objects();
    if objects.len() <= MOST_NAMED && objects.iter().all(|each| apis::is_custom(&each.object.id.kind)) {
        return join(objects.iter().map(|each| each.object.id.selector()));
    }
    count(objects.len(), "object")
}

/// Returns what a stage waits for, as `objects: reason`.
fn waits(plan: &Plan, stage: &Stage) -> Vec<String> {
    let mut by_reason: IndexMap<&str, Vec<String>> = IndexMap::new();
    for (id, wait) in &stage.waits {
        let named = if id.is(CRD) { id.name.clone() } else { id.selector() };
        by_reason.entry(&wait.reason).or_default().push(named);
    }
    let mut waits: Vec<_> = by_reason.into_iter().map(|(reason, names)| format!("{}: {reason}", join(names))).collect();
    if stage.content.linked_chart().is_some_and(|linked_chart| linked_chart.has_workloads)
        && plan.is_followed(&stage.id)
    {
        waits.push(format!(
            "the Deployments and StatefulSets of the {}: they may include an operator",
            LinkedChartSummary::NOUN
        ));
    }
    waits
}

/// Whether the controller deletes an object that leaves the stage.
fn prunes(stage: &Stage) -> bool {
    !matches!(stage.id.role, Role::Namespaces | Role::Crds | Role::Ready)
}

/// Whether deleting the stage's Application or Kustomization deletes its objects.
fn cascades(stage: &Stage) -> bool {
    prunes(stage) && !stage.is_orphaned
}

/// Describes a stage's prune and deletion policy in the controller's own terms.
fn policy(plan: &Plan, stage: &Stage) -> &'static str {
    match plan.target {
        _ if !prunes(stage) => "never pruned or deleted",
        Target::ArgoCd if cascades(stage) => {
            "pruned when removed from Git; deleting the Application deletes these objects"
        }
        Target::ArgoCd => {
            "pruned when removed from Git; deleting the Application leaves these objects, as it has no finalizer"
        }
        Target::Flux if cascades(stage) => {
            "pruned when removed from Git; deleting the Kustomization deletes these objects"
        }
        Target::Flux => {
            "pruned when removed from Git; deleting the Kustomization leaves these objects (deletionPolicy: Orphan)"
        }
    }
}

/// Returns the kinds whose resources must be gone before a removal prunes this stage.
fn guarded_kinds<'a>(plan: &'a Plan, stage: &Stage) -> Vec<&'a str> {
    let (Role::Operator, Some(component)) = (stage.id.role, &stage.id.component) else { return Vec::new() };
    plan.operators.guarded_kinds.get(component).into_iter().flatten().map(|each| each.kind.kind()).collect()
}

/// Returns a stage's dependencies, without those that it also has through another stage.
fn direct<'a>(plan: &'a Plan, stage: &'a Stage) -> impl Iterator<Item = &'a StageId> {
    fn reaches(plan: &Plan, from: &StageId, to: &StageId) -> bool {
        let earlier = plan.stages.iter().filter(|stage| stage.id == *from).flat_map(|stage| stage.after.keys());
        earlier.into_iter().any(|next| next == to || reaches(plan, next, to))
    }
    stage.after.keys().filter(|earlier| !stage.after.keys().any(|other| reaches(plan, other, earlier)))
}

pub fn text(cluster: &ClusterName, plan: &Plan) -> String {
    let waves: Vec<_> = plan.stages.chunk_by(|a, b| a.wave == b.wave).collect();
    let mut out = format!("{cluster}: {} in {}\n", count(plan.stages.len(), "stage"), count(waves.len(), "wave"));
    for wave in waves {
        let _ = writeln!(out, "\nwave {}", wave[0].wave);
        for stage in wave {
            let _ = writeln!(out, "  {}: {}", stage.id, summary(stage));
            for (earlier, reason) in &stage.after {
                let _ = writeln!(out, "    after {earlier}: {reason}");
            }
            for wait in waits(plan, stage) {
                let _ = writeln!(out, "    waits for {wait}");
            }
            for each in &stage.ignored {
                let name = each.name.as_deref().unwrap_or("*");
                let _ = writeln!(out, "    ignores drift in {} of {}/{name}", join(&each.paths), each.kind);
            }
            if stage.id.role != Role::Ready {
                let _ = writeln!(out, "    deletion: {}", policy(plan, stage));
            }
            if let kinds @ [_, ..] = &guarded_kinds(plan, stage)[..] {
                let guard = "a guard keeps the operator until its resources are gone";
                let _ = writeln!(out, "    on removal, {guard}: {}", join(kinds));
            }
        }
    }
    for decisions in plan.decisions.chunk_by(|a, b| a.component == b.component) {
        let _ = writeln!(out, "\nhooks, Jobs and dropped objects of {}", decisions[0].component);
        for decision in decisions {
            let events = decision.hook.as_ref().map(|events| format!(" ({events})")).unwrap_or_default();
            let outcome = format!("{:?}", decision.outcome).to_lowercase();
            let _ = writeln!(out, "  {outcome} {}{events}: {}", decision.object.selector(), decision.reason);
        }
    }
    out
}

pub fn json(cluster: &ClusterName, plan: &Plan) -> Value {
    let mut stages = Vec::new();
    for stage in &plan.stages {
        let edge = |(earlier, reason): (&StageId, _)| json!({"stage": earlier.deployed_as(cluster), "reason": reason});
        stages.push(json!({
            "name": stage.id.deployed_as(cluster),
            "component": stage.id.component,
            "role": stage.id.role,
            "wave": stage.wave,
            "summary": summary(stage),
            "prune": prunes(stage),
            "finalizer": cascades(stage),
            "guardedKinds": guarded_kinds(plan, stage),
            "after": stage.after.iter().map(edge).collect::<Value>(),
            "waits": stage.waits.iter().map(|(id, wait)| json!({"object": id, "reason": wait.reason})).collect::<Value>(),
            "objects": stage.objects().iter().map(|planned| json!(planned.object.id)).collect::<Value>(),
        }));
    }
    json!({"cluster": cluster, "stages": stages, "fates": plan.decisions})
}

pub fn mermaid(plan: &Plan) -> String {
    let node = |id: &StageId| format!("s{}", plan.stages.iter().position(|stage| stage.id == *id).unwrap_or_default());
    let mut out = String::from("flowchart LR\n");
    for wave in plan.stages.chunk_by(|a, b| a.wave == b.wave) {
        let _ = writeln!(out, "  subgraph wave{0} [\"wave {0}\"]", wave[0].wave);
        for stage in wave {
            let _ = writeln!(out, "    {}[\"{}\"]", node(&stage.id), stage.id);
        }
        out += "  end\n";
    }
    for stage in &plan.stages {
        for earlier in direct(plan, stage) {
            let _ = writeln!(out, "  {} --> {}", node(earlier), node(&stage.id));
        }
    }
    out
}
