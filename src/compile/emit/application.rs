//! An Argo CD Application and its gates. Clusters with the same plan share these values.

use crate::compile::plan::stage::StageId;
use crate::kubernetes::ObjectId;
use crate::language::ComponentName;

/// The stages that Argo CD deploys together.
pub struct Application {
    /// The name without the cluster prefix.
    pub name: String,
    pub component: Option<ComponentName>,
    /// The stages, in install order.
    pub stages: Vec<StageId>,
    pub gates: Vec<Gate>,
}

/// A ConfigMap that blocks the Application's later sync waves until all its `waits` are over.
pub struct Gate {
    pub name: String,
    pub wave: i64,
    pub waits: Vec<Wait>,
}

#[derive(Clone)]
pub enum Wait {
    /// The stage's marker PodTemplate has the stage's current digest.
    Applied(StageId),
    /// The Application with this name has pruned its objects.
    Emptied(String),
    /// The object is ready, and has this digest if one is given.
    Ready { id: ObjectId, api_version: String, digest: Option<String> },
    /// The Deployments and StatefulSets of the linked chart in this stage have rolled out.
    Chart(StageId),
}
