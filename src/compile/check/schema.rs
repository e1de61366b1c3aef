//! Validates a custom resource as the API server does: defaults, then the structural schema
//! with unknown fields refused, then the CEL rules.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use kube_cel::ErrorKind;
use regex::Regex;
use serde_json::{Map, Value};

use crate::base::diagnostic::{Diagnostic, join};
use crate::base::memo::Memo;
use crate::kubernetes::{Object, drop_forbidden_nulls, field_schema, items, text};

#[derive(Debug)]
pub struct Violation {
    pub path: Vec<String>,
    pub problem: String,
    pub hint: Option<String>,
}

/// `version` is an entry of a CRD's `spec.versions`.
pub fn validate(version: &Value, mut resource: Value) -> Vec<Violation> {
    let schema = &version["schema"]["openAPIV3Schema"];
    if let Some(fields) = resource.as_object_mut().filter(|_| version["subresources"]["status"].is_object()) {
        fields.shift_remove("status");
    }
    drop_forbidden_nulls(schema, &mut resource);
    fill_defaults(schema, &mut resource);
    let mut walk = Walk::default();
    walk.value(schema, &resource, Strictness::Resource);
    if !walk.found.is_empty() {
        return walk.found;
    }
    let Err(failures) = kube_cel::Validator::new().validate(schema, &resource, None) else { return Vec::new() };
    // A rule that this library cannot compile or evaluate is left to the API server.
    let broken = failures.into_vec().into_iter().filter(|failure| match failure.kind {
        ErrorKind::EvaluationError => failure.message.to_lowercase().contains("no such key"),
        ref kind => *kind == ErrorKind::ValidationFailure,
    });
    let violation = |failure: kube_cel::ValidationError| Violation {
        path: failure.field_path.split(['.', '[', ']']).filter(|part| !part.is_empty()).map(str::to_owned).collect(),
        problem: format!("breaks a rule: {}", failure.message),
        hint: Some(format!("the rule is: {}", failure.rule.trim())),
    };
    broken.map(violation).collect()
}

/// Unknown fields, as far down as a contract's outline goes.
pub fn against_outline(outline: &BTreeMap<String, String>, body: &Value) -> Vec<Violation> {
    let mut found = Vec::new();
    for (path, known) in outline {
        let written = path.split('.').fold(body, |value, key| &value[key]).as_object();
        for key in written.into_iter().flat_map(Map::keys).filter(|key| !known.split(' ').any(|each| each == *key)) {
            found.push(unknown_field(path.split('.').map(str::to_owned).collect(), key, known.split(' ')));
        }
    }
    found
}

/// Labels, annotations and configuration that YAML read as something other than text.
pub fn text_fields(object: &Object) -> Vec<Violation> {
    let metadata = ["labels", "annotations"]
        .into_iter()
        .filter_map(|key| Some((vec!["metadata", key], object.metadata.get(key)?)));
    let has_data = object.id.is("ConfigMap") || object.id.is("Secret");
    let data = ["data", "stringData"].into_iter().filter(|_| has_data).map(|key| (vec![key], object.field(key)));
    let mut found = Vec::new();
    for (path, section) in metadata.chain(data) {
        for (key, _) in
            section.as_object().into_iter().flatten().filter(|(_, value)| !value.is_string() && !value.is_null())
        {
            let path = path.iter().copied().chain([key.as_str()]).map(str::to_owned).collect();
            found.push(Violation { path, problem: "must be text".into(), hint: Some("put it in quotes".into()) });
        }
    }
    found
}

fn unknown_field<'a>(mut path: Vec<String>, key: &str, known: impl Iterator<Item = &'a str>) -> Violation {
    path.push(key.to_owned());
    Violation {
        path,
        problem: "is not a field of its CRD".into(),
        hint: Diagnostic::unknown("field", key, known).hints.pop(),
    }
}

fn fill_defaults(schema: &Value, value: &mut Value) {
    match value {
        Value::Array(all) => all.iter_mut().for_each(|item| fill_defaults(&schema["items"], item)),
        Value::Object(fields) => {
            for (key, property) in schema["properties"].as_object().into_iter().flatten() {
                if let Some(default) = property.get("default").filter(|_| !fields.contains_key(key)) {
                    fields.insert(key.clone(), default.clone());
                }
            }
            for (key, field) in fields {
                field_schema(schema, key).into_iter().for_each(|each| fill_defaults(each, field));
            }
        }
        _ => {}
    }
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
        let is_integer = value.as_f64().is_some_and(|number| number.fract() == 0.0);
        let (fits, wanted) = match text(&schema["type"]) {
            _ if schema["x-kubernetes-int-or-string"] == true => {
                (is_integer || value.is_string(), "a whole number or text")
            }
            "object" => (value.is_object(), "a mapping"),
            "array" => (value.is_array(), "a list"),
            "string" => (value.is_string(), "text"),
            "boolean" => (value.is_boolean(), "true or false"),
            "integer" => (is_integer, "a whole number"),
            "number" => (value.is_number(), "a number"),
            _ => (true, ""),
        };
        if !fits {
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
        let passes = |option: &&Value| {
            let mut trial = Self::default();
            trial.value(option, value, Strictness::Constraint);
            trial.found.is_empty()
        };
        items(&schema["allOf"]).iter().for_each(|each| self.value(each, value, Strictness::Constraint));
        for (keyword, allowed, wording) in [("anyOf", 1..=usize::MAX, "at least"), ("oneOf", 1..=1, "exactly")] {
            let options = items(&schema[keyword]);
            if !options.is_empty() && !allowed.contains(&options.iter().filter(passes).count()) {
                self.fail(format!("must fit {wording} one of {}", schema[keyword]));
            }
        }
        if let Some(forbidden) = schema.get("not").filter(passes) {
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
                    self.found.push(unknown_field(self.path.clone(), key, known.map(String::as_str)));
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
        static PATTERNS: LazyLock<Memo<String, Option<Regex>>> = LazyLock::new(Memo::default);
        let misses = |pattern: &str| {
            PATTERNS.get(pattern.to_owned(), || Regex::new(pattern).ok()).is_some_and(|regex| !regex.is_match(value))
        };
        if let Some(pattern) = schema["pattern"].as_str().filter(|pattern| misses(pattern)) {
            self.fail(format!("must match {pattern}"));
        }
        let format = text(&schema["format"]);
        let is_malformed = match format {
            "date-time" => value.parse::<k8s_openapi::jiff::Timestamp>().is_err(),
            "ipv4" => value.parse::<std::net::Ipv4Addr>().is_err(),
            "ipv6" => value.parse::<std::net::Ipv6Addr>().is_err(),
            "byte" => misses("^([A-Za-z0-9+/]{4})*([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$"),
            _ => false,
        };
        if is_malformed {
            self.fail(format!("must have the format {format}"));
        }
        self.size(schema, "Length", value.chars().count(), "characters");
    }

    fn number(&mut self, schema: &Value, number: f64) {
        let bounds = [
            ("minimum", "exclusiveMinimum", -1.0, "least", "above"),
            ("maximum", "exclusiveMaximum", 1.0, "most", "below"),
        ];
        for (keyword, exclusive, sign, extreme, side) in bounds {
            let Some(bound) = schema[keyword].as_f64() else { continue };
            if schema[exclusive] == true && (number - bound) * sign >= 0.0 {
                self.fail(format!("must be {side} {bound}"));
            } else if (number - bound) * sign > 0.0 {
                self.fail(format!("must be at {extreme} {bound}"));
            }
        }
        if let Some(step) =
            schema["multipleOf"].as_f64().filter(|step| (number / step - (number / step).round()).abs() > 1e-9)
        {
            self.fail(format!("must be a multiple of {step}"));
        }
    }
}
