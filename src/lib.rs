//! Compiles recipes for GPU clusters into the Git tree that Argo CD or Flux deploys.
//!
//! Each operation takes a [`Workspace`], adds its warnings to a [`Report`], and fails with another
//! that holds its errors. None prints. `docs/architecture.md` has the map of what is behind them.

#![warn(clippy::too_many_lines)]

mod base;
mod change;
mod compile;
mod host;
mod inventory;
mod kubernetes;
mod language;
mod ops;
#[cfg(test)]
mod testing;

// What all operations share.
pub use base::diagnostic::{Diagnostic, Report, Result, Severity};
pub use base::progress::Progress;
pub use base::words::{cluster_list, count, join};
pub use compile::resolve::overrides::{Override, Overrides};
pub use host::cache::{Cache, CacheUsage};
pub use language::{ClusterName, Delivery, Target};
pub use ops::workspace::{BuildOptions, Workspace};

// Compiling and reviewing.
pub use change::hazards::hazard::{Hazard, HazardKind};
pub use change::note::Note;
pub use change::review::{
    Changed, FieldChange, Finding, ObjectAction, ObjectChange, Privilege, Review, VersionChange, Versioned,
};
pub use ops::diff::{Diff, diff};
pub use ops::publish::{ChangedFile, Compilation, PublishAction, Publishing, compile};

// Looking at a project, and setting one up.
pub use ops::contract::{ContractFile, write_contract};
pub use ops::images::{ImageUse, Images, images};
pub use ops::import::{ImportOptions, import};
pub use ops::init::{CiService, InitOptions, Initialised, init, json_schema};
pub use ops::inspect::{ClusterPlan, Values, fingerprints, plan, values};
pub use ops::list::{Setting, Table, list, setting};
pub use ops::outdated::{NewerChart, Outdated, OutdatedOptions, outdated};
pub use ops::versions::{ChartVersion, VersionGroup, versions};

// Looking at running clusters.
pub use change::live::{LiveAction, LiveChange, LiveDiff, UnfitResource};
pub use host::kubernetes::{ApiClient, ClusterAccess};
pub use ops::live::diff_live;
pub use ops::status::holdup::{ClusterStatus, FleetStatus, Holdup, State};
pub use ops::status::{StatusOptions, status};

// Removing from a running cluster.
pub use ops::removal::guard_check::{GuardCheck, check_guard};
pub use ops::removal::leftovers::{Leftovers, delete_unused_crds};
pub use ops::removal::preflight::{Blocker, preflight};
pub use ops::removal::selection::{Removal, RemovalOptions};
pub use ops::removal::teardown::Teardown;

// What the compiler assumes of an API server, so that it can be held against a real one.
pub use kubernetes::apis::served_by as built_in_apis;
pub use kubernetes::schema::built_in::violations as validate_built_in;
pub use kubernetes::schema::validate as validate_resource;
pub use kubernetes::{GroupKind, KubernetesVersion, ObjectId, Scope};
