//! Compiles recipes for GPU clusters into the Git tree that Argo CD or Flux deploys.

pub mod base;
pub mod change;
pub mod compile;
pub mod host;
pub mod inventory;
pub mod kubernetes;
pub mod language;
pub mod ops;

pub use kubernetes::apis::served_by as built_in_apis;
pub use kubernetes::schema::validate as validate_resource;
pub use kubernetes::{KubernetesVersion, Scope};
pub use language::{Delivery, Target};
