//! A group of clusters that get the same objects.
//!
//! Resolved components and their plan take megabytes. So a group keeps only a summary, and is resolved again later.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::helm::variants::Variant;
use super::load::project::Loaded;
use super::resolve::obstacles::UnmetRequirement;
use super::stack::Stack;
use crate::base::digest::Digest;
use crate::language::{Cluster, ClusterName, ComponentName, HazardName};
use crate::store::Lock;

/// Clusters that get the same objects, with what is known about them before rendering.
pub struct Group {
    /// The clusters, in name order. Diagnostics about the group's components point to the first cluster.
    pub clusters: Vec<Arc<Loaded<Cluster>>>,
    pub components: BTreeSet<ComponentName>,
    /// A hash of the files that resolving read, besides the project's documents.
    pub files_read: Digest,
    pub(super) obstacles: Vec<UnmetRequirement>,
    pub(super) accepted: BTreeSet<HazardName>,
    pub catalog: BTreeMap<String, Digest>,
    /// The commit of each other Git repository that is read.
    pub commits: BTreeMap<String, String>,
    /// The project's files that resolving read.
    pub paths_read: BTreeSet<String>,
    /// The values of each rendered chart.
    pub variants: Vec<Variant>,
}

impl Group {
    pub fn new(stack: Stack, files_read: Digest) -> Self {
        Self {
            paths_read: BTreeSet::new(),
            variants: Vec::new(),
            components: stack.components.keys().cloned().collect(),
            obstacles: stack.components.values().flat_map(|component| &component.obstacles).cloned().collect(),
            clusters: vec![stack.cluster],
            files_read,
            accepted: stack.accepted,
            catalog: stack.catalog,
            commits: BTreeMap::new(),
        }
    }

    /// Whether any layer of a cluster in this group accepts a hazard.
    pub fn accepts(&self, cluster: &Cluster, hazard: &HazardName) -> bool {
        self.accepted.contains(hazard) || cluster.accept.contains(hazard)
    }

    /// Adds the pins of the catalog entries and the Git commits that the group reads.
    pub fn add_pins(&self, pins: &mut Lock) {
        pins.git.extend(self.commits.clone());
        for (entry, digest) in &self.catalog {
            if !pins.catalog.contains_key(entry) {
                pins.catalog.insert(entry.clone(), digest.short().to_owned());
            }
        }
    }

    pub fn obstacle_names(&self) -> impl Iterator<Item = HazardName> {
        self.obstacles.iter().map(UnmetRequirement::name)
    }

    /// Returns the cluster's unmet requirements that no layer accepts.
    pub fn obstacles(&self, cluster: &Cluster) -> impl Iterator<Item = &UnmetRequirement> {
        self.obstacles.iter().filter(|each| !self.accepts(cluster, &each.name()))
    }
}

/// What Git knows of the changes since a base commit.
pub trait SinceBase: Sync {
    /// Returns the clusters that no changed source reaches, and whose output folder has not changed.
    fn untouched(&self, groups: &[Group]) -> BTreeSet<ClusterName>;

    /// Whether any file of a shared stage has changed.
    fn changes_shared(&self, stage: &str) -> bool;

    fn base_lock(&self) -> &Lock;
}
