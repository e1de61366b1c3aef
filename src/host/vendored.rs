//! The folder that `aicr vendor` fills, and the names of its files.

use crate::compile::helm::chart::Chart;

/// Relative to the project. A pinned input that is in this folder is never fetched.
pub const VENDOR_FOLDER: &str = "vendor/charts";

pub fn archive_name(chart: &Chart) -> String {
    format!("{}-{}.tgz", chart.name, chart.version)
}

/// A Git pack holds one commit of another repository. Git verifies a pack when it reads one.
pub fn pack_name(commit: &str) -> String {
    format!("{commit}.pack")
}
