//! A plan for people and for programs.

use std::fmt::Write;

use serde_json::{Value, json};

use super::stage::{Content, Stage, StageId};
use super::{Outcome, Plan};
use crate::base::words::{count, join};
use crate::inventory::Role;
use crate::kubernetes::apis;
use crate::language::ClusterName;

fn summary(plan: &Plan, stage: &Stage) -> String {
    let holds = stage.id.component.as_ref().and_then(|component| plan.operators.guarded_kinds.get(component));
    match (&stage.content, holds) {
        (Content::Chart(link), _) => format!("linked chart {} {}", link.contract.chart, link.contract.version),
        (Content::CrdFolders(folders), _) => format!("CRDs from {} at {}", folders.repository, folders.tag),
        (_, Some(holds)) if stage.id.role == Role::Guard => {
            format!("keeps the operator for {}", join(holds.iter().map(|hold| hold.kind.kind())))
        }
        (Content::Objects(objects), _)
            if objects.len() <= 3 && objects.iter().all(|each| apis::is_custom(&each.object.id.kind)) =>
        {
            join(objects.iter().map(|each| each.object.id.selector()))
        }
        (Content::Objects(objects), _) => count(objects.len(), "object"),
    }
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
        }
    }
    for fates in plan.fates.chunk_by(|a, b| a.component == b.component) {
        let _ = writeln!(out, "\nhooks and omissions of {}", fates[0].component);
        for fate in fates {
            let events = fate.hook.as_ref().map(|events| format!(" ({events})")).unwrap_or_default();
            let outcome = match fate.outcome {
                Outcome::Kept => "kept",
                Outcome::Run => "run",
                Outcome::Dropped => "dropped",
                Outcome::Tolerated => "tolerated",
            };
            let _ = writeln!(out, "  {outcome} {}{events}: {}", fate.object.selector(), fate.reason);
        }
    }
    out
}

pub fn json(cluster: &ClusterName, plan: &Plan) -> Value {
    let stages = plan.stages.iter().map(|stage| {
        json!({
            "name": stage.id.deployed_as(cluster),
            "component": stage.id.component,
            "role": stage.id.role,
            "wave": stage.wave,
            "summary": summary(plan, stage),
            "after": stage.after.iter().map(|(earlier, reason)| json!({"stage": earlier.deployed_as(cluster), "reason": reason})).collect::<Value>(),
            "objects": stage.objects().iter().map(|planned| json!(planned.object.id)).collect::<Value>(),
        })
    });
    json!({"cluster": cluster, "stages": stages.collect::<Value>(), "fates": plan.fates})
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
