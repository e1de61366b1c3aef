//! The compiler: from a project to the files of each cluster. It reaches the outside only through
//! [`world::World`], and never prints.
//!
//! The phases are [`load`], [`resolve`], [`sources`], [`transform`], [`plan`], [`check`] and [`emit`].
//! [`build`] runs them over a fleet.

pub mod build;
pub mod catalog;
pub mod check;
pub mod emit;
pub mod load;
pub mod plan;
pub mod rereading;
pub mod resolve;
pub mod sources;
pub mod stack;
pub mod transform;
pub mod world;
