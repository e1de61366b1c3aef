//! Validates a value against a CRD's OpenAPI schema. Unknown fields are errors.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::defaults::field_schema;
use super::formats::{has_format, matches};
use super::violation::{Violation, Violations};
use crate::base::json::{entries, items, text};
use crate::base::words::join;

pub fn violations(schema: &Value, resource: &Value) -> Vec<Violation> {
    let mut found = Violations::default();
    check_value(schema, resource, Strictness::Resource, &mut found);
    found.all
}

#[derive(Clone, Copy, PartialEq)]
enum Strictness {
    /// A whole object. `apiVersion`, `kind` and `metadata` are allowed even if the schema omits them.
    Resource,
    Field,
    /// Inside `allOf`, `anyOf`, `oneOf` or `not`. These constrain fields but do not declare them.
    Constraint,
}

impl Strictness {
    fn of_children(self) -> Self {
        if self == Self::Constraint { Self::Constraint } else { Self::Field }
    }
}

fn check_value(schema: &Value, value: &Value, strictness: Strictness, found: &mut Violations) {
    if value.is_null() && schema["nullable"] == true {
        return;
    }
    if let Some(wanted) = wrong_type(schema, value) {
        return found.fail(format!("must be {wanted}"), None);
    }
    if let Some(choices) = schema["enum"].as_array().filter(|choices| !choices.contains(value)) {
        found.fail(format!("must be one of {}", join(choices)), None);
    }
    match value {
        Value::Object(fields) => check_object(schema, fields, strictness, found),
        Value::Array(all) => check_array(schema, all, strictness.of_children(), found),
        Value::String(text) => check_string(schema, text, found),
        Value::Number(number) => check_number(schema, number.as_f64().unwrap_or_default(), found),
        Value::Bool(_) | Value::Null => {}
    }
    check_combinations(schema, value, found);
}

fn check_combinations(schema: &Value, value: &Value, found: &mut Violations) {
    for each in items(&schema["allOf"]) {
        check_value(each, value, Strictness::Constraint, found);
    }
    let any_of = items(&schema["anyOf"]);
    if !any_of.is_empty() && !any_of.iter().any(|option| fits(option, value)) {
        found.fail(format!("must match at least one of the schemas {}", schema["anyOf"]), None);
    }
    let one_of = items(&schema["oneOf"]);
    if !one_of.is_empty() && one_of.iter().filter(|option| fits(option, value)).count() != 1 {
        found.fail(format!("must match exactly one of the schemas {}", schema["oneOf"]), None);
    }
    if let Some(forbidden) = schema.get("not")
        && fits(forbidden, value)
    {
        found.fail(format!("must not match the schema {forbidden}"), None);
    }
}

fn check_size(schema: &Value, keyword: &str, size: usize, unit: &str, found: &mut Violations) {
    if let Some(least) = schema[format!("min{keyword}")].as_u64().filter(|least| (size as u64) < *least) {
        found.fail(format!("must have at least {least} {unit}"), None);
    }
    if let Some(most) = schema[format!("max{keyword}")].as_u64().filter(|most| size as u64 > *most) {
        found.fail(format!("must have at most {most} {unit}"), None);
    }
}

fn check_object(schema: &Value, fields: &Map<String, Value>, strictness: Strictness, found: &mut Violations) {
    let is_resource = strictness == Strictness::Resource || schema["x-kubernetes-embedded-resource"] == true;
    let is_open = schema["x-kubernetes-preserve-unknown-fields"] == true || schema["additionalProperties"] == true;
    for (key, field) in fields {
        let is_standard = is_resource && ["apiVersion", "kind", "metadata"].contains(&key.as_str());
        let inner = if is_standard { Strictness::Constraint } else { strictness.of_children() };
        match field_schema(schema, key) {
            Some(each) => found.below(key, |found| check_value(each, field, inner, found)),
            None if is_standard || is_open || strictness == Strictness::Constraint => {}
            None => {
                let known = entries(&schema["properties"]).map(|(name, _)| name.as_str());
                found.all.push(Violation::unknown_field(found.path.clone(), key, known));
            }
        }
    }
    for key in items(&schema["required"]).iter().map(text) {
        found.require(fields.contains_key(key), &[key], "is required");
    }
    check_size(schema, "Properties", fields.len(), "fields", found);
}

fn check_array(schema: &Value, all: &[Value], inner: Strictness, found: &mut Violations) {
    let mut seen = BTreeSet::new();
    for (index, item) in all.iter().enumerate() {
        found.below(index, |found| check_value(&schema["items"], item, inner, found));
        let identity = match text(&schema["x-kubernetes-list-type"]) {
            "set" => item.to_string(),
            "map" => join(items(&schema["x-kubernetes-list-map-keys"]).iter().map(|key| &item[text(key)])),
            _ => continue,
        };
        if !seen.insert(identity) {
            found.below(index, |found| found.fail("repeats an earlier item".into(), None));
        }
    }
    check_size(schema, "Items", all.len(), "items", found);
}

fn check_string(schema: &Value, value: &str, found: &mut Violations) {
    if let Some(pattern) = schema["pattern"].as_str()
        && !matches(pattern, value)
    {
        found.fail(format!("must match {pattern}"), None);
    }
    let format = text(&schema["format"]);
    if !has_format(format, value) {
        found.fail(format!("must have the format {format}"), None);
    }
    check_size(schema, "Length", value.chars().count(), "characters", found);
}

fn check_number(schema: &Value, number: f64, found: &mut Violations) {
    if let Some(minimum) = schema["minimum"].as_f64() {
        if schema["exclusiveMinimum"] == true && number <= minimum {
            found.fail(format!("must be above {minimum}"), None);
        } else if number < minimum {
            found.fail(format!("must be at least {minimum}"), None);
        }
    }
    if let Some(maximum) = schema["maximum"].as_f64() {
        if schema["exclusiveMaximum"] == true && number >= maximum {
            found.fail(format!("must be below {maximum}"), None);
        } else if number > maximum {
            found.fail(format!("must be at most {maximum}"), None);
        }
    }
    if let Some(step) = schema["multipleOf"].as_f64() {
        let steps = number / step;
        if (steps - steps.round()).abs() > 1e-9 {
            found.fail(format!("must be a multiple of {step}"), None);
        }
    }
}

/// Whether a value matches one subschema of `anyOf`, `oneOf` or `not`.
fn fits(option: &Value, value: &Value) -> bool {
    let mut found = Violations::default();
    check_value(option, value, Strictness::Constraint, &mut found);
    found.all.is_empty()
}

/// Returns a description of the expected type, if the value has a different type.
fn wrong_type(schema: &Value, value: &Value) -> Option<&'static str> {
    let is_integer = value.as_f64().is_some_and(|number| number.fract() == 0.0);
    let (is_right, wanted) = match text(&schema["type"]) {
        _ if schema["x-kubernetes-int-or-string"] == true => {
            (is_integer || value.is_string(), "an integer or a string")
        }
        "object" => (value.is_object(), "a mapping"),
        "array" => (value.is_array(), "a list"),
        "string" => (value.is_string(), "a string"),
        "boolean" => (value.is_boolean(), "true or false"),
        "integer" => (is_integer, "an integer"),
        "number" => (value.is_number(), "a number"),
        _ => return None,
    };
    if is_right { None } else { Some(wanted) }
}
