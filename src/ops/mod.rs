//! The operations, which join the compiler to the outside world.

pub mod contract;
pub mod import;
pub mod live;
pub mod publish;
pub mod scaffold;
pub mod session;
