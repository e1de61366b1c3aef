//! The result of a review. Every report is printed from these types.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::hazard::Hazard;
use super::note::Note;
use crate::compile::sources::linked_summary::LinkedChartSummary;
use crate::kubernetes::ObjectId;
use crate::language::{ClusterName, HazardName, Target};

/// What the new output for one controller changes. Each list is in the order in which reports show it.
pub struct Review {
    pub target: Target,
    /// The clusters on which anything changes.
    pub clusters: Vec<ClusterName>,
    pub disruptions: Vec<Finding<Disruption>>,
    pub hazards: Vec<Finding<Hazard>>,
    pub versions: Vec<Finding<VersionChange>>,
    pub privileges: Vec<Finding<Privilege>>,
    pub notes: Vec<Finding<Note>>,
    pub objects: Vec<Finding<Arc<ObjectChange>>>,
}

/// One change, and the clusters that it affects.
pub struct Finding<T> {
    pub change: T,
    pub clusters: Vec<ClusterName>,
}

/// A change that evicts or disturbs running jobs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Disruption {
    pub what: String,
    pub effect: String,
    pub changes: Vec<DisruptingChange>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct DisruptingChange {
    /// The object. If it is added or removed, this string says so and `fields` is empty.
    pub object: String,
    pub fields: Vec<FieldChange>,
}

/// The previous version of an image that is new.
pub const NO_VERSION: &str = "none";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct VersionChange {
    pub kind: Versioned,
    /// The component, or the image without its tag.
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

/// The privileges that one object gains.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Privilege {
    pub object: String,
    pub gains: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ObjectChange {
    pub wave: u32,
    pub stage: String,
    pub object: Changed,
    pub action: ObjectAction,
    pub fields: Vec<FieldChange>,
    /// The number of changes to version labels and descriptions, which are not listed.
    pub folded: usize,
    /// Whether only settings for the controller change, so that the object behaves as before.
    #[serde(skip)]
    pub is_bookkeeping: bool,
    /// The entry for `patches`, or the `values`, that would undo the change. `None` if that would show a secret.
    #[serde(skip)]
    pub undo: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Changed {
    Object(ObjectId),
    /// The values of a linked chart, whose objects are not in Git.
    ChartValues,
}

impl fmt::Display for Changed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Object(id) => id.fmt(f),
            Self::ChartValues => write!(f, "values of the {}", LinkedChartSummary::NOUN),
        }
    }
}

impl Serialize for Changed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ObjectAction {
    Added,
    Changed,
    Removed,
    /// Removed from Git, but left on the cluster.
    Retained,
}

/// One changed field, with secrets already hidden.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct FieldChange {
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// What changes on one cluster.
#[derive(Clone, Default)]
pub struct Findings {
    pub disruptions: Vec<Disruption>,
    pub hazards: Vec<Hazard>,
    pub versions: Vec<VersionChange>,
    pub privileges: Vec<Privilege>,
    pub notes: Vec<Note>,
    pub objects: Vec<Arc<ObjectChange>>,
}

impl Findings {
    pub fn is_empty(&self) -> bool {
        self.hazards.is_empty() && self.versions.is_empty() && self.notes.is_empty() && self.objects.is_empty()
    }

    pub fn accept(&mut self, is_accepted: impl Fn(&HazardName) -> bool) {
        for hazard in &mut self.hazards {
            hazard.accepted = is_accepted(&hazard.name);
        }
    }
}

impl Review {
    /// Merges the clusters' findings, listing each distinct change once.
    pub(crate) fn merge(target: Target, by_cluster: Vec<(ClusterName, Findings)>) -> Self {
        let mut review = Self {
            target,
            clusters: by_cluster.iter().filter(|(_, each)| !each.is_empty()).map(|(name, _)| name.clone()).collect(),
            disruptions: distinct(&by_cluster, |each| &each.disruptions),
            hazards: distinct(&by_cluster, |each| &each.hazards),
            versions: distinct(&by_cluster, |each| &each.versions),
            privileges: distinct(&by_cluster, |each| &each.privileges),
            notes: distinct(&by_cluster, |each| &each.notes),
            objects: distinct(&by_cluster, |each| &each.objects),
        };
        review.notes.sort_by_cached_key(|note| note.change.to_string());
        review.objects.sort_by_cached_key(|Finding { change, .. }| {
            (change.wave, change.stage.clone(), change.object.to_string())
        });
        review
    }

    pub fn open_hazards(&self) -> impl Iterator<Item = &Finding<Hazard>> {
        self.hazards.iter().filter(|hazard| !hazard.change.accepted)
    }
}

fn distinct<T: Clone + Ord>(by_cluster: &[(ClusterName, Findings)], list: fn(&Findings) -> &Vec<T>) -> Vec<Finding<T>> {
    let mut clusters_by_change: BTreeMap<&T, Vec<ClusterName>> = BTreeMap::new();
    for (cluster, findings) in by_cluster {
        for change in list(findings) {
            let clusters = clusters_by_change.entry(change).or_default();
            if clusters.last() != Some(cluster) {
                clusters.push(cluster.clone());
            }
        }
    }
    clusters_by_change.into_iter().map(|(change, clusters)| Finding { change: change.clone(), clusters }).collect()
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::kubernetes::GroupKind;
    use crate::testing::objects::{CONFIG_MAP, manifest};
    use crate::testing::sandbox::Sandbox;

    #[test]
    fn objects_of_one_name_in_two_groups_are_two_changes() {
        let widgets = ["a.example.com/v1", "b.example.com/v1"].map(|api| manifest(api, "Widget", "one", "", ""));
        let project = Sandbox::of(CONFIG_MAP).cluster("provides: [a.example.com/v1, b.example.com/v1]");
        let review = project.review(|project| project.manifests("w", &(CONFIG_MAP.to_owned() + &widgets.concat())));
        let changed: Vec<_> = review.objects.iter().map(|finding| finding.change.object.clone()).collect();
        let widget = |group| {
            Changed::Object(ObjectId {
                kind: GroupKind::of(group, "Widget"),
                namespace: Some("w".into()),
                name: "one".into(),
            })
        };
        assert_eq!(changed, [widget("a.example.com"), widget("b.example.com")]);
    }

    #[test]
    fn a_hazard_is_accepted_by_its_name_in_any_layer() {
        let project = Sandbox::of(CONFIG_MAP);
        let edit = |project: Sandbox| project.set("w", "namespace: other");
        let accept = format!("accept: ['{}']", project.hazard(edit).name);
        assert!(project.hazard(|project| edit(project).settings(&accept)).accepted);
        assert!(project.hazard(|project| edit(project).document(&format!("kind: Overlay, {accept}"))).accepted);
        assert!(project.hazard(|project| edit(project).cluster(&accept)).accepted);
        assert!(project.hazard(|project| edit(project).set("w", &accept)).accepted);
        assert!(!project.hazard(|project| project.set("w", "namespace: third").cluster(&accept)).accepted);
    }
}
