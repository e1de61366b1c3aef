//! Writes a cluster's node selectors and tolerations to the value paths that the `Chart` document lists.

use super::resolved::Resolved;
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::yaml::{Content, Node};
use crate::compile::load::project::Loaded;
use crate::language::{ChartDocument, Cluster};

pub fn apply(cluster: &Loaded<Cluster>, facts: &Loaded<ChartDocument>, values: &mut Node) {
    // Each pool's tolerations are prepended, so the system pool goes last in order to end up first.
    for (pool, paths) in [("gpu", &facts.scheduling.gpu), ("system", &facts.scheduling.system)] {
        if let Some(selector) = cluster.node.find(&["scheduling", pool, "nodeSelector"]) {
            for path in &paths.node_selector {
                values.set(&path.keys(), selector.clone());
            }
        }
        let Some(written) = cluster.node.find(&["scheduling", pool, "tolerations"]) else { continue };
        for path in &paths.tolerations {
            let kept = |pool| facts.node.find(&["scheduling", pool, "keeps", path.as_str()]);
            let present = values.find(&path.keys()).or(kept("gpu")).or(kept("system"));
            values.set(&path.keys(), merged_tolerations(written, present));
        }
    }
}

fn merged_tolerations(written: &Node, present: Option<&Node>) -> Node {
    let mut tolerations = written.items().to_vec();
    for toleration in present.iter().flat_map(|list| list.items()) {
        if !tolerations.iter().any(|each| covers(each, toleration)) {
            tolerations.push(toleration.clone());
        }
    }
    Node { content: Content::List(tolerations), span: written.span.clone() }
}

/// Whether `wide` makes `narrow` redundant.
fn covers(wide: &Node, narrow: &Node) -> bool {
    let (wide, narrow) = (wide.to_value(), narrow.to_value());
    let allows = |field: &str| wide[field].is_null() || wide[field] == narrow[field];
    wide == narrow || (wide["operator"] == "Exists" && ["key", "effect", "tolerationSeconds"].into_iter().all(allows))
}

/// Warns if no `Chart` document has `scheduling` paths. The catalog's documents omit them only if there are no pods.
pub fn warn_if_paths_unknown(cluster: &Loaded<Cluster>, component: &Resolved, report: &mut Report) {
    let (Some(chart), Some(scheduling)) = (&component.chart, cluster.node.get("scheduling")) else { return };
    if component.facts.as_ref().is_some_and(|facts| facts.is_built_in() || facts.node.get("scheduling").is_some()) {
        return;
    }
    let name = &component.name;
    let message = format!("`scheduling` is not applied to `{name}`: no `Chart` document says which values to set");
    let paths = "{system: {nodeSelector: [nodeSelector], tolerations: [tolerations]}}";
    let document = format!("{{kind: Chart, name: {}, scheduling: {paths}}}", chart.name);
    let hint = format!("give the chart's value paths, or `scheduling: {{}}` if it has no pods:  {document}");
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
    fn scheduling_overrides_overlays_but_not_the_clusters_own_values() {
        let project =
            agent("a: {selector: {pool: overlay}}").cluster("scheduling: {system: {nodeSelector: {pool: system}}}");
        assert_eq!(project.plan().values_of("w")["a"]["selector"]["pool"], "system");
        let project = project.set("w", "values: {a: {selector: {pool: own}}}");
        assert_eq!(project.plan().values_of("w")["a"]["selector"]["pool"], "own");
    }

    fn tolerated(project: Sandbox, pools: &str) -> String {
        let values = project.cluster(&format!("scheduling: {{{pools}}}")).plan().values_of("w");
        join(items(&values["all"]).iter().map(|each| text(&each["key"])))
    }

    #[test]
    fn tolerations_add_to_those_of_lower_layers_and_an_agent_gets_those_of_both_pools() {
        let keys = |pools: &str| tolerated(agent("all: [{key: own}]"), pools);
        assert_eq!(
            keys("system: {tolerations: [{key: s}, {key: both}]}, gpu: {tolerations: [{key: both}, {key: g}]}"),
            "s, both, g, own"
        );
        assert_eq!(keys("gpu: {tolerations: [{key: own, operator: Exists}]}"), "own");
        assert_eq!(keys("gpu: {tolerations: [{key: own, operator: Exists, effect: NoExecute}]}"), "own, own");
        assert_eq!(keys("gpu: {tolerations: []}"), "own");
        assert_eq!(keys(""), "own");
    }

    #[test]
    fn tolerations_add_to_the_charts_kept_defaults() {
        let facts =
            "scheduling: {system: {tolerations: [all]}, gpu: {tolerations: [all], keeps: {all: [{key: needed}]}}}";
        let project = Sandbox::new().chart("w", "").facts("w", facts);
        assert_eq!(tolerated(project.clone(), "gpu: {tolerations: [{key: g}]}"), "g, needed");
        assert_eq!(tolerated(project.clone(), "system: {tolerations: [{key: s}]}"), "s, needed");
        assert_eq!(tolerated(project, ""), "");
    }

    #[test]
    fn a_chart_without_scheduling_paths_warns() {
        let project = Sandbox::new().chart("w", "").cluster("scheduling: {system: {nodeSelector: {pool: system}}}");
        let warns = |project: Sandbox| project.plan().warnings.contains("`scheduling` is not applied to `w`");
        assert!(warns(project.clone()) && warns(project.clone().facts("w", "hooks: {}")));
        assert!(!warns(project.facts("w", "scheduling: {}")));
    }
}
