//! What every layer needs, and knows nothing of Kubernetes or of recipes.

pub mod diagnostic;
pub mod digest;
pub mod fields;
pub mod memo;
pub mod secrets;
pub mod source;
pub mod yaml;
