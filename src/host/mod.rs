//! The outside world: the disk, Helm, Kustomize, the cache, Git and API servers.

pub mod cache;
pub mod discovery;
pub mod files;
pub mod git;
pub mod helm;
pub mod kubernetes;
mod kustomize;
pub mod new_files;
pub mod output;
mod program;
mod tls;
mod work_tree;
pub mod world;
