//! Finds the resources that a removal would leave stuck in Terminating. Changes nothing.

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

/// A custom resource that still needs the operator of a component that is being removed.
pub struct BlockingResource {
    pub component: ComponentName,
    pub crd: String,
    pub namespace: Option<String>,
    pub name: String,
    pub is_terminating: bool,
}

impl BlockingResource {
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

/// Formats the resource as kubectl arguments. Kubernetes names contain no shell metacharacters.
impl fmt::Display for BlockingResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.crd, self.name)?;
        if let Some(namespace) = &self.namespace {
            write!(f, " -n {namespace}")?;
        }
        Ok(())
    }
}

/// A callback that receives progress messages.
pub type OnStep<'a> = &'a dyn Fn(String);

/// Whether resources that are in the output block a removal. They are ignored until teardown has deleted them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OwnResources {
    Ignored,
    Counted,
}

/// Returns the resources that block a removal, after waiting up to `timeout` for terminating resources.
pub fn preflight(
    api: &ApiClient,
    removal: &Removal,
    timeout: Duration,
    on_step: OnStep,
) -> Result<Vec<BlockingResource>> {
    wait_for_blockers(api, removal, OwnResources::Ignored, timeout, on_step)
}

/// Waits while the blocking resources may still disappear without help, and returns those that remain.
pub(super) fn wait_for_blockers(
    api: &ApiClient,
    removal: &Removal,
    own: OwnResources,
    timeout: Duration,
    on_step: OnStep,
) -> Result<Vec<BlockingResource>> {
    let started = Instant::now();
    let mut announced = 0;
    loop {
        let blockers = find_blockers(api, removal, own)?;
        // After the output's resources are deleted, their dependents follow, even if not yet marked as terminating.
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

/// Returns the installed CRDs of the removed components: those in the inventory, and others in the same API groups.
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

fn find_blockers(api: &ApiClient, removal: &Removal, own: OwnResources) -> Result<Vec<BlockingResource>> {
    let mut found = Vec::new();
    let mut ignored_uids = BTreeSet::new();
    for (component, crd) in installed_crds(api, removal)? {
        let record = &removal.components[component];
        let always_needs_operator =
            record.guarded_kinds.iter().any(|guarded| guarded.crd == crd && !guarded.if_finalized);
        for metadata in api.resources_of(&crd)? {
            let blocker = BlockingResource::new(component, &crd, &metadata);
            let is_ours =
                record.own_resources.contains(&resource_key(&crd, blocker.namespace.as_deref(), &blocker.name));
            if is_ours && own == OwnResources::Ignored && !blocker.is_terminating {
                ignored_uids.insert(text(&metadata["uid"]).to_owned());
            } else if always_needs_operator || has_own_finalizer(&metadata) {
                found.push((blocker, metadata));
            }
        }
    }
    // The garbage collector deletes everything that the output's resources own, at any depth.
    while let Some(index) = found.iter().position(|(_, metadata)| is_owned_by(metadata, &ignored_uids)) {
        let (_, metadata) = found.remove(index);
        ignored_uids.insert(text(&metadata["uid"]).to_owned());
    }
    Ok(found.into_iter().map(|(blocker, _)| blocker).collect())
}

/// Whether a resource has a finalizer other than the garbage collector's, which need no operator.
fn has_own_finalizer(metadata: &Value) -> bool {
    items(&metadata["finalizers"]).iter().any(|each| each != "foregroundDeletion" && each != "orphan")
}
