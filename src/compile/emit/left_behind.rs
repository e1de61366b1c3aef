//! Records what a change leaves on the cluster, so that a later review can compare with it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;

use super::manifest::Manifest;
use super::previous::Previous;
use super::stored::{stage_folder, stored_objects};
use crate::base::diagnostic::Result;
use crate::base::digest::Digest;
use crate::base::memo::Memo;
use crate::base::yaml;
use crate::compile::load::project::Project;
use crate::kubernetes::updates::may_refuse_updates;
use crate::language::{AllowedFields, CrdSummary, Delivery};
use crate::secrets::find_certain_secrets;
use crate::store::baseline::OutputFolder;
use crate::store::left_behind::LeftBehind;
use crate::store::{Inventory, StageRecord, file_name};

/// The new objects, by stage name.
type Manifests = BTreeMap<String, Vec<Manifest>>;

pub struct LeftBehindFinder<'a> {
    project: &'a Project,
    /// What a stored stage leaves behind, by a hash of the stage and of its successor.
    by_stage: Memo<Digest, Result<LeftBehind>>,
}

impl<'a> LeftBehindFinder<'a> {
    pub fn new(project: &'a Project) -> Self {
        Self { project, by_stage: Memo::of_last(256) }
    }

    /// Returns what was left behind earlier or is left behind now, without the objects that `manifests` bring back.
    pub fn find(&self, previous: Previous, inventory: &Inventory, manifests: &Manifests) -> Result<LeftBehind> {
        let Previous { inventory: before, is_committed, place, merged } = previous;
        let Some(place) = place else { return Ok(LeftBehind::default()) };
        let mut left = LeftBehind::default();
        if let Some(merged) = merged {
            left = LeftBehind::read(merged.place, &merged.inventory()?)?;
        }
        left.extend(LeftBehind::read(place, before)?);
        let crds: BTreeSet<_> = inventory.components.values().flat_map(|record| &record.crds).collect();
        if is_committed {
            for stage in &before.stages {
                let successor = inventory.stage(&stage.name);
                let has_same_objects = |new: &StageRecord| !new.objects.is_empty() && new.objects == stage.objects;
                if successor.is_none_or(|new| new.digest != stage.digest && !has_same_objects(new)) {
                    left.extend(self.leaving(place, before, stage, manifests)?);
                }
            }
            for summary in before.components.values().flat_map(|each| self.project.linked_crds(each)) {
                if !crds.contains(&summary.crd.name()) {
                    left.crds.insert(summary.crd.name(), CrdSummary { folder: None, ..summary.clone() });
                }
            }
        }
        left.crds.retain(|name, _| !crds.contains(name));
        if !left.objects.is_empty() {
            for manifest in manifests.values().flatten() {
                left.objects.remove(&file_name(&manifest.object.id));
            }
        }
        Ok(left)
    }

    /// Returns the retained objects of a stored stage that the stage no longer has.
    fn leaving(
        &self,
        place: &OutputFolder,
        before: &Inventory,
        stage: &StageRecord,
        manifests: &Manifests,
    ) -> Result<LeftBehind> {
        let Some(folder) = stage_folder(place, before, stage) else { return Ok(LeftBehind::default()) };
        let in_stage = manifests.get(&stage.name).into_iter().flatten();
        let staying: BTreeSet<_> = in_stage.map(|manifest| file_name(&manifest.object.id)).collect();
        let record = stage.component.as_ref().and_then(|name| before.component(name));
        let patterns = record.map_or(&[][..], |record| &record.allow_secrets);
        let is_linked =
            record.and_then(|record| record.chart.as_ref()).is_some_and(|chart| chart.delivery == Delivery::Linked);
        let may_copy_allowed_values = is_linked && !patterns.is_empty();
        self.by_stage.get(
            Digest::of_unsorted(&(place.store.folder_id(&folder)?, &staying, patterns, is_linked)),
            || {
                let mut left = LeftBehind::default();
                for (name, file) in stored_objects(place, before, stage)? {
                    let parsed = if staying.contains(&name) || file.is_encrypted { None } else { file.parse() };
                    let Some((object, _)) = parsed.filter(|(_, policy)| policy.is_retained) else { continue };
                    // Removing an object must also remove its credentials from Git.
                    let may_be_secret = || {
                        object.id.is("Secret")
                            || !AllowedFields::of(patterns, &object.id).is_empty()
                            || (may_copy_allowed_values && !object.id.is("PersistentVolumeClaim"))
                            || !find_certain_secrets(&object.to_value(), &BTreeSet::new(), &yaml::documents_in)
                                .is_empty()
                    };
                    if let Some(summary) = CrdSummary::of(&object) {
                        left.crds.insert(summary.crd.name(), summary);
                    } else if may_refuse_updates(&object) && !may_be_secret() {
                        let mut document = object.to_value();
                        json_patch::merge(&mut document, &json!({"metadata": {"labels": null, "annotations": null}}));
                        left.objects.insert(name, document);
                    }
                }
                Ok(left)
            },
        )
    }
}
