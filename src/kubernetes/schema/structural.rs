//! Checks a value against a CRD's OpenAPI schema, with unknown fields refused.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::defaults::field_schema;
use super::formats::{has_format, matches};
use super::violation::Violation;
use crate::base::json::{items, text};
use crate::base::words::join;

pub fn violations(schema: &Value, resource: &Value) -> Vec<Violation> {
    let mut walk = Walk::default();
    walk.value(schema, resource, Strictness::Resource);
    walk.found
}

#[derive(Clone, Copy, PartialEq)]
enum Strictness {
    /// A whole object, which has `apiVersion`, `kind` and `metadata` whatever its schema says.
    Resource,
    Field,
    /// Inside `anyOf` and its kin, which constrain fields but do not define them.
    Constraint,
}

#[derive(Default)]
struct Walk {
    path: Vec<String>,
    found: Vec<Violation>,
}

impl Walk {
    fn fail(&mut self, problem: String) {
        self.found.push(Violation { path: self.path.clone(), problem, hint: None });
    }

    fn below(&mut self, key: impl ToString, work: impl FnOnce(&mut Self)) {
        self.path.push(key.to_string());
        work(self);
        self.path.pop();
    }

    fn value(&mut self, schema: &Value, value: &Value, strictness: Strictness) {
        if value.is_null() && schema["nullable"] == true {
            return;
        }
        if let Some(wanted) = wrong_type(schema, value) {
            return self.fail(format!("must be {wanted}"));
        }
        if let Some(choices) = schema["enum"].as_array().filter(|choices| !choices.contains(value)) {
            self.fail(format!("must be one of {}", join(choices)));
        }
        let inner = if strictness == Strictness::Constraint { strictness } else { Strictness::Field };
        match value {
            Value::Object(fields) => self.object(schema, fields, strictness, inner),
            Value::Array(all) => self.array(schema, all, inner),
            Value::String(text) => self.string(schema, text),
            Value::Number(number) => self.number(schema, number.as_f64().unwrap_or_default()),
            Value::Bool(_) | Value::Null => {}
        }
        self.combinations(schema, value);
    }

    fn combinations(&mut self, schema: &Value, value: &Value) {
        for each in items(&schema["allOf"]) {
            self.value(each, value, Strictness::Constraint);
        }
        let any_of = items(&schema["anyOf"]);
        if !any_of.is_empty() && !any_of.iter().any(|option| fits(option, value)) {
            self.fail(format!("must fit at least one of {}", schema["anyOf"]));
        }
        let one_of = items(&schema["oneOf"]);
        if !one_of.is_empty() && one_of.iter().filter(|option| fits(option, value)).count() != 1 {
            self.fail(format!("must fit exactly one of {}", schema["oneOf"]));
        }
        if let Some(forbidden) = schema.get("not")
            && fits(forbidden, value)
        {
            self.fail(format!("must not fit {forbidden}"));
        }
    }

    fn size(&mut self, schema: &Value, keyword: &str, size: usize, unit: &str) {
        if let Some(least) = schema[format!("min{keyword}")].as_u64().filter(|least| (size as u64) < *least) {
            self.fail(format!("must have at least {least} {unit}"));
        }
        if let Some(most) = schema[format!("max{keyword}")].as_u64().filter(|most| size as u64 > *most) {
            self.fail(format!("must have at most {most} {unit}"));
        }
    }

    fn object(&mut self, schema: &Value, fields: &Map<String, Value>, strictness: Strictness, inner: Strictness) {
        let is_resource = strictness == Strictness::Resource || schema["x-kubernetes-embedded-resource"] == true;
        let is_open = schema["x-kubernetes-preserve-unknown-fields"] == true || schema["additionalProperties"] == true;
        for (key, field) in fields {
            let is_standard = is_resource && ["apiVersion", "kind", "metadata"].contains(&key.as_str());
            match field_schema(schema, key) {
                Some(each) => self.below(key, |walk| {
                    walk.value(each, field, if is_standard { Strictness::Constraint } else { inner })
                }),
                None if is_standard || is_open || strictness == Strictness::Constraint => {}
                None => {
                    let known = schema["properties"].as_object().into_iter().flat_map(Map::keys);
                    self.found.push(Violation::unknown_field(self.path.clone(), key, known.map(String::as_str)));
                }
            }
        }
        for key in items(&schema["required"]).iter().map(text).filter(|key| !fields.contains_key(*key)) {
            self.below(key, |walk| walk.fail("is required".into()));
        }
        self.size(schema, "Properties", fields.len(), "fields");
    }

    fn array(&mut self, schema: &Value, all: &[Value], inner: Strictness) {
        let mut seen = BTreeSet::new();
        for (index, item) in all.iter().enumerate() {
            self.below(index, |walk| walk.value(&schema["items"], item, inner));
            let identity = match text(&schema["x-kubernetes-list-type"]) {
                "set" => item.to_string(),
                "map" => join(items(&schema["x-kubernetes-list-map-keys"]).iter().map(|key| &item[text(key)])),
                _ => continue,
            };
            if !seen.insert(identity) {
                self.below(index, |walk| walk.fail("repeats an earlier item".into()));
            }
        }
        self.size(schema, "Items", all.len(), "items");
    }

    fn string(&mut self, schema: &Value, value: &str) {
        if let Some(pattern) = schema["pattern"].as_str()
            && !matches(pattern, value)
        {
            self.fail(format!("must match {pattern}"));
        }
        let format = text(&schema["format"]);
        if !has_format(format, value) {
            self.fail(format!("must have the format {format}"));
        }
        self.size(schema, "Length", value.chars().count(), "characters");
    }

    fn number(&mut self, schema: &Value, number: f64) {
        if let Some(minimum) = schema["minimum"].as_f64() {
            if schema["exclusiveMinimum"] == true && number <= minimum {
                self.fail(format!("must be above {minimum}"));
            } else if number < minimum {
                self.fail(format!("must be at least {minimum}"));
            }
        }
        if let Some(maximum) = schema["maximum"].as_f64() {
            if schema["exclusiveMaximum"] == true && number >= maximum {
                self.fail(format!("must be below {maximum}"));
            } else if number > maximum {
                self.fail(format!("must be at most {maximum}"));
            }
        }
        if let Some(step) = schema["multipleOf"].as_f64() {
            let steps = number / step;
            if (steps - steps.round()).abs() > 1e-9 {
                self.fail(format!("must be a multiple of {step}"));
            }
        }
    }
}

/// Whether a value meets one option of `anyOf`, `oneOf` or `not`.
fn fits(option: &Value, value: &Value) -> bool {
    let mut trial = Walk::default();
    trial.value(option, value, Strictness::Constraint);
    trial.found.is_empty()
}

/// The type that the schema wants, if the value has another.
fn wrong_type(schema: &Value, value: &Value) -> Option<&'static str> {
    let is_integer = value.as_f64().is_some_and(|number| number.fract() == 0.0);
    let (is_right, wanted) = match text(&schema["type"]) {
        _ if schema["x-kubernetes-int-or-string"] == true => {
            (is_integer || value.is_string(), "a whole number or text")
        }
        "object" => (value.is_object(), "a mapping"),
        "array" => (value.is_array(), "a list"),
        "string" => (value.is_string(), "text"),
        "boolean" => (value.is_boolean(), "true or false"),
        "integer" => (is_integer, "a whole number"),
        "number" => (value.is_number(), "a number"),
        _ => return None,
    };
    if is_right { None } else { Some(wanted) }
}
