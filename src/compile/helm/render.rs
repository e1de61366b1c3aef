//! The input and output of one Helm render.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::chart::Chart;
use super::variants::Batch;
use crate::base::diagnostic::{Result, Severity};
use crate::base::digest::Digest;
use crate::kubernetes::{Crd, Namespace, Object, Origin};
use crate::language::ReleaseName;

/// Everything that determines Helm's output, apart from Helm's version.
#[derive(Clone)]
pub struct RenderRequest {
    pub chart: Chart,
    /// The hash of the chart's content.
    pub chart_digest: Digest,
    pub release: ReleaseName,
    pub namespace: Namespace,
    pub values: Arc<Value>,
    pub kubernetes: String,
    pub apis: Arc<BTreeSet<String>>,
    /// Asks for a second, independent render, to detect random output.
    pub is_repeat: bool,
    pub mode: RenderMode,
    /// Other clusters' values, which may be rendered in the same run. They never change this request's output.
    pub batch: Option<Arc<Batch>>,
}

impl RenderRequest {
    pub fn digest(&self) -> Digest {
        let Self { chart, chart_digest, release, namespace, values, kubernetes, apis, is_repeat, mode, batch: _ } =
            self;
        let name = chart.to_string();
        Digest::of_unsorted(&(name, chart_digest, release, namespace, values, kubernetes, apis, is_repeat, mode))
    }

    /// Returns a request for a second render in the given render mode.
    pub fn repeated(&self, mode: RenderMode) -> Self {
        Self { is_repeat: true, mode, ..self.clone() }
    }
}

/// The render mode. Output always comes from `Install`. The other modes show what would differ on a live cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum RenderMode {
    Install,
    Upgrade,
    /// An install in which every `lookup` finds an object.
    Lookups,
    /// Both at once, which saves a render when neither changes the output.
    UpgradeWithLookups,
    /// A repeat in which random functions return the same samples as in the output.
    Samples,
    /// An install in which random functions return tokens, which show how each string was built.
    Trace,
}

impl RenderMode {
    pub fn is_upgrade(self) -> bool {
        matches!(self, Self::Upgrade | Self::UpgradeWithLookups)
    }

    pub fn finds_lookups(self) -> bool {
        matches!(self, Self::Lookups | Self::UpgradeWithLookups)
    }
}

/// Returns `None` if the chart fails a test render. A failure to run Helm proves nothing, so it stays an error.
pub fn unless_refused<T>(test_render: Result<T>) -> Result<Option<T>> {
    match test_render {
        Err(errors) if errors.severity() == Some(Severity::Unverified) => Err(errors),
        other => Ok(other.ok()),
    }
}

pub struct Rendered {
    pub objects: Vec<Object>,
    pub warnings: Vec<String>,
}

/// The summary of a render, which is all that is needed until every chart has seen the other charts' CRDs.
#[derive(Serialize, Deserialize)]
pub struct RenderSummary {
    /// The hash of Helm's output.
    pub output: Digest,
    /// The CRDs in `crds/` folders, which Helm installs before it renders.
    pub plain_crds: Vec<Crd>,
    pub templated_crds: Vec<Crd>,
}

impl RenderSummary {
    pub fn new(output: Digest, rendered: &Rendered) -> Self {
        let mut summary = Self { output, plain_crds: Vec::new(), templated_crds: Vec::new() };
        for object in &rendered.objects {
            let list =
                if crds_folder(object).is_some() { &mut summary.plain_crds } else { &mut summary.templated_crds };
            list.extend(object.body.crd.clone());
        }
        summary
    }
}

/// Returns an object's folder inside its chart, if Helm copied the object from `crds/` without templating.
pub fn crds_folder(object: &Object) -> Option<&str> {
    let Origin::Chart(file) = &object.origin else { return None };
    let (folder, _) = file.split_once('/')?.1.rsplit_once('/')?;
    let parts: Vec<_> = folder.split('/').collect();
    // Skip each `charts/NAME`, since a subchart may itself be named `crds`.
    (parts.chunks(2).find(|pair| pair[0] != "charts")?[0] == "crds").then_some(folder)
}
