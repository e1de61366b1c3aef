//! The result of loading: the settings and all documents of a project.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use serde::de::DeserializeOwned;

use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::source::Location;
use crate::base::words::cluster_list;
use crate::base::yaml::Node;
use crate::compile::catalog::CatalogEntry;
use crate::kubernetes::GroupKind;
use crate::language::{
    ChartDocument, Cluster, ClusterName, ComponentDocument, ComponentName, Contract, Criterion, Kind, KindSettings,
    Overlay, Readiness, Recipe, Settings,
};
use crate::language::{CrdSummary, Delivery};
use crate::store::{ChartRecord, ComponentRecord};

pub const SETTINGS_FILE: &str = "aicr.yaml";

/// A typed document, with its YAML node for the source location of each value.
#[derive(Debug)]
pub struct Loaded<T> {
    pub data: T,
    pub node: Node,
    digest: OnceLock<Digest>,
}

impl<T> Deref for Loaded<T> {
    type Target = T;
    fn deref(&self) -> &T {
        &self.data
    }
}

impl<T: DeserializeOwned> Loaded<T> {
    /// Deserializes a node that has passed schema validation.
    pub fn from_node(node: Node) -> Result<Self> {
        match serde_json::from_value(node.to_value()) {
            Ok(data) => Ok(Self { data, node, digest: OnceLock::new() }),
            Err(cause) => Diagnostic::error("invalid document").caused_by(cause).at(&node.span).into(),
        }
    }
}

impl<T> Loaded<T> {
    /// Returns this document's entry in `aicr.lock`, if it comes from the catalog.
    pub fn catalog_entry(&self, kind: Kind, name: &str) -> Option<CatalogEntry> {
        if !self.is_built_in() {
            return None;
        }
        let digest = self.digest.get_or_init(|| Digest::of_data(&self.node.to_value()));
        Some((format!("{}/{name}", kind.name()), digest.clone()))
    }

    pub fn is_built_in(&self) -> bool {
        self.node.span.source.location == Location::Catalog
    }
}

pub type Index<K, T> = BTreeMap<K, Arc<Loaded<T>>>;

/// The catalog's documents and the project's. A project's document replaces the catalog's of the same name.
pub struct Project {
    pub settings: Loaded<Settings>,
    pub components: Index<ComponentName, ComponentDocument>,
    pub recipes: Index<String, Recipe>,
    pub overlays: Index<String, Overlay>,
    pub clusters: Index<ClusterName, Cluster>,
    pub charts: Index<String, ChartDocument>,
    /// Maps each of a chart's `otherNames` to the name of its `Chart` document.
    pub chart_names: BTreeMap<String, String>,
    /// By `chart@version`.
    pub contracts: Index<String, Contract>,
    pub criteria: Index<String, Criterion>,
    /// A hash of `aicr.yaml` and of the project's documents other than Clusters. Comments do not count.
    pub common_documents: Digest,
    /// The catalog's names that the project had first, and that the catalog leaves alone.
    pub shadowed: BTreeSet<String>,
}

pub fn contract_key(chart: &str, version: &str) -> String {
    format!("{chart}@{version}")
}

impl Project {
    /// Returns the contract of a chart that is or was linked.
    pub fn contract_of(&self, chart: &ChartRecord) -> Option<&Contract> {
        let contract = self.contracts.get(&contract_key(&chart.name, &chart.version))?;
        if chart.delivery == Delivery::Linked { Some(&contract.data) } else { None }
    }

    /// Returns the CRDs of a component's linked chart.
    pub fn linked_crds<'a>(&'a self, component: &'a ComponentRecord) -> impl Iterator<Item = &'a CrdSummary> {
        let all =
            component.chart.iter().filter_map(|chart| self.contract_of(chart)).flat_map(|contract| &contract.crds);
        all.map(|shipped| &shipped.item).filter(|summary| component.crds.contains(&summary.crd.name()))
    }

    /// Returns the named clusters in name order, or all clusters if `names` is empty.
    pub fn chosen_clusters(&self, names: &[String], report: &mut Report) -> Result<Vec<Arc<Loaded<Cluster>>>> {
        for name in names {
            report.keep(self.cluster(name));
        }
        report.checkpoint()?;
        let is_chosen = |name: &ClusterName| names.is_empty() || names.iter().any(|each| each == name.as_str());
        Ok(self.clusters.values().filter(|cluster| is_chosen(&cluster.name)).cloned().collect())
    }

    /// Returns the name of the project's cluster. Fails unless there is exactly one.
    pub fn only_cluster(&self) -> Result<&ClusterName> {
        let names = Vec::from_iter(self.clusters.keys());
        match names[..] {
            [only] => Ok(only),
            [] => Diagnostic::error("the project has no cluster")
                .hint("add a `kind: Cluster` document under recipes/")
                .into(),
            _ => Diagnostic::error(format!("name a cluster: the project has {}", cluster_list(&names)))
                .hint("`aicr list` shows them all")
                .into(),
        }
    }

    pub fn cluster(&self, name: &str) -> Result<&Arc<Loaded<Cluster>>> {
        self.clusters.get(name).ok_or_else(|| Diagnostic::unknown("cluster", name, self.clusters.keys()).into())
    }

    /// The layers that may apply to several clusters.
    pub fn common_layers(&self) -> impl Iterator<Item = &Node> {
        let recipes = self.recipes.values().map(|each| &each.node);
        [&self.settings.node].into_iter().chain(recipes).chain(self.overlays.values().map(|each| &each.node))
    }

    pub fn layers(&self) -> impl Iterator<Item = &Node> {
        self.common_layers().chain(self.clusters.values().map(|each| &each.node))
    }

    /// Returns a component's entries in all documents except Clusters, whichever clusters they apply to.
    pub fn entries_for(&self, name: &ComponentName) -> Vec<&Node> {
        let in_layers = self.common_layers().filter_map(|layer| layer.find(&["components", name.as_str()]));
        self.components.get(name).map(|each| &each.node).into_iter().chain(in_layers).collect()
    }

    pub fn chart_document_of(&self, chart: &str) -> Option<&Arc<Loaded<ChartDocument>>> {
        self.charts.get(chart).or_else(|| self.charts.get(self.chart_names.get(chart)?))
    }

    /// Returns the `Chart` documents. The project's own come last, because they override the catalog's.
    fn charts_by_precedence(&self) -> impl DoubleEndedIterator<Item = &Arc<Loaded<ChartDocument>>> {
        let built_in = self.charts.values().filter(|chart| chart.is_built_in());
        built_in.chain(self.charts.values().filter(|chart| !chart.is_built_in()))
    }

    /// Returns the entry for `kind` that has the highest precedence.
    pub fn kind_facts(&self, kind: &GroupKind) -> Option<&KindSettings> {
        self.charts_by_precedence().rev().find_map(|chart| chart.kinds.as_ref()?.get(kind))
    }

    /// Returns the entries for `kind` in all `Chart` documents.
    pub fn all_kind_facts<'a>(&'a self, kind: &'a GroupKind) -> impl Iterator<Item = &'a KindSettings> {
        self.charts.values().filter_map(|chart| chart.kinds.as_ref()?.get(kind))
    }

    /// Returns one setting, such as `ready`, of every kind that has that setting.
    pub fn setting_by_kind<'a, T>(
        &'a self,
        setting: impl Fn(&'a KindSettings) -> Option<T>,
    ) -> BTreeMap<&'a GroupKind, T> {
        let kinds = self.charts_by_precedence().flat_map(|chart| chart.kinds.iter().flatten());
        kinds.filter_map(|(kind, facts)| Some((kind, setting(facts)?))).collect()
    }

    pub fn readiness(&self) -> BTreeMap<&GroupKind, &Readiness> {
        let rules = self.setting_by_kind(|facts| facts.ready.as_ref());
        rules.into_iter().filter_map(|(kind, rule)| Some((kind, rule.as_ref()?))).collect()
    }
}
