//! The operations, which join the compiler to the outside world. None of them prints.

pub mod contract;
pub mod diff;
mod earlier;
pub mod images;
pub mod import;
pub mod init;
pub mod inspect;
pub mod list;
pub mod live;
pub mod outdated;
pub mod publish;
pub mod removal;
pub mod run;
pub mod status;
pub mod versions;
pub mod workspace;
