//! Compiles recipes for GPU clusters into the Git tree that Argo CD or Flux deploys.
//!
//! Each operation takes a [`Workspace`] and adds its warnings to a [`Report`]. On failure it returns a
//! second `Report` with the errors. No operation prints. See `docs/internals/architecture.md` for the module map.

#![warn(clippy::too_many_lines)]

mod base;
mod cluster;
mod commands;
mod compile;
mod host;
mod import;
mod kubernetes;
mod language;
mod publish;
mod review;
mod secrets;
mod store;
#[cfg(test)]
mod testing;

// What all operations share.
pub use base::diagnostic::{Diagnostic, Report, Result, Severity};
pub use base::progress::Progress;
pub use base::words::{cluster_list, count, join};
pub use compile::BuildOptions;
pub use compile::resolve::overrides::{Override, Overrides};
pub use host::cache::{Cache, CacheUsage};
pub use host::workspace::Workspace;
pub use language::{ClusterName, Delivery, Target};

// Compiling and reviewing.
pub use commands::change::{
    Masked, Promoted, Promotion, PromotionPlan, Reviewed, RolledBack, Soak, SourceChange, Stored, promote, rollback,
};
pub use commands::diff::{Diff, diff};
pub use publish::{ChangedFile, Compilation, PublishAction, Publishing, compile};
pub use review::findings::{
    Changed, FieldChange, Finding, ObjectAction, ObjectChange, Privilege, Review, VersionChange, Versioned,
};
pub use review::hazard::{Hazard, HazardKind};
pub use review::note::Note;

// Inspecting and setting up a project.
pub use commands::contract::{ContractFile, write_contract};
pub use commands::explain::{Explanation, explain};
pub use commands::images::{ImageList, ImageUse, Images, images};
pub use commands::init::{CiService, InitOptions, Initialised, init, json_schema};
pub use commands::inspect::{ClusterPlan, Values, fingerprints, plan, values};
pub use commands::list::{Setting, Table, list, setting};
pub use commands::objects::{diff_against, render};
pub use commands::outdated::{NewerChart, Outdated, outdated};
pub use commands::vendor::{Vendored, vendor};
pub use commands::versions::{ChartVersion, VersionGroup, Versions, versions};
pub use import::nvidia::{NvidiaImport, import_nvidia};
pub use import::request::{ImportOptions, OldTool};
pub use import::{Imported, import, old_manifests};
pub use review::against::Comparison;

// Inspecting live clusters.
pub use cluster::live::diff_live;
pub use cluster::status::blocker::{Blocker, ClusterStatus, FleetStatus, State};
pub use cluster::status::{StatusOptions, status};
pub use host::kubernetes::{ApiClient, ClusterAccess};
pub use review::live::{InvalidResource, LiveAction, LiveChange, LiveDiff};

// Removing components from a live cluster.
pub use cluster::removal::guard_check::{GuardCheck, check_guard};
pub use cluster::removal::leftovers::{Leftovers, delete_unused_crds};
pub use cluster::removal::preflight::{BlockingResource, preflight};
pub use cluster::removal::selection::{Removal, RemovalOptions};
pub use cluster::removal::teardown::Teardown;

// The compiler's model of the API server, exported so that tests can compare it with a real server.
pub use kubernetes::apis::served_by as built_in_apis;
pub use kubernetes::schema::built_in::violations as validate_built_in;
pub use kubernetes::schema::validate as validate_resource;
pub use kubernetes::{GroupKind, KubernetesVersion, ObjectId, Scope};
