//! Which layers apply to a cluster, and in what order.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::requirements;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::source::Span;
use crate::base::words::join;
use crate::base::yaml::Node;
use crate::compile::catalog::CatalogEntry;
use crate::compile::load::project::{Loaded, Project};
use crate::language::{
    Cluster, ComponentName, ComponentSpec, Components, Condition, Criteria, HazardName, Kind, Overlay, Recipe,
};

/// A layer's precedence. A higher rank overrides a lower rank.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Component,
    /// `aicr.yaml`.
    Project,
    /// The position in the `extends` chain, where 0 is the lowest base recipe.
    Recipe(usize),
    /// A project's overlays override the catalog's, even more specific ones.
    Overlay {
        is_own: bool,
        specificity: usize,
        /// The distance in the `extends` chain from the cluster's recipe to the recipe that the overlay matches.
        depth: Reverse<usize>,
    },
    Cluster,
}

/// `aicr.yaml`, a Recipe, an Overlay or the Cluster itself.
struct Layer<'a> {
    rank: Rank,
    node: &'a Node,
    components: &'a Components,
    accept: &'a [HazardName],
    catalog_entry: Option<CatalogEntry>,
    kind: LayerKind<'a>,
}

enum LayerKind<'a> {
    Recipe(&'a Recipe),
    Overlay(&'a Overlay),
    Other,
}

/// One layer's settings for one component.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub rank: Rank,
    pub node: &'a Node,
    pub spec: &'a ComponentSpec,
}

pub struct Layers<'a> {
    pub project: &'a Project,
    pub cluster: &'a Loaded<Cluster>,
    /// Sorted by rank, lowest first.
    layers: Vec<Layer<'a>>,
}

impl<'a> Layers<'a> {
    /// Returns a cluster's layers. Fails if the cluster does not meet their requirements.
    pub fn of(project: &'a Project, cluster: &'a Loaded<Cluster>, report: &mut Report) -> Result<Self> {
        let all = Self::matching(project, cluster, report)?;
        for Layer { node, kind, .. } in &all.layers {
            let (subject, requirement) = match kind {
                LayerKind::Recipe(recipe) => (format!("the recipe `{}`", recipe.name), &recipe.requires),
                LayerKind::Overlay(overlay) => {
                    let criteria = describe(overlay);
                    if let Some(reason) = &overlay.refuse {
                        let error = Diagnostic::error(format!("a cluster with {criteria} cannot work: {reason}"));
                        let error = error.at(cluster.node.place(&["criteria"])).at(node.place(&["refuse"]));
                        report.push(error.hint("change one of these criteria in the Cluster"));
                    }
                    (if criteria.is_empty() { "an overlay".into() } else { criteria }, &overlay.requires)
                }
                LayerKind::Other => continue,
            };
            if let Some(requirement) = requirement {
                requirements::check(&subject, requirement, node, cluster, None, report);
            }
        }
        // Stop here if the criteria cannot work, since later errors would only be noise.
        report.checkpoint()?;
        Ok(all)
    }

    /// Returns the layers that apply to a cluster, without checking their requirements.
    pub fn matching(project: &'a Project, cluster: &'a Loaded<Cluster>, report: &mut Report) -> Result<Self> {
        let other = |rank, node, components, accept| Layer {
            rank,
            node,
            components,
            accept,
            catalog_entry: None,
            kind: LayerKind::Other,
        };
        let settings = &project.settings;
        let mut layers = vec![other(Rank::Project, &settings.node, &settings.components, &settings.accept)];
        let mut recipes = Vec::new();
        if let Some(name) = &cluster.recipe {
            recipes = project.lineage(name, cluster.node.place(&["recipe"]))?;
        }
        for (position, recipe) in recipes.iter().enumerate() {
            layers.push(Layer {
                catalog_entry: recipe.catalog_entry(Kind::Recipe, &recipe.name),
                kind: LayerKind::Recipe(recipe),
                ..other(Rank::Recipe(position), &recipe.node, &recipe.components, &recipe.accept)
            });
        }
        let recipe_names = Vec::from_iter(recipes.iter().rev().map(|recipe| &recipe.name));
        let matches = |overlay: &Loaded<Overlay>, assumed: &Criteria| {
            overlay.conditions.iter().all(|(key, condition)| match cluster.criteria.get(key).or(assumed.get(key)) {
                _ if key == "recipe" => condition.holds(&recipe_names),
                Some(value) if overlay.is_built_in() && project.shadows_criterion(key, value) => false,
                value => condition.holds(value.as_slice()),
            })
        };
        let assuming =
            project.overlays.values().filter(|each| !each.assumes.is_empty() && matches(each, &Criteria::new()));
        let assumed = assumed_criteria(cluster, assuming.map(|each| &**each).collect(), report);
        for (name, overlay) in project.overlays.iter().filter(|(_, overlay)| matches(overlay, &assumed)) {
            let wanted = overlay.conditions.get("recipe").map_or(&[][..], Condition::values);
            let depth = Reverse(recipe_names.iter().position(|name| wanted.contains(name)).unwrap_or(0));
            let rank = Rank::Overlay { is_own: !overlay.is_built_in(), specificity: overlay.conditions.len(), depth };
            layers.push(Layer {
                catalog_entry: overlay.catalog_entry(Kind::Overlay, name),
                kind: LayerKind::Overlay(overlay),
                ..other(rank, &overlay.node, &overlay.components, &overlay.accept)
            });
        }
        // The Cluster's `accept` is left out, so that clusters that differ only in `accept` share a `Stack`.
        layers.push(other(Rank::Cluster, &cluster.node, &cluster.components, &[]));
        layers.sort_by_key(|layer| layer.rank);
        Ok(Self { project, cluster, layers })
    }

    /// Returns the place of each entry that configures a component, and what kind of layer has it.
    pub fn sources_of(&self, name: &ComponentName) -> Vec<(String, &'a Span)> {
        let mut sources = Vec::new();
        for entry in self.entries(name) {
            let has_entry = |layer: &&Layer| {
                layer.node.find(&["components", name.as_str()]).is_some_and(|node| std::ptr::eq(node, entry.node))
            };
            let layer = match (self.layers.iter().find(has_entry).map(|layer| &layer.kind), entry.rank) {
                (Some(LayerKind::Recipe(recipe)), _) => format!("the recipe `{}`", recipe.name),
                (Some(LayerKind::Overlay(overlay)), _) if overlay.conditions.is_empty() => {
                    "an overlay for every cluster".into()
                }
                (Some(LayerKind::Overlay(overlay)), _) => format!("the overlay for {}", describe(overlay)),
                (_, Rank::Component) => "the Component".into(),
                (_, Rank::Project) => "the project's settings".into(),
                _ => "the Cluster".into(),
            };
            sources.push((layer, &entry.node.span));
        }
        sources
    }

    /// Returns the document of each layer, lowest rank first.
    pub fn documents(&self) -> impl Iterator<Item = (Rank, &'a Node)> {
        self.layers.iter().map(|layer| (layer.rank, layer.node))
    }

    pub fn accepted(&self) -> BTreeSet<HazardName> {
        self.layers.iter().flat_map(|layer| layer.accept).cloned().collect()
    }

    pub fn catalog_entries(&self) -> BTreeMap<String, Digest> {
        self.layers.iter().filter_map(|layer| layer.catalog_entry.clone()).collect()
    }

    /// Returns the catalog entries that configure a component: its own document, and the layers that name it.
    pub fn catalog_entries_of(&self, name: &ComponentName) -> BTreeMap<String, Digest> {
        let layers = self.layers.iter().filter(|layer| layer.components.contains_key(name));
        let mut entries: BTreeMap<_, _> = layers.filter_map(|layer| layer.catalog_entry.clone()).collect();
        if self.entries(name).first().is_some_and(|entry| entry.rank == Rank::Component) {
            entries.extend(self.project.components[name].catalog_entry(Kind::Component, name.as_str()));
        }
        entries
    }

    /// Returns the components that any layer adds. Reports names that nothing defines.
    pub fn component_names(&self, report: &mut Report) -> BTreeSet<&'a ComponentName> {
        let mut defined: BTreeSet<_> = self.project.components.keys().collect();
        for layer in &self.layers {
            defined.extend(layer.components.iter().filter(|(_, spec)| spec.names_a_source()).map(|(name, _)| name));
        }
        let mut added = BTreeSet::new();
        for layer in &self.layers {
            for (name, spec) in layer.components {
                if defined.contains(name) {
                    if !spec.if_present {
                        added.insert(name);
                    }
                } else if !(spec.if_present && self.is_defined_for_others(name)) {
                    let error = Diagnostic::unknown("component", name.as_str(), &defined);
                    report.push(error.at(layer.node.place(&["components", name.as_str()])));
                }
            }
        }
        added
    }

    /// Whether any Recipe, Overlay or Cluster in the project defines a source for the component.
    pub fn is_defined_for_others(&self, name: &ComponentName) -> bool {
        let project = self.project;
        let recipes = project.recipes.values().map(|recipe| &recipe.components);
        let overlays = project.overlays.values().map(|overlay| &overlay.components);
        let mut all = recipes.chain(overlays).chain(project.clusters.values().map(|cluster| &cluster.components));
        all.any(|components| components.get(name).is_some_and(ComponentSpec::names_a_source))
    }

    /// Returns each layer's entry for a component, lowest rank first.
    pub fn entries(&self, name: &ComponentName) -> Vec<Entry<'a>> {
        let mut entries = Vec::new();
        if let Some(document) = self.project.components.get(name) {
            entries.push(Entry { rank: Rank::Component, node: &document.node, spec: &document.spec });
        }
        let is_shadowed = self.project.shadows_component(name);
        for layer in &self.layers {
            if is_shadowed && layer.catalog_entry.is_some() {
                continue;
            }
            if let Some(spec) = layer.components.get(name)
                && let Some(node) = layer.node.find(&["components", name.as_str()])
            {
                if spec.standalone {
                    entries.retain(|entry: &Entry| entry.rank == layer.rank);
                }
                entries.push(Entry { rank: layer.rank, node, spec });
            }
        }
        entries
    }
}

fn describe(overlay: &Overlay) -> String {
    join(overlay.conditions.iter().map(|(key, condition)| format!("`{key}: {condition}`")))
}

/// Returns the default criteria that `overlays` give through `assumes`. The highest-ranked overlay wins.
fn assumed_criteria(cluster: &Cluster, mut overlays: Vec<&Loaded<Overlay>>, report: &mut Report) -> Criteria {
    let rank_of = |overlay: &Loaded<Overlay>| (!overlay.is_built_in(), overlay.conditions.len());
    overlays.sort_by_key(|overlay| Reverse(rank_of(overlay)));
    let mut deciding = BTreeMap::new();
    for overlay in overlays {
        for (name, value) in overlay.assumes.iter().filter(|(name, _)| !cluster.criteria.contains_key(*name)) {
            let (first, first_value) = *deciding.entry(name).or_insert((overlay, value));
            if rank_of(first) == rank_of(overlay) && first_value != value {
                let error =
                    Diagnostic::error(format!("two equally specific overlays assume different values of `{name}`"));
                let error = error.at(first.node.place(&["assumes", name])).at(overlay.node.place(&["assumes", name]));
                report.push(error.hint(format!("set the criterion in the Cluster:  criteria: {{{name}: {value}}}")));
            }
        }
    }
    deciding.into_iter().map(|(name, (_, value))| (name.clone(), value.clone())).collect()
}

#[cfg(test)]
mod tests {

    use serde_json::json;

    use crate::testing::objects::CONFIG_MAP;
    use crate::testing::sandbox::Sandbox;

    fn project() -> Sandbox {
        let component = "kind: Component, name: w, manifests: [], values: {from: component, list: [1, 2], map: {a: 1}}";
        Sandbox::new().document(component).cluster("criteria: {service: eks, os: ubuntu}")
    }

    fn overlay(criteria: &str, fields: &str) -> String {
        format!("kind: Overlay, match: {{{criteria}}}, components: {{w: {{{fields}}}}}")
    }

    fn has_component(project: &Sandbox) -> bool {
        project.plan().prepared.stack.components.contains_key("w")
    }

    #[test]
    fn each_layer_wins_over_those_below_it() {
        let source = |project: &Sandbox| project.plan().values_of("w")["from"].take();
        let project = project().set("w", "");
        assert_eq!(source(&project), "component");
        let project =
            project.document("kind: Recipe, name: r, components: {w: {values: {from: recipe}}}").cluster("recipe: r");
        assert_eq!(source(&project), "recipe");
        let project = project.document(&overlay("service: eks, recipe: r", "values: {from: specific}"));
        let project = project.document(&overlay("service: eks", "values: {from: general}"));
        assert_eq!(source(&project), "specific");
        assert_eq!(source(&project.set("w", "values: {from: cluster}")), "cluster");
    }

    #[test]
    fn maps_merge_and_lists_replace() {
        let values = project().document(&overlay("", "values: {list: [3], map: {b: null}}")).plan().values_of("w");
        assert_eq!(values, json!({"from": "component", "list": [3], "map": {"a": 1, "b": null}}));
    }

    #[test]
    fn only_a_null_that_is_written_out_deletes() {
        let values = |written: &str| {
            let overlay =
                format!("kind: Overlay\nx-none: &none null\ncomponents:\n  w:\n    values:\n      map:{written}\n");
            project().file("overlays/site.yaml", &overlay).plan().values_of("w")["map"].take()
        };
        for says_nothing in ["", " # null", "\n        # a: 2", "\n        a:", " {a: }", " {}"] {
            assert_eq!(values(says_nothing), json!({"a": 1}), "{says_nothing}");
        }
        for deletes in [" null", " ~", " NULL # gone", "\n        null", " *none"] {
            assert_eq!(values(deletes), json!(null), "{deletes}");
        }
    }

    #[test]
    fn an_overlay_applies_only_if_all_its_criteria_hold() {
        assert!(has_component(&project().document(&overlay("service: eks, os: ubuntu", ""))));
        assert!(!has_component(&project().document(&overlay("service: gke, os: ubuntu", ""))));
    }

    #[test]
    fn an_assumed_criterion_counts_unless_the_cluster_gives_its_own() {
        let project = project()
            .document("kind: Criterion, name: site, values: [east, west]")
            .document("kind: Overlay, match: {os: ubuntu}, assumes: {site: east}")
            .document(&overlay("site: east", ""));
        assert!(has_component(&project));
        assert!(!has_component(&project.clone().cluster("criteria: {site: west}")));
        assert!(!has_component(&project.clone().cluster("criteria: {os: rhel}")));
        project.document("kind: Overlay, assumes: {site: eest}").assert_refused(&["did you mean `east`?"]);
    }

    #[test]
    fn an_unknown_criterion_value_comes_with_the_criterion_to_paste() {
        let project = project().document(&overlay("keda: true", "")).cluster("criteria: {keda: false}");
        let criterion = "kind: Criterion, name: keda, values: [false, true]";
        project.assert_refused(&["no overlay matches `keda: false`", criterion]);
        let declared = project.document(criterion);
        assert!(!has_component(&declared));
        declared.cluster("criteria: {keda: auto}").assert_refused(&["add `auto` to the Criterion at recipes/"]);
    }

    #[test]
    fn if_present_tunes_a_component_without_adding_it() {
        let project = project().document(&overlay("", "ifPresent: true, values: {from: overlay}"));
        assert!(!has_component(&project));
        assert_eq!(project.set("w", "").plan().values_of("w")["from"], "overlay");
    }

    #[test]
    fn standalone_ignores_the_layers_below() {
        let project = project().set("w", "standalone: true, manifests: [], values: {own: true}");
        assert_eq!(project.plan().values_of("w"), json!({"own": true}));
    }

    #[test]
    fn a_disabled_component_comes_back_only_when_enabled() {
        let asked_for = project().document(&overlay("", "enabled: false")).set("w", "");
        assert!(!has_component(&asked_for));
        assert!(asked_for.plan().warnings.contains("a lower layer disables it"));
        assert!(has_component(&asked_for.set("w", "enabled: true")));
    }

    #[test]
    fn equally_specific_overlays_must_agree_unless_a_higher_layer_decides() {
        let first = project().document(&overlay("service: eks", "description: one, values: {map: {x: 1}}"));
        let with = |fields| first.clone().document(&overlay("os: ubuntu", fields));
        assert!(has_component(&with("description: two, values: {map: {x: 1, z: 2}}")));
        let disagreeing = with("values: {map: {x: 2}}");
        disagreeing.assert_refused(&["disagree on `values.map.x` of `w`"]);
        assert_eq!(disagreeing.set("w", "values: {map: {x: 3}}").plan().values_of("w")["map"]["x"], 3);
    }

    #[test]
    fn each_layers_requirement_is_checked() {
        let too_old = "requires: {kubernetes: '>= 1.35', because: it is new}";
        let reason = "needs Kubernetes >= 1.35, not 1.34: it is new";
        let needs_patch = Sandbox::of(CONFIG_MAP).set("w", "requires: {kubernetes: '>= 1.34.3'}");
        assert_eq!(needs_patch.plan().warnings, "");
        needs_patch.cluster("kubernetes: 1.34.2").assert_refused(&["needs Kubernetes >= 1.34.3, not 1.34.2"]);
        project().document(&format!("kind: Recipe, name: r, {too_old}")).cluster("recipe: r").assert_refused(&[reason]);
        project().document(&format!("kind: Overlay, {too_old}")).assert_refused(&[reason]);
        project()
            .document(&overlay("", too_old))
            .set("w", "requires: {kubernetes: '>= 1.0'}")
            .assert_refused(&[reason]);
        project()
            .chart("w", "")
            .set("w", "requires: {chart: '>= 2'}")
            .assert_refused(&["needs the chart w >= 2, not 1.0.0"]);
    }

    #[test]
    fn a_chart_that_moves_to_a_path_forgets_its_repository() {
        let remote = overlay("", "chart: {repository: 'https://charts.example.com', version: 9.0.0}");
        assert!(project().document(&remote).chart("w", CONFIG_MAP).plan().has("ConfigMap/settings"));
    }

    #[test]
    fn a_conflict_is_refused_until_a_later_null_removes_it() {
        let project =
            project().manifests("other", CONFIG_MAP).document(&overlay("", "conflictsWith: {other: it is so}"));
        project.assert_refused(&["`w` and `other` cannot share a cluster: it is so"]);
        assert!(has_component(&project.document(&overlay("os: ubuntu", "conflictsWith: {other: null}"))));
    }
}
