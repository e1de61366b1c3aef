//! Pairs each new or changed CRD with what the cluster has now, whether in Git, in a linked chart, or left behind.

use std::collections::BTreeMap;

use super::narrowing::{Loss, losses};
use super::objects::{Edited, ObjectDiff};
use super::transition::Transition;
use crate::compile::load::project::Project;
use crate::kubernetes::Crd;
use crate::language::{ComponentName, CrdSummary};
use crate::store::ComponentRecord;
use crate::store::left_behind::LeftBehind;

pub struct CrdChange<'a> {
    pub component: &'a ComponentName,
    pub crd: Crd,
    pub losses: Vec<Loss>,
    /// False if the CRD has changed, and a contract from an earlier release does not list its fields.
    pub are_fields_known: bool,
}

pub fn crd_changes<'a>(
    project: &'a Project,
    transition: Transition<'a>,
    diff: &ObjectDiff<'a>,
    left_behind: &LeftBehind,
) -> Vec<CrdChange<'a>> {
    // The inventory forgets a component some time after its removal. Then any old version may have been stored.
    let stored = |crd: &Crd| transition.before.stored_versions(&crd.name()).filter(|versions| !versions.is_empty());
    let mut changes = Vec::new();
    for Edited { stage, before, after, .. } in &diff.edited {
        if let (Some(component), Some(crd)) = (&stage.component, after.body.crd.clone()) {
            let losses = losses(before.field("spec"), after.field("spec"), stored(&crd));
            changes.push(CrdChange { component, crd, losses, are_fields_known: true });
        }
    }

    let mut deployed: BTreeMap<String, CrdSummary> = left_behind.crds.clone();
    let leaving = diff.removed.iter().chain(&diff.now_linked).filter_map(|placed| CrdSummary::of(&placed.object));
    let were_linked = with_other_chart(transition.reversed()).flat_map(|(_, record)| project.linked_crds(record));
    deployed.extend(leaving.chain(were_linked.cloned()).map(|summary| (summary.crd.name(), summary)));
    let mut arriving = Vec::new();
    for placed in diff.added.iter().chain(&diff.now_rendered) {
        arriving.extend(placed.stage.component.as_ref().zip(CrdSummary::of(&placed.object)));
    }
    for (component, record) in with_other_chart(transition) {
        arriving.extend(project.linked_crds(record).map(|summary| (component, summary.clone())));
    }
    for (component, new) in arriving {
        let old = deployed.get(&new.crd.name()).filter(|old| old.crd.spec != new.crd.spec);
        let are_fields_known = old.is_none_or(|old| !old.outlines.is_empty() && !new.outlines.is_empty());
        let mut found = old.map(|old| losses(&old.spec(), &new.spec(), stored(&new.crd))).unwrap_or_default();
        found.retain(|loss| are_fields_known || !matches!(loss, Loss::Field { .. }));
        changes.push(CrdChange { component, crd: new.crd, losses: found, are_fields_known });
    }
    changes
}

/// Returns the components that are new, or whose chart or CRDs differ from before.
fn with_other_chart(transition: Transition<'_>) -> impl Iterator<Item = (&ComponentName, &ComponentRecord)> {
    transition.after.components.iter().filter(|(name, record)| {
        transition.before.components.get(*name).is_none_or(|old| old.chart != record.chart || old.crds != record.crds)
    })
}
