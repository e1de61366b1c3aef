//! The digests and prerequisites with which both controllers wait for a dependency once per change.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::base::digest::Digest;
use crate::compile::plan::stage::{Stage, StageId};
use crate::compile::sources::link::Link;
use crate::store::{Folder, Role};

/// Returns a digest of each stage's content and of the earlier stages of its component.
pub fn digests(stages: &[Stage], folders: &BTreeMap<StageId, Arc<Folder>>) -> BTreeMap<StageId, String> {
    let in_order: BTreeMap<_, _> = stages.iter().map(|stage| (&stage.id, stage)).collect();
    let mut digests = BTreeMap::new();
    let mut latest = BTreeMap::new();
    for (id, stage) in in_order {
        let content = match stage.content.linked_chart().map(|linked_chart| &linked_chart.link) {
            Some(Link::Chart(link)) => {
                Digest::of_data(&(&link.contract.chart, &link.contract.version, &link.release, &link.values))
            }
            Some(Link::CrdFolders(folders)) => Digest::of_data(&(&folders.tag, &folders.paths)),
            None => Digest::of_data(&folders.get(id).map(|folder| &folder.digest)),
        };
        let digest = Digest::of_data(&(latest.get(&id.component), content)).short().to_owned();
        latest.insert(&id.component, digest.clone());
        digests.insert(id.clone(), digest);
    }
    digests
}

/// Returns the stages that must be done before a change to `stage` is applied.
///
/// The plan attaches `dependsOn`, and the CRDs that an operator watches, only to a component's first stage. That stage
/// may be unchanged when a later stage changes, so the later stages inherit those dependencies.
pub fn prerequisites<'a>(stages: &'a [Stage], stage: &'a Stage) -> BTreeSet<&'a StageId> {
    let mut found: BTreeSet<_> = stage.after.keys().collect();
    if matches!(stage.id.role, Role::Guard | Role::Ready) {
        return found;
    }
    for earlier in stages.iter().filter(|other| other.id.component == stage.id.component && other.id < stage.id) {
        let of_others = earlier.after.keys().filter(|id| id.component != stage.id.component);
        found.extend(of_others.filter(|id| matches!(id.role, Role::Ready | Role::Crds)));
    }
    found
}
