//! The operations, which join the compiler to the outside world. None of them prints.

pub mod contract;
pub mod diff;
pub mod import;
pub mod inspect;
pub mod live;
pub mod publish;
pub mod run;
pub mod scaffold;
pub mod workspace;
