//! The order of stages, as a graph whose edges carry their reasons.

use std::collections::{BTreeMap, BTreeSet};

use super::stage::{Contents, Stage, StageId};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::compile::stack::Stack;

#[derive(Default)]
pub struct Graph(BTreeMap<StageId, BTreeMap<StageId, String>>);

impl Graph {
    /// Puts `later` after `earlier`. The first reason given for a pair is kept.
    pub fn add(&mut self, later: &StageId, earlier: &StageId, reason: String) {
        if later != earlier {
            self.0.entry(later.clone()).or_default().entry(earlier.clone()).or_insert(reason);
        }
    }

    /// Whether `later` is `earlier`, or has to come after it by any path.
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

    fn before(&self, stage: &StageId) -> impl Iterator<Item = &StageId> + use<'_> {
        self.0.get(stage).into_iter().flat_map(BTreeMap::keys)
    }

    /// The stages with their waves, earliest first.
    pub fn into_stages(mut self, stack: &Stack, contents: Contents) -> Result<Vec<Stage>> {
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
        let mut error =
            Diagnostic::error(format!("these stages wait for one another in a cycle\n{}", steps.join("\n")));
        let components: BTreeSet<_> = cycle.iter().filter_map(|id| id.component.as_ref()).collect();
        for name in components {
            error = error.at(stack.components[name].place(&["dependsOn"]));
        }
        error.hint("remove a `dependsOn`, or move one of these objects to a component of its own")
    }
}
