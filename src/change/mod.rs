//! What new output changes on the clusters, and which of those changes are hazards.

pub mod baseline;
mod compare;
mod components;
pub mod fleet;
pub mod hazards;
pub mod note;
mod objects;
mod present;
pub mod report;
pub mod review;
mod transition;
