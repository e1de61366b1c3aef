//! Git. libgit2 reads references and trees. The installed `git` does whatever touches the index, writes
//! a commit or reaches a remote: only it knows every filter, hook and format that a user can set up.

mod aside;
pub mod checkout;
mod command;
pub mod commit;
pub mod error;
pub mod remote;
pub mod repository;
pub mod status;
pub mod trees;
