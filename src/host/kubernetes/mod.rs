//! Access to a Kubernetes API server.

mod client;
mod collection;

pub use client::{ApiClient, ClusterAccess};
pub use collection::{Collection, DryRun};
