//! `plan` and `values`, and which clusters are alike.

use std::collections::BTreeMap;
use std::sync::Arc;

use rayon::prelude::*;
use serde_json::{Value, json};

use super::run::Run;
use super::workspace::{BuildOptions, Workspace};
use crate::base::diagnostic::{Report, Result};
use crate::base::digest::Digest;
use crate::base::yaml::{self, Node};
use crate::change::history::Situation;
use crate::compile::emit::emitter::Prepared;
use crate::compile::plan::show;
use crate::compile::resolve::overrides::Overrides;
use crate::compile::stack::Stack;
use crate::language::ClusterName;

/// One cluster's stages and waves.
pub struct ClusterPlan {
    cluster: ClusterName,
    prepared: Arc<Prepared>,
}

impl ClusterPlan {
    pub fn to_text(&self) -> String {
        show::text(&self.cluster, &self.prepared.plan)
    }

    pub fn to_json(&self) -> Value {
        show::json(&self.cluster, &self.prepared.plan)
    }

    pub fn to_mermaid(&self) -> String {
        show::mermaid(&self.prepared.plan)
    }
}

/// The checked plan of each chosen cluster.
pub fn plan(workspace: &Workspace, options: &BuildOptions, report: &mut Report) -> Result<Vec<ClusterPlan>> {
    let project = workspace.load(report)?;
    let host = workspace.host(options.chart_dir.as_deref());
    let target = options.target.unwrap_or(project.settings.target);
    let (build, _) = Run::new(&host, &project, options, target, &Situation::default()).build(report)?;
    Ok(build
        .clusters
        .into_iter()
        .map(|(cluster, prepared)| ClusterPlan { cluster: cluster.name.clone(), prepared })
        .collect())
}

/// The merged values that a component's chart gets.
pub struct Values {
    values: Node,
    comments: Vec<String>,
}

impl Values {
    pub fn to_yaml(&self) -> String {
        yaml::write(&self.values.to_value())
    }

    /// The same YAML, with the place that set each value as a comment.
    pub fn to_explained_yaml(&self) -> String {
        let is_empty = self.values.entries().next().is_none();
        let values = if is_empty { self.to_yaml() } else { explained(&self.values) };
        values + &self.comments.concat()
    }
}

fn explained(mapping: &Node) -> String {
    let mut out = String::new();
    for (key, node) in mapping.entries() {
        if node.entries().next().is_none() {
            out += &yaml::write(&json!({key: node.to_value()})).replacen('\n', &format!("  # {}\n", node.span), 1);
            continue;
        }
        // Only the writer knows whether a key needs quotes.
        out += yaml::write(&json!({key: {}})).trim_end().trim_end_matches("{}").trim_end();
        out.push('\n');
        for line in explained(node).lines() {
            out += &format!("  {line}\n");
        }
    }
    out
}

pub fn values(
    workspace: &Workspace,
    overrides: &Overrides,
    cluster: &str,
    component: &str,
    report: &mut Report,
) -> Result<Values> {
    let project = workspace.load(report)?;
    let stack = Stack::resolve(&workspace.host(None), &project, project.cluster(cluster)?, overrides, report)?;
    overrides.require_components(&stack.components.keys().collect(), report)?;
    let component = stack.component(component)?;
    let comments = component.sources.iter().filter_map(|source| source.comment_on_values()).collect();
    Ok(Values { values: component.values.clone(), comments })
}

/// For each cluster, a hash of its components with their merged fields, or why it has none.
/// Nothing is rendered, so this is a quick way to find the distinct stacks of a large fleet.
pub fn fingerprints(workspace: &Workspace, report: &mut Report) -> Result<BTreeMap<ClusterName, Result<String>>> {
    let project = workspace.load(report)?;
    let host = workspace.host(None);
    let fingerprint = |cluster| {
        let stack = Stack::resolve(&host, &project, cluster, &Overrides::default(), &mut Report::default())?;
        let fields: Vec<_> =
            stack.components.values().map(|component| (&component.name, &component.spec.data)).collect();
        Ok(Digest::of_data(&fields).full().to_owned())
    };
    Ok(project.clusters.par_iter().map(|(name, cluster)| (name.clone(), fingerprint(cluster))).collect())
}
