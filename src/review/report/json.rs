//! Reviews for programs.

use serde_json::{Value, json};

use crate::review::findings::{Finding, ObjectChange, Review};
use crate::review::hazard::Hazard;

pub fn to_json(reviews: &[Review]) -> Value {
    let (mut hazards, mut versions, mut notes, mut objects) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let (mut disruptions, mut privileges) = (Vec::new(), Vec::new());
    for review in reviews {
        disruptions.extend(listed(review, &review.disruptions, |disruption| json!(disruption)));
        hazards.extend(listed(review, &review.hazards, hazard));
        versions.extend(listed(review, &review.versions, |version| json!(version)));
        privileges.extend(listed(review, &review.privileges, |privilege| json!(privilege)));
        notes.extend(listed(review, &review.notes, |note| json!({"text": note.to_string()})));
        objects.extend(listed(review, &review.objects, |change| object(change)));
    }
    let open: usize = reviews.iter().map(|review| review.open_hazards().count()).sum();
    json!({
        "openHazards": open,
        "disruptive": disruptions,
        "hazards": hazards,
        "versions": versions,
        "privileges": privileges,
        "notes": notes,
        "objects": objects,
    })
}

fn listed<T>(review: &Review, findings: &[Finding<T>], describe: fn(&T) -> Value) -> Vec<Value> {
    let mut list = Vec::new();
    for finding in findings {
        let mut entry = describe(&finding.change);
        entry["target"] = json!(review.target);
        entry["clusters"] = json!(finding.clusters);
        list.push(entry);
    }
    list
}

fn hazard(hazard: &Hazard) -> Value {
    json!({
        "accepted": hazard.accepted,
        "kind": hazard.kind,
        "name": hazard.name,
        "summary": hazard.summary,
        "details": hazard.details,
        "steps": hazard.steps,
    })
}

fn object(change: &ObjectChange) -> Value {
    json!({
        "wave": change.wave,
        "stage": change.stage,
        "object": change.object.to_string(),
        "action": change.action,
        "fields": change.fields,
        "folded": change.folded,
    })
}
