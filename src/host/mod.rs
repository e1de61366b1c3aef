//! All I/O: the disk, Helm, Kustomize, the cache, Git and Kubernetes API servers.

pub mod cache;
pub mod chart_versions;
mod credentials;
pub mod files;
pub mod git;
pub mod helm;
pub mod interrupt;
pub mod kubernetes;
pub mod kustomize;
pub mod new_files;
pub mod output;
mod output_cache;
pub mod program;
pub mod project_lock;
mod retry;
mod tls;
pub mod vendored;
mod work_tree;
pub mod workspace;
pub mod world;
