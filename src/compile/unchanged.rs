//! Leaves out the clusters whose sources and stored output are those of a base commit, so that a CI runner with an
//! empty cache renders only what a pull request changes.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::group::{Group, SinceBase};
use super::stack::Stack;
use super::world::recording::RecordingFiles;
use super::{Compiler, transform};
use crate::base::diagnostic::{Report, Result};
use crate::language::ClusterName;
use crate::store::{INVENTORY_FORMAT, Lock, RELEASE};

#[derive(Default)]
pub struct Skipped {
    pub clusters: Vec<ClusterName>,
    pub pins: Lock,
}

impl<'a> Compiler<'a> {
    /// A compiler that skips clusters must store nothing.
    #[must_use]
    pub fn skipping(self, changes: Option<&'a impl SinceBase>) -> Self {
        Self { since_base: changes.map(|each| each as &dyn SinceBase), ..self }
    }

    /// Splits off the groups that need no compile. One group is always compiled, which checks Helm against the lock.
    pub(super) fn without_unchanged(&self, groups: Vec<Group>) -> (Vec<Group>, Skipped) {
        let Some(base) = self.since_base.filter(|base| groups.len() > 1 && self.is_comparable_with(base.base_lock()))
        else {
            return (groups, Skipped::default());
        };
        let untouched = base.untouched(&groups);
        let is_untouched = |group: &Group| group.clusters.iter().all(|cluster| untouched.contains(&cluster.name));
        let mut current: Vec<Option<Lock>> = groups
            .par_iter()
            .map(|group| is_untouched(group).then(|| self.pins_if_current(group, base).ok()?)?)
            .collect();
        if current.iter().all(Option::is_some) {
            current[0] = None;
        }
        // The objects of `a` and `a-b` could have the same name, which only compiling both shows.
        let compiled =
            groups.iter().zip(&current).filter(|(_, pins)| pins.is_none()).flat_map(|(group, _)| &group.clusters);
        let compiled = Vec::from_iter(compiled.map(|cluster| format!("{}-", cluster.name)));
        let is_related =
            |name: String| compiled.iter().any(|other| other.starts_with(&name) || name.starts_with(other));

        let (mut kept, mut skipped) = (Vec::new(), Skipped::default());
        for (group, pins) in groups.into_iter().zip(current) {
            match pins {
                Some(pins) if !group.clusters.iter().any(|cluster| is_related(format!("{}-", cluster.name))) => {
                    skipped.pins.keep_pins_of(&pins);
                    skipped.clusters.extend(group.clusters.iter().map(|cluster| cluster.name.clone()));
                }
                _ => kept.push(group),
            }
        }
        (kept, skipped)
    }

    /// Whether this run compiles as the run that wrote the base's output did.
    fn is_comparable_with(&self, base: &Lock) -> bool {
        let (options, locked) = (self.options, &self.locked);
        let agree = |ours: &BTreeMap<String, String>, theirs: &BTreeMap<String, String>| {
            ours.iter().all(|(key, pin)| theirs.get(key).is_none_or(|other| other == pin))
        };
        let is_plain =
            options.overrides.is_empty() && options.clusters.is_empty() && !options.updates_lock && !options.is_tidying;
        let has_removed_cluster = |names: BTreeSet<String>| {
            names.iter().any(|name| {
                !self.project.clusters.contains_key(name.as_str())
                    && self.history.followed.find(name, None).is_ok_and(|found| found.is_some())
            })
        };
        is_plain
            && base.aicr.as_deref() == Some(RELEASE)
            && base.helm == locked.helm
            && [(&locked.charts, &base.charts), (&locked.git, &base.git), (&locked.catalog, &base.catalog)]
                .into_iter()
                .all(|(ours, theirs)| agree(ours, theirs))
            && !self.history.followed.names().is_ok_and(has_removed_cluster)
    }

    /// Returns the group's pins, unless its stored output was edited by hand or was compiled from other inputs.
    fn pins_if_current(&self, group: &Group, base: &dyn SinceBase) -> Result<Option<Lock>> {
        let (files, report) = (RecordingFiles::new(self.world, &self.locked), &mut Report::default());
        let stack = Stack::resolve(&files, self.project, &group.clusters[0], &self.options.overrides, report)?;
        let mut pins = Lock::default();
        let Some(inputs) =
            transform::inputs_without_rendering(self.project, self.target, &stack, &self.locked, &mut pins)
        else {
            return Ok(None);
        };
        group.add_pins(&mut pins);
        if pins.catalog.iter().any(|(entry, pin)| base.base_lock().catalog.get(entry) != Some(pin)) {
            return Ok(None);
        }
        for cluster in &group.clusters {
            let history = self.history.of_cluster(cluster.name.as_str())?;
            let (Some(followed), Some(inherited), None) = (&history.followed, &history.inherited, &history.merged)
            else {
                return Ok(None);
            };
            let inventory = followed.inventory()?;
            let shared = || inventory.stages.iter().flat_map(|stage| &stage.shared);
            let is_current = followed.text == inherited.text
                && inventory.format == INVENTORY_FORMAT
                && inventory
                    .components
                    .iter()
                    .map(|(name, each)| (name, each.inputs.as_str()))
                    .eq(inputs.iter().map(|(name, digest)| (*name, digest.short())))
                && !shared().any(|stage| base.changes_shared(stage))
                && self.hand_edits.find(followed, shared())?.is_empty();
            if !is_current {
                return Ok(None);
            }
        }
        Ok(Some(pins))
    }
}
