//! `plan` and `values`, and fingerprints that show which clusters have the same components.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rayon::prelude::*;
use serde_json::{Value, json};

use crate::base::diagnostic::{Diagnostic, Report, Result, Severity};
use crate::base::digest::Digest;
use crate::base::words::join;
use crate::base::yaml::{self, Node};
use crate::compile::emit::emitter::Prepared;
use crate::compile::group::Group;
use crate::compile::helm::variants::Families;
use crate::compile::load::project::Loaded;
use crate::compile::plan::show;
use crate::compile::resolve::overrides::Overrides;
use crate::compile::stack::{Component, Stack};
use crate::compile::transform::expand;
use crate::compile::{BuildOptions, Compiler};
use crate::host::workspace::Workspace;
use crate::language::{Cluster, ClusterName, ValuePath};
use crate::secrets::{HIDDEN, Mask, all_strings_in, payloads_in, possible_secrets_in};
use crate::store::Lock;
use crate::store::history::Baselines;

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

/// Plans and checks each selected cluster.
pub fn plan(workspace: &Workspace, options: &BuildOptions, report: &mut Report) -> Result<Vec<ClusterPlan>> {
    let project = workspace.load(report)?;
    let host = workspace.host(options.chart_dir.as_deref());
    let target = options.target.unwrap_or(project.settings.target);
    let mut plans = Vec::new();
    for (group, prepared) in
        Compiler::new(&host, &project, options, target, &Baselines::default())?.plans(report, Arc::new)?
    {
        for cluster in &group.clusters {
            // These are only warnings here, because only `compile` and `diff` know whether a cluster is new.
            for unmet in group.obstacles(cluster) {
                report.push(Diagnostic { severity: Severity::Warning, ..unmet.diagnostic(&[cluster], false) });
            }
            plans.push(ClusterPlan { cluster: cluster.name.clone(), prepared: prepared.clone() });
        }
    }
    plans.sort_by(|a, b| a.cluster.cmp(&b.cluster));
    Ok(plans)
}

/// A component's Helm values, merged from all layers.
pub struct Values {
    values: Node,
    /// For each value, the files and lines that define the variables that it uses.
    origins: BTreeMap<ValuePath, BTreeSet<String>>,
    comments: Vec<String>,
}

impl Values {
    pub fn to_yaml(&self) -> String {
        yaml::write(&self.values.to_value())
    }

    /// Returns the YAML with a comment on each value that names the file and line that set it.
    pub fn to_explained_yaml(&self) -> String {
        let is_empty = self.values.entries().next().is_none();
        let values = if is_empty { self.to_yaml() } else { self.explained(&self.values, &[]) };
        values + &self.comments.concat()
    }

    fn explained(&self, mapping: &Node, parents: &[&str]) -> String {
        let mut out = String::new();
        for (key, node) in mapping.entries() {
            let keys = [parents, &[key]].concat();
            if node.entries().next().is_none() {
                let origins = self.origins.get(&ValuePath::from_keys(&keys)).into_iter().flatten().cloned();
                let comment = format!("  # {}\n", join([node.span.to_string()].into_iter().chain(origins)));
                out += &yaml::write(&json!({key: node.to_value()})).replacen('\n', &comment, 1);
                continue;
            }
            // Only the YAML writer knows whether a key needs quotes.
            out += yaml::write(&json!({key: {}})).trim_end().trim_end_matches("{}").trim_end();
            out.push('\n');
            for line in self.explained(node, &keys).lines() {
                out += &format!("  {line}\n");
            }
        }
        out
    }
}

/// Returns a component's merged values. Possible secrets are hidden unless `shows_secrets` is set.
pub fn values(
    workspace: &Workspace,
    options: &BuildOptions,
    cluster: &str,
    component: &str,
    shows_secrets: bool,
    report: &mut Report,
) -> Result<Values> {
    let project = workspace.load(report)?;
    let (host, overrides) = (workspace.host(options.chart_dir.as_deref()), &options.overrides);
    let cluster = project.cluster(cluster)?;
    let stack = Stack::resolve(&host, &project, cluster, overrides, report)?;
    overrides.require_components(&stack.components.keys().collect(), report)?;
    let component = stack.component(component)?;
    let comments = component.sources.iter().filter_map(|source| source.comment_on_values()).collect();
    let leaves = component.values.leaves().into_iter();
    let origins = leaves.map(|(keys, node)| (ValuePath::from_keys(&keys), stack.variables.origins(node))).collect();
    if shows_secrets {
        return Ok(Values { values: component.values.clone(), origins, comments });
    }
    let mut mask = Mask { values: possible_secrets_in(&component.values.to_value()), ..Mask::default() };
    if !component.spec.allow_secrets.is_empty() && !component.has_linked_charts() {
        // Only a render shows which values end up in a Secret. Its errors are ignored, because users run
        // `values` to debug a chart that does not render.
        let unpinned = (&Lock::default(), &Families::default());
        let expanded = expand(&host, &project, project.settings.target, &stack, unpinned, &mut Report::default());
        let objects = expanded.iter().flat_map(|each| &each.objects).filter(|object| object.body.crd.is_none());
        mask.payloads = objects.flat_map(|object| payloads_in(&object.to_value())).collect();
    }
    mask.payloads.extend(stack.settings.possibly_secret_vars());
    Ok(Values { values: masked(component, mask), origins, comments })
}

fn masked(component: &Component, mut mask: Mask) -> Node {
    for text in all_strings_in(&component.values.to_value()) {
        const SHORTEST_PART: usize = 6;
        if text.len() >= SHORTEST_PART && mask.payloads.iter().any(|each| each.contains(&text)) {
            mask.values.insert(text);
        }
    }
    let mut values = component.values.clone();
    for (keys, node) in component.values.leaves() {
        let is_hidden =
            component.has_linked_charts() && component.spec.allows_secret_value(&ValuePath::from_keys(&keys));
        values.set(&keys, Node::new(if is_hidden { HIDDEN.into() } else { mask.value(&node.to_value()) }, &node.span));
    }
    values
}

/// Returns a hash of each cluster's merged components, or the errors from resolving the cluster.
/// Nothing is rendered, so this quickly finds the distinct configurations in a large fleet.
pub fn fingerprints(workspace: &Workspace, report: &mut Report) -> Result<BTreeMap<ClusterName, Result<String>>> {
    let project = workspace.load(report)?;
    let host = workspace.host(None);
    let fingerprint = |cluster: &Arc<Loaded<Cluster>>| {
        let stack = Stack::resolve(&host, &project, cluster, &Overrides::default(), &mut Report::default())?;
        let fields: Vec<_> =
            stack.components.values().map(|component| (&component.name, &component.spec.data)).collect();
        let digest = Digest::of_data(&fields);
        match Group::new(stack, digest.clone()).obstacles(cluster).next() {
            Some(unmet) => unmet.diagnostic(&[cluster], false).into(),
            None => Ok(digest.full().to_owned()),
        }
    };
    Ok(project.clusters.par_iter().map(|(name, cluster)| (name.clone(), fingerprint(cluster))).collect())
}
