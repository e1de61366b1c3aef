//! CEL expressions that check whether an object is ready. Flux evaluates them, and for Argo CD the API server does.

use serde_json::json;

use crate::compile::load::project::Project;
use crate::kubernetes::GroupKind;
use crate::language::Readiness;

/// Returns a kind's readiness expression, if any. `prefix` goes before the object's `metadata`, `spec` and `status`.
pub fn expression(project: &Project, kind: &GroupKind, prefix: &str) -> Option<String> {
    let (spec, status) = (format!("{prefix}spec"), format!("{prefix}status"));
    let count = |field: &str| format!("{status}.?{field}.orValue(0)");
    let (present, updated, available) = (count("replicas"), count("updatedReplicas"), count("availableReplicas"));
    let generation = format!("{prefix}metadata.generation");
    let is_observed = format!("{} == {generation}", count("observedGeneration"));
    Some(match kind.as_str() {
        // One replica of the new version can serve, so a second replica that cannot be scheduled blocks nothing.
        "apps/Deployment" => {
            format!("{is_observed} &&\n{present} == {updated} &&\n({available} > 0 || {spec}.replicas == 0)")
        }
        "apps/StatefulSet" => format!(
            "{is_observed} &&\n{available} >= {spec}.replicas &&\n({spec}.updateStrategy.type == 'OnDelete' ||\n\
             {updated} + {spec}.updateStrategy.?rollingUpdate.?partition.orValue(0) >= {spec}.replicas)"
        ),
        "batch/Job" => has_condition(&status, "Complete"),
        "Pod" => format!("{status}.?phase.orValue('') == 'Succeeded'"),
        _ => {
            let rule = by_rule(project.readiness().get(kind)?, &status);
            format!("{status}.?observedGeneration.orValue({generation}) == {generation} &&\n({rule})")
        }
    })
}

/// JSON strings and lists are valid CEL, so users' values are quoted as JSON. The field may be a boolean or a number.
fn by_rule(readiness: &Readiness, status: &str) -> String {
    let equals = json!(readiness.equals);
    let by_field = readiness.field.iter().map(|field| format!("string({status}[?'{field}'].orValue('')) in {equals}"));
    let by_condition = readiness.condition.iter().map(|condition| has_condition(status, condition));
    by_field.chain(by_condition).collect::<Vec<_>>().join(" || ")
}

fn has_condition(status: &str, name: &str) -> String {
    format!("{status}.?conditions.orValue([]).exists(c, c.type == {} && c.status == 'True')", json!(name))
}
