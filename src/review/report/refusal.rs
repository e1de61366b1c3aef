//! Turns the hazards that are not accepted into errors.

use super::lines::{how_to_accept, shown_details};
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::words::cluster_list;
use crate::review::findings::{Finding, Review};

/// `aicr diff` shows the remaining details.
const MOST_DETAILS: usize = 12;

/// Fails with every hazard that has not been accepted.
pub fn refuse_open_hazards(review: &Review) -> Result<()> {
    let mut report = Report::default();
    for Finding { change: hazard, clusters } in review.open_hazards() {
        let details = shown_details(hazard, MOST_DETAILS).join("\n");
        let mut error =
            Diagnostic::error(format!("hazard on {}: {}\n{details}", cluster_list(clusters), hazard.summary));
        error.hints.clone_from(&hazard.steps);
        let once = format!("or accept it in this commit with `--accept {}`", hazard.name);
        report.push(error.hint(how_to_accept(hazard)).hint(once));
    }
    report.checkpoint()
}
