//! What new output changes on the clusters, and which of those changes are hazards.

pub mod baseline;
pub mod components;
pub mod crd;
pub mod fleet;
pub mod hazard;
pub mod objects;
pub mod present;
pub mod show;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::memo::Memo;
use crate::inventory::{Inventory, Output};
use crate::language::{ClusterName, HazardName, Target};
use baseline::Stored;
use hazard::Hazard;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct VersionChange {
    pub kind: Versioned,
    pub name: String,
    pub before: String,
    pub after: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Versioned {
    Chart,
    Image,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ObjectChange {
    pub wave: u32,
    pub stage: String,
    pub object: String,
    pub action: Action,
    pub fields: Vec<FieldChange>,
    /// Changes to version labels and descriptions, which are not listed.
    pub folded: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Added,
    Changed,
    Removed,
    /// Gone from Git, and left on the cluster.
    Retained,
}

/// Values as they may be shown, with secrets hidden.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct FieldChange {
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// What changes on one cluster. Nothing in it names the cluster, so that a fleet's can be merged.
#[derive(Clone, Default)]
pub struct Findings {
    hazards: Vec<Hazard>,
    versions: Vec<VersionChange>,
    notes: Vec<String>,
    objects: Vec<Arc<ObjectChange>>,
}

impl Findings {
    pub fn accept(&mut self, is_accepted: impl Fn(&HazardName) -> bool) {
        self.hazards.iter_mut().for_each(|hazard| hazard.accepted = is_accepted(&hazard.name));
    }

    pub fn note_switch_from(&mut self, old: Target, new: Target) {
        self.hazards.push(components::target_switch(old, new));
    }
}

/// Each distinct finding once, with the clusters it concerns.
#[derive(Default)]
pub struct Review {
    pub hazards: BTreeMap<Hazard, Vec<ClusterName>>,
    pub versions: BTreeMap<VersionChange, Vec<ClusterName>>,
    pub notes: BTreeMap<String, Vec<ClusterName>>,
    pub objects: BTreeMap<Arc<ObjectChange>, Vec<ClusterName>>,
    /// The clusters on which anything changes.
    pub clusters: Vec<ClusterName>,
}

impl Review {
    pub fn add(&mut self, cluster: &ClusterName, findings: Findings) {
        fn group<T: Ord>(groups: &mut BTreeMap<T, Vec<ClusterName>>, items: Vec<T>, cluster: &ClusterName) -> bool {
            let has_any = !items.is_empty();
            for item in items {
                let clusters = groups.entry(item).or_default();
                clusters.extend((clusters.last() != Some(cluster)).then(|| cluster.clone()));
            }
            has_any
        }
        let changed = [
            group(&mut self.hazards, findings.hazards, cluster),
            group(&mut self.versions, findings.versions, cluster),
            group(&mut self.notes, findings.notes, cluster),
            group(&mut self.objects, findings.objects, cluster),
        ];
        self.clusters.extend(changed.contains(&true).then(|| cluster.clone()));
    }

    pub fn open_hazards(&self) -> impl Iterator<Item = (&Hazard, &Vec<ClusterName>)> {
        self.hazards.iter().filter(|(hazard, _)| !hazard.accepted)
    }

    /// Fails with every hazard that has not been accepted.
    pub fn refuse_hazards(&self) -> Result<()> {
        let mut report = Report::default();
        for (hazard, clusters) in self.open_hazards() {
            let message = format!(
                "hazard on {}: {}\n{}",
                show::cluster_list(clusters),
                hazard.summary,
                hazard.details.join("\n")
            );
            let error = hazard.steps.iter().fold(Diagnostic::error(message), Diagnostic::hint);
            report.push(error.hint(format!("to go ahead anyway, add to any layer:  accept: [{}]", hazard.name)));
        }
        report.checkpoint()
    }
}

/// Compares clusters, reading each distinct set of changed stages once.
pub struct Comparer {
    target: Target,
    compared: Memo<Digest, Result<Findings>>,
}

impl Comparer {
    pub fn new(target: Target) -> Self {
        Self { target, compared: Memo::default() }
    }

    pub fn cluster(&self, before: Option<&Stored>, after: &Inventory, output: &Output) -> Result<Findings> {
        let Some(before) = before else { return Ok(components::new_cluster(after)) };
        if before.inventory == *after {
            return Ok(Findings::default());
        }
        let sides =
            objects::Sides { target: self.target, place: before.place, before: &before.inventory, after, output };
        let mut findings = self.compared.get(sides.key(), || sides.compare())?;
        components::compare(&before.inventory, after, &mut findings);
        Ok(findings)
    }

    pub fn removed_cluster(&self, before: &Inventory) -> Findings {
        Findings { hazards: vec![components::cluster_removal(before)], ..Findings::default() }
    }
}
