//! A plan for people and for programs.

use std::fmt::Write;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::Plan;
use super::decision::Outcome;
use super::stage::{Stage, StageId};
use crate::base::words::{count, join};
use crate::compile::sources::block::Block;
use crate::inventory::Role;
use crate::kubernetes::apis::{self, CRD};
use crate::language::ClusterName;

fn summary(plan: &Plan, stage: &Stage) -> String {
    const MOST_NAMED: usize = 3;
    if let Some(block) = stage.content.block() {
        return block.description.clone();
    }
    if let (Role::Guard, Some(component)) = (stage.id.role, &stage.id.component)
        && let Some(guarded) = plan.operators.guarded_kinds.get(component)
    {
        return format!("keeps the operator for {}", join(guarded.iter().map(|each| each.kind.kind())));
    }
    if stage.id.role == Role::Ready {
        return "only waits".into();
    }
    let objects = stage.objects();
    if objects.len() <= MOST_NAMED && objects.iter().all(|each| apis::is_custom(&each.object.id.kind)) {
        return join(objects.iter().map(|each| each.object.id.selector()));
    }
    count(objects.len(), "object")
}

/// What a stage waits for, as the objects and their reason.
fn waits(plan: &Plan, stage: &Stage) -> Vec<(String, String)> {
    let mut by_reason: IndexMap<&str, Vec<String>> = IndexMap::new();
    for (id, wait) in &stage.waits {
        let named = if id.is(CRD) { id.name.clone() } else { id.selector() };
        by_reason.entry(&wait.reason).or_default().push(named);
    }
    let mut waits: Vec<_> = by_reason.into_iter().map(|(reason, names)| (join(names), reason.to_owned())).collect();
    if stage.content.block().is_some_and(|block| block.has_workloads) && plan.is_followed(&stage.id) {
        waits.push((
            format!("the Deployments and StatefulSets of the {}", Block::NOUN),
            "any may be its operator".into(),
        ));
    }
    waits
}

/// The edges that no longer path implies.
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
            let _ = writeln!(out, "  {}: {}", stage.id, summary(plan, stage));
            for (earlier, reason) in &stage.after {
                let _ = writeln!(out, "    after {earlier}: {reason}");
            }
            for (objects, reason) in waits(plan, stage) {
                let _ = writeln!(out, "    waits for {objects}: {reason}");
            }
            for each in &stage.ignored {
                let name = each.name.as_deref().unwrap_or("*");
                let _ = writeln!(out, "    leaves alone {} of {}/{name}", join(&each.paths), each.kind);
            }
        }
    }
    for decisions in plan.decisions.chunk_by(|a, b| a.component == b.component) {
        let _ = writeln!(out, "\nhooks and omissions of {}", decisions[0].component);
        for decision in decisions {
            let events = decision.hook.as_ref().map(|events| format!(" ({events})")).unwrap_or_default();
            let outcome = match decision.outcome {
                Outcome::Kept => "kept",
                Outcome::Run => "run",
                Outcome::Dropped => "dropped",
                Outcome::Tolerated => "tolerated",
            };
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
            "summary": summary(plan, stage),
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
