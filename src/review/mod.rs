//! Compares new output with the deployed output, finds the hazards of the change, and prints the reports.

pub mod allowed;
mod compare;
mod components;
mod disruption;
pub mod findings;
pub mod fleet;
pub mod hazard;
pub mod hazards;
mod images;
pub mod live;
pub mod note;
mod objects;
mod present;
mod privileges;
pub mod report;
pub mod stored;
pub mod transition;
