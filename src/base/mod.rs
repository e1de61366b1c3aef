//! Utilities for all other modules. Nothing here knows about recipes or does I/O.

pub mod diagnostic;
pub mod digest;
pub mod fields;
pub mod json;
pub mod memo;
pub mod parallel;
pub mod paths;
pub mod progress;
pub mod source;
pub mod string_type;
pub mod words;
pub mod yaml;
