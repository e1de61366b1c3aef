//! Completes each Cluster with the `kubernetes`, `scheduling`, `provides` and `charts` of its lower layers.

use std::sync::Arc;

use super::disagreements;
use super::layers::Layers;
use crate::base::diagnostic::{Diagnostic, Report, Result};
use crate::base::yaml::{Content, Node};
use crate::compile::load::project::{Loaded, Project};
use crate::language::{Cluster, INHERITED_FIELDS};

pub fn complete_clusters(mut project: Project, report: &mut Report) -> Result<Project> {
    let sets_a_field = |layer: &Node| INHERITED_FIELDS.iter().any(|field| layer.get(field).is_some());
    if project.common_layers().any(sets_a_field) {
        let mut completed = Vec::new();
        for cluster in project.clusters.values() {
            let merged = with_inherited_fields(&project, cluster, report);
            completed.extend(report.keep(merged).map(|merged| (merged.name.clone(), Arc::new(merged))));
        }
        report.checkpoint()?;
        project.clusters.extend(completed);
    }
    for cluster in project.clusters.values().filter(|cluster| cluster.node.get("kubernetes").is_none()) {
        let error = Diagnostic::error(format!("the field `kubernetes` is missing for `{}`", cluster.name));
        let hint =
            "add the Kubernetes version to the Cluster, a recipe, an overlay or aicr.yaml:  kubernetes: \"1.34\"";
        report.push(error.at(&cluster.node.span).hint(hint));
    }
    report.checkpoint()?;
    Ok(project)
}

fn with_inherited_fields(project: &Project, cluster: &Loaded<Cluster>, report: &mut Report) -> Result<Loaded<Cluster>> {
    // Resolving the cluster reports any error in its criteria.
    let layers = Layers::matching(project, cluster, &mut Report::default())?;
    let (mut merged, mut written, mut apis) = (cluster.node.clone(), Vec::new(), Vec::new());
    for (rank, node) in layers.documents() {
        let mut fields = node.only(&INHERITED_FIELDS);
        apis.extend_from_slice(fields.remove("provides").as_ref().map_or(&[], Node::items));
        merged.merge(&fields);
        written.push((rank, fields));
    }
    disagreements::refuse(&format!(" for `{}`", cluster.name), &written, report);
    if let Some(first) = apis.first() {
        merged.set(&["provides"], Node { span: first.span.clone(), content: Content::List(apis) });
    }
    Loaded::from_node(merged)
}
