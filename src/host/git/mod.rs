//! Git: objects through libgit2, and signing, merging and remotes through the installed `git`.

pub mod error;
pub mod remote;
pub mod repository;
pub mod trees;
