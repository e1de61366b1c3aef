//! A component that would be deleted and installed anew.

use super::hazard::{Hazard, HazardKind};
use crate::change::transition::Update;
use crate::inventory::ComponentRecord;
use crate::language::{Delivery, Target};

pub fn reinstall(update: Update) -> Option<Hazard> {
    if update.before.namespace == update.after.namespace && !replaces_helm_release(update) {
        return None;
    }
    let name = update.name.as_str();
    let summary = format!("{name} would be deleted and installed anew, without its resources' state or its volumes");
    let details = [format!("from {}", installation(update.before)), format!("to {}", installation(update.after))];
    let hazard = Hazard::new(HazardKind::Reinstall, name, &details, summary).details(&details);
    Some(hazard.step("keep it as it is, or remove the component in one change and add it in another"))
}

/// Flux uninstalls a HelmRelease whose release or chart gets another name.
fn replaces_helm_release(update: Update) -> bool {
    let Some((before, after)) = update.charts() else { return false };
    let is_helm_release =
        update.target == Target::Flux && before.delivery == Delivery::Linked && after.delivery == Delivery::Linked;
    is_helm_release && (before.release != after.release || before.name != after.name)
}

fn installation(record: &ComponentRecord) -> String {
    match &record.chart {
        Some(chart) => format!("the release {} of {} in {}", chart.release, chart.name, record.namespace),
        None => record.namespace.to_string(),
    }
}
