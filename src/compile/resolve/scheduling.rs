//! Puts a cluster's node selectors and tolerations where a chart's facts say.

use std::collections::BTreeMap;

use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::yaml::{Content, Node};
use crate::compile::load::project::Loaded;
use crate::compile::world::chart::Chart;
use crate::language::{ChartFacts, Cluster, ComponentName, Pools, SchedulingPaths, ValuePath};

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

/// For a chart of which nothing says where `scheduling` goes. The catalog's say so wherever they have pods.
pub fn warn_if_unplaced(
    cluster: &Loaded<Cluster>,
    component: &ComponentName,
    chart: &Chart,
    facts: Option<&Loaded<ChartFacts>>,
    report: &mut Report,
) {
    let is_placed = facts.is_some_and(|facts| facts.is_built_in() || facts.node.get("scheduling").is_some());
    let Some(scheduling) = cluster.node.get("scheduling").filter(|_| !is_placed) else { return };
    let message =
        format!("`scheduling` does not reach `{component}`: nothing says where it goes in the chart's values");
    let hint = format!(
        "give the paths in a `kind: Chart` named {}, or `scheduling: {{}}` there if it has no pods",
        chart.name
    );
    report.push(Diagnostic::warning(message).at(&scheduling.span).hint(hint));
}

#[cfg(test)]
mod tests {

    use crate::base::json::{items, text};
    use crate::base::words::join;
    use crate::testing::sandbox::Sandbox;

    fn agent(values: &str) -> Sandbox {
        let paths = "scheduling: {system: {nodeSelector: [a.selector], tolerations: [all]}, gpu: {tolerations: [all]}}";
        let overlay = format!("kind: Overlay, components: {{w: {{values: {{{values}}}}}}}");
        Sandbox::new().chart("w", "").facts("w", paths).document(&overlay)
    }

    #[test]
    fn scheduling_lies_between_the_overlays_and_the_clusters_own_values() {
        let project =
            agent("a: {selector: {pool: overlay}}").cluster("scheduling: {system: {nodeSelector: {pool: system}}}");
        assert_eq!(project.plan().values_of("w")["a"]["selector"]["pool"], "system");
        let project = project.set("w", "values: {a: {selector: {pool: own}}}");
        assert_eq!(project.plan().values_of("w")["a"]["selector"]["pool"], "own");
    }

    #[test]
    fn an_agent_gets_the_tolerations_of_both_pools_and_keeps_its_own_for_one_that_has_none() {
        let keys = |pools: &str| {
            let values = agent("all: [{key: own}]").cluster(&format!("scheduling: {{{pools}}}")).plan().values_of("w");
            join(items(&values["all"]).iter().map(|each| text(&each["key"])))
        };
        assert_eq!(
            keys("system: {tolerations: [{key: s}, {key: both}]}, gpu: {tolerations: [{key: both}, {key: g}]}"),
            "s, both, g"
        );
        assert_eq!(keys("gpu: {tolerations: [{key: g}]}"), "own, g");
        assert_eq!(keys(""), "own");
    }

    #[test]
    fn a_chart_without_such_facts_draws_a_warning() {
        let project = Sandbox::new().chart("w", "").cluster("scheduling: {system: {nodeSelector: {pool: system}}}");
        let warns = |project: Sandbox| project.plan().warnings.contains("`scheduling` does not reach `w`");
        assert!(warns(project.clone()) && warns(project.clone().facts("w", "hooks: {}")));
        assert!(!warns(project.facts("w", "scheduling: {}")));
    }
}
