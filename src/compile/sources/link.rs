//! What the emitters need to make a controller fetch a linked chart.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use crate::compile::load::project::Loaded;
use crate::kubernetes::Injected;
use crate::kubernetes::Namespace;
use crate::language::{Contract, ReleaseName, ResourceSummary};

#[derive(Clone)]
pub enum Link {
    Chart(Box<ChartLink>),
    CrdFolders(Box<CrdFolders>),
}

/// A chart that the controller renders, and what the chart creates with these values.
#[derive(Clone)]
pub struct ChartLink {
    /// The repository's URL, with `mirrors` applied.
    pub repository: String,
    pub contract: Arc<Loaded<Contract>>,
    pub release: ReleaseName,
    pub namespace: Namespace,
    /// Every namespace that the chart writes to, including the release's.
    pub namespaces: BTreeSet<Namespace>,
    pub values: Value,
    /// Whether an earlier stage applies the chart's `crds/` folders.
    pub skips_crd_folders: bool,
    /// Whether any CRD is applied with the chart itself.
    pub has_crds: bool,
    /// The custom resource kinds that the chart creates.
    pub resources: Vec<ResourceSummary>,
    /// The fields that something in the cluster fills in.
    pub injected: Vec<Injected>,
    /// The `helm.sh/hook` annotation of each hook that stays enabled.
    pub hook_events: Vec<String>,
}

impl ChartLink {
    pub fn has_hook_for(&self, event: &str) -> bool {
        self.hook_events.iter().any(|events| events.contains(event))
    }
}

/// A chart's `crds/` folders in its publisher's Git repository.
#[derive(Clone)]
pub struct CrdFolders {
    pub repository: String,
    pub tag: String,
    pub paths: BTreeSet<String>,
}
