//! The compiler: from a project to the files of each cluster.

pub mod catalog;
pub mod check;
pub mod emit;
pub mod expand;
pub mod load;
pub mod pipeline;
pub mod plan;
pub mod resolve;
pub mod sources;
pub mod template;
pub mod world;
