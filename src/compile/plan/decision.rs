//! The record of every object that is not written as it came.

use serde::Serialize;

use crate::kubernetes::ObjectId;
use crate::language::ComponentName;

/// What became of an object, and why.
#[derive(Serialize)]
pub struct Decision {
    pub component: ComponentName,
    pub object: ObjectId,
    /// Its Helm events, if it was a hook.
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
    /// Written as a Job that runs once, and again if its spec changes.
    Run,
    Dropped,
    /// Left inside a block.
    Tolerated,
}
