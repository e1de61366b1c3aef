//! The result of the transform phase for one component.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::formula::GeneratedSecret;
use super::variation::Variation;
use crate::base::digest::Digest;
use crate::base::fields::FieldPath;
use crate::compile::helm::analysis::ChartAnalysis;
use crate::compile::helm::render::RenderRequest;
use crate::compile::sources::linked_summary::{LinkedChartSummary, crds_in};
use crate::compile::stack::Component;
use crate::kubernetes::{Crd, Object, ObjectId};

/// The objects of one component, before they are ordered into stages.
pub struct Expanded<'a> {
    pub component: &'a Component,
    pub objects: Vec<Object>,
    pub linked_charts: Vec<LinkedChartSummary>,
    /// The CRDs that the component's `installsCrds` declares.
    pub installed_crds: Vec<Crd>,
    /// The webhook configurations that the component's charts render on an upgrade.
    pub webhooks_on_upgrade: Vec<Object>,
    /// The Jobs that the charts do not render on an upgrade.
    pub install_only_jobs: Vec<ObjectId>,
    /// The objects that `omit` removed.
    pub omitted: Vec<Object>,
    /// The objects that a patch, a label or a mirror may change, as their source gave them.
    pub unpatched: Vec<Object>,
    /// Like `unstable`, but also with the objects whose random fields were fixed or generated.
    pub random_fields: BTreeMap<ObjectId, Vec<FieldPath>>,
    /// The objects that differed in a second render, with the fields that differed.
    pub unstable: BTreeMap<ObjectId, Vec<FieldPath>>,
    /// The Secrets that a Job creates in the cluster. They are not among `objects`.
    pub generated: Vec<GeneratedSecret>,
    /// The objects that Helm would render differently on a live cluster.
    pub live_differences: Vec<Variation>,
    /// A hash of the component's fields, charts and files.
    pub inputs: Digest,
    /// The Helm requests that produced the objects.
    pub renders: Vec<RenderRequest>,
    /// The analysis of each rendered chart.
    pub analyses: Vec<Arc<ChartAnalysis>>,
}

impl Expanded<'_> {
    /// Returns the CRDs that the component provides: as objects, in a linked chart, or through `installsCrds`.
    pub fn crds(&self) -> impl Iterator<Item = &Crd> {
        crds_in(&self.objects, &self.linked_charts).chain(&self.installed_crds)
    }
}
