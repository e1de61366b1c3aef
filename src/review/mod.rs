//! Compares new output with the deployed output, finds the hazards of the change, and prints the reports.

pub mod against;
pub mod allowed;
mod compare;
mod components;
mod crd_changes;
mod disruption;
pub mod findings;
pub mod fleet;
pub mod hazard;
pub mod hazards;
pub mod hiding;
mod images;
pub mod live;
mod narrowing;
pub mod note;
mod object_changes;
mod objects;
mod present;
mod privileges;
pub mod report;
pub mod transition;
pub mod unused_accepts;
