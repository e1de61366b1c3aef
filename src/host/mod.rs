//! The outside world: the disk, Helm, the cache, Git and API servers.

pub mod cache;
pub mod files;
pub mod git;
pub mod helm;
pub mod kubernetes;
pub mod new_files;
pub mod output;
mod tls;
mod work_tree;
pub mod world;
