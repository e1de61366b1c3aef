//! `aicr.yaml`.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cluster::{Components, components_schema};
use super::names::HazardName;
use crate::base::paths::rest_after;

/// A project's settings.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    /// The Git repository that the controller reads.
    pub repository: String,
    /// The branch that the controller follows.
    #[serde(default = "default_branch")]
    pub branch: String,
    /// The output folder, inside the project.
    #[serde(default = "default_out")]
    pub out: String,
    /// The project's folder in `repository`. By default, its folder in the local Git repository.
    pub path: Option<String>,
    /// The controller to compile for without `--target`. By default, each controller that has output, or else Argo CD.
    #[serde(default)]
    pub target: Target,
    /// Mirrors for chart and Git repositories, as a map from URL prefix to replacement.
    #[serde(default)]
    pub mirrors: BTreeMap<String, String>,
    /// Where manifests are written. The default is `own`, unless the project already has shared output.
    pub layout: Option<Layout>,
    /// How long a manual sync retries in Argo CD, and how long a linked chart's hooks may run in Flux.
    /// Flux retries a failed Kustomization after a twentieth of this time, or 30 seconds if that is shorter.
    #[serde(default = "default_timeout")]
    #[schemars(range(min = 10))]
    pub timeout_seconds: u32,
    /// Components for every cluster. Recipes, overlays and Clusters override these settings.
    #[serde(default)]
    #[schemars(schema_with = "components_schema")]
    pub components: Components,
    /// Hazards accepted for every cluster.
    #[serde(default)]
    pub accept: Vec<HazardName>,
}

pub(crate) fn default_branch() -> String {
    "main".into()
}

pub(crate) fn default_out() -> String {
    "out".into()
}

fn default_timeout() -> u32 {
    600
}

impl Settings {
    /// Returns `url` with the longest matching mirror prefix applied.
    pub fn mirrored(&self, url: &str) -> String {
        let url = url.trim_end_matches('/');
        let mut matches = self
            .mirrors
            .iter()
            .filter_map(|(from, to)| rest_after(url, from).map(|rest| format!("{}{rest}", to.trim_end_matches('/'))));
        matches.next_back().unwrap_or_else(|| url.to_owned())
    }
}

/// A GitOps controller.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
#[value(rename_all = "lower")]
pub enum Target {
    #[default]
    ArgoCd,
    Flux,
}

impl Target {
    pub const ALL: [Self; 2] = [Self::ArgoCd, Self::Flux];
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ArgoCd => "argocd",
            Self::Flux => "flux",
        })
    }
}

/// `own` keeps a cluster's manifests in its folder; `shared` stores each distinct stage once for all clusters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Layout {
    Own,
    Shared,
}
