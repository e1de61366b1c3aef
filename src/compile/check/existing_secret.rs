//! Finds the values that make a chart read an existing Secret instead of creating its own.
//! Candidates come from the chart's defaults and templates, and a test render confirms them.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::trial::{Trial, keys_of};
use crate::base::json::{entries, items};
use crate::compile::helm::analysis::ChartAnalysis;
use crate::compile::plan::usage::words;
use crate::kubernetes::Object;
use crate::language::ValuePath;

const MOST_TEST_RENDERS: usize = 12;

pub struct ExistingSecret {
    /// The chart value that takes the Secret's name.
    pub path: ValuePath,
    /// The values to set: `path`, and any boolean that must change with it.
    pub values: Value,
    pub name: String,
    pub keys: BTreeSet<String>,
}

/// Returns the values that replace `secret` and leave no pod without its Secret, and the render with them.
/// Values that replace only some of its keys are added to `partial`.
pub fn find<'a>(
    before: &Trial<'a>,
    secret: &Object,
    partial: &mut BTreeSet<ValuePath>,
) -> Option<(ExistingSecret, Trial<'a>)> {
    let analysis = before.helm.chart_analysis(&before.request.chart).ok()?;
    let defaults = analysis.defaults();
    let mut candidates = Vec::new();
    add_candidates(&analysis, defaults, &[], &mut candidates);
    let about_secret = format!("{} {} {}", secret.id.name, secret.origin, Vec::from_iter(keys_of(secret)).join(" "));
    candidates.sort_by_cached_key(|keys| (Reverse(likelihood(keys, &about_secret.to_lowercase())), keys.len()));
    // Suggest a new name. Under the same name, pruning the chart's Secret would delete the user's.
    let name = format!("{}-existing", secret.id.name);
    let mut may_be_missing = before.missing();
    may_be_missing.insert(&name);
    let attempts = candidates
        .iter()
        .flat_map(|keys| settings_for(keys, &name, defaults).into_iter().map(move |each| (keys, each)));
    for (keys, values) in attempts.take(MOST_TEST_RENDERS) {
        let Some(after) = before.with(&values).filter(|after| after.missing().is_subset(&may_be_missing)) else {
            continue;
        };
        let is_read = after.objects.iter().any(|object| object.body.json().contains(&name));
        if is_read && !after.has_secret(&secret.id.name) && !after.has_secret(&name) && !after.has_orphaned_ca() {
            let needed = keys_needed(&after.objects, &name, secret);
            return Some((ExistingSecret { path: ValuePath::from_keys(keys), values, name, keys: needed }, after));
        }
        let has_fewer_keys = |each: &Object| {
            each.id.is("Secret") && each.id.name == secret.id.name && keys_of(each).len() < keys_of(secret).len()
        };
        if after.objects.iter().any(has_fewer_keys) {
            partial.insert(ValuePath::from_keys(keys));
        }
    }
    None
}

/// Returns the keys that `objects` read from the Secret `name`, which replaces `original`.
pub fn keys_needed(objects: &[Object], name: &str, original: &Object) -> BTreeSet<String> {
    let mut needed = BTreeSet::new();
    for object in objects.iter().filter(|object| object.body.crd.is_none() && !object.is_rbac()) {
        add_keys_read(object.body.value(), name, original, &mut needed);
    }
    if needed.is_empty() { keys_of(original) } else { needed }
}

/// Collects the paths of the values that may take a Secret's name, including those that only a template mentions.
fn add_candidates(analysis: &ChartAnalysis, defaults: &Value, parents: &[&str], found: &mut Vec<Vec<String>>) {
    let is_in_secret = parents.last().is_some_and(|parent| parent.to_lowercase().contains("secret"));
    let keys: BTreeSet<_> =
        entries(defaults).map(|(key, _)| key.as_str()).chain(analysis.keys_read_under(parents)).collect();
    for key in keys {
        let path = [parents, &[key]].concat();
        let lower = key.to_lowercase();
        let names_a_secret =
            lower.contains("secret") || (is_in_secret && (lower.contains("name") || lower.contains("existing")));
        let is_something_else =
            lower.ends_with("key") || lower.ends_with("namespace") || path.concat().to_lowercase().contains("pull");
        match &defaults[key] {
            Value::Object(_) => add_candidates(analysis, &defaults[key], &path, found),
            Value::Null | Value::String(_) if names_a_secret && !is_something_else => {
                found.push(path.into_iter().map(str::to_owned).collect());
            }
            _ => {}
        }
    }
}

fn likelihood(keys: &[String], about_secret: &str) -> usize {
    let lower = keys.join(" ").to_lowercase();
    let shared_words = words(&lower).filter(|word| *word != "secret" && about_secret.contains(word)).count();
    2 * shared_words + usize::from(lower.contains("existing")) * 3
}

/// Returns the values to try: the name alone, and then the name with each related sibling boolean inverted.
fn settings_for(keys: &[String], name: &str, defaults: &Value) -> Vec<Value> {
    let Some((key, parents)) = keys.split_last() else { return Vec::new() };
    let nested = |fields: Value| parents.iter().rev().fold(fields, |inner, parent| json!({parent: inner}));
    let is_in_secret = parents.last().is_some_and(|parent| parent.to_lowercase().contains("secret"));
    let mut settings = vec![nested(json!({key: name}))];
    for (switch, value) in entries(parents.iter().fold(defaults, |value, parent| &value[parent])) {
        let lower = switch.to_lowercase();
        let may_matter =
            is_in_secret || ["secret", "create", "existing", "generate"].iter().any(|word| lower.contains(word));
        if may_matter && let Value::Bool(is_on) = value {
            settings.push(nested(json!({key: name, switch: !is_on})));
        }
    }
    settings
}

/// Collects the keys read from the Secret `name`. A reference to the whole Secret needs all keys of `original`.
fn add_keys_read(value: &Value, name: &str, original: &Object, keys: &mut BTreeSet<String>) {
    for (_, reference) in entries(value).filter(|(field, _)| field.to_lowercase().contains("secret")) {
        if reference["name"] == name || reference["secretName"] == name {
            let named =
                [reference].into_iter().chain(items(&reference["items"])).filter_map(|each| each["key"].as_str());
            let named: BTreeSet<_> = named.map(str::to_owned).collect();
            keys.extend(if named.is_empty() { keys_of(original) } else { named });
        }
    }
    for inner in items(value).iter().chain(entries(value).map(|(_, field)| field)) {
        add_keys_read(inner, name, original, keys);
    }
}
