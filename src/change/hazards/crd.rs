//! Changes to a CRD that lose data, or that the API server refuses.

use std::fmt;

use serde_json::{Value, json};

use super::hazard::{Hazard, HazardKind};
use crate::base::json::{entries, items, text};
use crate::change::objects::Edited;
use crate::kubernetes::apis::CRD;

pub fn narrowed_crd(Edited { before, after, .. }: &Edited) -> Option<Hazard> {
    if !before.id.is(CRD) {
        return None;
    }
    let mut losses = losses(before.field("spec"), after.field("spec"));
    if losses.is_empty() {
        return None;
    }
    // Only the first few are shown, and a field that goes matters more than a new constraint.
    losses.sort_by_key(Loss::is_new_constraint);
    let name = &before.id.name;
    let details: Vec<_> = losses.iter().map(Loss::to_string).collect();
    let summary = format!("the CRD {name} narrows: existing resources could lose fields or become invalid");
    let mut hazard = Hazard::new(HazardKind::Crd, name, &details, summary)
        .objects([&before.id])
        .details(&details)
        .step(format!("see whether any resource relies on these, and change it first:  kubectl get {name} -A -o yaml"));
    if losses.iter().any(|loss| matches!(loss, Loss::StoredVersion(_))) {
        hazard =
            hazard.step("to drop a stored version, go through a release that serves both and rewrite every resource");
    }
    Some(hazard)
}

enum Loss {
    Scope { before: String, after: String },
    StoredVersion(String),
    Field { path: String, narrowing: Narrowing },
}

enum Narrowing {
    Removed,
    Required,
    Type(String),
    /// One value of an enum goes.
    EnumValue(Value),
    /// It becomes an enum.
    Enum(Value),
    UnknownFields,
    Constraint {
        keyword: &'static str,
        value: String,
    },
    Rule(String),
}

impl Loss {
    fn is_new_constraint(&self) -> bool {
        matches!(self, Self::Field { narrowing: Narrowing::Constraint { .. } | Narrowing::Rule(_), .. })
    }
}

/// The hazard's name is a hash of these texts, so rewording one would undo users' `accept` lines.
impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scope { before, after } => {
                write!(f, "its scope changes from {before} to {after}, which the API server refuses")
            }
            Self::StoredVersion(name) => write!(f, "{name}, in which its resources are stored, is dropped"),
            Self::Field { path, narrowing } => match narrowing {
                Narrowing::Removed => write!(f, "{path} is removed"),
                Narrowing::Required => write!(f, "{path} becomes required"),
                Narrowing::Type(name) => write!(f, "{path} becomes {name}"),
                Narrowing::EnumValue(value) => write!(f, "{path} no longer allows {value}"),
                Narrowing::Enum(values) => write!(f, "{path} is limited to {values}"),
                Narrowing::UnknownFields => write!(f, "{path} no longer keeps unknown fields"),
                Narrowing::Constraint { keyword, value } => write!(f, "{path} gets {keyword} {value}"),
                Narrowing::Rule(rule) => write!(f, "{path} gets the rule {rule}"),
            },
        }
    }
}

/// What is lost between two versions of a CRD's `spec`.
fn losses(old: &Value, new: &Value) -> Vec<Loss> {
    let mut losses = Vec::new();
    if old["scope"] != new["scope"] {
        losses.push(Loss::Scope { before: text(&old["scope"]).into(), after: text(&new["scope"]).into() });
    }
    for version in items(&old["versions"]) {
        let name = text(&version["name"]);
        match items(&new["versions"]).iter().find(|each| each["name"] == name) {
            None if version["storage"] == true => losses.push(Loss::StoredVersion(name.into())),
            Some(next) if version["served"] == true && next["served"] == true => {
                // The status is the operator's own, and it writes that anew.
                let mut old_schema = version["schema"]["openAPIV3Schema"].clone();
                if let Some(Value::Object(fields)) = old_schema.get_mut("properties") {
                    fields.shift_remove("status");
                }
                compare_schemas(&old_schema, &next["schema"]["openAPIV3Schema"], name, &mut losses);
            }
            _ => {}
        }
    }
    losses
}

fn compare_schemas(old: &Value, new: &Value, path: &str, losses: &mut Vec<Loss>) {
    if old == new {
        return;
    }
    let lost = |path: &str, narrowing| Loss::Field { path: path.to_owned(), narrowing };
    if type_narrows(old, new) {
        return losses.push(lost(path, Narrowing::Type(text(&new["type"]).into())));
    }
    let narrowings = lost_enum_values(old, new).into_iter().chain(new_keywords(old, new)).chain(new_rules(old, new));
    losses.extend(narrowings.chain(tighter_bounds(old, new)).map(|narrowing| lost(path, narrowing)));
    if keeps_unknown_fields(old) && !keeps_unknown_fields(new) {
        losses.push(lost(path, Narrowing::UnknownFields));
    }
    for field in items(&new["required"]).iter().filter(|field| !items(&old["required"]).contains(field)).map(text) {
        if new["properties"][field].get("default").is_none() {
            losses.push(lost(&format!("{path}.{field}"), Narrowing::Required));
        }
    }
    for (field, schema) in entries(&old["properties"]) {
        let inner = format!("{path}.{field}");
        match new["properties"].get(field) {
            Some(next) => compare_schemas(schema, next, &inner, losses),
            None if keeps_unknown_fields(new) => {}
            None => losses.push(lost(&inner, Narrowing::Removed)),
        }
    }
    for keyword in ["items", "additionalProperties"] {
        if old[keyword].is_object() && new[keyword].is_object() {
            compare_schemas(&old[keyword], &new[keyword], &format!("{path}[]"), losses);
        }
    }
}

fn type_narrows(old: &Value, new: &Value) -> bool {
    match (text(&old["type"]), text(&new["type"])) {
        (_, "") | ("integer", "number") => false,
        ("integer" | "string", _) if new["x-kubernetes-int-or-string"] == true => false,
        (old_type, new_type) => old_type != new_type,
    }
}

fn keeps_unknown_fields(schema: &Value) -> bool {
    schema["x-kubernetes-preserve-unknown-fields"] == true || schema["additionalProperties"].is_object()
}

fn lost_enum_values(old: &Value, new: &Value) -> Vec<Narrowing> {
    let Some(allowed) = new["enum"].as_array() else { return Vec::new() };
    let Some(were_allowed) = old["enum"].as_array() else { return vec![Narrowing::Enum(new["enum"].clone())] };
    were_allowed.iter().filter(|value| !allowed.contains(value)).cloned().map(Narrowing::EnumValue).collect()
}

fn new_keywords(old: &Value, new: &Value) -> Vec<Narrowing> {
    const KEYWORDS: [&str; 6] =
        ["pattern", "format", "multipleOf", "exclusiveMinimum", "exclusiveMaximum", "x-kubernetes-list-type"];
    let asks_nothing = [json!(null), json!(false), json!("atomic"), json!("int64")];
    let mut narrowings = Vec::new();
    for keyword in KEYWORDS {
        if old[keyword] != new[keyword] && !asks_nothing.contains(&new[keyword]) {
            narrowings.push(Narrowing::Constraint { keyword, value: new[keyword].to_string() });
        }
    }
    narrowings
}

fn new_rules(old: &Value, new: &Value) -> Vec<Narrowing> {
    let old_rules: Vec<_> = items(&old["x-kubernetes-validations"]).iter().map(|each| text(&each["rule"])).collect();
    let rules = items(&new["x-kubernetes-validations"]).iter().map(|each| text(&each["rule"]));
    rules.filter(|rule| !old_rules.contains(rule)).map(|rule| Narrowing::Rule(rule.trim().into())).collect()
}

fn tighter_bounds(old: &Value, new: &Value) -> Vec<Narrowing> {
    const LOWER: [&str; 4] = ["minimum", "minLength", "minItems", "minProperties"];
    const UPPER: [&str; 4] = ["maximum", "maxLength", "maxItems", "maxProperties"];
    let mut narrowings = Vec::new();
    for keyword in LOWER.into_iter().chain(UPPER) {
        let Some(bound) = new[keyword].as_f64() else { continue };
        let is_tighter = match old[keyword].as_f64() {
            None => true,
            Some(earlier) if LOWER.contains(&keyword) => bound > earlier,
            Some(earlier) => bound < earlier,
        };
        if is_tighter {
            narrowings.push(Narrowing::Constraint { keyword, value: bound.to_string() });
        }
    }
    narrowings
}
