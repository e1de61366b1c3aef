//! A component while it is being planned.

use super::stage::Task;
use crate::compile::stack::Component;
use crate::compile::transform::Expanded;
use crate::kubernetes::Object;

/// A component, and those of its objects that are still to be deployed.
pub struct Member<'a> {
    pub component: &'a Component,
    pub expanded: &'a Expanded<'a>,
    pub objects: Vec<Kept>,
}

/// An object without Helm's annotations, and what they said.
pub struct Kept {
    pub object: Object,
    pub phase: Phase,
    pub is_marked_keep: bool,
    pub task: Option<Task>,
}

/// Where hook weights put an object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// In this step before the workloads, because a Job there refers to it or is it.
    Setup(usize),
    /// In this step before the workloads, by its weight alone.
    SetupByWeight(usize),
    Main,
    /// In this step after the first post-install Jobs.
    Post(usize),
}

impl Member<'_> {
    pub fn has_workloads(&self) -> bool {
        self.expanded.blocks.iter().any(|block| block.has_workloads)
            || self.objects.iter().any(|kept| kept.object.pod_spec().is_some())
    }
}
