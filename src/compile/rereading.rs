//! Where the sources mean something else than they did to the release that wrote inventory format 1.

use crate::language::ComponentName;

/// A cluster that runs such output stops at it once, until the user makes the edit or accepts the new meaning.
#[derive(Clone)]
pub struct Rereading {
    pub component: ComponentName,
    /// What happens now. It has no line number, since the hazard's name is a hash of it.
    pub change: String,
    /// The edit that keeps the old result.
    pub edit: String,
}
