//! The result of merging all layers for one component.

use std::sync::Arc;

use super::obstacles::UnmetRequirement;
use crate::base::source::Span;
use crate::base::yaml::Node;
use crate::compile::helm::chart::Chart;
use crate::compile::load::project::Loaded;
use crate::kubernetes::{GroupKind, Namespace};
use crate::language::{
    ChartDocument, ComponentName, ComponentSpec, Delivery, KindSettings, ReleaseName, Settings, ValuePath,
};

/// One component's settings after all layers are merged.
pub struct Resolved {
    pub name: ComponentName,
    pub spec: Loaded<ComponentSpec>,
    pub namespace: Namespace,
    pub release: ReleaseName,
    pub chart: Option<Chart>,
    /// Whether the chart is rendered or linked. `Rendered` if there is no chart.
    pub delivery: Delivery,
    pub facts: Option<Arc<Loaded<ChartDocument>>>,
    pub values: Node,
    /// The keys that the component's values files leave empty.
    pub empty_keys: Vec<(ValuePath, Span)>,
    pub obstacles: Vec<UnmetRequirement>,
}

impl Resolved {
    /// Returns the location where a field was last set.
    pub fn place(&self, path: &[&str]) -> &Span {
        self.spec.node.place(path)
    }

    /// Returns the component's `timeoutSeconds`, or else the project's.
    pub fn timeout(&self, settings: &Settings) -> u32 {
        self.spec.timeout_seconds.unwrap_or(settings.timeout_seconds)
    }

    /// Whether the `Chart` document lists the kinds that the operator manages.
    pub fn describes_kinds(&self) -> bool {
        self.facts.as_ref().is_some_and(|facts| facts.kinds.is_some())
    }

    pub fn kind_facts(&self, kind: &GroupKind) -> Option<&KindSettings> {
        self.facts.as_ref()?.kinds.as_ref()?.get(kind)
    }
}
