//! The dependency graph of the stages. Each edge has a reason, which `aicr plan` and cycle errors print.

use std::collections::{BTreeMap, BTreeSet};

use super::stage::{Contents, StageId};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::compile::stack::Stack;
use crate::store::Role;

#[derive(Clone, Default)]
pub struct Graph(BTreeMap<StageId, BTreeMap<StageId, Edge>>);

#[derive(Clone)]
struct Edge {
    reason: String,
    /// Whether a later rule may replace this edge with a more precise one.
    is_provisional: bool,
}

impl Graph {
    /// Puts `later` after `earlier`. The first reason given for a pair is kept.
    pub fn add(&mut self, later: &StageId, earlier: &StageId, reason: String) {
        self.insert(later, earlier, Edge { reason, is_provisional: false });
    }

    /// Adds an edge that [`Self::remove_provisional`] can remove.
    pub fn add_provisional(&mut self, later: &StageId, earlier: &StageId, reason: String) {
        self.insert(later, earlier, Edge { reason, is_provisional: true });
    }

    fn insert(&mut self, later: &StageId, earlier: &StageId, edge: Edge) {
        if later != earlier {
            self.0.entry(later.clone()).or_default().entry(earlier.clone()).or_insert(edge);
        }
    }

    pub fn remove_provisional(&mut self, later: &StageId, earlier: &StageId) {
        if let Some(edges) = self.0.get_mut(later) {
            edges.retain(|id, edge| id != earlier || !edge.is_provisional);
        }
    }

    /// Whether any stage depends on `stage`. A `guard` stage does not count, because it needs no running workload.
    pub fn is_followed(&self, stage: &StageId) -> bool {
        self.0.iter().any(|(later, edges)| later.role != Role::Guard && edges.contains_key(stage))
    }

    /// Returns every stage that depends on another stage.
    pub fn followers(&self) -> impl Iterator<Item = &StageId> {
        self.0.keys()
    }

    pub fn edges_of(&self, stage: &StageId) -> BTreeMap<StageId, String> {
        self.0.get(stage).into_iter().flatten().map(|(id, edge)| (id.clone(), edge.reason.clone())).collect()
    }

    /// Whether `later` is `earlier`, or depends on it directly or indirectly.
    pub fn follows(&self, later: &StageId, earlier: &StageId) -> bool {
        let mut seen = BTreeSet::new();
        let mut pending = vec![later];
        while let Some(stage) = pending.pop() {
            if seen.insert(stage) {
                pending.extend(self.before(stage));
            }
        }
        seen.contains(earlier)
    }

    pub fn before(&self, stage: &StageId) -> impl Iterator<Item = &StageId> + use<'_> {
        self.0.get(stage).into_iter().flat_map(BTreeMap::keys)
    }

    /// Returns each stage's depth in the graph, or an error that describes a cycle.
    pub fn waves(&self, stack: &Stack, contents: &Contents) -> Result<BTreeMap<StageId, u32>> {
        let mut waves = BTreeMap::new();
        for id in contents.keys() {
            self.wave(id, &mut Vec::new(), &mut waves).map_err(|cycle| self.explain(stack, &cycle))?;
        }
        Ok(waves)
    }

    /// Returns a stage's depth, or a cycle that the stage depends on. The cycle ends with its first stage again.
    fn wave<'a>(
        &'a self,
        id: &'a StageId,
        trail: &mut Vec<&'a StageId>,
        waves: &mut BTreeMap<StageId, u32>,
    ) -> std::result::Result<u32, Vec<&'a StageId>> {
        if let Some(wave) = waves.get(id) {
            return Ok(*wave);
        }
        let start = trail.iter().position(|each| *each == id);
        trail.push(id);
        if let Some(start) = start {
            return Err(trail.split_off(start));
        }
        let mut wave = 0;
        for earlier in self.before(id) {
            wave = wave.max(self.wave(earlier, trail, waves)? + 1);
        }
        trail.pop();
        waves.insert(id.clone(), wave);
        Ok(wave)
    }

    fn explain(&self, stack: &Stack, cycle: &[&StageId]) -> Diagnostic {
        let steps: Vec<_> = cycle
            .windows(2)
            .map(|pair| format!("{} comes after {}: {}", pair[0], pair[1], self.0[pair[0]][pair[1]].reason))
            .collect();
        let mut error =
            Diagnostic::error(format!("these stages wait for one another in a cycle\n{}", steps.join("\n")));
        let components: BTreeSet<_> = cycle.iter().filter_map(|id| id.component.as_ref()).collect();
        for name in components {
            error = error.at(stack.components[name].place(&["dependsOn"]));
        }
        error.hint(
            "remove a `dependsOn` entry, or move an object that causes one of these dependencies to a new component",
        )
    }
}
