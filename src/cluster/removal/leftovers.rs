//! What is still on a cluster after a teardown.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::preflight::{BlockingResource, OnStep, installed_crds};
use super::selection::Removal;
use crate::base::diagnostic::Result;
use crate::base::json::{items, text};
use crate::host::kubernetes::ApiClient;
use crate::kubernetes::status::name_of;

#[derive(Default)]
pub struct Leftovers {
    /// Resources that are stuck in Terminating, with no operator to finalize them.
    pub stuck: Vec<BlockingResource>,
    /// Webhook configurations and APIServices whose Service is gone, as kubectl arguments.
    pub dangling: BTreeSet<String>,
    /// The retained CRDs, each with its number of resources.
    pub crds: BTreeMap<String, usize>,
}

impl Leftovers {
    pub fn find(api: &ApiClient, removal: &Removal) -> Result<Self> {
        let mut found = Self::default();
        for (component, crd) in installed_crds(api, removal)? {
            let resources = api.resources_of(&crd)?;
            let blockers = resources.iter().map(|metadata| BlockingResource::new(component, &crd, metadata));
            found.stuck.extend(blockers.filter(|blocker| blocker.is_terminating));
            found.crds.insert(crd, resources.len());
        }
        let kinds = [
            ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"),
            ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"),
            ("apiregistration.k8s.io/v1", "APIService"),
        ];
        for (api_version, kind) in kinds {
            for object in api.collection(api_version, kind, None)?.list()? {
                if calls_a_removed_service(api, removal, &object)? {
                    found.dangling.insert(format!("{}s {}", kind.to_lowercase(), name_of(&object)));
                }
            }
        }
        Ok(found)
    }

    /// Whether any leftover can harm the cluster. A retained CRD cannot.
    pub fn need_attention(&self) -> bool {
        !self.stuck.is_empty() || !self.dangling.is_empty()
    }
}

/// Whether a webhook configuration or an APIService names a Service that is gone from a removed component's namespace.
fn calls_a_removed_service(api: &ApiClient, removal: &Removal, object: &Value) -> Result<bool> {
    let of_webhooks = items(&object["webhooks"]).iter().map(|webhook| &webhook["clientConfig"]["service"]);
    for service in of_webhooks.chain([&object["spec"]["service"]]) {
        let (namespace, name) = (text(&service["namespace"]), text(&service["name"]));
        let is_ours = removal.components.values().any(|record| record.namespace.as_str() == namespace);
        if is_ours && api.collection("v1", "Service", Some(namespace))?.get(name)?.is_none() {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Deletes the removed components' CRDs that have no resources and that no other component uses.
pub fn delete_unused_crds(api: &ApiClient, removal: &Removal, on_step: OnStep) -> Result<()> {
    let in_use: BTreeSet<_> = removal.staying().flat_map(|(_, record)| &record.crds).collect();
    let removed: BTreeSet<_> = removal.components.values().flat_map(|record| &record.crds).collect();
    for crd in removed.difference(&in_use) {
        if api.crds()?.get(crd)?.is_some() && api.resources_of(crd)?.is_empty() {
            on_step(format!("deleting the CRD {crd}"));
            api.crds()?.delete(crd)?;
        }
    }
    Ok(())
}
