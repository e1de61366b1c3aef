//! Finds the commits that hold a project's earlier output, wherever its settings once put it.

mod finder;
mod latest;

pub use finder::Finder;
