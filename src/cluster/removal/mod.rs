//! `preflight` and `teardown`: check a removal on a running cluster, and carry one out.

mod cleanup;
pub mod guard_check;
pub mod leftovers;
mod old_formats;
pub mod preflight;
mod rounds;
pub mod selection;
pub mod teardown;
