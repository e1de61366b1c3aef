//! Tests against a real API server on loopback. `scripts/test` runs them.

mod acceptance;
mod built_in;
mod catalog;
mod chaos;
mod charts;
mod day_two;
mod fleet;
mod generated_secrets;
mod harness;
mod jobs;
mod lifecycle;
mod live;
mod live_diff;
mod manual;
mod migration;
mod moving;
mod never_green;
mod outages;
mod policies;
mod real_operators;
mod scenarios;
mod scheduling;
mod schema;
mod status;
#[path = "../support/mod.rs"]
mod support;
mod updates;
mod wide;
