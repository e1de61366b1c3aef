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

pub use base::diagnostic::{Diagnostic, Report, Result};
pub use base::words::count;
pub use compile::resolve::overrides::{Override, Overrides};
pub use host::cache::Cache;
pub use ops::diff::diff;
pub use ops::inspect::{fingerprints, plan, values};
pub use ops::publish::{Compilation, PublishAction, Publishing, compile};
pub use ops::workspace::{BuildOptions, Workspace};
