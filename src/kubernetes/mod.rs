//! Kubernetes objects, and knowledge of Kubernetes' built-in APIs.

pub mod admission;
pub mod apis;
mod body;
mod crd;
pub mod fields;
pub mod image;
mod injected;
mod names;
pub mod network;
mod object;
pub mod ownership;
pub mod quantity;
pub mod schema;
pub mod selector;
pub mod sops;
pub mod state;
pub mod status;
pub mod stored;
pub mod strategic;
pub mod updates;
mod version;

pub use body::Body;
pub use crd::Crd;
pub use injected::{Injected, InjectedField};
pub use names::{GroupKind, Namespace, Pattern, Scope, glob, group_of};
pub use object::{Object, ObjectId, Origin, add_labels};
pub use version::{KubernetesVersion, VersionRange, parse_version};
