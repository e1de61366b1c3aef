//! Gives the keys of a rendered object one order if `toYaml` could print them in several.
//! Go's YAML library sorts them in a cycle: `a100` < `a10g` < `a30` < `a100`.

use std::collections::BTreeSet;

use serde_json::Value;

/// Sorts each mapping whose key order can vary between Helm runs.
pub fn sort_unstable_keys(value: &mut Value) {
    match value {
        Value::Array(items) => {
            for item in items {
                sort_unstable_keys(item);
            }
        }
        Value::Object(fields) => {
            if have_unstable_order(fields.keys()) {
                fields.sort_keys();
            }
            for field in fields.values_mut() {
                sort_unstable_keys(field);
            }
        }
        _ => {}
    }
}

/// Returns whether two keys share a prefix that ends in a digit, followed by a digit in one and a letter in the other.
fn have_unstable_order<'a>(keys: impl IntoIterator<Item = &'a String>) -> bool {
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
