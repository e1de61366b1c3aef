//! Puts a cluster's node selectors and tolerations where a chart's facts say.

use std::collections::BTreeMap;

use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::yaml::{Content, Node};
use crate::compile::load::project::Loaded;
use crate::compile::world::chart::Chart;
use crate::language::{Cluster, ComponentName, Pools, SchedulingPaths, ValuePath};

pub fn apply(cluster: &Loaded<Cluster>, paths: &Pools<SchedulingPaths>, values: &mut Node) {
    let pools = [("system", &paths.system), ("gpu", &paths.gpu)];
    for (pool, paths) in pools {
        let Some(selector) = cluster.node.find(&["scheduling", pool, "nodeSelector"]) else { continue };
        for path in &paths.node_selector {
            values.set(&path.keys(), selector.clone());
        }
    }
    // An agent for every node is listed under both pools, and gets the tolerations of both.
    let mut lists_by_path: BTreeMap<&ValuePath, Vec<Option<&Node>>> = BTreeMap::new();
    for (pool, paths) in pools {
        for path in &paths.tolerations {
            lists_by_path.entry(path).or_default().push(cluster.node.find(&["scheduling", pool, "tolerations"]));
        }
    }
    for (path, lists) in lists_by_path {
        set_tolerations(&path.keys(), &lists, values);
    }
}

/// `lists` has `None` for a pool that the cluster says nothing about. For that one, the chart keeps those it had.
fn set_tolerations(keys: &[String], lists: &[Option<&Node>], values: &mut Node) {
    let Some(first_written) = lists.iter().flatten().next() else { return };
    let mut tolerations: Vec<Node> = Vec::new();
    for list in lists.iter().filter_map(|list| list.or(values.find(keys))) {
        for toleration in list.items() {
            if !tolerations.contains(toleration) {
                tolerations.push(toleration.clone());
            }
        }
    }
    values.set(keys, Node { content: Content::List(tolerations), span: first_written.span.clone() });
}

/// For a chart without facts.
pub fn warn_if_set(cluster: &Loaded<Cluster>, component: &ComponentName, chart: &Chart, report: &mut Report) {
    let Some(scheduling) = cluster.node.get("scheduling") else { return };
    let message =
        format!("`scheduling` does not reach `{component}`: nothing says where it goes in the chart's values");
    let hint = format!("give the paths in a `kind: Chart` named {}", chart.name);
    report.push(Diagnostic::warning(message).at(&scheduling.span).hint(hint));
}
