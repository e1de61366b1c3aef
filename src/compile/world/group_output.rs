//! The result of compiling one group of clusters, in the form that a later run can reuse.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::diagnostic::{Report, Result};
use crate::base::digest::Digest;
use crate::compile::helm::Helm;
use crate::compile::helm::chart::Chart;
use crate::compile::helm::renderer::open_pinned;
use crate::store::{Lock, Output};

pub struct GroupOutput {
    /// The output of each cluster in the group.
    pub outputs: Vec<Output>,
    pub pinned: PinnedInputs,
    pub warnings: Report,
}

/// The Helm version and the chart hashes that a plan was rendered with.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PinnedInputs {
    /// Helm's exact version, if there is any chart.
    pub helm: Option<String>,
    pub charts: BTreeMap<Chart, Digest>,
}

impl PinnedInputs {
    /// Hashes the charts as they are now. Fails if an archive differs from its pin in the lock.
    pub fn of<'a>(helm: &dyn Helm, locked: &Lock, charts: impl Iterator<Item = &'a Chart>) -> Result<Self> {
        let mut pinned = Self::default();
        for chart in charts {
            pinned.helm = Some(helm.helm_version()?);
            pinned.charts.insert(chart.clone(), open_pinned(helm, locked, chart)?);
        }
        Ok(pinned)
    }

    pub fn is_current(&self, helm: &dyn Helm, locked: &Lock) -> bool {
        Self::of(helm, locked, self.charts.keys()).is_ok_and(|now| now == *self)
    }
}
