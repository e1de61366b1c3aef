//! The outside world: Helm, the cache, the disk, Git and API servers.

pub mod cache;
pub mod helm;
pub mod store;
