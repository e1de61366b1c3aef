//! What every layer needs. Nothing here knows of recipes or of the outside world.

pub mod diagnostic;
pub mod digest;
pub mod fields;
pub mod json;
pub mod memo;
pub mod parallel;
pub mod paths;
pub mod progress;
pub mod source;
pub mod text_type;
pub mod words;
pub mod yaml;
