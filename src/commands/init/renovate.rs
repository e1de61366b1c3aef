//! Generates a renovate.json with which Renovate updates pinned chart versions and recompiles the output.

use serde_json::{Value, json};

use crate::base::diagnostic::{Report, Result};
use crate::base::paths::join_path;
use crate::commands::survey::unrendered;
use crate::compile::BuildOptions;
use crate::compile::helm::chart::{Chart, ChartLocation};
use crate::compile::load::project::{Project, SETTINGS_FILE};
use crate::compile::world::ProjectFiles;
use crate::store::LOCK_FILE;

/// `folder` is the project folder. `source_branch` is the branch that pull requests are merged into.
pub fn configuration(
    world: &dyn ProjectFiles,
    project: &Project,
    folder: &str,
    source_branch: &str,
    report: &mut Report,
) -> Result<String> {
    let settings = &project.settings;
    let mirror =
        |(from, to): (&String, &String)| json!({"from": from.trim_end_matches('/'), "to": to.trim_end_matches('/')});
    let query = Vec::from_iter(include_str!("renovate.jsonata").split_whitespace())
        .join(" ")
        .replace("THE_MIRRORS", &Value::from_iter(settings.mirrors.iter().map(mirror)).to_string())
        .replace("THE_CHARTS", &known_charts(world, project, report)?.to_string());
    let in_project = |pattern: &str| join_path(&globset::escape(folder), pattern);
    let output = in_project(&format!("{}/**", globset::escape(&settings.out)));
    let mut generated = vec![in_project(LOCK_FILE)];
    if settings.branch == source_branch {
        generated.push(output.clone());
    }
    let command = match folder {
        "" => "aicr compile".to_owned(),
        _ => format!("aicr -C {} compile", shlex::try_quote(folder).unwrap_or_default()),
    };
    let configuration = json!({
        "$schema": "https://docs.renovatebot.com/renovate-schema.json",
        "customManagers": [{
            "description": "Chart versions in aicr's documents",
            "customType": "jsonata",
            "fileFormat": "yaml",
            "managerFilePatterns": [in_project(SETTINGS_FILE), in_project("{recipes,overlays}/**/*.{yaml,yml}")],
            "matchStrings": [query],
        }],
        "packageRules": [
            {"description": "aicr writes these", "matchFileNames": [output], "enabled": false},
            {
                "description": "Renovate's own configuration must have this command under allowedCommands",
                "matchFileNames": [in_project("**")],
                "postUpgradeTasks": {"commands": [command], "fileFilters": generated, "executionMode": "branch"},
            },
        ],
    });
    Ok(format!("{configuration:#}\n"))
}

/// Returns each component's chart repository and name. Renovate needs them for layers that set only a version.
fn known_charts(world: &dyn ProjectFiles, project: &Project, report: &mut Report) -> Result<Value> {
    let mut known = json!({});
    for (name, document) in &project.components {
        if let Some(chart) = document.spec.chart.as_ref().filter(|chart| chart.repository.is_some()) {
            json_patch::merge(&mut known[name.as_str()], &json!({"repository": chart.repository, "name": chart.name}));
        }
    }
    for cluster in unrendered(world, project, &BuildOptions::default(), report)?.values() {
        for (component, resolved) in &cluster.stack.components {
            if let Some(Chart { name, location: ChartLocation::Remote { repository, .. }, .. }) = &resolved.chart {
                known[component.as_str()] = json!({"repository": repository, "name": name});
            }
        }
    }
    Ok(known)
}
