//! Prints a review: for a terminal, a pull request, a program, a commit, and as the errors of `compile`.

pub mod commit;
pub mod json;
mod lines;
mod live;
pub mod markdown;
pub mod refusal;
pub mod terminal;
