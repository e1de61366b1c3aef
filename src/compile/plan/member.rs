//! A component while it is being planned.

use super::cleanup::Cleanup;
use super::stage::JobPolicy;
use crate::compile::stack::Component;
use crate::compile::transform::Expanded;
use crate::kubernetes::Object;

/// A component, and the objects that it still has to deploy.
pub struct Member<'a> {
    pub component: &'a Component,
    pub expanded: &'a Expanded<'a>,
    pub objects: Vec<Kept>,
    pub cleanup: Vec<Cleanup>,
}

/// An object to deploy. Helm's annotations are removed from it, and their meaning is kept in the other fields.
pub struct Kept {
    pub object: Object,
    pub phase: Phase,
    pub is_marked_keep: bool,
    pub job_policy: Option<JobPolicy>,
}

/// When an object is applied, according to hook weights.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    /// In this setup step, because the object is a Job of that step, or such a Job refers to it.
    Setup(usize),
    /// In this setup step, only because of the object's own hook weight.
    SetupByWeight(usize),
    Main,
    /// In this step after the first post-install Jobs.
    Post(usize),
}

impl Member<'_> {
    pub fn has_workloads(&self) -> bool {
        self.expanded.linked_charts.iter().any(|linked_chart| linked_chart.has_workloads)
            || self.objects.iter().any(|kept| kept.object.pod_spec().is_some())
    }
}
