//! The order of stages, as a graph whose edges carry their reasons.

use std::collections::{BTreeMap, BTreeSet};

use super::stage::{Content, Stage, StageId};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::compile::resolve::Stack;

#[derive(Default)]
pub struct Graph(BTreeMap<StageId, BTreeMap<StageId, String>>);

impl Graph {
    /// `later` cannot work before `earlier`. The first reason given for a pair is kept.
    pub fn require(&mut self, later: &StageId, earlier: &StageId, reason: impl FnOnce() -> String) {
        if later != earlier && !self.0.get(later).is_some_and(|after| after.contains_key(earlier)) {
            self.0.entry(later.clone()).or_default().insert(earlier.clone(), reason());
        }
    }

    /// As [`Self::require`], unless `earlier` already has to follow `later`.
    pub fn prefer(&mut self, later: &StageId, earlier: &StageId, reason: impl FnOnce() -> String) {
        let mut seen = BTreeSet::new();
        let mut pending = vec![earlier];
        while let Some(stage) = pending.pop() {
            if seen.insert(stage) {
                pending.extend(self.before(stage));
            }
        }
        if !seen.contains(later) {
            self.require(later, earlier, reason);
        }
    }

    fn before(&self, stage: &StageId) -> impl Iterator<Item = &StageId> + use<'_> {
        self.0.get(stage).into_iter().flat_map(BTreeMap::keys)
    }

    /// The stages with their waves, earliest first.
    pub fn into_stages(mut self, stack: &Stack, contents: BTreeMap<StageId, Content>) -> Result<Vec<Stage>> {
        let mut waves = BTreeMap::new();
        for id in contents.keys() {
            self.wave(id, &mut Vec::new(), &mut waves).map_err(|cycle| self.explain(stack, &cycle))?;
        }
        let stages = contents.into_iter().map(|(id, content)| Stage {
            wave: waves[&id],
            after: self.0.remove(&id).unwrap_or_default(),
            id,
            content,
        });
        let mut stages: Vec<_> = stages.collect();
        stages.sort_by_key(|stage| stage.wave);
        Ok(stages)
    }

    /// A stage's depth, or else a cycle that it lies on or behind, with its first stage again at the end.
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
            .map(|pair| format!("{} follows {}: {}", pair[0], pair[1], self.0[pair[0]][pair[1]]))
            .collect();
        let error = Diagnostic::error(format!("these stages wait for one another in a cycle\n{}", steps.join("\n")));
        let components: BTreeSet<_> = cycle.iter().filter_map(|id| id.component.as_ref()).collect();
        let places = components.into_iter().map(|name| stack.components[name].place(&["dependsOn"]));
        places
            .fold(error, Diagnostic::at)
            .hint("remove a `dependsOn`, or move one of these objects to a component of its own")
    }
}
