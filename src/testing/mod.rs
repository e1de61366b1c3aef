//! Compiles projects that exist only in memory.

pub mod memory;
pub mod objects;
pub mod outcome;
pub mod released;
pub mod sandbox;
