//! Gives an object the form in which the API server shows it to a policy.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::{Value, json};

use crate::base::json::{entries, is_truthy, text};
use crate::kubernetes::fields::Shape;
use crate::kubernetes::image::name_and_tag;

pub const NAMESPACE_NAME_LABEL: &str = "kubernetes.io/metadata.name";

enum Rule {
    Default(Value),
    DependsOnCluster,
    DroppedIfFalse,
}

/// The fields of each type that have a rule.
static RULES: LazyLock<BTreeMap<&str, Vec<(&str, Rule)>>> = LazyLock::new(|| {
    let mut rules: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for line in include_str!("defaults.txt").lines().filter(|line| !line.starts_with('#')) {
        let [name, field, value] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { continue };
        let rule = match value {
            "-" => Rule::DroppedIfFalse,
            _ => serde_json::from_str(value).map_or(Rule::DependsOnCluster, Rule::Default),
        };
        rules.entry(name).or_default().push((field, rule));
    }
    rules
});

/// Fills in the defaults of a built-in object. Returns the names of the fields whose values only the cluster knows.
pub fn fill(document: &mut Value) -> BTreeSet<&'static str> {
    let mut unknown = BTreeSet::from(["uid", "creationTimestamp", "generation", "managedFields", "status"]);
    let Some(shape) = Shape::of_kind(text(&document["apiVersion"]), text(&document["kind"])) else { return unknown };
    match shape.name() {
        "Namespace" => document["metadata"]["labels"][NAMESPACE_NAME_LABEL] = document["metadata"]["name"].clone(),
        "Job" if !is_truthy(&document["metadata"]["labels"]) => {
            document["metadata"]["labels"] = document["spec"]["template"]["metadata"]["labels"].clone();
        }
        "Secret" => {
            for (key, value) in entries(&document["stringData"].take()) {
                document["data"][key] = BASE64.encode(text(value)).into();
            }
        }
        _ => {}
    }
    fill_shape(shape, document, &mut unknown);
    unknown
}

fn fill_shape(shape: Shape, value: &mut Value, unknown: &mut BTreeSet<&'static str>) {
    match value {
        Value::Number(number) if shape.name() == "quantity" => *value = number.to_string().into(),
        Value::Array(all) => {
            for item in all {
                fill_shape(shape.item().unwrap_or(Shape::ANY), item, unknown);
            }
        }
        Value::Object(fields) => {
            let shape_of = |name: &str| shape.fields().iter().find(|field| field.name == name).map(|field| field.shape);
            let is_collection = |shape: Shape| shape.item().or(shape.entry()).is_some();
            fields.retain(|name, inner| {
                is_truthy(inner) || shape_of(name).is_none_or(|shape| !inner.is_null() && !is_collection(shape))
            });
            for (field, rule) in RULES.get(shape.name()).into_iter().flatten() {
                match (rule, fields.get(*field)) {
                    (Rule::Default(default), None) => drop(fields.insert((*field).into(), default.clone())),
                    (Rule::DependsOnCluster, None) => drop(unknown.insert(field)),
                    (Rule::DroppedIfFalse, Some(Value::Bool(false))) => drop(fields.shift_remove(*field)),
                    _ => {}
                }
            }
            if shape.name() == "Container" {
                let tag = name_and_tag(fields.get("image").map_or("", text)).1;
                let is_latest = tag.is_empty() || tag.split('@').next() == Some(":latest");
                fields.entry("imagePullPolicy").or_insert(json!(if is_latest { "Always" } else { "IfNotPresent" }));
            }
            for (name, inner) in fields {
                if let Some(inner_shape) = shape_of(name).or(shape.entry()) {
                    fill_shape(inner_shape, inner, unknown);
                }
            }
        }
        _ => {}
    }
}
