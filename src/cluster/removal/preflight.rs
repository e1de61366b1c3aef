//! Finds the resources that a removal would strand. It only reads.

use std::collections::BTreeSet;
use std::fmt;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::selection::Removal;
use crate::base::diagnostic::Result;
use crate::base::json::{items, text};
use crate::base::words::count;
use crate::host::kubernetes::ApiClient;
use crate::kubernetes::status::is_owned_by;
use crate::language::ComponentName;
use crate::store::resource_key;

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
        if let Some(namespace) = &self.namespace {
            write!(f, " -n {namespace}")?;
        }
        Ok(())
    }
}

/// Hears what a long step is doing.
pub type OnStep<'a> = &'a dyn Fn(String);

/// Whether the output's own resources count: they do not while it is yet to remove them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OwnResources {
    Ignored,
    Counted,
}

/// What blocks a removal, after waiting up to `timeout` for resources that are terminating.
pub fn preflight(api: &ApiClient, removal: &Removal, timeout: Duration, on_step: OnStep) -> Result<Vec<Blocker>> {
    wait_for_blockers(api, removal, OwnResources::Ignored, timeout, on_step)
}

/// Waits for as long as the blockers may go by themselves, and returns those that are left.
pub(super) fn wait_for_blockers(
    api: &ApiClient,
    removal: &Removal,
    own: OwnResources,
    timeout: Duration,
    on_step: OnStep,
) -> Result<Vec<Blocker>> {
    let started = Instant::now();
    let mut announced = 0;
    loop {
        let blockers = find_blockers(api, removal, own)?;
        // Once our own are deleted, what they own is on its way out too, though not yet marked.
        let may_clear = own == OwnResources::Counted || blockers.iter().all(|blocker| blocker.is_terminating);
        if blockers.is_empty() || !may_clear || started.elapsed() >= timeout {
            return Ok(blockers);
        }
        if announced != blockers.len() {
            announced = blockers.len();
            on_step(format!("waiting for {} to be finalized", count(announced, "resource")));
        }
        std::thread::sleep(Duration::from_secs(1));
    }
}

/// The installed CRDs of the components to remove: those in the inventory, and any other in an API group of theirs.
pub(super) fn installed_crds<'a>(api: &ApiClient, removal: &'a Removal) -> Result<Vec<(&'a ComponentName, String)>> {
    fn group_of_crd(name: &str) -> Option<&str> {
        name.split_once('.').map(|(_plural, group)| group)
    }
    let installed = api.crds()?.list_metadata()?;
    let has_an_owner = |crd: &str| removal.inventory.components.values().any(|record| record.crds.contains(crd));
    let mut found = Vec::new();
    for (component, record) in &removal.components {
        for crd in installed.iter().map(|crd| text(&crd["metadata"]["name"])) {
            let is_in_its_group = record.crds.iter().any(|own| group_of_crd(own) == group_of_crd(crd));
            if record.crds.contains(crd) || (is_in_its_group && !has_an_owner(crd)) {
                found.push((component, crd.to_owned()));
            }
        }
    }
    Ok(found)
}

fn find_blockers(api: &ApiClient, removal: &Removal, own: OwnResources) -> Result<Vec<Blocker>> {
    let mut found = Vec::new();
    let mut ignored_uids = BTreeSet::new();
    for (component, crd) in installed_crds(api, removal)? {
        let record = &removal.components[component];
        let always_needs_operator =
            record.guarded_kinds.iter().any(|guarded| guarded.crd == crd && !guarded.if_finalized);
        for metadata in api.resources_of(&crd)? {
            let blocker = Blocker::new(component, &crd, &metadata);
            let is_ours =
                record.own_resources.contains(&resource_key(&crd, blocker.namespace.as_deref(), &blocker.name));
            if is_ours && own == OwnResources::Ignored && !blocker.is_terminating {
                ignored_uids.insert(text(&metadata["uid"]).to_owned());
            } else if always_needs_operator || has_own_finalizer(&metadata) {
                found.push((blocker, metadata));
            }
        }
    }
    // What our own resources own goes with them, at any depth.
    while let Some(index) = found.iter().position(|(_, metadata)| is_owned_by(metadata, &ignored_uids)) {
        let (_, metadata) = found.remove(index);
        ignored_uids.insert(text(&metadata["uid"]).to_owned());
    }
    Ok(found.into_iter().map(|(blocker, _)| blocker).collect())
}

/// The garbage collector's own finalizers need no operator.
fn has_own_finalizer(metadata: &Value) -> bool {
    items(&metadata["finalizers"]).iter().any(|each| each != "foregroundDeletion" && each != "orphan")
}
