//! Checks an object of one of Kubernetes' own kinds against the fields of the cluster's version.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::formats::is_base64;
use super::validation;
use super::violation::Violation;
use crate::base::json::text;
use crate::base::words::{join, nearest};
use crate::kubernetes::fields::{Field, Shape, newest_minor};
use crate::kubernetes::quantity::amount_of;
use crate::kubernetes::version::KubernetesVersion;

/// Why the API server would refuse to apply an object. Of a custom resource, only the metadata is checked here.
pub fn violations(version: &KubernetesVersion, object: &Value) -> Vec<Violation> {
    let is_partial = validation::is_partial_workload(object);
    let mut walk = Walk { minor: version.minor(), is_partial, path: Vec::new(), found: Vec::new() };
    match Shape::of_kind(text(&object["apiVersion"]), text(&object["kind"])) {
        Some(shape) => walk.value(shape, object),
        None => walk.below("metadata", |walk| walk.value(Shape("meta.v1.ObjectMeta"), &object["metadata"])),
    }
    if walk.found.is_empty() && !is_partial { validation::of_object(object) } else { walk.found }
}

struct Walk {
    minor: u64,
    is_partial: bool,
    path: Vec<String>,
    found: Vec<Violation>,
}

impl Walk {
    fn fail(&mut self, problem: String, hint: Option<String>) {
        self.found.push(Violation { path: self.path.clone(), problem, hint });
    }

    fn below(&mut self, key: impl ToString, work: impl FnOnce(&mut Self)) {
        self.path.push(key.to_string());
        work(self);
        self.path.pop();
    }

    fn value(&mut self, shape: Shape, value: &Value) {
        match (value, shape.item(), shape.entry()) {
            (Value::Null, ..) => {}
            (Value::Array(all), Some(item), _) => {
                for (index, each) in all.iter().enumerate() {
                    self.below(index, |walk| walk.value(item, each));
                }
            }
            (Value::Object(all), _, Some(entry)) => {
                for (key, each) in all {
                    self.below(key, |walk| walk.value(entry, each));
                }
            }
            (Value::Object(fields), ..) if !shape.fields().is_empty() => self.object(shape, fields, value),
            _ => {
                if let Some(wanted) = wanted_in_place_of(shape, value) {
                    let needs_quotes = wanted == "text" && (value.is_number() || value.is_boolean());
                    self.fail(format!("must be {wanted}"), needs_quotes.then(|| "put it in quotes".into()));
                }
            }
        }
    }

    fn object(&mut self, shape: Shape, fields: &Map<String, Value>, whole: &Value) {
        let found_before = self.found.len();
        for (key, value) in fields {
            let known = shape.fields().iter().find(|field| field.name == key && field.minors.contains(&self.minor));
            self.below(key, |walk| match known {
                Some(field) => {
                    walk.value(field.shape, value);
                    walk.repeats(field, value);
                }
                None => walk.unknown_field(shape, key),
            });
        }
        if self.found.len() == found_before && !self.is_partial {
            for mut violation in validation::of_part(shape.name(), whole) {
                violation.path.splice(..0, self.path.clone());
                self.found.push(violation);
            }
        }
    }

    fn unknown_field(&mut self, shape: Shape, key: &str) {
        let has_it = |shape: Shape| shape.fields().iter().any(|field| field.name == key);
        let hint = if let Some(field) = shape.fields().iter().find(|field| field.name == key) {
            let is_too_new = self.minor < field.minors.start;
            let (verb, minor) = if is_too_new { ("came", field.minors.start) } else { ("went", field.minors.end) };
            Some(format!("it {verb} with Kubernetes 1.{minor}"))
        } else if let Some(inner) =
            shape.fields().iter().find(|field| has_it(field.shape.item().unwrap_or(field.shape)))
        {
            Some(format!("it belongs under `{}`", inner.name))
        } else {
            nearest(key, shape.fields().iter().map(|field| field.name)).map(|near| format!("did you mean `{near}`?"))
        };
        // A version that we do not know has fields that we do not know.
        if self.minor <= newest_minor() || hint.is_some() {
            let hint = hint.unwrap_or("check its indentation; a chart's can be taken out with `patches`".into());
            self.fail(format!("is not a field of a {} in Kubernetes 1.{}", shape.name(), self.minor), Some(hint));
        }
    }

    fn repeats(&mut self, field: &Field, list: &Value) {
        let Value::Array(all) = list else { return };
        if field.keys.is_empty() {
            return;
        }
        let mut seen = BTreeSet::new();
        for (index, item) in all.iter().enumerate() {
            if item.is_null() {
                self.below(index, |walk| walk.fail("is empty".into(), Some("take the item out".into())));
            }
            let part = |key: &&str| {
                if *key == "protocol" && item[key].is_null() { "\"TCP\"".into() } else { item[key].to_string() }
            };
            if !seen.insert(join(field.keys.iter().map(part))) {
                let problem =
                    format!("has the same {} as an earlier item: {}", field.keys.join(" and "), item[field.keys[0]]);
                self.below(index, |walk| walk.fail(problem, Some("keep one of the two".into())));
            }
        }
    }
}

/// What the field takes, if this value is something else.
fn wanted_in_place_of(shape: Shape, value: &Value) -> Option<&'static str> {
    let is_int32 = value.as_i64().is_some_and(|number| i32::try_from(number).is_ok());
    let (is_right, wanted) = match shape.0 {
        "any" => return None,
        "string" => (value.is_string(), "text"),
        "byte" => (value.as_str().is_some_and(is_base64), "text in Base64"),
        "boolean" => (value.is_boolean(), "true or false"),
        "int32" => (is_int32, "a whole number below 2³¹"),
        "int64" => (value.is_i64(), "a whole number"),
        "double" => (value.is_number(), "a number"),
        "intOrString" => (is_int32 || value.is_string(), "a whole number or text"),
        "quantity" => (amount_of(value).is_some(), "a quantity, such as 500m or 2Gi"),
        _ if shape.item().is_some() => (false, "a list"),
        _ => (false, "a mapping"),
    };
    if is_right { None } else { Some(wanted) }
}
