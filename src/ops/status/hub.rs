//! The controller's own objects for all clusters, read with one request for each kind.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value;

use crate::base::diagnostic::Result;
use crate::compile::emit::{argocd, flux};
use crate::host::discovery::Discovery;
use crate::host::kubernetes::ApiClient;
use crate::inventory::Inventory;
use crate::kubernetes::status::name_of;
use crate::language::Target;

type ByName = BTreeMap<String, Rc<Value>>;

pub struct Hub<'a> {
    discovery: Discovery<'a>,
    /// By the path of each list.
    lists: RefCell<BTreeMap<String, ByName>>,
}

/// The `apiVersion` and kind of the root and its children.
pub fn child_kind(target: Target) -> (&'static str, &'static str) {
    match target {
        Target::ArgoCd => (argocd::common::API_VERSION, "Application"),
        Target::Flux => (flux::common::API_VERSION, "Kustomization"),
    }
}

impl<'a> Hub<'a> {
    pub fn read(api: &'a ApiClient) -> Result<Self> {
        Ok(Self { discovery: Discovery::of(api)?, lists: RefCell::default() })
    }

    pub fn api(&self) -> &ApiClient {
        self.discovery.api
    }

    /// An object in the namespace of a cluster's controller.
    pub fn find(&self, of: &Inventory, (api_version, kind): (&str, &str), name: &str) -> Result<Option<Rc<Value>>> {
        let Some(path) = self.discovery.collection(api_version, kind, Some(of.controller.as_str()))? else {
            return Ok(None);
        };
        let mut lists = self.lists.borrow_mut();
        if !lists.contains_key(&path) {
            let all = self.discovery.api.list_at_once(&path)?;
            lists
                .insert(path.clone(), all.into_iter().map(|each| (name_of(&each).to_owned(), Rc::new(each))).collect());
        }
        Ok(lists[&path].get(name).cloned())
    }

    pub fn root(&self, of: &Inventory) -> Result<Option<Rc<Value>>> {
        self.find(of, child_kind(of.target), of.cluster.as_str())
    }

    pub fn child(&self, of: &Inventory, name: &str) -> Result<Option<Rc<Value>>> {
        self.find(of, child_kind(of.target), &format!("{}-{name}", of.cluster))
    }
}
