//! Records what the planner did with each hook, Job and dropped object. `aicr plan` prints these.

use serde::Serialize;

use crate::kubernetes::ObjectId;
use crate::language::ComponentName;

/// What the planner did with an object, and why.
#[derive(Clone, Serialize)]
pub struct Decision {
    pub component: ComponentName,
    pub object: ObjectId,
    /// The Helm hook events, if the object was a hook.
    pub hook: Option<String>,
    pub outcome: Outcome,
    pub reason: String,
}

impl Decision {
    pub fn new(component: &ComponentName, object: &ObjectId, outcome: Outcome, reason: &str) -> Self {
        Self { component: component.clone(), object: object.clone(), hook: None, outcome, reason: reason.to_owned() }
    }

    pub fn dropped(component: &ComponentName, object: &ObjectId, reason: &str) -> Self {
        Self::new(component, object, Outcome::Dropped, reason)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// Written as an ordinary object.
    Kept,
    /// Written as a Job that runs to completion.
    Run,
    Dropped,
    /// Not deployed, and created when the component is removed.
    Cleanup,
    /// A Secret that a Job creates in the cluster.
    Generated,
    /// Left inside a linked chart.
    Tolerated,
}
