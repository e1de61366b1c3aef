//! Tests against a real API server on loopback. `scripts/test` runs them.

mod acceptance;
mod harness;
mod lifecycle;
mod live;
mod scenarios;
mod schema;
#[path = "../support/mod.rs"]
mod support;
