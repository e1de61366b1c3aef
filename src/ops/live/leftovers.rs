//! What is still on a cluster after a teardown.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Selection;
use super::api::{Api, CRDS};
use super::preflight::{Blocker, installed_crds};
use crate::base::diagnostic::Result;
use crate::base::json::{items, text};

#[derive(Default)]
pub struct Leftovers {
    /// Resources that are terminating, with no operator to finish that.
    pub stuck: Vec<Blocker>,
    /// Webhook configurations and APIServices whose Service is gone, as kubectl names them.
    pub unbacked: BTreeSet<String>,
    /// The retained CRDs, each with its number of resources.
    pub crds: BTreeMap<String, usize>,
}

impl Leftovers {
    pub fn find(api: &Api, selection: &Selection) -> Result<Self> {
        let mut found = Self::default();
        for (component, crds) in installed_crds(api, selection)? {
            for crd in crds {
                let resources = api.resources_of(&crd)?;
                found.stuck.extend(
                    resources
                        .iter()
                        .map(|metadata| Blocker::new(component, &crd, metadata))
                        .filter(|each| each.is_terminating),
                );
                found.crds.insert(crd, resources.len());
            }
        }
        let collections = [
            ("admissionregistration.k8s.io", "validatingwebhookconfigurations"),
            ("admissionregistration.k8s.io", "mutatingwebhookconfigurations"),
            ("apiregistration.k8s.io", "apiservices"),
        ];
        let is_ours = |service: &&Value| {
            selection.components.values().any(|record| service["namespace"] == record.namespace.as_str())
        };
        for (group, plural) in collections {
            for object in api.list(&format!("/apis/{group}/v1/{plural}"))? {
                let services = items(&object["webhooks"])
                    .iter()
                    .map(|webhook| &webhook["clientConfig"]["service"])
                    .chain([&object["spec"]["service"]]);
                for service in services.filter(is_ours) {
                    if api
                        .get(&format!(
                            "/api/v1/namespaces/{}/services/{}",
                            text(&service["namespace"]),
                            text(&service["name"])
                        ))?
                        .is_none()
                    {
                        found.unbacked.insert(format!("{plural} {}", text(&object["metadata"]["name"])));
                    }
                }
            }
        }
        Ok(found)
    }

    /// Whether any of it can harm the cluster, as a retained CRD cannot.
    pub fn need_attention(&self) -> bool {
        !self.stuck.is_empty() || !self.unbacked.is_empty()
    }
}

/// Deletes the CRDs that the selection brought, that no other component uses, and that have no resources.
pub fn delete_unused_crds(api: &Api, selection: &Selection, say: &dyn Fn(String)) -> Result<()> {
    let staying = selection.inventory.components.iter().filter(|(name, _)| !selection.components.contains_key(name));
    let in_use: BTreeSet<_> = staying.flat_map(|(_, record)| &record.crds).collect();
    let brought: BTreeSet<_> = selection.components.values().flat_map(|record| &record.crds).collect();
    for crd in brought.difference(&in_use) {
        let path = format!("{CRDS}/{crd}");
        if api.get(&path)?.is_some() && api.resources_of(crd)?.is_empty() {
            say(format!("deleting the CRD {crd}"));
            api.delete(&path)?;
        }
    }
    Ok(())
}
