//! Finds the values with which a chart reads an existing Secret in place of making its own.
//! Its files suggest them, and a trial render proves them.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::base::json::{entries, items, text};
use crate::compile::helm::Helm;
use crate::compile::helm::outline::ChartOutline;
use crate::compile::helm::render::RenderRequest;
use crate::compile::plan::usage::words;
use crate::kubernetes::Object;
use crate::language::ValuePath;

const MOST_TRIALS: usize = 12;

pub struct ExistingSecret {
    /// The value that takes its name.
    pub path: ValuePath,
    /// That value, and any switch that must go with it.
    pub values: Value,
    pub name: String,
    pub keys: BTreeSet<String>,
    /// The names of the Secrets with a payload that the chart then still makes.
    pub remaining: BTreeSet<String>,
}

/// `secret` is one that `request` renders. A value that takes only some of its keys goes into `partial`.
pub fn find(
    helm: &dyn Helm,
    request: &RenderRequest,
    secret: &Object,
    partial: &mut BTreeSet<ValuePath>,
) -> Option<ExistingSecret> {
    let outline = helm.chart_outline(&request.chart).ok()?;
    let defaults = outline.defaults();
    let mut candidates = Vec::new();
    add_candidates(&outline, defaults, &[], &mut candidates);
    let about_secret = format!("{} {} {}", secret.id.name, secret.origin, Vec::from_iter(keys_of(secret)).join(" "));
    candidates.sort_by_cached_key(|keys| (Reverse(likelihood(keys, &about_secret.to_lowercase())), keys.len()));

    // Under the chart's own name for it, pruning the chart's Secret would take the user's.
    let name = format!("{}-existing", secret.id.name);
    let trials = candidates
        .iter()
        .flat_map(|keys| settings_for(keys, &name, defaults).into_iter().map(move |each| (keys, each)));
    for (keys, values) in trials.take(MOST_TRIALS) {
        let mut all_values = (*request.values).clone();
        json_patch::merge(&mut all_values, &values);
        let Ok(trial) = helm.render(&RenderRequest { values: Arc::new(all_values), ..request.clone() }) else {
            continue;
        };
        let remaining: BTreeSet<_> =
            trial.objects.iter().filter(|each| has_payload(each)).map(|each| each.id.name.clone()).collect();
        let is_read = trial.objects.iter().any(|object| object.body.json().contains(&name));
        if is_read && !remaining.contains(&secret.id.name) && !remaining.contains(&name) {
            let needed = keys_needed(&trial.objects, &name, secret);
            return Some(ExistingSecret { path: ValuePath::from_keys(keys), values, name, keys: needed, remaining });
        }
        let has_fewer_keys = |each: &Object| {
            each.id.is("Secret") && each.id.name == secret.id.name && keys_of(each).len() < keys_of(secret).len()
        };
        if trial.objects.iter().any(has_fewer_keys) {
            partial.insert(ValuePath::from_keys(keys));
        }
    }
    None
}

pub fn has_payload(object: &Object) -> bool {
    object.id.is("Secret") && object.body.injected.is_none()
}

/// The keys that objects read of the Secret `name`, which takes the place of `original`.
pub fn keys_needed(objects: &[Object], name: &str, original: &Object) -> BTreeSet<String> {
    let mut needed = BTreeSet::new();
    for object in objects.iter().filter(|object| object.body.crd.is_none() && !object.is_access()) {
        add_keys_read(object.body.value(), name, original, &mut needed);
    }
    if needed.is_empty() { keys_of(original) } else { needed }
}

/// Those that have a payload.
pub fn keys_of(secret: &Object) -> BTreeSet<String> {
    let all = entries(secret.field("data")).chain(entries(secret.field("stringData")));
    all.filter(|(_, value)| !text(value).is_empty()).map(|(key, _)| key.clone()).collect()
}

/// The values, with a default or only read by a template, that may take a Secret's name.
fn add_candidates(outline: &ChartOutline, defaults: &Value, parents: &[&str], found: &mut Vec<Vec<String>>) {
    let is_in_secret = parents.last().is_some_and(|parent| parent.to_lowercase().contains("secret"));
    let keys: BTreeSet<_> =
        entries(defaults).map(|(key, _)| key.as_str()).chain(outline.keys_read_under(parents)).collect();
    for key in keys {
        let path = [parents, &[key]].concat();
        let lower = key.to_lowercase();
        let names_a_secret =
            lower.contains("secret") || (is_in_secret && (lower.contains("name") || lower.contains("existing")));
        let is_something_else =
            lower.ends_with("key") || lower.ends_with("namespace") || path.concat().to_lowercase().contains("pull");
        match &defaults[key] {
            Value::Object(_) => add_candidates(outline, &defaults[key], &path, found),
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

/// The name alone, and then with each switch beside it turned over.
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

/// Whatever takes the Secret whole needs the keys that the chart's own had.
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
