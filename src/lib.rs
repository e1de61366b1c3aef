//! Compiles recipes for GPU clusters into the Git tree that Argo CD or Flux deploys.

pub mod base;
pub mod change;
pub mod compile;
pub mod host;
pub mod inventory;
pub mod kubernetes;
pub mod language;
pub mod ops;

pub use compile::check::schema::validate as validate_resource;
pub use kubernetes::apis::served_by as built_in_apis;
pub use language::{Delivery, KubernetesVersion, Scope, Target};
