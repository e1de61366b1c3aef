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
mod promoting;
mod properties;
mod publishing;
mod review;
mod rolling_back;
mod safety;
mod sites;
mod structure;
#[path = "../support/mod.rs"]
mod support;
mod templates;
mod variables;
