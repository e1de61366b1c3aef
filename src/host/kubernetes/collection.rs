//! Reads and changes the objects of one kind, which is found through the API server's discovery.

use std::collections::BTreeSet;

use kube::api::{DeleteParams, DynamicObject, ListParams, ObjectList, Patch, PatchParams, PostParams};
use kube::core::response::StatusSummary;
use kube::core::{GroupVersionKind, Request, Status};
use kube::discovery::{self, ApiResource, Scope};
use kube::{Api, Client};
use serde::Serialize;
use serde_json::{Value, json};

use super::client::{ApiClient, foreign_response, unverified};
use crate::base::diagnostic::Context;
use crate::base::diagnostic::Result;
use crate::base::json::{items, text};
use crate::kubernetes::ObjectId;
use crate::kubernetes::apis::is_built_in_group;

/// These words are in the reason for which a dry run of an unknown kind is refused.
pub const NOT_SERVED: &str = "does not serve";

/// The objects of one kind, in one namespace or in all. A kind that the cluster does not serve has none.
pub struct Collection<'a> {
    client: &'a ApiClient,
    resource: ApiResource,
    namespace: Option<String>,
    is_served: bool,
}

/// The result of a server-side dry run.
pub enum DryRun {
    Stored(Value),
    Refused(String),
}

impl ApiClient {
    /// `namespace` is ignored for a cluster-scoped kind.
    pub(crate) fn collection(&self, api_version: &str, kind: &str, namespace: Option<&str>) -> Result<Collection<'_>> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let wanted = GroupVersionKind::gvk(group, version, kind);
        let find = || self.discovered.borrow().get(api_version)?.iter().find(|(each, _)| each.kind == kind).cloned();
        // A missing kind is looked up each time, because its CRD may have been installed since.
        if find().is_none() && self.serves(api_version)? {
            let group_version = kube::core::GroupVersion::gv(group, version);
            let resources = self.require(&format!("discover {api_version}"), async |client: Client| {
                non_empty(discovery::pinned_group(&client, &group_version).await?.versioned_resources(version))
            })?;
            self.discovered.borrow_mut().insert(api_version.to_owned(), resources);
        }
        let found = find();
        let is_namespaced = found.as_ref().is_some_and(|(_, capabilities)| capabilities.scope == Scope::Namespaced);
        Ok(Collection {
            client: self,
            is_served: found.is_some(),
            resource: found.map_or_else(|| ApiResource::from_gvk(&wanted), |(resource, _)| resource),
            namespace: if is_namespaced { namespace.map(str::to_owned) } else { None },
        })
    }

    fn serves(&self, api_version: &str) -> Result<bool> {
        let groups = self
            .require("list the API groups", async |client: Client| non_empty(client.list_api_groups().await?.groups))?;
        Ok(api_version == "v1"
            || groups.iter().flat_map(|group| &group.versions).any(|each| each.group_version == api_version))
    }

    /// Returns the cluster's version, such as `v1.34.2`.
    pub(crate) fn version(&self) -> Result<String> {
        self.require("read the version", async |client: Client| Ok(client.apiserver_version().await?.git_version))
    }

    /// Returns each API that is not built in, as `group/version/Kind`.
    pub(crate) fn custom_apis(&self) -> Result<BTreeSet<String>> {
        let mut apis = BTreeSet::new();
        let groups = self
            .require("list the API groups", async |client: Client| non_empty(client.list_api_groups().await?.groups))?;
        for version in groups.iter().filter(|group| !is_built_in_group(&group.name)).flat_map(|group| &group.versions) {
            let name = &version.group_version;
            // An aggregated API whose server is down has no list of kinds.
            let is_down = |status: &Status| [404, 503].contains(&status.code);
            let listed = self.request(&format!("discover {name}"), is_down, async |client: Client| {
                client.list_api_group_resources(name).await
            })?;
            let resources = listed.iter().flat_map(|list| &list.resources).filter(|each| !each.name.contains('/'));
            apis.extend(resources.map(|each| format!("{name}/{}", each.kind)));
        }
        Ok(apis)
    }

    pub(crate) fn get(&self, api_version: &str, id: &ObjectId) -> Result<Option<Value>> {
        self.collection(api_version, id.kind.kind(), id.namespace.as_deref())?.get(&id.name)
    }

    pub(crate) fn crds(&self) -> Result<Collection<'_>> {
        self.collection("apiextensions.k8s.io/v1", "CustomResourceDefinition", None)?.served()
    }

    /// Returns the resources of a CRD. Returns `None` if the CRD is not installed.
    pub(crate) fn collection_of_crd(&self, crd: &str, namespace: Option<&str>) -> Result<Option<Collection<'_>>> {
        let Some(definition) = self.crds()?.get(crd)? else { return Ok(None) };
        let spec = &definition["spec"];
        // The stored version needs no conversion webhook, which may be gone.
        let served = items(&spec["versions"]).iter().filter(|version| version["served"] == true);
        let Some(version) = served.max_by_key(|version| version["storage"] == true) else {
            return Err(unverified(format!("the CRD {crd} has no served version")));
        };
        let kind = GroupVersionKind::gvk(text(&spec["group"]), text(&version["name"]), text(&spec["names"]["kind"]));
        let resource = ApiResource::from_gvk_with_plural(&kind, text(&spec["names"]["plural"]));
        Ok(Some(Collection { client: self, resource, namespace: namespace.map(str::to_owned), is_served: true }))
    }

    /// Returns the `metadata` of every resource of a CRD, in all namespaces.
    pub(crate) fn resources_of(&self, crd: &str) -> Result<Vec<Value>> {
        let Some(collection) = self.collection_of_crd(crd, None)? else { return Ok(Vec::new()) };
        Ok(collection.list_metadata()?.into_iter().map(|mut item| item["metadata"].take()).collect())
    }
}

impl Collection<'_> {
    /// Fails if the cluster does not serve this kind.
    pub fn served(self) -> Result<Self> {
        if !self.is_served {
            return Err(unverified(format!("{} {}", self.client.description, self.not_served())));
        }
        Ok(self)
    }

    fn not_served(&self) -> String {
        format!("{NOT_SERVED} {} {}", self.resource.api_version, self.resource.kind)
    }

    fn api(&self, client: Client) -> Api<DynamicObject> {
        match &self.namespace {
            Some(namespace) => Api::namespaced_with(client, namespace, &self.resource),
            None => Api::all_with(client, &self.resource),
        }
    }

    /// Runs a request for one object. Returns `None` if the object does not exist.
    fn on_object<T>(
        &self,
        verb: &str,
        name: &str,
        call: impl AsyncFn(Api<DynamicObject>) -> kube::Result<T>,
    ) -> Result<Option<T>> {
        if !self.is_served {
            return Ok(None);
        }
        // kube's `get_opt` would also accept the 404 page of a proxy.
        let is_not_found = |status: &Status| status.reason == "NotFound";
        let what = format!("{verb} {}/{name}", self.resource.kind);
        Ok(self.client.request(&what, is_not_found, async |client| call(self.api(client)).await)?.ok())
    }

    pub fn get(&self, name: &str) -> Result<Option<Value>> {
        Ok(self.on_object("get", name, async |api| with_kind(api.get(name).await?))?.map(|object| json!(object)))
    }

    /// Deletes with background propagation, so that an object's dependents stay until its finalizers have run.
    pub fn delete(&self, name: &str) -> Result<()> {
        let call = async |api: Api<DynamicObject>| {
            api.delete(name, &DeleteParams::background()).await?.left().map(with_kind).transpose()
        };
        self.on_object("delete", name, call).map(drop)
    }

    /// Creates an object, unless it exists.
    pub fn create(&self, object: &Value) -> Result<()> {
        let object: DynamicObject = serde_json::from_value(object.clone()).context(|| "invalid object".into())?;
        let what = format!("create {}/{}", self.resource.kind, object.metadata.name.as_deref().unwrap_or_default());
        let call = async |client| self.api(client).create(&PostParams::default(), &object).await;
        self.client.request(&what, |status| status.reason == "AlreadyExists", call).map(drop)
    }

    pub fn patch(&self, name: &str, merge: &Value) -> Result<()> {
        self.on_object("patch", name, async |api| {
            with_kind(api.patch(name, &PatchParams::default(), &Patch::Merge(merge)).await?)
        })
        .map(drop)
    }

    pub fn list(&self) -> Result<Vec<Value>> {
        self.list_matching(ListParams::default())
    }

    pub fn list_labelled(&self, selector: &str) -> Result<Vec<Value>> {
        self.list_matching(ListParams::default().labels(selector))
    }

    pub fn list_matching(&self, parameters: ListParams) -> Result<Vec<Value>> {
        self.pages(parameters, async |api, page| api.list(page).await)
    }

    /// Lists every object with only its metadata.
    pub fn list_metadata(&self) -> Result<Vec<Value>> {
        self.pages(ListParams::default(), async |api, page| api.list_metadata(page).await)
    }

    fn pages<T: Clone + Serialize>(
        &self,
        parameters: ListParams,
        call: impl AsyncFn(Api<DynamicObject>, &ListParams) -> kube::Result<ObjectList<T>>,
    ) -> Result<Vec<Value>> {
        const PAGE_SIZE: u32 = 500;
        const MAX_RESTARTS: u32 = 6;
        let what = format!("list {}", self.resource.plural);
        let (mut all, mut page, mut restarts) = (Vec::new(), parameters.limit(PAGE_SIZE), 0);
        if !self.is_served {
            return Ok(all);
        }
        loop {
            let is_expired = |status: &Status| status.code == 410;
            let list =
                match self.client.request(&what, is_expired, async |client| call(self.api(client), &page).await)? {
                    Ok(list) => list,
                    Err(status) if restarts == MAX_RESTARTS => return Err(unverified(status)),
                    Err(_) => {
                        (all, page.continue_token, restarts) = (Vec::new(), None, restarts + 1);
                        continue;
                    }
                };
            for item in list.items {
                // The server leaves these two fields out of the items of a built-in kind.
                let mut object = json!(item);
                (object["apiVersion"], object["kind"]) = (json!(self.resource.api_version), json!(self.resource.kind));
                all.push(object);
            }
            page.continue_token = list.metadata.continue_.filter(|token| !token.is_empty());
            if page.continue_token.is_none() {
                return Ok(all);
            }
        }
    }

    /// Runs a server-side apply as a dry run.
    pub fn try_apply(&self, name: &str, object: &Value, manager: &str) -> Result<DryRun> {
        let parameters = PatchParams::apply(manager).force().dry_run();
        self.dry_run(name, async |client| self.api(client).patch(name, &parameters, &Patch::Apply(object)).await)
    }

    /// Runs the update from one state of an object to another as a dry run.
    pub fn try_update(&self, name: &str, [from, to]: [&Value; 2], manager: &str) -> Result<DryRun> {
        let parameters = PatchParams::apply(manager).validation_strict().dry_run();
        let operations = json_patch::diff(from, to);
        self.dry_run(name, async |client: Client| {
            // `Patch::Json` would need a second version of the json-patch crate.
            let request = Request::new(self.api(client.clone()).resource_url());
            let mut request =
                request.patch(name, &parameters, &Patch::Merge(&operations)).map_err(kube::Error::BuildRequest)?;
            request.headers_mut().insert("Content-Type", http::HeaderValue::from_static("application/json-patch+json"));
            client.request(request).await
        })
    }

    fn dry_run(&self, name: &str, call: impl AsyncFn(Client) -> kube::Result<DynamicObject>) -> Result<DryRun> {
        if !self.is_served {
            return Ok(DryRun::Refused(format!("the cluster {}", self.not_served())));
        }
        Ok(
            match self.client.request(
                &format!("dry-run {}/{name}", self.resource.kind),
                is_about_the_object,
                async |client| with_kind(call(client).await?),
            )? {
                Ok(stored) => DryRun::Stored(json!(stored)),
                Err(status) => DryRun::Refused(status.message),
            },
        )
    }
}

/// Whether the API server has rejected the object itself, and not our access.
fn is_about_the_object(status: &Status) -> bool {
    const OUR_ACCESS: [&str; 2] = [" is forbidden: User ", "attempting to grant RBAC permissions"];
    const DESPITE_500: [&str; 2] = ["failed to create typed", "failed calling webhook"];
    let mentions = |phrases: [&str; 2]| phrases.iter().any(|phrase| status.message.contains(phrase));
    // kube also builds a status from the error page of a proxy, and gives it no metadata.
    let is_from_the_api_server = status.status == Some(StatusSummary::Failure) && status.metadata.is_some();
    match status.code {
        _ if !is_from_the_api_server => false,
        400 | 404 | 409 | 413 | 422 => true,
        403 => !mentions(OUR_ACCESS),
        500 => mentions(DESPITE_500),
        _ => false,
    }
}

/// kube accepts any JSON object, so the `{}` of a gateway would pass for an object or for an empty discovery list.
fn with_kind(object: DynamicObject) -> kube::Result<DynamicObject> {
    if object.types.is_some() { Ok(object) } else { Err(foreign_response()) }
}

fn non_empty<T>(discovered: Vec<T>) -> kube::Result<Vec<T>> {
    if discovered.is_empty() { Err(foreign_response()) } else { Ok(discovered) }
}
