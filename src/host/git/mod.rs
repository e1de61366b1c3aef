//! Access to Git. libgit2 reads references and trees. The installed `git` handles the index, commits and remotes,
//! because only it supports every filter, hook and format that a user can configure.

pub mod bare;
pub mod checkout;
pub mod command;
pub mod commit;
pub mod error;
pub mod other_repositories;
pub mod remote;
pub mod repository;
mod sources;
pub mod status;
mod temp_checkout;
pub mod trees;
