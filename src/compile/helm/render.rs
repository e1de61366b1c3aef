//! What goes into a call of Helm, and what comes out.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::chart::Chart;
use crate::base::diagnostic::{Result, Severity};
use crate::base::digest::Digest;
use crate::kubernetes::{Crd, Namespace, Object, Origin};
use crate::language::ReleaseName;

/// Everything that decides what Helm prints, besides Helm itself.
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
    /// Asks for a second, independent render of the same thing.
    pub is_repeat: bool,
    pub occasion: Occasion,
}

impl RenderRequest {
    pub fn digest(&self) -> Digest {
        let Self { chart, chart_digest, release, namespace, values, kubernetes, apis, is_repeat, occasion } = self;
        let name = chart.to_string();
        Digest::of_written(&(name, chart_digest, release, namespace, values, kubernetes, apis, is_repeat, occasion))
    }

    /// A second render of the same thing, on some occasion.
    pub fn repeated(&self, occasion: Occasion) -> Self {
        Self { is_repeat: true, occasion, ..self.clone() }
    }
}

/// Output is always that of an install. The others show what would be different on a real cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Occasion {
    Install,
    Upgrade,
    /// An install on which every `lookup` finds something.
    Lookups,
    /// Both at once, which saves a render where neither makes a difference.
    UpgradeWithLookups,
}

impl Occasion {
    pub fn is_upgrade(self) -> bool {
        matches!(self, Self::Upgrade | Self::UpgradeWithLookups)
    }

    pub fn finds_lookups(self) -> bool {
        matches!(self, Self::Lookups | Self::UpgradeWithLookups)
    }
}

/// `None` if the chart refuses a trial. A Helm that could not run has shown nothing, and stays an error.
pub fn unless_refused<T>(trial: Result<T>) -> Result<Option<T>> {
    match trial {
        Err(errors) if errors.severity() == Some(Severity::Unverified) => Err(errors),
        other => Ok(other.ok()),
    }
}

pub struct Rendered {
    pub objects: Vec<Object>,
    pub warnings: Vec<String>,
}

/// All that is needed of a render until every chart has seen the others' CRDs.
#[derive(Serialize, Deserialize)]
pub struct RenderBrief {
    /// The hash of what Helm printed.
    pub output: Digest,
    /// The CRDs in `crds/` folders, which Helm installs before it renders.
    pub plain_crds: Vec<Crd>,
    pub templated_crds: Vec<Crd>,
}

impl RenderBrief {
    pub fn new(output: Digest, rendered: &Rendered) -> Self {
        let mut brief = Self { output, plain_crds: Vec::new(), templated_crds: Vec::new() };
        for object in &rendered.objects {
            let list = if crds_folder(object).is_some() { &mut brief.plain_crds } else { &mut brief.templated_crds };
            list.extend(object.body.crd.clone());
        }
        brief
    }
}

/// The folder, inside its chart, of an object that Helm copied from a `crds/` and did not template.
pub fn crds_folder(object: &Object) -> Option<&str> {
    let Origin::Chart(file) = &object.origin else { return None };
    let (folder, _) = file.split_once('/')?.1.rsplit_once('/')?;
    let parts: Vec<_> = folder.split('/').collect();
    // Skip each `charts/NAME`, since a subchart may itself be named `crds`.
    (parts.chunks(2).find(|pair| pair[0] != "charts")?[0] == "crds").then_some(folder)
}
