//! The documents that users write, with one type for each kind. Their JSON Schemas validate the input and
//! are given to editors, so the doc comments here are what users see on hover.

mod allow_secrets;
mod chart_document;
mod cluster;
mod component;
mod condition;
mod contract;
mod controllers;
mod file_reference;
mod git_path;
mod kind;
mod mirrors;
mod names;
mod references;
pub mod registry;
mod scheduling;
mod settings;
mod shared;

pub use allow_secrets::*;
pub use chart_document::*;
pub use cluster::*;
pub use component::*;
pub use condition::*;
pub use contract::*;
pub use controllers::*;
pub use git_path::*;
pub use kind::*;
pub use mirrors::*;
pub use names::*;
pub use references::*;
pub use scheduling::*;
pub use settings::*;
pub use shared::*;
