//! Summarizes a linked chart, whose objects the controller renders and the compiler never sees.

use std::collections::{BTreeMap, BTreeSet};

use super::link::Link;
use crate::kubernetes::schema::FieldNames;
use crate::kubernetes::{Crd, GroupKind, Namespace, Object};
use crate::language::{HookSummary, ResourceSummary};
use crate::store::Role;

/// A linked chart or its `crds/` folders. All of the objects go into one stage and are ordered together.
#[derive(Clone)]
pub struct LinkedChartSummary {
    pub role: Role,
    /// The summary that `aicr plan` prints.
    pub description: String,
    pub crds: Vec<Crd>,
    /// The custom resource kinds that the chart creates.
    pub resources: Vec<ResourceSummary>,
    pub has_workloads: bool,
    /// The namespaces that must exist before the chart is installed.
    pub namespaces: BTreeSet<Namespace>,
    /// The Helm hooks that cannot be disabled, each with the reason why it is harmless.
    pub hooks: Vec<(HookSummary, String)>,
    /// The field names in the chart's CRD schemas, as far as the contract records them.
    pub field_names: BTreeMap<GroupKind, FieldNames>,
    /// Where the controller fetches the objects. Only the emitters read this.
    pub link: Link,
}

impl LinkedChartSummary {
    pub const NOUN: &str = "linked chart";
    /// The hint for a user who needs the chart's individual objects.
    pub const RENDER_HINT: &str = "set `charts: rendered`";
}

/// Returns the CRDs among `objects` and inside the linked charts.
pub fn crds_in<'a>(
    objects: impl IntoIterator<Item = &'a Object>,
    linked_charts: &'a [LinkedChartSummary],
) -> impl Iterator<Item = &'a Crd> {
    let written = objects.into_iter().filter_map(|object| object.body.crd.as_ref());
    written.chain(linked_charts.iter().flat_map(|linked_chart| &linked_chart.crds))
}
