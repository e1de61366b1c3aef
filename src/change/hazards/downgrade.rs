//! A chart that goes back to an earlier version.

use super::hazard::{Hazard, HazardKind};
use crate::change::transition::Update;
use crate::kubernetes::parse_version;

pub fn downgrade(update: Update) -> Option<Hazard> {
    let (before, after) = update.charts()?;
    if before.name != after.name || parse_version(&after.version) >= parse_version(&before.version) {
        return None;
    }
    let (name, old, new) = (update.name.as_str(), &before.version, &after.version);
    let summary =
        format!("{name} goes back from {old} to {new}: the older operator may not read what the newer one stored");
    let hazard = Hazard::new(HazardKind::Downgrade, name, &[old, new], summary);
    Some(hazard.step("prefer a fix forward; else check in the release notes that this step back is supported"))
}
