//! `list` and `setting`: print the documents and settings of a project.

use indexmap::IndexSet;

use crate::base::diagnostic::{Report, Result};
use crate::base::words::join;
use crate::compile::load::catalog_only;
use crate::compile::load::project::Project;
use crate::host::workspace::Workspace;
use crate::language::Criteria;

pub struct Table {
    pub title: &'static str,
    pub columns: &'static [&'static str],
    pub rows: Vec<Vec<String>>,
}

/// Returns tables of the clusters, recipes, components, criteria and overlays. Outside a project, uses the catalog.
pub fn list(workspace: &Workspace, report: &mut Report) -> Result<Vec<Table>> {
    let is_outside_a_project = workspace.root.is_dir() && !workspace.has_project();
    let project = if is_outside_a_project { catalog_only(report)? } else { workspace.load(report)? };
    Ok(vec![clusters(&project), recipes(&project), components(&project), criteria(&project), overlays(&project)])
}

/// A setting that says where the output goes.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Setting {
    Repository,
    Branch,
    Out,
}

/// Returns a setting from `aicr.yaml`, or its default.
pub fn setting(workspace: &Workspace, name: Setting, report: &mut Report) -> Result<String> {
    let settings = workspace.load_settings(report)?;
    Ok(match name {
        Setting::Repository => settings.repository,
        Setting::Branch => settings.branch,
        Setting::Out => settings.out,
    })
}

fn or_blank(text: Option<&String>) -> String {
    text.cloned().unwrap_or_default()
}

fn pairs(criteria: &Criteria) -> String {
    join(criteria.iter().map(|(key, value)| format!("{key}={value}")))
}

fn clusters(project: &Project) -> Table {
    let mut rows = Vec::new();
    for (name, cluster) in &project.clusters {
        rows.push(vec![
            name.to_string(),
            or_blank(cluster.recipe.as_ref()),
            cluster.kubernetes.to_string(),
            pairs(&cluster.criteria),
            or_blank(cluster.description.as_ref()),
        ]);
    }
    Table { title: "Clusters", columns: &["name", "recipe", "kubernetes", "criteria", "description"], rows }
}

fn recipes(project: &Project) -> Table {
    let mut rows = Vec::new();
    for (name, recipe) in &project.recipes {
        let mut added = IndexSet::new();
        for layer in project.lineage(name, &recipe.node.span).unwrap_or_default() {
            for (component, spec) in &layer.components {
                if spec.enabled == Some(false) {
                    added.shift_remove(component);
                } else if !spec.if_present {
                    added.insert(component);
                }
            }
        }
        rows.push(vec![name.clone(), join(added), or_blank(recipe.description.as_ref())]);
    }
    Table { title: "Recipes", columns: &["name", "components", "description"], rows }
}

fn components(project: &Project) -> Table {
    let mut rows = Vec::new();
    for (name, component) in &project.components {
        let chart = component.spec.chart.clone().unwrap_or_default();
        let names: Vec<_> = component.spec.chart_names().chain([name.as_str()]).collect();
        let contracts = project.contracts.values().filter(|contract| names.contains(&contract.chart.as_str()));
        rows.push(vec![
            name.to_string(),
            or_blank(chart.version.as_ref().or(chart.path.as_ref())),
            join(contracts.map(|contract| &contract.version)),
            or_blank(component.spec.description.as_ref()),
        ]);
    }
    Table { title: "Components", columns: &["name", "version", "linkable", "description"], rows }
}

fn criteria(project: &Project) -> Table {
    let rows = project.vocabulary().into_iter().map(|(name, values)| vec![name.to_owned(), join(values)]).collect();
    Table { title: "Criteria", columns: &["name", "values"], rows }
}

fn overlays(project: &Project) -> Table {
    let mut rows = Vec::new();
    for (name, overlay) in &project.overlays {
        let refusal = overlay.refuse.as_ref().map(|reason| format!("Refused: {reason}"));
        rows.push(vec![
            name.clone(),
            pairs(&overlay.conditions.iter().map(|(name, condition)| (name.clone(), condition.to_string())).collect()),
            or_blank(overlay.description.as_ref().or(refusal.as_ref())),
        ]);
    }
    Table { title: "Overlays", columns: &["name", "match", "description"], rows }
}
