//! Compiles recipes for GPU clusters into the Git tree that Argo CD or Flux deploys.
//!
//! One pipeline, with a module and an output type for each phase:
//! [`load`] → [`resolve`] → [`expand`] → [`plan`] → [`check`] → [`emit`] → [`publish`].
//! [`pipeline`] runs it over a fleet, and [`session`] joins it to Git. The library never prints.

pub mod baseline;
pub mod cache;
pub mod catalog;
pub mod check;
pub mod diagnostic;
pub mod diff;
pub mod digest;
pub mod emit;
pub mod expand;
pub mod helm;
pub mod import;
pub mod kubernetes;
pub mod language;
pub mod live;
pub mod load;
pub mod lock;
mod memo;
pub mod pipeline;
pub mod plan;
pub mod publish;
pub mod resolve;
pub mod scaffold;
mod secrets;
pub mod session;
pub mod source;
pub mod store;
mod template;
pub mod yaml;

pub use check::schema::validate as validate_resource;
pub use kubernetes::apis::served_by as built_in_apis;
pub use language::{Delivery, KubernetesVersion, Scope, Target};
