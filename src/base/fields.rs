//! Compares two values field by field, matching list items by their key.

use std::fmt;

use indexmap::IndexMap;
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

    pub fn last_name(&self) -> &str {
        self.names().next_back().unwrap_or_default()
    }

    /// Whether this is the field at a dotted path, or lies under it.
    pub fn is_under(&self, dotted: &str) -> bool {
        let mut names = self.names();
        dotted.split('.').all(|part| names.next() == Some(part))
    }
}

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

#[derive(Default)]
struct Walk {
    path: FieldPath,
    changes: Vec<Difference>,
}

impl Walk {
    fn below(&mut self, step: Step, before: Option<&Value>, after: Option<&Value>) {
        self.path.0.push(step);
        self.values(before, after);
        self.path.0.pop();
    }

    fn note(&mut self, before: Option<Value>, after: Option<Value>) {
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
            _ => self.note(before.cloned(), after.cloned()),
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

    /// Items that are on one side only count as changed if they are at the same positions.
    fn unkeyed_lists(&mut self, old: &[Value], new: &[Value]) {
        let removed: Vec<usize> = (0..old.len()).filter(|index| !new.contains(&old[*index])).collect();
        let added: Vec<usize> = (0..new.len()).filter(|index| !old.contains(&new[*index])).collect();
        if removed.is_empty() && added.is_empty() {
            self.note(Some(old.into()), Some(new.into()));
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

type KeyedItems<'a> = IndexMap<String, &'a Value>;

/// The items by their value of a field, if all have one and no two the same.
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
