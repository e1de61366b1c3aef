//! The settings besides `components` that `aicr.yaml`, a Recipe, an Overlay and a Cluster can all have.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::controllers::{ArgoCdSettings, FluxSettings, GuardSettings};
use super::file_reference::FileReference;
use super::mirrors::ImageMirrors;
use super::settings::Target;
use crate::secrets;

/// Marks a schema in which an explicit `null` deletes what lower layers set.
pub const LAYERED: &str = "x-layered";

pub const SHARED_FIELDS: [&str; 6] = ["repository", "vars", "labels", "images", "argocd", "flux"];

/// The merged settings of all of a cluster's layers.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SharedSettings {
    /// The Git repository that the controller reads. aicr.yaml must set it, and a site with its own Git server overrides it.
    pub repository: String,
    /// Files, folders and globs of the ValidatingAdmissionPolicies that the cluster has, with their bindings and parameters.
    pub policies: Vec<String>,
    /// Variables, referenced as `{{vars.NAME}}`.
    #[schemars(extend("propertyNames" = {"format": "variable"}, "x-layered" = true))]
    pub vars: Map<String, Value>,
    /// YAML or JSON files of variables, relative to this file. They apply in order, and this layer's `vars` override them.
    pub vars_files: Vec<FileReference>,
    /// Labels for every object that does not set them itself. Selectors and pod templates stay as they are.
    #[schemars(with = "BTreeMap<String, Option<String>>", extend("x-layered" = true))]
    pub labels: BTreeMap<String, String>,
    /// Image mirrors, as a map from image prefix to replacement. The longest matching prefix wins.
    #[schemars(with = "BTreeMap<String, Option<String>>", extend("x-layered" = true))]
    pub images: ImageMirrors,
    /// What `images` was set to, if the images are to keep their original names.
    #[serde(skip)]
    pub unapplied_images: ImageMirrors,
    pub argocd: ArgoCdSettings,
    pub flux: FluxSettings,
}

impl SharedSettings {
    pub fn guard(&self, target: Target) -> &GuardSettings {
        match target {
            Target::ArgoCd => &self.argocd.guard,
            Target::Flux => &self.flux.guard,
        }
    }

    /// Returns the values of the variables that are certainly secret. They stay secret when copied to another key.
    pub fn secret_vars(&self) -> BTreeSet<String> {
        secrets::certain_secrets(&json!(self.vars))
    }

    /// Returns the values of the variables that are possibly secret.
    pub fn possibly_secret_vars(&self) -> BTreeSet<String> {
        secrets::possible_secrets_in(&json!(self.vars))
    }
}
