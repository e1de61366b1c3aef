//! Keeps a name that is new in the catalog from changing a project that already had that name.
//!
//! A project's own component `slurm` would otherwise inherit the catalog's values, and its own criterion
//! `platform: slurm` would add the catalog's components. The lock file records which names the project had first.

use std::collections::{BTreeMap, BTreeSet};

use super::project::Project;
use crate::base::diagnostic::{Context, Diagnostic, Report, Result};
use crate::base::digest::Digest;
use crate::base::words::join;
use crate::base::yaml;
use crate::compile::catalog;
use crate::kubernetes::parse_version;
use crate::language::{ComponentName, ComponentSpec};
use crate::store::history::History;
use crate::store::{LOCK_FILE, Lock, RELEASE};

/// Maps each release to the names that it added, as `Component/NAME`, `Chart/NAME` or `CRITERION=VALUE`.
fn additions() -> Result<BTreeMap<String, Vec<String>>> {
    let file = catalog::file("recipes/additions.yaml")?;
    serde_json::from_value(yaml::read_value(&file.name, &file.text)?).context(|| format!("{} is not valid", file.name))
}

/// Returns the catalog's names that the project defines itself, and already defined before the catalog had them.
pub(super) fn shadowed_names(
    project: &Project,
    lock: impl Fn() -> Result<Option<Lock>>,
    report: &mut Report,
) -> Result<BTreeSet<String>> {
    let own = own_names(project);
    let mut shadowed = BTreeSet::new();
    for (release, mut names) in additions()? {
        names.retain(|name| own.contains(name));
        if names.is_empty() {
            continue;
        }
        let Some(lock) = lock()? else { continue };
        if lock.aicr.as_deref().and_then(parse_version) >= parse_version(&release) {
            names.retain(|name| lock.shadowed.contains(name));
        } else {
            let message = format!("the catalog now has names that this project had first: {}", join(&names));
            let warning = Diagnostic::warning(message)
                .hint(format!(
                    "the project keeps its own definitions, and compile lists them under `shadowed` in {LOCK_FILE}"
                ))
                .hint("if the output has its own branch, then copy that file from there to end this warning")
                .hint("to use the catalog's definitions instead, delete the names from that list");
            report.push(warning);
        }
        shadowed.extend(names);
    }
    Ok(shadowed)
}

/// A project is loaded with the lock in the work tree, but a separate output branch has a lock of its own.
pub fn refuse_if_branch_disagrees(project: &Project, history: &History) -> Result<()> {
    let on_branch = shadowed_names(project, || history.replaced.lock_if_any(), &mut Report::default())?;
    if on_branch == project.shadowed
        || history.replaced.lock_if_any()?.is_none()
        || history.sources.lock()?.aicr.as_deref() == Some(RELEASE)
    {
        return Ok(());
    }
    let names = join(on_branch.symmetric_difference(&project.shadowed));
    let command = format!("git checkout origin/{} -- {LOCK_FILE}", project.settings.branch);
    Diagnostic::error(format!(
        "only the output branch's {LOCK_FILE} says whether these names are the catalog's: {names}"
    ))
    .hint(format!("copy that file, and commit it with the sources:  {command}"))
    .into()
}

fn own_names(project: &Project) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for (name, spec) in own_entries(project) {
        if !spec.names_a_source() {
            continue;
        }
        names.insert(format!("Component/{name}"));
        let folder = spec.chart.as_ref().and_then(|chart| chart.path.as_deref()?.rsplit('/').next());
        names.extend(spec.chart_names().chain(folder).chain([name.as_str()]).map(|chart| format!("Chart/{chart}")));
    }
    for criterion in project.criteria.values().filter(|each| !each.is_built_in()) {
        names.extend(criterion.values.iter().map(|value| format!("{}={value}", criterion.name)));
    }
    for overlay in project.overlays.values().filter(|each| !each.is_built_in()) {
        for (criterion, condition) in &overlay.conditions {
            names.extend(condition.values().iter().map(|value| format!("{criterion}={value}")));
        }
    }
    names
}

fn own_entries(project: &Project) -> Vec<(&ComponentName, &ComponentSpec)> {
    let mut entries = Vec::from_iter(&project.settings.components);
    for document in project.components.values().filter(|each| !each.is_built_in()) {
        entries.push((&document.name, &document.spec));
    }
    entries.extend(project.recipes.values().filter(|each| !each.is_built_in()).flat_map(|each| &each.components));
    entries.extend(project.overlays.values().filter(|each| !each.is_built_in()).flat_map(|each| &each.components));
    entries.extend(project.clusters.values().flat_map(|each| &each.components));
    entries
}

impl Project {
    /// Removes the catalog's documents with these names. Its overlays skip the names when a cluster is resolved.
    pub(super) fn shadow(&mut self, names: BTreeSet<String>) {
        self.components.retain(|name, each| !each.is_built_in() || !names.contains(&format!("Component/{name}")));
        self.charts.retain(|name, each| !each.is_built_in() || !names.contains(&format!("Chart/{name}")));
        self.common_documents = Digest::of_data(&(&self.common_documents, &names));
        self.shadowed = names;
    }

    pub fn shadows_component(&self, name: &ComponentName) -> bool {
        !self.shadowed.is_empty() && self.shadowed.contains(&format!("Component/{name}"))
    }

    pub fn shadows_criterion(&self, name: &str, value: &str) -> bool {
        !self.shadowed.is_empty() && self.shadowed.contains(&format!("{name}={value}"))
    }
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::compile::load::catalog_only;
    use crate::testing::objects::CONFIG_MAP;
    use crate::testing::sandbox::Sandbox;

    const OLD_LOCK: &str = "format: 1\n";

    fn lock_after(project: &Sandbox) -> String {
        project.compile_in(&Default::default()).0.lock.text()
    }

    #[test]
    fn each_addition_is_in_the_catalog() {
        let catalog = catalog_only(&mut Report::default()).unwrap();
        for name in additions().unwrap().into_values().flatten() {
            let is_there = match name.split_once(['/', '=']).unwrap() {
                ("Component", name) => catalog.components.contains_key(name),
                ("Chart", name) => catalog.charts.contains_key(name),
                (criterion, value) => catalog.criteria[criterion].values.iter().any(|each| each == value),
            };
            assert!(is_there, "{name}");
        }
    }

    #[test]
    fn a_component_that_the_project_had_first_gets_nothing_from_the_catalog() {
        let project = Sandbox::new().chart("volcano", CONFIG_MAP).cluster("criteria: {service: gke}");
        let project = project.cluster("scheduling: {system: {nodeSelector: {pool: system}}}");
        let is_from_catalog = |project: &Sandbox| {
            let plan = project.plan();
            let namespace = plan.object("ConfigMap/settings")["metadata"]["namespace"].take();
            [
                namespace != "volcano",
                plan.has("ResourceQuota/critical-pods"),
                plan.values_of("volcano")["custom"].is_object(),
            ]
        };
        let upgraded = project.clone().file(LOCK_FILE, OLD_LOCK);
        assert_eq!(is_from_catalog(&upgraded), [false; 3]);
        assert!(upgraded.plan().warnings.contains("had first: Component/volcano, Chart/volcano"));
        assert_eq!(is_from_catalog(&project.clone().file(LOCK_FILE, &lock_after(&upgraded))), [false; 3]);

        assert_eq!(is_from_catalog(&project), [true; 3]);
        assert_eq!(is_from_catalog(&project.file(LOCK_FILE, &lock_after(&Sandbox::of(CONFIG_MAP)))), [true; 3]);
    }

    #[test]
    fn a_criterion_value_that_the_project_had_first_matches_only_its_own_overlays() {
        let project = Sandbox::of(CONFIG_MAP)
            .document("kind: Criterion, name: platform, values: [slurm]")
            .document("kind: Overlay, match: {platform: slurm}, components: {w: {values: {from: overlay}}}")
            .cluster("criteria: {platform: slurm}")
            .file(LOCK_FILE, OLD_LOCK);
        for project in [project.clone(), project.clone().file(LOCK_FILE, &lock_after(&project))] {
            let plan = project.plan();
            assert_eq!(plan.prepared.stack.components.len(), 1);
            assert_eq!(plan.values_of("w")["from"], "overlay");
        }
    }

    #[test]
    fn a_name_leaves_the_lock_with_the_projects_definition() {
        let lock = lock_after(&Sandbox::new().manifests("lws", CONFIG_MAP).file(LOCK_FILE, OLD_LOCK));
        assert!(lock.contains("Component/lws"));
        assert!(!lock_after(&Sandbox::of(CONFIG_MAP).file(LOCK_FILE, &lock)).contains("lws"));
    }
}
