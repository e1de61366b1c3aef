//! A component while it is being planned.

use crate::compile::sources::block::Block;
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
    /// The step of the setup that it belongs to, if it must come before the workloads.
    pub setup_step: Option<usize>,
    pub is_marked_keep: bool,
}

impl Member<'_> {
    pub fn blocks(&self) -> &[Block] {
        &self.expanded.blocks
    }

    pub fn has_workloads(&self) -> bool {
        self.blocks().iter().any(|block| block.has_workloads)
            || self.objects.iter().any(|kept| kept.object.pod_spec().is_some())
    }
}
