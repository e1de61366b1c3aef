//! Finds the resources that a removal would strand. It only reads.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::Selection;
use super::api::{Api, CRDS};
use crate::base::diagnostic::Result;
use crate::base::json::{items, text};
use crate::base::words::count;
use crate::inventory::resource_key;
use crate::language::ComponentName;

/// A resource that needs an operator.
pub struct Blocker {
    pub component: ComponentName,
    pub crd: String,
    pub namespace: Option<String>,
    pub name: String,
    pub is_terminating: bool,
}

impl Blocker {
    pub(super) fn new(component: &ComponentName, crd: &str, metadata: &Value) -> Self {
        Self {
            component: component.clone(),
            crd: crd.to_owned(),
            namespace: metadata["namespace"].as_str().map(str::to_owned),
            name: text(&metadata["name"]).to_owned(),
            is_terminating: metadata["deletionTimestamp"].is_string(),
        }
    }
}

/// How kubectl addresses it. Kubernetes allows nothing in these names that a shell would read.
impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.crd, self.name)?;
        self.namespace.iter().try_for_each(|namespace| write!(f, " -n {namespace}"))
    }
}

/// Whether the output's own resources count: they do not while it is yet to remove them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Own {
    Overlooked,
    Counted,
}

/// What blocks the removal, after waiting up to `patience` for resources that are terminating.
pub fn preflight(api: &Api, selection: &Selection, patience: Duration, say: &dyn Fn(String)) -> Result<Vec<Blocker>> {
    settle(api, selection, Own::Overlooked, patience, say)
}

pub(super) fn settle(
    api: &Api,
    selection: &Selection,
    own: Own,
    patience: Duration,
    say: &dyn Fn(String),
) -> Result<Vec<Blocker>> {
    let started = Instant::now();
    let mut announced = 0;
    loop {
        let blockers = survey(api, selection, own)?;
        // Once our own are deleted, what they own is on its way out too, though not yet marked.
        let may_clear = own == Own::Counted || blockers.iter().all(|blocker| blocker.is_terminating);
        if blockers.is_empty() || !may_clear || started.elapsed() >= patience {
            return Ok(blockers);
        }
        if std::mem::replace(&mut announced, blockers.len()) != blockers.len() {
            say(format!("waiting for {} to be finalized", count(blockers.len(), "resource")));
        }
        std::thread::sleep(Duration::from_secs(1));
    }
}

/// Each selected component's installed CRDs: those in the inventory, and any other in an API group of theirs.
pub(super) fn installed_crds<'a>(
    api: &Api,
    selection: &Selection<'a>,
) -> Result<BTreeMap<&'a ComponentName, Vec<String>>> {
    let installed = api.list_metadata(CRDS)?;
    let group = |crd: &str| crd.split_once('.').map(|(_, group)| group.to_owned());
    let known: BTreeSet<_> =
        selection.inventory.components.values().flat_map(|record| &record.crds).map(String::as_str).collect();
    let owned = selection.components.iter().map(|(name, record)| {
        let groups: BTreeSet<_> = record.crds.iter().map(|crd| group(crd)).collect();
        let names = installed.iter().map(|crd| text(&crd["metadata"]["name"]));
        (
            *name,
            names
                .filter(|crd| record.crds.contains(*crd) || (!known.contains(crd) && groups.contains(&group(crd))))
                .map(str::to_owned)
                .collect(),
        )
    });
    Ok(owned.collect())
}

fn survey(api: &Api, selection: &Selection, own: Own) -> Result<Vec<Blocker>> {
    let mut found = Vec::new();
    let mut ours = BTreeSet::new();
    for (component, crds) in installed_crds(api, selection)? {
        let record = selection.components[component];
        for crd in crds {
            let always_holds = record.guarded_kinds.iter().any(|hold| hold.crd == crd && !hold.if_finalized);
            for metadata in api.resources_of(&crd)? {
                let key = resource_key(&crd, metadata["namespace"].as_str(), text(&metadata["name"]));
                let is_finalized =
                    items(&metadata["finalizers"]).iter().any(|each| each != "foregroundDeletion" && each != "orphan");
                if own == Own::Overlooked
                    && record.own_resources.contains(&key)
                    && !metadata["deletionTimestamp"].is_string()
                {
                    ours.insert(text(&metadata["uid"]).to_owned());
                } else if always_holds || is_finalized {
                    found.push((Blocker::new(component, &crd, &metadata), metadata));
                }
            }
        }
    }
    // What our own resources own goes with them.
    while let Some(index) = found.iter().position(|(_, metadata)| {
        items(&metadata["ownerReferences"]).iter().any(|owner| ours.contains(text(&owner["uid"])))
    }) {
        ours.insert(text(&found.remove(index).1["uid"]).to_owned());
    }
    Ok(found.into_iter().map(|(blocker, _)| blocker).collect())
}
