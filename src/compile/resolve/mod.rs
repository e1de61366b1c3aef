//! Merges a cluster's layers into a [`Resolved`] for each component.

pub mod application_metadata;
pub mod chart;
mod disagreements;
mod filling;
mod git_paths;
pub mod inherit;
pub mod layers;
mod lists;
mod merge;
pub mod obstacles;
pub mod overrides;
mod requirements;
mod resolved;
mod scheduling;
pub mod shared;
mod values_files;
pub mod variables;
mod versions;

use std::sync::Arc;

use super::helm::chart::Chart;
use super::load::project::Loaded;
use super::world::ProjectFiles;
use crate::base::diagnostic::{Report, Result};
use crate::base::yaml::Node;
use crate::kubernetes::Namespace;
use crate::language::{ComponentName, ComponentSpec, Delivery, ReleaseName};
use chart::chart_of;
use layers::{Entry, Layers};
use overrides::Overrides;
pub use resolved::Resolved;
use variables::Variables;

/// Resolves one component. Returns `None` if it is disabled. Errors that leave it usable go into `report`.
pub fn resolve(
    world: &dyn ProjectFiles,
    layers: &Layers,
    variables: &Variables,
    name: &ComponentName,
    overrides: &Overrides,
    report: &mut Report,
) -> Result<Option<Resolved>> {
    let (project, cluster) = (layers.project, layers.cluster);
    let written = layers.entries(name);
    if written.iter().rev().find_map(|entry| entry.spec.enabled) == Some(false) {
        disagreements::refuse_about_enabling(name, &written, report);
        merge::warn_if_added_after_disabling(name, &written, report);
        return Ok(None);
    }
    lists::refuse_unmatched_removals(project, name, &written, report);
    versions::refuse_unknown_components(layers, &written, report);
    let versioned = versions::apply(world, layers, name, &written);
    let filled = filling::fill_entries(world, &with_nodes(&written, &versioned), variables, report)?;
    let entries = with_nodes(&written, &filled.nodes);
    let mut merged = merge::merge_fields(&entries);
    git_paths::check_out(world, &project.settings, &mut merged)?;
    let mut spec: Loaded<ComponentSpec> = Loaded::from_node(merged)?;
    let chart = chart_of(world, name, &spec, &project.settings)?;
    let facts_of_chart = chart.as_ref().and_then(|chart| project.chart_document_of(&chart.name));
    let facts =
        if chart.is_none() && spec.is_literal() { project.charts.get(name.as_str()) } else { facts_of_chart }.cloned();
    let located_chart = chart.as_ref().map(|chart| (chart, spec.node.place(&["chart", "version"])));
    for entry in &entries {
        if let Some(requirement) = &entry.spec.requires {
            requirements::check(&format!("`{name}`"), requirement, entry.node, cluster, located_chart, report);
        }
    }
    let ranked: Vec<_> = entries.iter().map(|entry| (entry.rank, entry.node)).collect();
    disagreements::refuse(&format!(" of `{name}`"), &ranked, report);

    let mut values = merge::merge_values(&entries, facts_of_chart.map(Arc::as_ref), cluster);
    overrides.apply(name, variables, &mut values)?;
    spec.data.values = values.entries().map(|(key, node)| (key.clone(), node.to_value())).collect();
    // The cluster's `charts: linked` is a default, which does not apply to a chart that has no `Contract` at all.
    let has_contract = |chart: &Chart| project.contracts.values().any(|contract| contract.chart == chart.name);
    let is_linkable = chart.as_ref().is_some_and(|chart| chart.is_remote() && has_contract(chart));
    let by_default = if is_linkable { cluster.charts } else { Delivery::Rendered };
    let chosen_delivery = overrides.charts.or(spec.charts).unwrap_or(by_default);
    let resolved = Resolved {
        name: name.clone(),
        namespace: spec.namespace.clone().unwrap_or_else(|| Namespace::new(name.as_str())),
        release: spec.release.clone().unwrap_or_else(|| ReleaseName::new(name.as_str())),
        delivery: if chart.is_some() { chosen_delivery } else { Delivery::Rendered },
        obstacles: obstacles::unmet(&entries, cluster, chart.as_ref()),
        spec,
        chart,
        facts,
        values,
        empty_keys: filled.empty_keys,
    };
    scheduling::warn_if_paths_unknown(cluster, &resolved, report);
    versions::warn_if_unsupported(cluster, &resolved, report);
    Ok(Some(resolved))
}

fn with_nodes<'a>(entries: &[Entry<'a>], nodes: &'a [Node]) -> Vec<Entry<'a>> {
    entries.iter().zip(nodes).map(|(entry, node)| Entry { node, ..*entry }).collect()
}
