//! A component while it is being planned.

use super::cleanup::Cleanup;
use super::stage::JobPolicy;
use super::weights::Phase;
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

impl Member<'_> {
    pub fn has_workloads(&self) -> bool {
        self.expanded.linked_charts.iter().any(|linked_chart| linked_chart.has_workloads)
            || self.objects.iter().any(|kept| kept.object.pod_spec().is_some())
    }
}
