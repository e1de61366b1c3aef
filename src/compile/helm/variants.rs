//! Finds the clusters that render a chart with values of the same shape, so that one run of Helm can serve them all.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexSet;
use serde_json::Value;

use super::chart::Chart;
use crate::base::digest::Digest;
use crate::kubernetes::{KubernetesVersion, Namespace};
use crate::language::ReleaseName;

/// A larger batch saves little more, and leaves other cores waiting.
const LARGEST_BATCH: usize = 100;

/// The keys of a value, and its new content.
pub type Change = (Vec<String>, Value);

/// One cluster's values for a chart, as JSON.
pub struct Variant {
    /// Equal for variants that differ only in strings, numbers and lists.
    family: Digest,
    values: Arc<str>,
}

impl Variant {
    pub fn new(
        chart: &Chart,
        release: &ReleaseName,
        namespace: &Namespace,
        kubernetes: &KubernetesVersion,
        values: &Value,
    ) -> Self {
        let mut shape = String::new();
        write_shape(values, false, &mut shape);
        Self {
            family: Digest::of_unsorted(&(chart, release, namespace, kubernetes, shape)),
            values: values.to_string().into(),
        }
    }

    /// Lets equal variants share their memory.
    pub fn share(&mut self, shared: impl FnOnce(Digest, Arc<str>) -> Arc<str>) {
        self.values = shared(Digest::of([&*self.values]), self.values.clone());
    }
}

/// Helm acts on booleans, nulls and the keys of mappings before it renders, and it copies globals into subcharts.
fn write_shape(value: &Value, is_global: bool, shape: &mut String) {
    match value {
        Value::Object(fields) => {
            shape.push('{');
            for (key, field) in fields {
                *shape += &format!("{key:?}");
                write_shape(field, is_global || key == "global", shape);
            }
            shape.push('}');
        }
        Value::String(_) if !is_global => shape.push('s'),
        Value::Number(number) if !is_global => shape.push(if number.is_f64() { 'f' } else { 'i' }),
        Value::Array(_) if !is_global => shape.push('l'),
        other => *shape += &other.to_string(),
    }
}

/// The variants of one run, by family.
#[derive(Default)]
pub struct Families(BTreeMap<Digest, IndexSet<Arc<str>>>);

impl Families {
    pub fn of<'a>(variants: impl Iterator<Item = &'a Variant>) -> Self {
        let mut families = Self::default();
        for variant in variants {
            families.0.entry(variant.family.clone()).or_default().insert(variant.values.clone());
        }
        families.0.retain(|_, members| members.len() > 1);
        families
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the batch that a variant belongs to. A family is split evenly, so that each core has a batch.
    pub fn batch_of(&self, variant: &Variant) -> Option<Arc<Batch>> {
        const SMALLEST_SPLIT: usize = 32;
        let members = self.0.get(&variant.family)?;
        let index = members.get_index_of(&variant.values)?;
        let batches =
            members.len().div_ceil(LARGEST_BATCH).max(rayon::current_num_threads().min(members.len() / SMALLEST_SPLIT));
        let size = members.len().div_ceil(batches);
        let members = members.iter().skip(index / size * size).take(size).cloned().collect();
        Some(Arc::new(Batch { own: index % size, members }))
    }
}

/// The values of the clusters that are likely to ask for the same renders.
pub struct Batch {
    /// The index of the member that this batch was made for.
    pub own: usize,
    members: Vec<Arc<str>>,
}

impl Batch {
    /// Returns what a member would ask for in place of `values`, which may be the own member's with a test's edit.
    pub fn values_of(&self, member: usize, values: &Value) -> Value {
        let [own, other] =
            [self.own, member].map(|index| serde_json::from_str(&self.members[index]).unwrap_or_default());
        let mut result = values.clone();
        for (keys, value) in changes(&own, &other) {
            if let Some(leaf) = keys.iter().try_fold(&mut result, |inner, key| inner.get_mut(key))
                && Some(&*leaf) == keys.iter().try_fold(&own, |inner, key| inner.get(key))
            {
                *leaf = value;
            }
        }
        result
    }

    pub fn size(&self) -> usize {
        self.members.len()
    }
}

/// Returns the changes that turn `old` into `new`. The two must have the same shape.
pub fn changes(old: &Value, new: &Value) -> Vec<Change> {
    match (old, new) {
        _ if old == new => Vec::new(),
        (Value::Object(old), Value::Object(new)) => {
            let inner = new.iter().filter_map(|(key, field)| Some((key, changes(old.get(key)?, field))));
            inner
                .flat_map(|(key, all)| all.into_iter().map(|(keys, value)| ([vec![key.clone()], keys].concat(), value)))
                .collect()
        }
        _ => vec![(Vec::new(), new.clone())],
    }
}
