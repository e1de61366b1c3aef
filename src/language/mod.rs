//! The input language: one type per kind of document. Their JSON Schemas both validate
//! the input and serve editors, so the doc comments here are what users see on hover.

mod cluster;
mod component;
mod contract;
mod controllers;
mod facts;
mod kind;
mod mirrors;
mod names;
mod references;
mod scheduling;
mod settings;
mod shared;

pub use cluster::*;
pub use component::*;
pub use contract::*;
pub use controllers::*;
pub use facts::*;
pub use kind::*;
pub use mirrors::*;
pub use names::*;
pub use references::*;
pub use scheduling::*;
pub use settings::*;
pub use shared::*;
