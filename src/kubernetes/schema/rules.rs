//! Evaluates a CRD's CEL rules. Where `kube_cel` may differ from Kubernetes, the rule is left to the API server.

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

/// Returns a violation for each rule that a new resource breaks.
pub fn broken(schema: &Value, resource: &Value) -> Vec<Violation> {
    let resource = with_typed_numbers(schema, resource);
    let Err(failures) = Validator::new().validate(schema, &resource, None) else { return Vec::new() };
    let mut violations = Vec::new();
    for failure in failures.into_vec() {
        let path: Vec<_> =
            failure.field_path.split(['.', '[', ']']).filter(|part| !part.is_empty()).map(str::to_owned).collect();
        // With `fieldPath`, a failure is reported below the rule's own value. Check everything that the rule can read.
        let (schema, value) = rule_owner(&failure.rule, schema, &resource, &path);
        if is_certain(&failure, &[value]) && !compares_unordered_list(&failure.rule, schema) {
            violations.push(violation(path, &failure));
        }
    }
    violations
}

fn violation(path: Vec<String>, failure: &ValidationError) -> Violation {
    let hint = Some(format!("the rule is: {}", failure.rule.trim()));
    // The names of `immutable` hazards hash this text. Rewording it would invalidate users' `accept` entries.
    Violation { path, problem: format!("breaks a rule: {}", failure.message), hint }
}

/// Returns the deepest schema on `path` that declares `rule`, and the value there.
fn rule_owner<'a>(rule: &str, schema: &'a Value, resource: &'a Value, path: &[String]) -> (&'a Value, &'a Value) {
    let mut owner = (schema, resource);
    let mut here = owner;
    for key in path {
        here = match (here.1, key.parse::<usize>()) {
            (Value::Array(_), Ok(index)) => (&here.0["items"], &here.1[index]),
            _ => (field_schema(here.0, key).unwrap_or(&Value::Null), &here.1[key]),
        };
        if items(&here.0[RULES]).iter().any(|each| each["rule"] == rule) {
            owner = here;
        }
    }
    owner
}

/// Returns a violation for each transition rule (a rule that uses `oldSelf`) that an update breaks.
pub fn broken_by_update(schema: &Value, old: &Value, new: &Value) -> Vec<Violation> {
    let [old, new] = [old, new].map(|resource| with_sorted_lists(schema, &with_typed_numbers(schema, resource)));
    let mut violations = Vec::new();
    compare(schema, [&old, &new], &[], &mut violations);
    violations
}

/// Evaluates transition rules level by level, because `kube_cel` pairs list items by index and Kubernetes by key.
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

/// Returns the schema with only its top-level transition rules, or null if it has none.
/// If the field had no old value, only rules with `optionalOldSelf` apply.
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

/// Rewrites the optional-value calls on `oldSelf`, which `kube_cel` does not support.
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

/// Copies a value, applying `change` to each nested value with its schema, innermost first.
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

/// Converts `number` fields to doubles. Kubernetes does so even if the value is written as `1`.
fn with_typed_numbers(schema: &Value, resource: &Value) -> Value {
    mapped(schema, resource, &|schema, value| match value.as_f64() {
        Some(number) if schema["type"] == "number" => number.into(),
        _ => value,
    })
}

/// Sorts `set` and `map` lists, because Kubernetes ignores their order in comparisons.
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
    // Matches an operator between two whole values, and not between sizes or the fields of items.
    matches(r"(self[\w.]*|\])\s*(==|!=|\+)\s*(self[\w.]*($|[^\w.(])|\[)", rule) && is_named_in(rule, schema)
}

/// Whether Kubernetes would certainly report this failure too. `inputs` are the values that the rule can read.
fn is_certain(failure: &ValidationError, inputs: &[&Value]) -> bool {
    const RESERVED: &str =
        "as|break|const|continue|else|for|function|if|import|let|loop|package|namespace|return|var|void|while";
    let rule = &failure.rule;
    let is_false = match failure.kind {
        ErrorKind::ValidationFailure => true,
        // Kubernetes ignores an error if another operand or list item decides the result.
        ErrorKind::EvaluationError => {
            failure.message.to_lowercase().contains("no such key") && !matches(r"\.(exists|all)\(|\|\||&&", rule)
        }
        _ => false,
    };
    let counts_characters = matches(r"(size|[iI]ndexOf|substring|charAt|matches|find\w*)\(", rule);
    let may_differ = matches(&format!(r"\.({RESERVED})\b"), rule)
        || matches(r#"(matches|find\w*)\(r?('[^']*|"[^"]*)(--|&&|~~|\[\[|\\[<>])"#, rule)
        || (counts_characters && inputs.iter().any(|value| !value.to_string().is_ascii()))
        || inputs.iter().any(|value| may_read_null(rule, value));
    is_false && !may_differ
}

/// Whether the rule may read a null. Kubernetes treats a null field as absent.
fn may_read_null(rule: &str, value: &Value) -> bool {
    let in_field = |(key, field): (&String, &Value)| {
        if field.is_null() { rule.contains(key) || rule.contains("size(") } else { may_read_null(rule, field) }
    };
    entries(value).any(in_field) || items(value).iter().any(|item| item.is_null() || may_read_null(rule, item))
}
