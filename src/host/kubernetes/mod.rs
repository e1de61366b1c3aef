//! Access to a Kubernetes API server.

mod client;
mod collection;
mod self_signed;

pub use client::{ApiClient, ClusterAccess};
pub use collection::{Collection, DryRun, NOT_SERVED};
