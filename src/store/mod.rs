//! The formats that are stored in Git, their migrations, and the reading of earlier output.

pub mod baseline;
pub mod changes;
pub mod encrypted;
mod files;
mod guard;
pub mod history;
mod inventory;
pub mod left_behind;
mod lock;
mod migrate;
mod output;
pub mod snapshot;

pub use files::*;
pub use guard::*;
pub use inventory::*;
pub use lock::*;
pub use output::*;
