//! Compares two values field by field, matching list items by their key.

use std::fmt;

use indexmap::IndexMap;
use serde_json::{Value, json};

/// The fields that identify an item in a Kubernetes list, in order of preference.
const ITEM_KEYS: [&str; 9] = ["name", "mountPath", "containerPort", "port", "key", "type", "alert", "record", "ip"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Field(String),
    /// A list item, identified by the value of its key field or else by its index.
    Item(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldPath(pub Vec<Step>);

impl FieldPath {
    pub fn names(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.iter().map(|(Step::Field(name) | Step::Item(name))| name.as_str())
    }

    pub fn last_name(&self) -> &str {
        self.names().next_back().unwrap_or_default()
    }

    /// Whether this path equals the dotted path or is nested under it.
    pub fn is_under(&self, dotted: &str) -> bool {
        let mut names = self.names();
        dotted.split('.').all(|part| names.next() == Some(part))
    }
}

/// Hazard names hash this format. Changing it would invalidate users' `accept` entries.
impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, step) in self.0.iter().enumerate() {
            match step {
                Step::Field(name) if name.contains(['.', '/', ' ']) => write!(f, "[{name:?}]")?,
                Step::Field(name) if index == 0 => f.write_str(name)?,
                Step::Field(name) => write!(f, ".{name}")?,
                Step::Item(key) => write!(f, "[{key}]")?,
            }
        }
        Ok(())
    }
}

#[derive(Debug)]
pub struct Difference {
    pub path: FieldPath,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

pub fn compare(before: &Value, after: &Value) -> Vec<Difference> {
    let mut walk = Walk::default();
    walk.values(Some(before), Some(after));
    walk.changes
}

impl Difference {
    /// Splits a difference between mappings or lists into one difference for each changed scalar.
    pub fn entries(&self) -> Vec<Self> {
        let mut walk = Walk { path: self.path.clone(), changes: Vec::new(), is_by_entry: true };
        walk.values(self.before.as_ref(), self.after.as_ref());
        walk.changes
    }
}

#[derive(Default)]
struct Walk {
    path: FieldPath,
    changes: Vec<Difference>,
    /// Whether to descend into added or removed values, and into lists of scalars.
    is_by_entry: bool,
}

impl Walk {
    fn below(&mut self, step: Step, before: Option<&Value>, after: Option<&Value>) {
        self.path.0.push(step);
        self.values(before, after);
        self.path.0.pop();
    }

    fn record(&mut self, before: Option<Value>, after: Option<Value>) {
        self.changes.push(Difference { path: self.path.clone(), before, after });
    }

    fn values(&mut self, before: Option<&Value>, after: Option<&Value>) {
        match (before, after) {
            _ if before == after => {}
            (Some(Value::Object(old)), Some(Value::Object(new))) => {
                for key in new.keys().chain(old.keys().filter(|key| !new.contains_key(*key))) {
                    self.below(Step::Field(key.clone()), old.get(key), new.get(key));
                }
            }
            (Some(Value::Array(old)), Some(Value::Array(new))) if old.iter().chain(new).all(Value::is_object) => {
                self.lists(old, new)
            }
            (Some(Value::Array(old)), Some(Value::Array(new))) if self.is_by_entry => self.sequences(old, new),
            (None, Some(whole)) if self.is_by_entry && has_entries(whole) => {
                self.values(Some(&self.empty_counterpart(whole)), after)
            }
            (Some(whole), None) if self.is_by_entry && has_entries(whole) => {
                self.values(before, Some(&self.empty_counterpart(whole)))
            }
            _ => self.record(before.cloned(), after.cloned()),
        }
    }

    /// Returns an empty value to diff an added or removed value against.
    /// A list item keeps its key field, which the path already shows, unless that is the item's only field.
    fn empty_counterpart(&self, whole: &Value) -> Value {
        let Some(Step::Item(name)) = self.path.0.last() else { return emptied(whole) };
        let key = ITEM_KEYS.into_iter().find(|key| whole[key] == **name);
        key.map(|key| json!({key: name})).filter(|only_key| only_key != whole).unwrap_or_else(|| emptied(whole))
    }

    /// Diffs two lists as sequences. A removed item is named by its old index, and any other item by its new index.
    fn sequences(&mut self, old: &[Value], new: &[Value]) {
        let [old_json, new_json] = [old, new].map(|list| Vec::from_iter(list.iter().map(Value::to_string)));
        for step in similar::capture_diff_slices(similar::Algorithm::Myers, &old_json, &new_json) {
            let (_, removed, added) = step.as_tag_tuple();
            for offset in 0..removed.len().max(added.len()) {
                let (before, after) = (old[removed.clone()].get(offset), new[added.clone()].get(offset));
                let start = if after.is_some() { added.start } else { removed.start };
                self.below(Step::Item((start + offset).to_string()), before, after);
            }
        }
    }

    fn lists(&mut self, old: &[Value], new: &[Value]) {
        for field in ITEM_KEYS {
            if let (Some(old), Some(new)) = (by_key(old, field), by_key(new, field)) {
                return self.keyed_lists(&old, &new);
            }
        }
        self.unkeyed_lists(old, new);
    }

    fn keyed_lists(&mut self, old: &KeyedItems, new: &KeyedItems) {
        for key in new.keys().chain(old.keys().filter(|key| !new.contains_key(*key))) {
            self.below(Step::Item(key.clone()), old.get(key).copied(), new.get(key).copied());
        }
        let old_order: Value = old.keys().filter(|key| new.contains_key(*key)).cloned().collect();
        let new_order: Value = new.keys().filter(|key| old.contains_key(*key)).cloned().collect();
        self.below(Step::Item("order".into()), Some(&old_order), Some(&new_order));
    }

    /// Diffs lists that have no key field. Removed and added items count as edits only if their indexes are the same.
    fn unkeyed_lists(&mut self, old: &[Value], new: &[Value]) {
        let removed: Vec<usize> = (0..old.len()).filter(|index| !new.contains(&old[*index])).collect();
        let added: Vec<usize> = (0..new.len()).filter(|index| !old.contains(&new[*index])).collect();
        if removed.is_empty() && added.is_empty() && self.is_by_entry {
            self.sequences(old, new);
        } else if removed.is_empty() && added.is_empty() {
            self.record(Some(old.into()), Some(new.into()));
        } else if old.len() == new.len() && removed == added {
            for index in removed {
                self.below(Step::Item(index.to_string()), Some(&old[index]), Some(&new[index]));
            }
        } else {
            for index in removed {
                self.below(Step::Item(index.to_string()), Some(&old[index]), None);
            }
            for index in added {
                self.below(Step::Item(index.to_string()), None, Some(&new[index]));
            }
        }
    }
}

fn has_entries(value: &Value) -> bool {
    (value.is_object() || value.is_array()) && *value != emptied(value)
}

fn emptied(value: &Value) -> Value {
    if value.is_array() { json!([]) } else { json!({}) }
}

type KeyedItems<'a> = IndexMap<String, &'a Value>;

/// Indexes list items by `field`. Returns `None` if an item lacks the field or two items have the same value.
fn by_key<'a>(list: &'a [Value], field: &str) -> Option<KeyedItems<'a>> {
    let mut keyed = KeyedItems::new();
    for item in list {
        let key = match item.get(field)? {
            Value::String(key) => key.clone(),
            other => other.to_string(),
        };
        if keyed.insert(key, item).is_some() {
            return None;
        }
    }
    Some(keyed)
}

#[cfg(test)]
mod tests {

    use super::*;

    fn entries(before: Value, after: Value) -> Vec<String> {
        let show = |side: &Option<Value>| side.as_ref().map_or("-".into(), Value::to_string);
        let all = compare(&before, &after).into_iter().flat_map(|each| each.entries());
        all.map(|each| format!("{} {} {}", each.path, show(&each.before), show(&each.after))).collect()
    }

    #[test]
    fn entries_split_lists_and_mappings_into_changed_scalars() {
        assert_eq!(
            entries(json!({"a": [1, 2, 3, 4]}), json!({"a": [0, 1, 5, 3]})),
            ["a[0] - 0", "a[2] 2 5", "a[3] 4 -"]
        );
        assert_eq!(entries(json!({}), json!({"a": {"b": [1], "c": {}}})), ["a.b[0] - 1", "a.c - {}"]);
        let keyed = json!({"a": [{"name": "x"}, {"name": "y"}, {"name": "z", "v": 1}]});
        assert_eq!(entries(keyed, json!({})), [r#"a[x].name "x" -"#, r#"a[y].name "y" -"#, "a[z].v 1 -"]);
    }
}
