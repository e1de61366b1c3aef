//! The commands that need only the project. Each returns a value, and none prints.

pub mod contract;
pub mod diff;
pub mod explain;
pub mod images;
pub mod init;
pub mod inspect;
pub mod list;
pub mod objects;
pub mod outdated;
pub mod versions;
