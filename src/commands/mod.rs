//! The commands that work on the project. Each returns a value, and none prints.

pub mod change;
pub mod contract;
pub mod diff;
pub mod explain;
pub mod images;
pub mod init;
pub mod inspect;
pub mod list;
pub mod objects;
pub mod outdated;
mod survey;
pub mod vendor;
pub mod versions;
