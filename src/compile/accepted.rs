//! Applies `accept` to warnings.

use std::collections::BTreeSet;
use std::sync::PoisonError;

use super::Compiler;
use super::group::Group;
use super::groups::by_name;
use crate::base::diagnostic::Report;
use crate::language::HazardName;

impl Compiler<'_> {
    /// Drops each named warning that all of its clusters accept.
    pub(super) fn drop_accepted_warnings(&self, groups: &[Group], report: &mut Report) {
        let clusters = by_name(groups);
        let mut answered = self.answered.lock().unwrap_or_else(PoisonError::into_inner);
        report.retain(|warning| {
            let Some(name) = warning.name.as_ref().map(HazardName::new) else { return true };
            let mut is_open = false;
            for (cluster, group) in &clusters {
                if warning.clusters.is_empty() || warning.clusters.iter().any(|each| each == cluster.name.as_str()) {
                    if group.accepts(cluster, &name) {
                        answered.insert(name.clone());
                    } else {
                        is_open = true;
                    }
                }
            }
            is_open
        });
        answered.extend(groups.iter().flat_map(Group::obstacle_names));
    }

    /// Whether `--accept` or a commit message accepts a hazard.
    pub fn accepts_once(&self, hazard: &HazardName) -> bool {
        self.options.accepted.iter().chain(&self.history.accepted).any(|name| name == hazard.as_str())
    }

    /// Returns the names of the accepted warnings and of the unmet requirements that this run has met so far.
    pub fn answered(&self) -> BTreeSet<HazardName> {
        self.answered.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}
