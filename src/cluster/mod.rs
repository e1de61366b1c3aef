//! The commands that talk to a running cluster.

pub mod live;
pub mod removal;
pub mod status;
