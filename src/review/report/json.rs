//! Prints reviews as JSON.

use serde::Serialize;
use serde_json::{Value, json};

use crate::review::findings::{Finding, Review};

pub fn to_json(reviews: &[Review]) -> Value {
    let open: usize = reviews.iter().map(|review| review.open_hazards().count()).sum();
    json!({
        "openHazards": open,
        "disruptive": section(reviews, |review| &review.disruptions),
        "hazards": section(reviews, |review| &review.hazards),
        "versions": section(reviews, |review| &review.versions),
        "privileges": section(reviews, |review| &review.privileges),
        "notes": section(reviews, |review| &review.notes),
        "objects": section(reviews, |review| &review.objects),
    })
}

fn section<T: Serialize>(reviews: &[Review], findings: fn(&Review) -> &Vec<Finding<T>>) -> Vec<Value> {
    let mut entries = Vec::new();
    for review in reviews {
        for finding in findings(review) {
            let mut entry = json!(finding.change);
            entry["target"] = json!(review.target);
            entry["clusters"] = json!(finding.clusters);
            entries.push(entry);
        }
    }
    entries
}
