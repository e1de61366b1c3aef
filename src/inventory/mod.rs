//! The formats that are stored in Git.

pub mod lock;
