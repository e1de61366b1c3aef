//! A CRD's CEL rules. Where the library that runs them differs from Kubernetes, a rule is left to the API server.

use std::sync::LazyLock;

use kube_cel::{ErrorKind, ValidationError, Validator};
use regex::Regex;
use serde_json::Value;

use super::defaults::field_schema;
use super::formats::matches;
use super::violation::Violation;
use crate::base::json::{entries, items, text};
use crate::base::words::pattern;

const RULES: &str = "x-kubernetes-validations";

/// The rules that a new resource breaks.
pub fn broken(schema: &Value, resource: &Value) -> Vec<Violation> {
    let resource = with_typed_numbers(schema, resource);
    let Err(failures) = Validator::new().validate(schema, &resource, None) else { return Vec::new() };
    let mut violations = Vec::new();
    for failure in failures.into_vec() {
        let path: Vec<_> =
            failure.field_path.split(['.', '[', ']']).filter(|part| !part.is_empty()).map(str::to_owned).collect();
        // A rule's `fieldPath` can lead below where it stands, so all that it may see is in question.
        let (schema, value) = holder_of(&failure.rule, schema, &resource, &path);
        if is_certain(&failure, &[value]) && !compares_unordered_list(&failure.rule, schema) {
            violations.push(violation(path, &failure));
        }
    }
    violations
}

fn violation(path: Vec<String>, failure: &ValidationError) -> Violation {
    let hint = Some(format!("the rule is: {}", failure.rule.trim()));
    Violation { path, problem: format!("breaks a rule: {}", failure.message), hint }
}

/// The last schema on a path that has a rule, and its value.
fn holder_of<'a>(rule: &str, schema: &'a Value, resource: &'a Value, path: &[String]) -> (&'a Value, &'a Value) {
    let mut holder = (schema, resource);
    let mut here = holder;
    for key in path {
        here = match (here.1, key.parse::<usize>()) {
            (Value::Array(_), Ok(index)) => (&here.0["items"], &here.1[index]),
            _ => (field_schema(here.0, key).unwrap_or(&Value::Null), &here.1[key]),
        };
        if items(&here.0[RULES]).iter().any(|each| each["rule"] == rule) {
            holder = here;
        }
    }
    holder
}

/// The rules that compare with `oldSelf`, and that an update breaks.
pub fn broken_by_update(schema: &Value, old: &Value, new: &Value) -> Vec<Violation> {
    let [old, new] = [old, new].map(|resource| with_sorted_lists(schema, &with_typed_numbers(schema, resource)));
    let mut violations = Vec::new();
    compare(schema, [&old, &new], &[], &mut violations);
    violations
}

/// The library pairs the items of a list by their position, and Kubernetes by their keys.
fn compare(schema: &Value, [old, new]: [&Value; 2], path: &[String], violations: &mut Vec<Violation>) {
    if old == new || new.is_null() {
        return;
    }
    let own = with_only_transition_rules(schema, !old.is_null());
    if !items(&own[RULES]).is_empty()
        && let Err(failures) = Validator::new().validate(&own, new, Some(old))
    {
        let certain = failures.into_vec().into_iter().filter(|each| is_certain(each, &[old, new]));
        violations.extend(certain.map(|failure| violation(path.to_vec(), &failure)));
    }
    for (key, field) in entries(new) {
        if let Some(inner) = field_schema(schema, key) {
            compare(inner, [&old[key], field], &[path, std::slice::from_ref(key)].concat(), violations);
        }
    }
    if schema["x-kubernetes-list-type"] != "map" {
        return;
    }
    for item in items(new) {
        let identity = identity_of(schema, item);
        if let Some(earlier) = items(old).iter().find(|each| identity_of(schema, each) == identity) {
            compare(&schema["items"], [earlier, item], &[path, &[identity]].concat(), violations);
        }
    }
}

/// Where there was no value, only a rule with `optionalOldSelf` holds.
fn with_only_transition_rules(schema: &Value, had_value: bool) -> Value {
    fn without_rules(schema: &Value) -> Value {
        if !schema.is_object() {
            return schema.clone();
        }
        entries(schema)
            .filter(|(key, _)| *key != RULES)
            .map(|(key, inner)| (key.clone(), without_rules(inner)))
            .collect()
    }
    let mut rules = Vec::new();
    for written in items(&schema[RULES]).iter().filter(|each| text(&each["rule"]).contains("oldSelf")) {
        let mut rule = written.clone();
        if written["optionalOldSelf"] == true {
            rule["rule"] = without_optionals(text(&written["rule"]), had_value).into();
            rule["optionalOldSelf"] = false.into();
        } else if !had_value {
            continue;
        }
        rules.push(rule);
    }
    if rules.is_empty() {
        return Value::Null;
    }
    let mut own = without_rules(schema);
    own[RULES] = rules.into();
    own
}

/// The library has no optional values.
fn without_optionals(rule: &str, had_value: bool) -> String {
    static OR_VALUE: LazyLock<Regex> = LazyLock::new(|| pattern(r"oldSelf\.orValue\(([^()]*)\)"));
    let rule = rule.replace("oldSelf.hasValue()", &had_value.to_string()).replace("oldSelf.value()", "oldSelf");
    OR_VALUE.replace_all(&rule, if had_value { "oldSelf" } else { "($1)" }).into_owned()
}

fn identity_of(list_schema: &Value, item: &Value) -> String {
    let keys = items(&list_schema["x-kubernetes-list-map-keys"]);
    let parts: Vec<_> = keys.iter().map(|key| item[text(key)].to_string().trim_matches('"').to_owned()).collect();
    if keys.is_empty() { item.to_string() } else { parts.join(",") }
}

fn is_unordered(schema: &Value) -> bool {
    schema["x-kubernetes-list-type"] == "set" || schema["x-kubernetes-list-type"] == "map"
}

/// A copy of a value, in which `change` has had each part that the schema describes.
fn mapped(schema: &Value, value: &Value, change: &dyn Fn(&Value, Value) -> Value) -> Value {
    let inner = match value {
        Value::Array(all) => all.iter().map(|item| mapped(&schema["items"], item, change)).collect(),
        Value::Object(fields) => {
            let field = |key: &str, value| mapped(field_schema(schema, key).unwrap_or(&Value::Null), value, change);
            fields.iter().map(|(key, value)| (key.clone(), field(key, value))).collect()
        }
        scalar => scalar.clone(),
    };
    change(schema, inner)
}

/// To Kubernetes a `number` is a double, even if it is written as 1.
fn with_typed_numbers(schema: &Value, resource: &Value) -> Value {
    mapped(schema, resource, &|schema, value| match value.as_f64() {
        Some(number) if schema["type"] == "number" => number.into(),
        _ => value,
    })
}

/// To Kubernetes two sets are equal in any order.
fn with_sorted_lists(schema: &Value, resource: &Value) -> Value {
    mapped(schema, resource, &|schema, mut value| {
        if is_unordered(schema)
            && let Some(all) = value.as_array_mut()
        {
            all.sort_by_key(|item| identity_of(schema, item));
        }
        value
    })
}

fn compares_unordered_list(rule: &str, schema: &Value) -> bool {
    fn is_named_in(rule: &str, schema: &Value) -> bool {
        let mut named = entries(&schema["properties"]).filter(|(name, _)| rule.contains(*name));
        is_unordered(schema) || named.any(|(_, inner)| is_named_in(rule, inner))
    }
    // Two whole operands, and not a size or an item's field.
    matches(r"(self[\w.]*|\])\s*(==|!=|\+)\s*(self[\w.]*($|[^\w.(])|\[)", rule) && is_named_in(rule, schema)
}

/// `seen` is what the rule could look at.
fn is_certain(failure: &ValidationError, seen: &[&Value]) -> bool {
    const RESERVED: &str =
        "as|break|const|continue|else|for|function|if|import|let|loop|package|namespace|return|var|void|while";
    let rule = &failure.rule;
    let is_false = match failure.kind {
        ErrorKind::ValidationFailure => true,
        // Kubernetes overlooks an error where another operand or item decides.
        ErrorKind::EvaluationError => {
            failure.message.to_lowercase().contains("no such key") && !matches(r"\.(exists|all)\(|\|\||&&", rule)
        }
        _ => false,
    };
    let counts_characters = matches(r"(size|[iI]ndexOf|substring|charAt|matches|find\w*)\(", rule);
    let may_differ = matches(&format!(r"\.({RESERVED})\b"), rule)
        || matches(r#"(matches|find\w*)\(r?('[^']*|"[^"]*)(--|&&|~~|\[\[|\\[<>])"#, rule)
        || (counts_characters && seen.iter().any(|value| !value.to_string().is_ascii()))
        || seen.iter().any(|value| may_read_null(rule, value));
    is_false && !may_differ
}

/// To Kubernetes a field that is null is absent.
fn may_read_null(rule: &str, value: &Value) -> bool {
    let in_field = |(key, field): (&String, &Value)| {
        if field.is_null() { rule.contains(key) || rule.contains("size(") } else { may_read_null(rule, field) }
    };
    entries(value).any(in_field) || items(value).iter().any(|item| item.is_null() || may_read_null(rule, item))
}
