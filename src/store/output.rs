//! One cluster's output, and the names by which later commands find their way in it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use indexmap::IndexMap;

use super::files::{Files, Folder};
use super::inventory::INVENTORY_FILE;
use super::lock::Lock;
use crate::language::{ClusterName, Target};

/// The folder beside the clusters' that holds what they share. No cluster can have this name.
pub const SHARED: &str = "_shared";

/// The labels by which `teardown` knows an Application or Kustomization. Only the latter names its stage.
pub const CLUSTER_LABEL: &str = "aicr.dev/cluster";
pub const COMPONENT_LABEL: &str = "aicr.dev/component";
pub const STAGE_LABEL: &str = "aicr.dev/stage";

/// The annotation that holds a Job's name from before its spec's hash was added.
pub const TASK_NAME: &str = "aicr.dev/task";

/// The annotation by which a wait knows that an object is that of its own commit.
pub const DIGEST: &str = "aicr.dev/digest";

/// Flux: the Kustomization that watches what no stage waits for, without the cluster's name in front.
pub const HEALTH: &str = "health";

/// The Application or Kustomization that has our own namespace and admission policies, without the cluster's name.
pub const SYSTEM: &str = "aicr-system";

/// The namespace of our gates, markers and guard Jobs. Several roots can deploy to one cluster, so each has its own.
pub fn system_namespace(cluster: &ClusterName) -> String {
    format!("{cluster}-{SYSTEM}")
}

/// The start of the name of each guard Job.
pub const GUARD_JOB: &str = "aicr-remove-";

/// The folder of a target's output, from the project's root.
pub fn target_folder(out: &str, target: Target) -> String {
    format!("{out}/{target}")
}

/// Where a cluster's inventory is, given its target's folder.
pub fn inventory_path(target_folder: &str, cluster: &str) -> String {
    format!("{target_folder}/{cluster}/{INVENTORY_FILE}")
}

/// One cluster's files.
pub struct Output {
    /// By their path in the cluster's folder, the inventory among them.
    pub files: Files,
    /// The shared folders that it refers to, by name.
    pub shared: BTreeMap<String, Arc<Folder>>,
    /// The kind and name of everything that it creates in the controller's namespace.
    pub names: BTreeSet<String>,
}

/// The new output of one target.
pub struct TargetOutput {
    pub target: Target,
    /// The target's folder, from the project's root.
    pub folder: String,
    pub outputs: IndexMap<ClusterName, Output>,
    /// Whether these are all of the project's clusters, so that any other stored output is left over.
    pub is_complete: bool,
    pub lock: Lock,
}

impl TargetOutput {
    /// Whether a path, from the project's root, is that of a file in a cluster's own folder.
    pub fn has_file(&self, path: &str) -> bool {
        let inner = path.strip_prefix(&format!("{}/", self.folder)).and_then(|inner| inner.split_once('/'));
        inner.is_some_and(|(cluster, file)| self.outputs.get(cluster).is_some_and(|each| each.files.contains_key(file)))
    }

    /// Whether a generated file at this path, from the project's root, is for this run to write or delete.
    pub fn replaces(&self, path: &str) -> bool {
        let Some(inner) = path.strip_prefix(&format!("{}/", self.folder)) else { return false };
        inner.split_once('/').is_some_and(|(cluster, _)| self.is_complete || self.outputs.contains_key(cluster))
    }
}
