//! Reads the controller's objects from the management cluster, with one list request for each kind.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde_json::Value;

use super::version::Versions;
use crate::base::diagnostic::Result;
use crate::compile::emit::child_kind;
use crate::host::kubernetes::ApiClient;
use crate::kubernetes::status::{label, name_of};
use crate::store::{CLUSTER_LABEL, Inventory};

type ByName = BTreeMap<String, Rc<Value>>;

pub struct ManagementCluster<'a> {
    pub api: &'a ApiClient,
    /// Cached lists, by kind and namespace.
    lists: RefCell<BTreeMap<String, Rc<ByName>>>,
    /// The label selector for the objects of the chosen clusters.
    selector: String,
    pub versions: Versions,
}

impl<'a> ManagementCluster<'a> {
    pub fn new(api: &'a ApiClient, clusters: &BTreeSet<String>) -> Self {
        /// More names would make the URL too long for some proxies.
        const MAX_NAMES: usize = 50;
        let mut selector = CLUSTER_LABEL.to_owned();
        if clusters.len() <= MAX_NAMES {
            selector += &format!(" in ({})", Vec::from_iter(clusters.iter().map(String::as_str)).join(","));
        }
        Self { api, lists: RefCell::default(), selector, versions: Versions::default() }
    }

    /// Returns an object in the namespace of a cluster's controller.
    pub fn find(&self, of: &Inventory, kind: (&str, &str), name: &str) -> Result<Option<Rc<Value>>> {
        Ok(self.list(of, kind)?.get(name).cloned())
    }

    fn list(&self, of: &Inventory, (api_version, kind): (&str, &str)) -> Result<Rc<ByName>> {
        let key = format!("{kind} {}", of.controller);
        let mut lists = self.lists.borrow_mut();
        if !lists.contains_key(&key) {
            // A GitRepository that `flux.source` names has no label of ours.
            let selector = if kind == "GitRepository" { "" } else { &self.selector };
            let all = self.api.collection(api_version, kind, Some(of.controller.as_str()))?.list_labelled(selector)?;
            let by_name = all.into_iter().map(|each| (name_of(&each).to_owned(), Rc::new(each))).collect();
            lists.insert(key.clone(), Rc::new(by_name));
        }
        Ok(lists[&key].clone())
    }

    /// Returns a cluster's live Applications or Kustomizations below the root, by name without the cluster prefix.
    pub fn children(&self, of: &Inventory) -> Result<ByName> {
        let (prefix, list) = (format!("{}-", of.cluster), self.list(of, child_kind(of.target))?);
        let candidates = list.range(prefix.clone()..).take_while(|(name, _)| name.starts_with(&prefix));
        let own = candidates.filter(|(_, live)| label(live, CLUSTER_LABEL) == of.cluster.as_str());
        Ok(own.map(|(name, live)| (name[prefix.len()..].to_owned(), live.clone())).collect())
    }

    pub fn root(&self, of: &Inventory) -> Result<Option<Rc<Value>>> {
        self.find(of, child_kind(of.target), of.cluster.as_str())
    }

    pub fn child(&self, of: &Inventory, name: &str) -> Result<Option<Rc<Value>>> {
        self.find(of, child_kind(of.target), &format!("{}-{name}", of.cluster))
    }
}
