//! Go's YAML sorts `a100` before `a10g`, that before `a30`, and that before `a100`, so `toYaml` prints such keys in any order.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::base::json::{entries, items};

/// Whether any mapping that is made of these values' keys may be printed in more than one order.
pub fn has_keys_without_an_order(values: &[&Value]) -> bool {
    let mut keys = Vec::new();
    let mut pending = values.to_vec();
    while let Some(value) = pending.pop() {
        pending.extend(items(value));
        for (key, inner) in entries(value) {
            keys.push(key);
            pending.push(inner);
        }
    }
    lack_an_order(keys)
}

/// Sorts each mapping that Helm may have printed in another order the last time.
pub fn settle_order(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(settle_order),
        Value::Object(fields) => {
            if lack_an_order(fields.keys()) {
                fields.sort_keys();
            }
            fields.values_mut().for_each(settle_order);
        }
        _ => {}
    }
}

/// It takes one start that ends in a digit, and goes on with a digit in one key and with a letter in another.
fn lack_an_order<'a>(keys: impl IntoIterator<Item = &'a String>) -> bool {
    let (mut before_digit, mut before_letter) = (BTreeSet::new(), BTreeSet::new());
    for key in keys {
        for (index, _) in key.match_indices(|each: char| each.is_ascii_digit()) {
            match key[index + 1..].chars().next() {
                Some(next) if next.is_ascii_digit() => before_digit.insert(&key[..=index]),
                Some(next) if next.is_alphabetic() => before_letter.insert(&key[..=index]),
                _ => continue,
            };
        }
    }
    !before_digit.is_disjoint(&before_letter)
}
