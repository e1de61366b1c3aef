//! An Argo CD Application with its gates. Clusters with the same plan share these.

use crate::compile::plan::stage::StageId;
use crate::kubernetes::ObjectId;
use crate::language::ComponentName;

/// The stages that Argo CD deploys together.
pub struct Application {
    /// Without the cluster's name in front.
    pub name: String,
    pub component: Option<ComponentName>,
    /// In order.
    pub stages: Vec<StageId>,
    pub gates: Vec<Gate>,
}

/// What an Application waits for before one of its waves.
pub struct Gate {
    pub name: String,
    pub wave: i64,
    pub waits: Vec<Wait>,
}

#[derive(Clone)]
pub enum Wait {
    /// The marker of this stage has the stage's digest.
    Applied(StageId),
    /// The Application with this name has pruned its objects.
    Emptied(String),
    /// The object is ready, and has this digest if one is given.
    Ready { id: ObjectId, api_version: String, digest: Option<String> },
    /// The Deployments and StatefulSets of the linked chart in this stage have rolled out.
    Chart(StageId),
}
