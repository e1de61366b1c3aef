//! Changes to a CRD that lose data, or that the API server refuses.

use serde_json::{Value, json};

use super::hazard::{Hazard, HazardKind};
use crate::base::json::{items, text};
use crate::kubernetes::Object;

pub fn hazard(before: &Object, after: &Object) -> Option<Hazard> {
    let (old, new) = (before.field("spec"), after.field("spec"));
    let mut losses = Vec::new();
    if old["scope"] != new["scope"] {
        losses.push(format!(
            "its scope changes from {} to {}, which the API server refuses",
            text(&old["scope"]),
            text(&new["scope"])
        ));
    }
    for version in items(&old["versions"]) {
        let name = text(&version["name"]);
        match items(&new["versions"]).iter().find(|each| each["name"] == name) {
            None if version["storage"] == true => {
                losses.push(format!("{name}, in which its resources are stored, is dropped"))
            }
            Some(next) if version["served"] == true && next["served"] == true => {
                narrowings(
                    &version["schema"]["openAPIV3Schema"],
                    &next["schema"]["openAPIV3Schema"],
                    name,
                    &mut losses,
                );
            }
            _ => {}
        }
    }
    losses.first()?;
    // Only the first few are shown, and a field that goes matters more than a new limit.
    losses.sort_by_key(|loss| loss.contains(" gets "));
    let drops_storage = losses.iter().any(|loss| loss.ends_with("is dropped"));
    let name = &before.id.name;
    let summary = format!("the CRD {name} narrows: existing resources could lose fields or become invalid");
    let hazard = Hazard::new(HazardKind::Crd, name, &losses, summary)
        .step(format!("see whether any resource relies on these, and change it first:  kubectl get {name} -A -o yaml"))
        .details(losses);
    Some(match drops_storage {
        true => {
            hazard.step("to drop a stored version, go through a release that serves both and rewrite every resource")
        }
        false => hazard,
    })
}

fn narrowings(old: &Value, new: &Value, path: &str, losses: &mut Vec<String>) {
    if old == new {
        return;
    }
    let mut lose = |what: String| losses.push(format!("{path} {what}"));
    let takes_both = new["x-kubernetes-int-or-string"] == true && matches!(text(&old["type"]), "integer" | "string");
    if old["type"] != new["type"]
        && !new["type"].is_null()
        && (text(&old["type"]), text(&new["type"])) != ("integer", "number")
        && !takes_both
    {
        return lose(format!("becomes {}", text(&new["type"])));
    }
    match (old["enum"].as_array(), new["enum"].as_array()) {
        (Some(old), Some(new)) => {
            old.iter().filter(|value| !new.contains(value)).for_each(|value| lose(format!("no longer allows {value}")))
        }
        (None, Some(_)) => lose(format!("is limited to {}", new["enum"])),
        _ => {}
    }
    for keyword in ["pattern", "format", "multipleOf", "exclusiveMinimum", "exclusiveMaximum", "x-kubernetes-list-type"]
    {
        let asks_nothing = [json!(null), json!(false), json!("atomic"), json!("int64")].contains(&new[keyword]);
        if !asks_nothing && old[keyword] != new[keyword] {
            lose(format!("gets {keyword} {}", new[keyword]));
        }
    }
    let rules = |schema: &'_ Value| {
        items(&schema["x-kubernetes-validations"]).iter().map(|each| text(&each["rule"]).to_owned()).collect::<Vec<_>>()
    };
    rules(new)
        .iter()
        .filter(|rule| !rules(old).contains(rule))
        .for_each(|rule| lose(format!("gets the rule {}", rule.trim())));
    for (keywords, sign) in [
        (["minimum", "minLength", "minItems", "minProperties"], 1.0),
        (["maximum", "maxLength", "maxItems", "maxProperties"], -1.0),
    ] {
        for (keyword, bound) in keywords.iter().filter_map(|keyword| Some((keyword, new[keyword].as_f64()?))) {
            if old[keyword].as_f64().is_none_or(|earlier| (bound - earlier) * sign > 0.0) {
                lose(format!("gets {keyword} {bound}"));
            }
        }
    }
    let is_open = |schema: &Value| {
        schema["x-kubernetes-preserve-unknown-fields"] == true || schema["additionalProperties"].is_object()
    };
    if is_open(old) && !is_open(new) {
        lose("no longer keeps unknown fields".into());
    }
    for field in items(&new["required"]).iter().filter(|field| !items(&old["required"]).contains(field)).map(text) {
        if new["properties"][field].get("default").is_none() {
            losses.push(format!("{path}.{field} becomes required"));
        }
    }
    // The status is the operator's own, and it writes that anew.
    for (field, schema) in old["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(field, _)| path.contains('.') || *field != "status")
    {
        match new["properties"].get(field) {
            Some(next) => narrowings(schema, next, &format!("{path}.{field}"), losses),
            None if is_open(new) => {}
            None => losses.push(format!("{path}.{field} is removed")),
        }
    }
    for keyword in ["items", "additionalProperties"]
        .into_iter()
        .filter(|keyword| old[keyword].is_object() && new[keyword].is_object())
    {
        narrowings(&old[keyword], &new[keyword], &format!("{path}[]"), losses);
    }
}
