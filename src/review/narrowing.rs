//! Finds the ways in which a CRD's new schema accepts less than its old schema.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::{Value, json};

use crate::base::json::{entries, items, text};
use crate::kubernetes::schema::implied_rules::is_implied;
use crate::kubernetes::schema::new_rules::holds_for_all;
use crate::kubernetes::schema::validate;

pub enum Loss {
    Scope { before: String, after: String },
    StoredVersion(String),
    ServedVersion(String),
    Field { path: String, narrowing: Narrowing },
}

pub enum Narrowing {
    Removed,
    Required,
    Type(String),
    EnumValueRemoved(Value),
    BecomesEnum(Value),
    UnknownFields,
    /// The field loses all of the fields inside it.
    Emptied,
    Null,
    Constraint {
        keyword: &'static str,
        value: String,
    },
    Rule(String),
}

impl Loss {
    /// Whether the API server refuses the CRD, drops stored data, or refuses every update of most resources.
    pub fn is_harmful(&self) -> bool {
        match self {
            Self::Scope { .. } | Self::StoredVersion(_) => true,
            Self::ServedVersion(_) => false,
            Self::Field { narrowing, .. } => {
                matches!(narrowing, Narrowing::Removed | Narrowing::Required | Narrowing::Emptied)
            }
        }
    }
}

/// The hazard's name is a hash of these strings, so rewording one would invalidate users' `accept` lines.
impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Scope { before, after } => {
                write!(f, "its scope changes from {before} to {after}, which the API server refuses")
            }
            Self::StoredVersion(name) => write!(f, "{name}, in which its resources are stored, is dropped"),
            Self::ServedVersion(name) => write!(f, "{name} is no longer served"),
            Self::Field { path, narrowing } => match narrowing {
                Narrowing::Removed => write!(f, "{path} is removed"),
                Narrowing::Required => write!(f, "{path} becomes required"),
                Narrowing::Type(name) => write!(f, "{path} becomes {name}"),
                Narrowing::EnumValueRemoved(value) => write!(f, "{path} no longer allows {value}"),
                Narrowing::BecomesEnum(values) => write!(f, "{path} is limited to {values}"),
                Narrowing::UnknownFields => write!(f, "{path} no longer keeps unknown fields"),
                Narrowing::Emptied => write!(f, "{path} loses all of its fields"),
                Narrowing::Null => write!(f, "{path} no longer allows null"),
                Narrowing::Constraint { keyword, value } => write!(f, "{path} gets {keyword} {value}"),
                Narrowing::Rule(rule) => write!(f, "{path} gets the rule {rule}"),
            },
        }
    }
}

/// Compares a CRD's old and new `spec`. `stored` has every version that was ever a storage version, if known.
pub fn losses(old: &Value, new: &Value, stored: Option<BTreeSet<String>>) -> Vec<Loss> {
    let mut losses = Vec::new();
    if old["scope"] != new["scope"] {
        losses.push(Loss::Scope { before: text(&old["scope"]).into(), after: text(&new["scope"]).into() });
    }
    for version in items(&old["versions"]) {
        let name = text(&version["name"]);
        match items(&new["versions"]).iter().find(|each| each["name"] == name) {
            None if version["storage"] == true || stored.as_ref().is_none_or(|all| all.contains(name)) => {
                losses.push(Loss::StoredVersion(name.into()))
            }
            Some(next) if version["served"] == true && next["served"] == true => {
                losses.extend(losses_between(version, next));
            }
            _ if version["served"] == true => losses.push(Loss::ServedVersion(name.into())),
            _ => {}
        }
    }
    // Without a conversion webhook, the next write drops each field that the new storage version lacks.
    let [old_storage, new_storage] =
        [old, new].map(|spec| items(&spec["versions"]).iter().find(|each| each["storage"] == true));
    if let (Some(from), Some(to)) = (old_storage, new_storage)
        && from["name"] != to["name"]
        && new["conversion"]["strategy"] != "Webhook"
    {
        let is_removed = |loss: &Loss| matches!(loss, Loss::Field { narrowing: Narrowing::Removed, .. });
        losses.extend(losses_between(from, to).into_iter().filter(is_removed));
    }
    losses
}

/// Compares the schemas of two entries of `versions`, except the status, which the operator writes again itself.
fn losses_between(old: &Value, new: &Value) -> Vec<Loss> {
    let mut old_schema = old["schema"]["openAPIV3Schema"].clone();
    if let Some(Value::Object(fields)) = old_schema.get_mut("properties") {
        fields.shift_remove("status");
    }
    let mut losses = Vec::new();
    compare_schemas(&old_schema, &new["schema"]["openAPIV3Schema"], text(&new["name"]), &mut losses);
    losses
}

fn compare_schemas(old: &Value, new: &Value, path: &str, losses: &mut Vec<Loss>) {
    if old == new {
        return;
    }
    let lost = |path: &str, narrowing| Loss::Field { path: path.to_owned(), narrowing };
    let has_fields = |schema: &Value| keeps_unknown_fields(schema) || entries(&schema["properties"]).next().is_some();
    if !has_fields(new) && (keeps_unknown_fields(old) || (has_fields(old) && type_narrows(old, new))) {
        return losses.push(lost(path, Narrowing::Emptied));
    }
    if type_narrows(old, new) {
        return losses
            .push(lost(path, Narrowing::Type(new["type"].as_str().unwrap_or("an integer or a string").into())));
    }
    losses.extend(new_constraints(old, new).into_iter().map(|narrowing| lost(path, narrowing)));
    if keeps_unknown_fields(old) && !keeps_unknown_fields(new) {
        losses.push(lost(path, Narrowing::UnknownFields));
    }
    for field in items(&new["required"]).iter().filter(|field| !items(&old["required"]).contains(field)).map(text) {
        // A stored resource has a field that ever had a default.
        if [old, new].iter().all(|schema| schema["properties"][field].get("default").is_none()) {
            losses.push(lost(&format!("{path}.{field}"), Narrowing::Required));
        }
    }
    for (field, schema) in entries(&old["properties"]) {
        let inner = format!("{path}.{field}");
        // The API server just drops a null in any other field.
        let needs_a_value =
            items(&new["required"]).iter().any(|each| each == field) || !new["properties"][field]["default"].is_null();
        if needs_a_value && loses_null(schema, &new["properties"][field]) {
            losses.push(lost(&inner, Narrowing::Null));
        }
        match new["properties"].get(field) {
            Some(next) => compare_schemas(schema, next, &inner, losses),
            None if new["additionalProperties"].is_object() => {
                compare_schemas(schema, &new["additionalProperties"], &inner, losses)
            }
            None if keeps_unknown_fields(new) => {}
            None => losses.push(lost(&inner, Narrowing::Removed)),
        }
    }
    if loses_null(&old["items"], &new["items"])
        || loses_null(&old["additionalProperties"], &new["additionalProperties"])
    {
        losses.push(lost(&format!("{path}[]"), Narrowing::Null));
    }
    if old["items"].is_object() && new["items"].is_object() {
        compare_schemas(&old["items"], &new["items"], &format!("{path}[]"), losses);
    }
    // `unlisted` is the schema of the fields that the old schema allowed without naming them.
    let anything = json!({});
    let unlisted = Some(&old["additionalProperties"]).filter(|schema| schema.is_object());
    if let Some(unlisted) = unlisted.or(keeps_unknown_fields(old).then_some(&anything)) {
        if new["additionalProperties"].is_object() {
            compare_schemas(unlisted, &new["additionalProperties"], &format!("{path}[]"), losses);
        }
        for (field, schema) in entries(&new["properties"]).filter(|(field, _)| old["properties"].get(field).is_none()) {
            compare_schemas(unlisted, schema, &format!("{path}.{field}"), losses);
        }
    }
}

fn type_narrows(old: &Value, new: &Value) -> bool {
    match (text(&old["type"]), text(&new["type"])) {
        ("integer" | "string", _) if new["x-kubernetes-int-or-string"] == true => false,
        (_, "") => new["x-kubernetes-int-or-string"] == true && old["x-kubernetes-int-or-string"] != true,
        ("integer", "number") => false,
        (old_type, new_type) => old_type != new_type,
    }
}

fn loses_null(old: &Value, new: &Value) -> bool {
    old["nullable"] == true && new.is_object() && new["nullable"] != true
}

fn keeps_unknown_fields(schema: &Value) -> bool {
    schema["x-kubernetes-preserve-unknown-fields"] == true || schema["additionalProperties"].is_object()
}

fn new_constraints(old: &Value, new: &Value) -> Vec<Narrowing> {
    if let Some(were_allowed) = old["enum"].as_array() {
        let version = json!({"schema": {"openAPIV3Schema": {"type": "object", "properties": {"value": new}}}});
        let refused = were_allowed.iter().filter(|value| !validate(&version, json!({"value": value})).is_empty());
        return refused.cloned().map(Narrowing::EnumValueRemoved).collect();
    }
    let becomes_enum = new.get("enum").cloned().map(Narrowing::BecomesEnum);
    becomes_enum
        .into_iter()
        .chain(new_keywords(old, new))
        .chain(new_rules(old, new))
        .chain(tighter_bounds(old, new))
        .collect()
}

fn new_keywords(old: &Value, new: &Value) -> Vec<Narrowing> {
    const KEYWORDS: [&str; 6] =
        ["pattern", "format", "multipleOf", "exclusiveMinimum", "exclusiveMaximum", "x-kubernetes-list-type"];
    let unrestrictive = [json!(null), json!(false), json!("atomic"), json!("int64")];
    let mut narrowings = Vec::new();
    for keyword in KEYWORDS {
        if old[keyword] != new[keyword] && !unrestrictive.contains(&new[keyword]) {
            narrowings.push(Narrowing::Constraint { keyword, value: new[keyword].to_string() });
        }
    }
    // Kubernetes' standard schema for an int-or-string has an `anyOf`, which restricts nothing more.
    if new["x-kubernetes-int-or-string"] == true {
        return narrowings;
    }
    for keyword in ["oneOf", "anyOf", "allOf", "not"] {
        let only_gains_choices =
            keyword == "anyOf" && old[keyword].is_array() && is_subset(&old[keyword], &new[keyword]);
        if !new[keyword].is_null() && old[keyword] != new[keyword] && !only_gains_choices {
            narrowings.push(Narrowing::Constraint { keyword, value: new[keyword].to_string() });
        }
    }
    let keyword = "x-kubernetes-list-map-keys";
    if new[keyword].is_array() && !is_subset(&old[keyword], &new[keyword]) {
        narrowings.push(Narrowing::Constraint { keyword, value: new[keyword].to_string() });
    }
    narrowings
}

fn is_subset(some: &Value, all: &Value) -> bool {
    items(some).iter().all(|item| items(all).contains(item))
}

fn new_rules(old: &Value, new: &Value) -> Vec<Narrowing> {
    let old_rules: Vec<_> = items(&old["x-kubernetes-validations"]).iter().map(|each| text(&each["rule"])).collect();
    let rules = items(&new["x-kubernetes-validations"]).iter().map(|each| text(&each["rule"]));
    rules
        .filter(|rule| !is_implied(rule, &old_rules, old) && !holds_for_all(rule, old, new))
        .map(|rule| Narrowing::Rule(rule.trim().into()))
        .collect()
}

fn tighter_bounds(old: &Value, new: &Value) -> Vec<Narrowing> {
    const LOWER: [&str; 4] = ["minimum", "minLength", "minItems", "minProperties"];
    const UPPER: [&str; 4] = ["maximum", "maxLength", "maxItems", "maxProperties"];
    let mut narrowings = Vec::new();
    for keyword in LOWER.into_iter().chain(UPPER) {
        let Some(bound) = new[keyword].as_f64() else { continue };
        let is_tighter = match old[keyword].as_f64() {
            None => bound > 0.0 || !keyword.starts_with("min") || keyword == "minimum",
            Some(earlier) if LOWER.contains(&keyword) => bound > earlier,
            Some(earlier) => bound < earlier,
        };
        if is_tighter {
            narrowings.push(Narrowing::Constraint { keyword, value: bound.to_string() });
        }
    }
    narrowings
}
