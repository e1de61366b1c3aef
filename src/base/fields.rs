//! Compares two values field by field, matching list items by their key.

use std::collections::BTreeSet;
use std::fmt;

use serde_json::Value;

/// The fields that identify an item in Kubernetes' lists, most telling first.
const ITEM_KEYS: [&str; 9] = ["name", "mountPath", "containerPort", "port", "key", "type", "alert", "record", "ip"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Field(String),
    /// A list item, by its key's value or else its index.
    Item(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct FieldPath(pub Vec<Step>);

impl FieldPath {
    pub fn names(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.iter().map(|(Step::Field(name) | Step::Item(name))| name.as_str())
    }

    /// Whether this is the field at a dotted path, or lies under it.
    pub fn is_under(&self, dotted: &str) -> bool {
        let mut names = self.names();
        dotted.split('.').all(|part| names.next() == Some(part))
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(index, step)| match step {
            Step::Field(name) if name.contains(['.', '/', ' ']) => write!(f, "[{name:?}]"),
            Step::Field(name) if index == 0 => f.write_str(name),
            Step::Field(name) => write!(f, ".{name}"),
            Step::Item(key) => write!(f, "[{key}]"),
        })
    }
}

#[derive(Debug)]
pub struct Change {
    pub path: FieldPath,
    pub before: Option<Value>,
    pub after: Option<Value>,
}

pub fn compare(before: &Value, after: &Value) -> Vec<Change> {
    let mut walk = Walk::default();
    walk.values(Some(before), Some(after));
    walk.changes
}

#[derive(Default)]
struct Walk {
    path: FieldPath,
    changes: Vec<Change>,
}

impl Walk {
    fn below(&mut self, step: Step, before: Option<&Value>, after: Option<&Value>) {
        self.path.0.push(step);
        self.values(before, after);
        self.path.0.pop();
    }

    fn note(&mut self, before: Option<Value>, after: Option<Value>) {
        self.changes.push(Change { path: self.path.clone(), before, after });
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
            _ => self.note(before.cloned(), after.cloned()),
        }
    }

    fn lists(&mut self, old: &[Value], new: &[Value]) {
        if let Some((old_keys, new_keys)) = ITEM_KEYS.iter().find_map(|field| keys(old, field).zip(keys(new, field))) {
            let item = |keys: &[String], key| keys.iter().position(|each| each == key);
            for key in new_keys.iter().chain(old_keys.iter().filter(|key| !new_keys.contains(key))) {
                self.below(
                    Step::Item(key.clone()),
                    item(&old_keys, key).map(|index| &old[index]),
                    item(&new_keys, key).map(|index| &new[index]),
                );
            }
            let common = |keys: &[String], others: &[String]| {
                keys.iter().filter(|key| others.contains(key)).cloned().collect::<Value>()
            };
            self.below(
                Step::Item("order".into()),
                Some(&common(&old_keys, &new_keys)),
                Some(&common(&new_keys, &old_keys)),
            );
            return;
        }
        // Without a key, the items that are on one side only are paired up if that can be right.
        let [gone, come]: [Vec<_>; 2] = [(old, new), (new, old)]
            .map(|(side, other)| side.iter().enumerate().filter(|(_, item)| !other.contains(item)).collect());
        if gone.is_empty() && come.is_empty() {
            self.note(Some(old.into()), Some(new.into()));
        } else if old.len() == new.len() && gone.iter().map(|each| each.0).eq(come.iter().map(|each| each.0)) {
            gone.iter()
                .for_each(|(index, item)| self.below(Step::Item(index.to_string()), Some(item), Some(&new[*index])));
        } else {
            gone.iter().for_each(|(index, item)| self.below(Step::Item(index.to_string()), Some(item), None));
            come.iter().for_each(|(index, item)| self.below(Step::Item(index.to_string()), None, Some(item)));
        }
    }
}

/// Each item's value of a field, if all have one and no two the same.
fn keys(items: &[Value], field: &str) -> Option<Vec<String>> {
    let keys =
        items.iter().map(|item| item.get(field).map(|key| key.as_str().map_or_else(|| key.to_string(), str::to_owned)));
    keys.collect::<Option<Vec<_>>>().filter(|keys| keys.iter().collect::<BTreeSet<_>>().len() == keys.len())
}
