//! A component's `obstacles`: unmet requirements that stop workloads from running, although every object applies.

use super::layers::Entry;
use crate::base::diagnostic::Diagnostic;
use crate::base::source::Span;
use crate::base::words::cluster_list;
use crate::compile::helm::chart::Chart;
use crate::compile::load::project::Loaded;
use crate::language::{Cluster, Exemption, HazardName, Obstacle};

/// An unmet requirement: an `obstacles` entry whose `unless` does not match.
#[derive(Clone)]
pub struct UnmetRequirement {
    obstacle: Obstacle,
    place: Span,
}

pub fn unmet(entries: &[Entry], cluster: &Cluster, chart: Option<&Chart>) -> Vec<UnmetRequirement> {
    let mut found = Vec::new();
    for entry in entries {
        for (obstacle, written) in entry.spec.obstacles.iter().zip(entry.node.items_of("obstacles")) {
            if !is_met(&obstacle.unless, cluster, chart) {
                found.push(UnmetRequirement { obstacle: obstacle.clone(), place: written.place(&["name"]).clone() });
            }
        }
    }
    found
}

fn is_met(unless: &Exemption, cluster: &Cluster, chart: Option<&Chart>) -> bool {
    unless.kubernetes.as_ref().is_some_and(|range| cluster.kubernetes.fits(range))
        || unless.chart.as_ref().zip(chart).is_some_and(|(range, chart)| range.allows(&chart.version))
        || unless.criteria.iter().any(|name| cluster.criteria.contains_key(name))
}

impl UnmetRequirement {
    /// Returns the name to list under `accept`.
    pub fn name(&self) -> HazardName {
        HazardName::new(format!("obstacle/{}", self.obstacle.name))
    }

    /// Returns an error for new clusters, or a warning for deployed clusters. `clusters` must not be empty.
    pub fn diagnostic(&self, clusters: &[&Loaded<Cluster>], are_deployed: bool) -> Diagnostic {
        let Obstacle { because, instead, way_out, .. } = &self.obstacle;
        let names: Vec<_> = clusters.iter().map(|cluster| &cluster.name).collect();
        let message = format!("{} {because}", cluster_list(&names));
        let diagnostic = if are_deployed {
            Diagnostic::warning(message).hint(way_out.as_ref().unwrap_or(instead))
        } else {
            Diagnostic::error(message).hint(instead)
        };
        diagnostic.at(clusters[0].node.place(&["criteria"])).at(&self.place).hint(format!(
            "if this does not apply to your cluster, add to the Cluster or an overlay:  accept: [{}]",
            self.name()
        ))
    }
}
