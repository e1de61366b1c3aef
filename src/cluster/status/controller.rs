//! What `status` asks of either controller.

use serde_json::Value;

use super::committed::Committed;
use super::gates::ClosedGate;
use super::holdup::Holdup;
use crate::base::diagnostic::Result;
use crate::kubernetes::ObjectId;
use crate::language::ComponentName;

/// An object that a controller has applied.
pub struct Applied {
    pub api_version: String,
    pub id: ObjectId,
}

/// What a controller reports of one Application or Kustomization.
#[derive(Default)]
pub struct Verdict {
    pub holdup: Option<Holdup>,
    /// What it makes of the workloads' health. That counts only where they cannot be seen, since to a
    /// controller nothing is healthy while a node is down.
    pub health: Option<Holdup>,
    /// The gate that is the cause of `holdup`.
    pub gate: Option<ClosedGate>,
}

pub trait Controller {
    /// The newest revision that it has fetched for a root.
    fn fetched(&self, output: &Committed, root: &Value) -> Result<String>;

    fn judge_root(&self, output: &Committed, root: &Value) -> Result<Option<Holdup>>;

    fn judge_child(&self, output: &Committed, child: &Value, component: Option<&ComponentName>) -> Result<Verdict>;

    fn objects_of(&self, output: &Committed, child: &Value) -> Result<Vec<Applied>>;
}
