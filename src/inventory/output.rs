//! One cluster's output, and the names by which later commands find their way in it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::files::{Files, Folder};
use super::record::INVENTORY_FILE;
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
