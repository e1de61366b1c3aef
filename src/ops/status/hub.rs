//! The controller's own objects for the chosen clusters, read with one list for each kind.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde_json::Value;

use super::version::Versions;
use crate::base::diagnostic::Result;
use crate::compile::emit::{argocd, flux};
use crate::host::discovery::Discovery;
use crate::host::kubernetes::ApiClient;
use crate::inventory::{CLUSTER_LABEL, Inventory};
use crate::kubernetes::status::{label, name_of};
use crate::language::Target;

type ByName = BTreeMap<String, Rc<Value>>;

pub struct Hub<'a> {
    discovery: Discovery<'a>,
    /// By the path of each list.
    lists: RefCell<BTreeMap<String, ByName>>,
    /// The query that selects the objects of the chosen clusters.
    query: String,
    pub versions: Versions,
}

/// The `apiVersion` and kind of the root and its children.
pub fn child_kind(target: Target) -> (&'static str, &'static str) {
    match target {
        Target::ArgoCd => (argocd::common::API_VERSION, "Application"),
        Target::Flux => (flux::common::API_VERSION, "Kustomization"),
    }
}

impl<'a> Hub<'a> {
    pub fn read(api: &'a ApiClient, clusters: &BTreeSet<String>) -> Result<Self> {
        /// More names would make the URL too long for some proxies.
        const MOST_NAMED: usize = 50;
        let mut selector = CLUSTER_LABEL.to_owned();
        if clusters.len() <= MOST_NAMED {
            selector += &format!(" in ({})", Vec::from_iter(clusters.iter().map(String::as_str)).join(","));
        }
        let query = form_urlencoded::Serializer::new(String::new()).append_pair("labelSelector", &selector).finish();
        Ok(Self { discovery: Discovery::of(api)?, lists: RefCell::default(), query, versions: Versions::default() })
    }

    pub fn api(&self) -> &ApiClient {
        self.discovery.api
    }

    /// An object in the namespace of a cluster's controller.
    pub fn find(&self, of: &Inventory, kind: (&str, &str), name: &str) -> Result<Option<Rc<Value>>> {
        self.with_list(of, kind, |list| list.get(name).cloned())
    }

    fn with_list<T>(
        &self,
        of: &Inventory,
        (api_version, kind): (&str, &str),
        read: impl Fn(&ByName) -> T,
    ) -> Result<T> {
        let Some(path) = self.discovery.collection(api_version, kind, Some(of.controller.as_str()))? else {
            return Ok(read(&ByName::new()));
        };
        let mut lists = self.lists.borrow_mut();
        if !lists.contains_key(&path) {
            // A GitRepository that `flux.source` names has no label of ours.
            let query = if kind == "GitRepository" { "" } else { &self.query };
            let all = self.discovery.api.list(&format!("{path}?{query}"))?;
            lists
                .insert(path.clone(), all.into_iter().map(|each| (name_of(&each).to_owned(), Rc::new(each))).collect());
        }
        Ok(read(&lists[&path]))
    }

    /// The names of a cluster's live Applications or Kustomizations below the root, without the cluster's name in front.
    pub fn child_names(&self, of: &Inventory) -> Result<Vec<String>> {
        let prefix = format!("{}-", of.cluster);
        self.with_list(of, child_kind(of.target), |list| {
            let candidates = list.range(prefix.clone()..).take_while(|(name, _)| name.starts_with(&prefix));
            let own = candidates.filter(|(_, live)| label(live, CLUSTER_LABEL) == of.cluster.as_str());
            own.map(|(name, _)| name[prefix.len()..].to_owned()).collect()
        })
    }

    pub fn root(&self, of: &Inventory) -> Result<Option<Rc<Value>>> {
        self.find(of, child_kind(of.target), of.cluster.as_str())
    }

    pub fn child(&self, of: &Inventory, name: &str) -> Result<Option<Rc<Value>>> {
        self.find(of, child_kind(of.target), &format!("{}-{name}", of.cluster))
    }
}
