//! What earlier output hands on to new output, what the new output changes, and which of that is a hazard.

pub mod allowed;
pub mod baseline;
mod compare;
mod components;
mod disruption;
pub mod files;
pub mod fleet;
pub mod hazards;
pub mod history;
pub mod ignored;
mod images;
pub mod live;
pub mod note;
mod objects;
pub mod obstacles;
mod present;
mod privileges;
mod recall;
pub mod report;
pub mod review;
pub mod stage_files;
pub mod store;
pub mod transition;
