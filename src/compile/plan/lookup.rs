//! Finds objects by name, so that planning does not scan all objects for each workload.

use std::collections::BTreeMap;

use crate::base::json::{items, text};
use crate::kubernetes::Object;
use crate::kubernetes::apis::{self, RBAC};
use crate::store::GENERATES;

/// Positions in the list of objects that this was made from, in ascending order.
#[derive(Default)]
pub struct Lookup {
    by_name: BTreeMap<String, Vec<usize>>,
    bindings_by_subject: BTreeMap<String, Vec<usize>>,
    /// The objects that might generate a Secret.
    pub generators: Vec<usize>,
}

impl Lookup {
    pub fn of(objects: &[Object]) -> Self {
        let mut lookup = Self::default();
        for (index, object) in objects.iter().enumerate() {
            lookup.by_name.entry(object.id.name.clone()).or_default().push(index);
            if object.id.kind.group() == RBAC {
                for subject in items(object.field("subjects")) {
                    lookup.bindings_by_subject.entry(text(&subject["name"]).to_owned()).or_default().push(index);
                }
            } else if apis::is_custom(&object.id.kind) || object.annotation(GENERATES).is_some() {
                lookup.generators.push(index);
            }
        }
        lookup
    }

    pub fn named(&self, name: &str) -> &[usize] {
        self.by_name.get(name).map_or(&[], Vec::as_slice)
    }

    /// Returns the bindings that have a subject of this name, of any kind and in any namespace.
    pub fn bindings_of(&self, subject: &str) -> &[usize] {
        self.bindings_by_subject.get(subject).map_or(&[], Vec::as_slice)
    }
}
