//! Validates objects of built-in kinds against the fields of the cluster's Kubernetes version.

use std::collections::BTreeSet;

use serde_json::Value;

use super::formats::is_base64;
use super::validation;
use super::violation::{Violation, Violations};
use crate::base::json::{entries, items, text};
use crate::base::words::{join, nearest};
use crate::kubernetes::fields::{Field, Shape, newest_minor};
use crate::kubernetes::quantity::amount_of;
use crate::kubernetes::version::KubernetesVersion;

/// Returns the reasons why the API server would reject an object. For a custom resource, checks only the metadata.
pub fn violations(version: &KubernetesVersion, object: &Value) -> Vec<Violation> {
    let checker = Checker { minor: version.minor(), is_partial: validation::is_partial_workload(object) };
    let mut found = Violations::default();
    match Shape::of_kind(text(&object["apiVersion"]), text(&object["kind"])) {
        Some(shape) => checker.value(shape, object, &mut found),
        None => found.below("metadata", |found| checker.value(Shape("meta.v1.ObjectMeta"), &object["metadata"], found)),
    }
    if found.all.is_empty() && !checker.is_partial {
        validation::check_object(object, &mut found);
    }
    found.all
}

struct Checker {
    minor: u64,
    is_partial: bool,
}

impl Checker {
    fn value(&self, shape: Shape, value: &Value, found: &mut Violations) {
        match (value, shape.item(), shape.entry()) {
            (Value::Null, ..) => {}
            (Value::Array(all), Some(item), _) => {
                for (index, each) in all.iter().enumerate() {
                    found.below(index, |found| self.value(item, each, found));
                }
            }
            (Value::Object(all), _, Some(entry)) => {
                for (key, each) in all {
                    found.below(key, |found| self.value(entry, each, found));
                }
            }
            (Value::Object(_), ..) if !shape.fields().is_empty() => self.object(shape, value, found),
            _ => {
                if let Some(wanted) = wrong_type(shape, value) {
                    let needs_quotes = shape == Shape("string") && (value.is_number() || value.is_boolean());
                    found.fail(format!("must be {wanted}"), needs_quotes.then(|| "put the value in quotes".into()));
                }
            }
        }
    }

    fn object(&self, shape: Shape, object: &Value, found: &mut Violations) {
        let found_before = found.all.len();
        for (key, value) in entries(object) {
            let known = shape.fields().iter().find(|field| field.name == key && field.minors.contains(&self.minor));
            found.below(key, |found| match known {
                Some(field) => {
                    self.value(field.shape, value, found);
                    check_unique_items(field, value, found);
                }
                None => self.unknown_field(shape, key, found),
            });
        }
        if found.all.len() == found_before && !self.is_partial {
            validation::check_part(shape.name(), object, found);
        }
    }

    fn unknown_field(&self, shape: Shape, key: &str, found: &mut Violations) {
        let field_in = |shape: Shape| shape.fields().iter().find(|field| field.name == key);
        let has_key = |parent: &&Field| field_in(parent.shape.item().unwrap_or(parent.shape)).is_some();
        let hint = if let Some(field) = field_in(shape) {
            let is_too_new = self.minor < field.minors.start;
            let (verb, minor) = if is_too_new { ("added", field.minors.start) } else { ("removed", field.minors.end) };
            Some(format!("this field was {verb} in Kubernetes 1.{minor}"))
        } else if let Some(inner) = shape.fields().iter().find(has_key) {
            Some(format!("this field belongs under `{}`", inner.name))
        } else {
            nearest(key, shape.fields().iter().map(|field| field.name)).map(|near| format!("did you mean `{near}`?"))
        };
        // A Kubernetes version newer than `fields.txt` may have new fields, so report only likely mistakes.
        if self.minor <= newest_minor() || hint.is_some() {
            let hint =
                hint.unwrap_or("check the indentation; if a chart sets the field, remove it with `patches`".into());
            found.fail(format!("is not a field of a {} in Kubernetes 1.{}", shape.name(), self.minor), Some(hint));
        }
    }
}

fn check_unique_items(field: &Field, list: &Value, found: &mut Violations) {
    if field.keys.is_empty() {
        return;
    }
    let mut seen = BTreeSet::new();
    for (index, item) in items(list).iter().enumerate() {
        if item.is_null() {
            found.below(index, |found| found.fail("is empty".into(), Some("remove the empty list item".into())));
        }
        let part = |key: &&str| {
            if *key == "protocol" && item[key].is_null() { "\"TCP\"".into() } else { item[key].to_string() }
        };
        if !seen.insert(join(field.keys.iter().map(part))) {
            let problem =
                format!("has the same {} as an earlier item: {}", field.keys.join(" and "), item[field.keys[0]]);
            found.below(index, |found| found.fail(problem, Some("remove one of the two items".into())));
        }
    }
}

/// Returns a description of the expected type, if the value has a different type.
fn wrong_type(shape: Shape, value: &Value) -> Option<&'static str> {
    let is_int32 = value.as_i64().is_some_and(|number| i32::try_from(number).is_ok());
    let (is_right, wanted) = match shape.0 {
        "any" => return None,
        "string" => (value.is_string(), "a string"),
        "byte" => (value.as_str().is_some_and(is_base64), "a base64 string"),
        "boolean" => (value.is_boolean(), "true or false"),
        "int32" => (is_int32, "a 32-bit integer"),
        "int64" => (value.is_i64(), "an integer"),
        "double" => (value.is_number(), "a number"),
        "intOrString" => (is_int32 || value.is_string(), "an integer or a string"),
        "quantity" => (amount_of(value).is_some(), "a quantity, such as 500m or 2Gi"),
        _ if shape.item().is_some() => (false, "a list"),
        _ => (false, "a mapping"),
    };
    if is_right { None } else { Some(wanted) }
}
