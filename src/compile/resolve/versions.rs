//! Applies `byVersion` entries, and checks the Kubernetes versions that a chart's vendor supports.

use super::chart::chart_of;
use super::layers::{Entry, Layers};
use super::merge::merge_fields;
use super::resolved::Resolved;
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::yaml::Node;
use crate::compile::load::project::Loaded;
use crate::compile::world::ProjectFiles;
use crate::language::{Cluster, ComponentName, ComponentSpec};

/// Returns each entry's node with its matching `byVersion` settings applied.
pub fn apply(world: &dyn ProjectFiles, layers: &Layers, name: &ComponentName, entries: &[Entry]) -> Vec<Node> {
    let mut nodes = Vec::new();
    for entry in entries {
        let mut node = entry.node.clone();
        node.remove("byVersion");
        for (part, written) in entry.spec.by_version.iter().zip(entry.node.items_of("byVersion")) {
            let version = chart_version(world, layers, part.of.as_ref().unwrap_or(name));
            if version.is_some_and(|version| part.versions.allows(&version)) {
                for field in ["chart", "values"] {
                    if let Some(value) = written.get(field) {
                        node.set(&[field], value.without_empty_keys());
                    }
                }
            }
        }
        nodes.push(node);
    }
    nodes
}

pub fn refuse_unknown_components(layers: &Layers, entries: &[Entry], report: &mut Report) {
    let project = layers.project;
    for entry in entries {
        for (part, written) in entry.spec.by_version.iter().zip(entry.node.items_of("byVersion")) {
            if let Some(name) = &part.of
                && !project.components.contains_key(name)
                && !project.settings.components.contains_key(name)
                && !layers.is_defined_for_others(name)
            {
                let known = project.components.keys().chain(layers.component_names(&mut Report::default()));
                report.push(Diagnostic::unknown("component", name.as_str(), known).at(written.place(&["of"])));
            }
        }
    }
}

/// Returns `None` if the cluster does not run the component. Errors are reported when that component is resolved.
fn chart_version(world: &dyn ProjectFiles, layers: &Layers, name: &ComponentName) -> Option<String> {
    if !layers.component_names(&mut Report::default()).contains(name) {
        return None;
    }
    let spec: Loaded<ComponentSpec> = Loaded::from_node(merge_fields(&layers.entries(name))).ok()?;
    let chart = chart_of(world, name, &spec, &layers.project.settings).ok()??;
    (spec.enabled != Some(false)).then_some(chart.version)
}

pub fn warn_if_unsupported(cluster: &Loaded<Cluster>, component: &Resolved, report: &mut Report) {
    let (Some(chart), Some(facts)) = (&component.chart, &component.facts) else { return };
    let Some(range) = facts.for_version(&chart.version).find_map(|each| each.supports.as_ref()) else { return };
    let actual = &cluster.kubernetes;
    if !actual.fits(range) {
        let warning = Diagnostic::warning(format!("the vendor of {chart} supports Kubernetes {range}, not {actual}"));
        let name = format!("unsupported/{}-{}/1.{}", chart.name, chart.version, actual.minor());
        let hint = "the chart may still work; prefer a chart version that supports this Kubernetes version";
        report.push(warning.at(cluster.node.place(&["kubernetes"])).hint(hint).acceptable(&name));
    }
}

#[cfg(test)]
mod tests {

    use serde_json::json;

    use crate::testing::sandbox::Sandbox;

    /// A chart that was published as `old` before version 2.
    fn renamed() -> Sandbox {
        let old = "{versions: '< 2', chart: {repository: 'https://old.example.com', name: old}, values: {a: old}}";
        let beside = "{of: other, versions: '>= 1', values: {b: beside}}";
        let chart = "chart: {repository: 'https://new.example.com', name: new, version: 2.0.0}";
        Sandbox::new()
            .document("kind: Component, name: other")
            .document(&format!("kind: Component, name: w, {chart}, values: {{a: new}}, byVersion: [{old}, {beside}]"))
            .document("kind: Contract, chart: new, version: 2.0.0, workloads: true")
            .document("kind: Contract, chart: old, version: 1.0.0, workloads: true")
            .set("w", "charts: linked")
    }

    fn chart_url(project: &Sandbox) -> String {
        project.plan().prepared.stack.components["w"].chart.as_ref().unwrap().lock_key().unwrap()
    }

    #[test]
    fn a_pinned_version_sets_its_url_and_values_unless_a_higher_layer_does() {
        assert_eq!(chart_url(&renamed()), "https://new.example.com/new@2.0.0");
        assert_eq!(renamed().plan().values_of("w"), json!({"a": "new"}));
        let pinned = renamed().set("w", "chart: {version: 1.0.0}");
        assert_eq!(chart_url(&pinned), "https://old.example.com/old@1.0.0");
        assert_eq!(pinned.plan().values_of("w"), json!({"a": "old"}));
        let own =
            pinned.settings("components: {w: {chart: {repository: 'https://own.example.com'}, values: {a: own}}}");
        assert_eq!(chart_url(&own), "https://own.example.com/old@1.0.0");
        assert_eq!(own.plan().values_of("w"), json!({"a": "own"}));
    }

    #[test]
    fn another_components_version_counts_only_while_the_cluster_runs_it() {
        let project = renamed().chart("other", "");
        assert_eq!(project.plan().values_of("w")["b"], "beside");
        project.clone().set("w", "byVersion: [{of: othre, versions: '1'}]").assert_refused(&["did you mean `other`?"]);
        assert_eq!(project.set("other", "enabled: false").plan().values_of("w"), json!({"a": "new"}));
    }

    #[test]
    fn facts_follow_a_new_name_and_warn_beyond_the_vendors_support() {
        let facts = "otherNames: [new], byVersion: [{versions: '2', supports: '>= 1.30, <= 1.33'}]";
        let project = renamed().facts("old", facts);
        assert!(
            project.plan().warnings.contains("the vendor of new 2.0.0 supports Kubernetes >= 1.30, <= 1.33, not 1.34")
        );
        assert_eq!(project.clone().cluster("kubernetes: 1.33.9").plan().warnings, "");
        assert_eq!(project.clone().set("w", "chart: {version: 1.0.0}").plan().warnings, "");
        assert_eq!(project.facts("new", "hooks: {}").plan().warnings, "");
    }

    #[test]
    fn a_linked_charts_kube_version_is_checked() {
        let project = Sandbox::new().linked("w", "workloads: true, kubeVersion: '>=1.34.2-0'");
        project
            .clone()
            .cluster("kubernetes: 1.34.1")
            .assert_refused(&["w 1.0.0 needs Kubernetes >=1.34.2-0, not 1.34.1"]);
        for version in ["'1.34'", "1.34.2-gke.1", "'1.35'"] {
            assert_eq!(project.clone().cluster(&format!("kubernetes: {version}")).plan().warnings, "");
        }
    }
}
