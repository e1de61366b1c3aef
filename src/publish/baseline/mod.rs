//! Finds the commits that hold a project's previous output, even if aicr.yaml has since moved the output.

mod accepted;
mod finder;
mod latest;

pub use finder::BaselineFinder;
