//! The formats that are stored in Git: the lock, a cluster's inventory, and the files around it.

pub mod encrypted;
mod files;
mod guard;
mod lock;
mod migrate;
mod output;
mod record;

pub use files::*;
pub use guard::*;
pub use lock::*;
pub use output::*;
pub use record::*;
