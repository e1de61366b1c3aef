//! Reads objects by their kind, at the paths that the API server itself names.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::kubernetes::ApiClient;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::json::{items, text};
use crate::kubernetes::ObjectId;

/// What one server serves. It is asked once, so make a new one to see new CRDs.
pub struct Discovery<'a> {
    pub api: &'a ApiClient,
    api_versions: BTreeSet<String>,
    /// The list of resources of each `apiVersion` that was needed.
    resources: RefCell<BTreeMap<String, Value>>,
}

impl<'a> Discovery<'a> {
    pub fn of(api: &'a ApiClient) -> Result<Self> {
        let groups = required(api, "/apis", "APIGroupList")?;
        let mut api_versions = BTreeSet::from(["v1".to_owned()]);
        for group in items(&groups["groups"]) {
            api_versions.extend(items(&group["versions"]).iter().map(|each| text(&each["groupVersion"]).to_owned()));
        }
        Ok(Self { api, api_versions, resources: RefCell::default() })
    }

    /// The path that lists a kind in one namespace or in all. `None` if the kind is not served.
    pub fn collection(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Result<Option<String>> {
        if !self.api_versions.contains(api_version) {
            return Ok(None);
        }
        let base = if api_version == "v1" { "/api/v1".to_owned() } else { format!("/apis/{api_version}") };
        let mut resources = self.resources.borrow_mut();
        if !resources.contains_key(api_version) {
            resources.insert(api_version.to_owned(), required(self.api, &base, "APIResourceList")?);
        }
        let is_it = |each: &&Value| each["kind"] == kind && !text(&each["name"]).contains('/');
        let Some(resource) = items(&resources[api_version]["resources"]).iter().find(is_it) else { return Ok(None) };
        let plural = text(&resource["name"]);
        Ok(Some(match namespace {
            Some(namespace) if resource["namespaced"] == true => format!("{base}/namespaces/{namespace}/{plural}"),
            _ => format!("{base}/{plural}"),
        }))
    }

    pub fn path_of(&self, api_version: &str, id: &ObjectId) -> Result<Option<String>> {
        // The name of a role may hold a space or a question mark.
        let name = String::from_iter(form_urlencoded::byte_serialize(id.name.as_bytes())).replace('+', "%20");
        let collection = self.collection(api_version, id.kind.kind(), id.namespace.as_deref())?;
        Ok(collection.map(|collection| format!("{collection}/{name}")))
    }

    pub fn get(&self, api_version: &str, id: &ObjectId) -> Result<Option<Value>> {
        self.path_of(api_version, id)?.map_or(Ok(None), |path| self.api.get(&path))
    }

    /// Each item has its `apiVersion` and `kind`, which the server leaves out for its own kinds.
    pub fn list(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Result<Vec<Value>> {
        let Some(path) = self.collection(api_version, kind, namespace)? else { return Ok(Vec::new()) };
        let mut all = self.api.list(&path)?;
        for item in &mut all {
            item["apiVersion"] = api_version.into();
            item["kind"] = kind.into();
        }
        Ok(all)
    }
}

fn required(api: &ApiClient, path: &str, kind: &str) -> Result<Value> {
    match api.get(path)? {
        Some(answer) if answer["kind"] == kind => Ok(answer),
        _ => Diagnostic::unverified(format!("could not verify: {} has no {path}", api.description)).into(),
    }
}
