//! The outside world: the disk, Helm, the cache, Git and API servers.

pub mod cache;
pub mod files;
pub mod helm;
pub mod store;
pub mod world;
