//! Where a component's objects come from.

pub mod block;
pub mod link;
