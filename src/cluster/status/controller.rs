//! The interface through which `status` reads Argo CD or Flux.

use serde_json::Value;

use super::blocker::Blocker;
use super::committed::Committed;
use super::gates::ClosedGate;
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
pub struct ChildStatus {
    pub blocker: Option<Blocker>,
    /// The controller's view of the workloads' health. Used only if the workloads cannot be read directly,
    /// because a controller reports them unhealthy whenever a node is down.
    pub health: Option<Blocker>,
    /// The gate that is the cause of `blocker`.
    pub gate: Option<ClosedGate>,
}

pub trait Controller {
    /// Returns the newest revision that the controller has fetched for a root Application or Kustomization.
    fn fetched(&self, output: &Committed, root: &Value) -> Result<String>;

    fn check_root(&self, output: &Committed, root: &Value) -> Result<Option<Blocker>>;

    fn check_child(&self, output: &Committed, child: &Value, component: Option<&ComponentName>) -> Result<ChildStatus>;

    fn objects_of(&self, output: &Committed, child: &Value) -> Result<Vec<Applied>>;
}
