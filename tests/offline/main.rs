//! Tests that need nothing but `git`.

mod baselines;
mod caching;
mod commands;
mod controllers;
mod deployed;
mod emit;
mod example;
mod fleet;
mod git_habits;
mod hazards;
mod import;
mod language;
mod layers;
mod linking;
mod merging;
mod mistakes;
mod order;
mod planning;
mod properties;
mod publishing;
mod review;
mod safety;
mod structure;
#[path = "../support/mod.rs"]
mod support;
mod templates;
mod variables;
