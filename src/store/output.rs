//! The compiled output, and the names and labels by which later commands find objects in it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use indexmap::IndexMap;

use super::files::{Files, Folder};
use super::inventory::INVENTORY_FILE;
use super::lock::Lock;
use crate::language::{ClusterName, Target};

/// The folder for manifests that clusters share, next to the clusters' folders. No cluster can have this name.
pub const SHARED: &str = "_shared";

/// The labels by which `teardown` identifies an Application or Kustomization. Only a Kustomization has the stage label.
pub const CLUSTER_LABEL: &str = "aicr.dev/cluster";
pub const COMPONENT_LABEL: &str = "aicr.dev/component";
pub const STAGE_LABEL: &str = "aicr.dev/stage";

/// The annotation by which a gate checks that an object is from the same commit as the gate.
pub const DIGEST: &str = "aicr.dev/digest";

/// Flux: the Kustomization that checks the objects that no stage waits for. The name has no cluster prefix.
pub const HEALTH: &str = "health";

/// The Application or Kustomization that holds aicr's namespace and admission policies. The name has no cluster prefix.
pub const SYSTEM: &str = "aicr-system";

/// Returns the namespace for gates, markers and guard Jobs. It is per `Cluster`, since several can share a destination.
pub fn system_namespace(cluster: &ClusterName) -> String {
    format!("{cluster}-{SYSTEM}")
}

/// The name prefix of every guard Job.
pub const GUARD_JOB: &str = "aicr-remove-";

/// Returns a controller's output folder, relative to the project's root.
pub fn target_folder(out: &str, target: Target) -> String {
    format!("{out}/{target}")
}

/// Returns the path of a cluster's inventory in a controller's output folder.
pub fn inventory_path(target_folder: &str, cluster: &str) -> String {
    format!("{target_folder}/{cluster}/{INVENTORY_FILE}")
}

/// One cluster's files.
pub struct Output {
    /// The files, including the inventory, by their path in the cluster's folder.
    pub files: Files,
    /// The shared folders that the cluster refers to, by name.
    pub shared: BTreeMap<String, Arc<Folder>>,
    /// The kind and name of every object that the output creates in the controller's namespace.
    pub names: BTreeSet<String>,
}

/// The new output for one controller.
pub struct TargetOutput {
    pub target: Target,
    /// The controller's output folder, relative to the project's root.
    pub folder: String,
    pub outputs: IndexMap<ClusterName, Output>,
    /// Whether all of the project's clusters were compiled, so that any other stored output is stale.
    pub is_complete: bool,
    /// The clusters that were not compiled, because their stored output is known to be current.
    pub skipped: Vec<ClusterName>,
    pub lock: Lock,
}

impl TargetOutput {
    /// Whether a compiled cluster's own folder has this file. The path is relative to the project's root.
    pub fn has_file(&self, path: &str) -> bool {
        let inner = path.strip_prefix(&format!("{}/", self.folder)).and_then(|inner| inner.split_once('/'));
        inner.is_some_and(|(cluster, file)| self.outputs.get(cluster).is_some_and(|each| each.files.contains_key(file)))
    }

    /// Whether this run may write or delete a generated file. The path is relative to the project's root.
    pub fn replaces(&self, path: &str) -> bool {
        let Some(inner) = path.strip_prefix(&format!("{}/", self.folder)) else { return false };
        inner.split_once('/').is_some_and(|(cluster, _)| self.is_complete || self.outputs.contains_key(cluster))
    }
}
/// The annotation of a Job that lists the Secrets which the Job creates, as `namespace/name`.
pub const GENERATES: &str = "aicr.dev/generates";
