//! Prints a review as terminal text, Markdown, JSON, a commit message, or the errors of `compile`.

mod against;
pub mod commit;
pub mod json;
mod lines;
mod live;
pub mod markdown;
pub mod refusal;
pub mod terminal;
