//! Makes each layer's entry for a component ready to be merged: its variables are put in.

use super::layers::Entry;
use super::variables::Variables;
use crate::base::diagnostic::{Report, Result};
use crate::base::yaml::Node;
use crate::compile::load::conform::keep_version_digits;

/// A node for each of the entries.
pub fn fill_entries(entries: &[Entry], variables: &Variables, report: &mut Report) -> Result<Vec<Node>> {
    let mut nodes = Vec::new();
    for entry in entries {
        let mut node = entry.node.clone();
        for field in ["values", "patches"] {
            if let Some(written) = node.get_mut(field) {
                *written = variables.fill(written)?;
                keep_version_digits(written, "", report);
            }
        }
        nodes.push(node);
    }
    Ok(nodes)
}
