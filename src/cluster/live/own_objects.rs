//! Dry-runs the objects that aicr itself adds, to find an admission policy of the cluster that would deny one.

use crate::base::diagnostic::Result;
use crate::compile::emit::Emitted;
use crate::host::kubernetes::{ApiClient, DryRun};
use crate::kubernetes::Object;
use crate::review::live::{LiveAction, LiveChange};
use crate::store::{SYSTEM, system_namespace};

pub fn refused(api: &ApiClient, emitted: &Emitted) -> Result<Vec<LiveChange>> {
    let inventory = &emitted.inventory;
    let own_namespace = system_namespace(&inventory.cluster);
    let namespaces = api.collection("v1", "Namespace", None)?;
    let is_first_sync = namespaces.get(&own_namespace)?.is_none();
    let has_controller = !inventory.destination.is_remote() && namespaces.get(inventory.controller.as_str())?.is_some();
    let mut changes = Vec::new();
    for document in &emitted.own_objects {
        let object = Object::generated(document.clone());
        let mut tried = object.clone();
        let mut remark = String::new();
        match object.id.namespace.as_deref() {
            Some(namespace) if namespace == inventory.controller.as_str() && !has_controller => continue,
            // The API server asks no policy about an object whose namespace is missing.
            Some(namespace) if namespace == own_namespace && is_first_sync => {
                tried.set_namespace(Some("default"));
                remark = format!(" (tried in the namespace default, because {own_namespace} does not exist yet)");
            }
            _ => {}
        }
        let collection = api.collection(&tried.api_version, tried.id.kind.kind(), tried.id.namespace.as_deref())?;
        let DryRun::Refused(reason) = collection.try_apply(&tried.id.name, &tried.to_value(), "aicr")? else {
            continue;
        };
        // A gate is meant to be denied until its dependency is ready.
        let is_closed_gate = reason.contains(&format!("ValidatingAdmissionPolicy '{own_namespace}."));
        if (reason.contains("denied") || reason.contains("is forbidden")) && !is_closed_gate {
            let reason = Some(format!("{reason}{remark}; aicr adds this object, and `labels` can add a label to it"));
            changes.push(LiveChange { reason, ..LiveChange::new(SYSTEM, &object, LiveAction::Refused) });
        }
    }
    Ok(changes)
}
