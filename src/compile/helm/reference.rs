//! Reference renders: renders known to be deterministic, which save repeating similar renders of the same chart.
//!
//! In a fleet, most renders differ from another only in a few values, such as names. If those values explain every
//! difference in the output, the new render generated nothing random, and Helm need not run again to prove that.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;

use super::analysis::ChartAnalysis;
use super::render::{RenderRequest, RenderSummary, Rendered};
use crate::base::diagnostic::Result;
use crate::base::digest::Digest;
use crate::base::fields;
use crate::kubernetes::Object;

const MAX_PER_RELEASE: usize = 16;

/// A render that is known to be deterministic.
pub struct ReferenceRender {
    pub request: RenderRequest,
    pub result: Arc<Rendered>,
    /// The summary of its first-round render.
    pub first_summary: Result<Arc<RenderSummary>>,
    pub is_same_in_all_modes: bool,
}

/// The reference renders of one run, keyed by the hash of the first-round request without its values.
#[derive(Default)]
pub struct ReferenceRenders(Mutex<BTreeMap<Digest, Vec<Arc<ReferenceRender>>>>);

impl ReferenceRenders {
    pub fn add(&self, first_round: &RenderRequest, reference: ReferenceRender) {
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let known = all.entry(without_values(first_round)).or_default();
        if known.len() < MAX_PER_RELEASE {
            known.push(Arc::new(reference));
        }
    }

    /// Returns the reference renders whose values differ from the request's only in strings and numbers.
    pub fn like(&self, first_round: &RenderRequest) -> Vec<Arc<ReferenceRender>> {
        let key = without_values(first_round);
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner).get(&key).cloned().unwrap_or_default();
        known.retain(|each| changed_values(&each.request.values, &first_round.values).is_some());
        known
    }
}

fn without_values(request: &RenderRequest) -> Digest {
    RenderRequest { values: Arc::default(), ..request.clone() }.digest()
}

impl ReferenceRender {
    /// Returns whether `result` equals this render with the changed values substituted, each at least once.
    pub fn explains(&self, request: &RenderRequest, result: &Rendered) -> bool {
        let Some(mut changes) = changed_values(&self.request.values, &request.values) else { return false };
        let (old_objects, new_objects) = (&self.result.objects, &result.objects);
        self.request.apis == request.apis
            && old_objects.len() == new_objects.len()
            && old_objects.iter().zip(new_objects).all(|(old, new)| explain_object(old, new, &mut changes))
            && changes.iter().all(|change| change.is_seen)
    }

    /// Returns whether `request` needs no test renders. That is so if this render was the same in every render mode,
    /// and no template that depends on the render mode reads a changed value.
    pub fn makes_test_renders_unnecessary(&self, request: &RenderRequest, analysis: &ChartAnalysis) -> bool {
        let changed = fields::compare(&self.request.values, &request.values);
        self.is_same_in_all_modes
            && !changed.iter().any(|each| analysis.may_affect_test_render(&Vec::from_iter(each.path.names())))
    }
}

/// The old and new form of a changed value, as JSON without the quotes.
struct Change {
    old: String,
    new: String,
    is_seen: bool,
}

/// Returns `None` if anything but a string or number differs. An empty string and zero count as booleans.
fn changed_values(old: &Value, new: &Value) -> Option<Vec<Change>> {
    let mut changes = Vec::new();
    let mut pending = vec![(old, new)];
    while let Some(pair) = pending.pop() {
        match pair {
            (Value::Object(old), Value::Object(new)) if old.len() == new.len() => {
                for (key, value) in old {
                    pending.push((value, new.get(key)?));
                }
            }
            (Value::Array(old), Value::Array(new)) if old.len() == new.len() => pending.extend(old.iter().zip(new)),
            (old, new) if old == new => {}
            (old, new) => {
                let (old, new) = (as_printed(old)?, as_printed(new)?);
                if !changes.iter().any(|known: &Change| known.old == old && known.new == new) {
                    changes.push(Change { old, new, is_seen: false });
                }
            }
        }
    }
    // Longest first, because one changed value may start with another, as a domain starts with a cluster's name.
    changes.sort_by_key(|change| std::cmp::Reverse(change.old.len()));
    Some(changes)
}

fn as_printed(value: &Value) -> Option<String> {
    let json = value.to_string();
    match value {
        Value::String(text) if !text.is_empty() => Some(json[1..json.len() - 1].to_owned()),
        Value::Number(number) if number.as_f64() != Some(0.0) => Some(json),
        _ => None,
    }
}

fn explain_object(old: &Object, new: &Object, changes: &mut [Change]) -> bool {
    let has_same_head = old.id == new.id && old.api_version == new.api_version && old.metadata == new.metadata;
    (has_same_head || explain_string(&old.head().to_string(), &new.head().to_string(), changes))
        && (Arc::ptr_eq(&old.body, &new.body) || explain_string(old.body.json(), new.body.json(), changes))
}

/// Returns whether the strings differ only where `old` has a change's old value and `new` has its new value.
fn explain_string(old: &str, new: &str, changes: &mut [Change]) -> bool {
    if old == new {
        return true;
    }
    let (mut old, mut new) = (old.as_bytes(), new.as_bytes());
    while !old.is_empty() || !new.is_empty() {
        let is_here =
            |change: &&mut Change| old.starts_with(change.old.as_bytes()) && new.starts_with(change.new.as_bytes());
        if let Some(change) = changes.iter_mut().find(is_here) {
            change.is_seen = true;
            (old, new) = (&old[change.old.len()..], &new[change.new.len()..]);
        } else if old.first() == new.first() {
            (old, new) = (&old[1..], &new[1..]);
        } else {
            return false;
        }
    }
    true
}

#[cfg(test)]
mod tests {

    use serde_json::json;

    use super::*;

    #[test]
    fn only_the_changed_values_may_differ() {
        let before = json!({"name": "gpu-1", "host": "gpu-1.example.com", "size": 3, "on": true});
        let after = json!({"name": "gpu-12", "host": "gpu-12.example.org", "size": 40, "on": true});
        for (new, is_explained) in [
            ("gpu-12 at gpu-12.example.org:443, 40 of 3", true),
            ("gpu-12 at gpu-12.example.org:443, 40 of 4", false),
            ("gpu-12 at gpu-12.example.org:443, 40 of 3 x7Kq", false),
            ("gpu-12 at gpu-12.example.org:443, 40 of", false),
        ] {
            let mut changes = changed_values(&before, &after).unwrap();
            assert_eq!(
                explain_string("gpu-1 at gpu-1.example.com:443, 3 of 3", new, &mut changes),
                is_explained,
                "{new}"
            );
        }
    }

    #[test]
    fn a_value_that_may_be_a_switch_explains_nothing() {
        let before = json!({"on": true, "password": "word", "size": 1, "list": ["a"]});
        for patch in [
            json!({"on": false}),
            json!({"password": ""}),
            json!({"password": null}),
            json!({"size": 0}),
            json!({"list": ["a", "b"]}),
            json!({"password": null, "other": "word"}),
        ] {
            let mut after = before.clone();
            json_patch::merge(&mut after, &patch);
            assert!(changed_values(&before, &after).is_none(), "{patch}");
        }
    }
}
