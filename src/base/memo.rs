//! An in-memory cache that computes each key's value once, however many threads ask for it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

#[derive(Debug)]
pub struct Memo<K, V> {
    generations: Mutex<Generations<K, V>>,
    /// The number of keys in a generation.
    limit: usize,
}

/// A key that is not used during a whole generation is evicted.
#[derive(Debug)]
struct Generations<K, V> {
    newer: BTreeMap<K, Arc<OnceLock<V>>>,
    older: BTreeMap<K, Arc<OnceLock<V>>>,
}

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self::of_last(usize::MAX)
    }
}

impl<K, V> Memo<K, V> {
    /// Creates a cache that keeps the `limit` most recently used keys, and at most twice as many.
    pub fn of_last(limit: usize) -> Self {
        Self { generations: Mutex::new(Generations { newer: BTreeMap::new(), older: BTreeMap::new() }), limit }
    }
}

impl<K: Ord + Clone, V: Clone> Memo<K, V> {
    /// `make` must not use the thread pool: a waiting thread could steal a task that needs the same key, and deadlock.
    pub fn get(&self, key: K, make: impl FnOnce() -> V) -> V {
        self.cell(&key).get_or_init(make).clone()
    }

    /// Like `get`, but a `None` from `load` is not cached. Two threads may both run `load`.
    pub fn get_or_load(&self, key: &K, load: impl FnOnce() -> Option<V>) -> Option<V> {
        let cell = self.cell(key);
        if let Some(known) = cell.get() {
            return Some(known.clone());
        }
        let loaded = load()?;
        Some(cell.get_or_init(|| loaded).clone())
    }

    fn cell(&self, key: &K) -> Arc<OnceLock<V>> {
        let Generations { newer, older } = &mut *self.generations.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(cell) = newer.get(key) {
            return cell.clone();
        }
        let cell = older.remove(key).unwrap_or_default();
        if newer.len() >= self.limit {
            *older = std::mem::take(newer);
        }
        newer.insert(key.clone(), cell.clone());
        cell
    }
}

#[cfg(test)]
mod tests {

    use super::*;

    #[test]
    fn a_limited_memo_evicts_unused_keys() {
        let memo = Memo::of_last(3);
        for key in 0..20 {
            assert_eq!((memo.get(-1, || key), memo.get(key, || key)), (0, key));
        }
        assert_eq!((memo.get(19, || 99), memo.get(0, || 99)), (19, 99));
    }
}
