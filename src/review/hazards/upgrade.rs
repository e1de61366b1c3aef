//! Finds deployed objects that a new release of `aicr`, or its catalog, changes without the user asking for it.
//!
//! The inventory's format tells that another release wrote the output, so a release that generates different objects
//! from the same sources must raise the format. The lock that was stored with the output tells which catalog was used.

use std::collections::BTreeMap;

use crate::base::digest::Digest;
use crate::base::words::{count, join};
use crate::compile::load::project::Project;
use crate::compile::stack::Stack;
use crate::language::ComponentName;
use crate::review::findings::{Changed, FieldChange, Findings, ObjectAction, ObjectChange};
use crate::review::hazard::{Hazard, HazardKind};
use crate::review::transition::{Transition, chart_version};
use crate::store::Lock;

/// Returns one hazard for each deployed component that the upgrade may have changed.
pub fn changed_by_an_upgrade(
    project: &Project,
    transition: Transition,
    stack: &Stack,
    lock: &Lock,
    findings: &Findings,
) -> Vec<Hazard> {
    let Transition { before, after } = transition;
    let differs = |(entry, now): (&String, &Digest)| lock.catalog.get(entry).map(|pin| pin != now.short());
    if !before.is_outdated() && !stack.catalog.iter().any(|entry| differs(entry) == Some(true)) {
        return Vec::new();
    }
    // This is another release, so an entry that the old lock lacks may be new in its catalog.
    let has_changed = |catalog: &BTreeMap<String, Digest>| catalog.iter().any(|entry| differs(entry) != Some(false));
    let mut hazards = Vec::new();
    for (name, deployed) in &before.components {
        let may_be_the_upgrade = match stack.components.get(name) {
            Some(component) => {
                let is_edited = !deployed.inputs.is_empty() && deployed.inputs != after.components[name].inputs;
                has_changed(&component.catalog) || (before.is_outdated() && !is_edited)
            }
            None => project.components.get(name).is_some_and(|each| each.is_built_in()) && has_changed(&stack.catalog),
        };
        if may_be_the_upgrade {
            hazards.extend(hazard(transition, name, findings));
        }
    }
    hazards
}

fn hazard(transition: Transition, component: &ComponentName, findings: &Findings) -> Option<Hazard> {
    let is_of_component = |change: &&ObjectChange| {
        let stage = transition.after.stage(&change.stage).or(transition.before.stage(&change.stage));
        let is_its_namespace = matches!(&change.object, Changed::Object(id)
            if id.is("Namespace") && id.name == transition.before.components[component].namespace.as_str());
        is_its_namespace || stage.is_some_and(|stage| stage.component.as_ref() == Some(component))
    };
    let changes = findings.objects.iter().map(AsRef::as_ref).filter(is_of_component);
    let changes: Vec<_> =
        changes.filter(|each| !each.is_bookkeeping && each.action != ObjectAction::Retained).collect();
    let mut details = Vec::new();
    if let Some(version) = transition.update_of(component).and_then(chart_version) {
        details.push(format!("chart: {} -> {}", version.before, version.after));
    }
    for change in &changes {
        details.extend(describe(change));
    }
    if details.is_empty() && transition.after.components.contains_key(component) {
        return None;
    }
    let version = transition.after.components.get(component).and_then(|record| Some(&record.chart.as_ref()?.version));
    // This is hashed into the name, including each object's label and the displayed form of its fields.
    let identity = Vec::from_iter(changes.iter().map(|each| (each.object.to_string(), each.action, &each.fields)));
    let summary = format!("this version of aicr or of its catalog changes {component}, which is already deployed");
    let hazard = Hazard::new(HazardKind::Upgrade, component.as_str(), &(version, identity), summary)
        .details(details)
        .step("to see every changed field, including your own edits, run:  aicr diff --update-lock")
        .step(way_to_keep(transition, component, &changes));
    Some(hazard)
}

/// Names the edit that keeps what is deployed, if there is a short one.
fn way_to_keep(transition: Transition, component: &ComponentName, changes: &[&ObjectChange]) -> String {
    const LONGEST: usize = 2000;
    let add = |yaml: String| format!("to keep what is deployed, add to the component {component}:  {yaml}");
    if let Some(version) =
        transition.update_of(component).and_then(chart_version).filter(|each| !each.before.contains(' '))
    {
        return add(format!("chart: {{version: \"{}\"}}", version.before));
    }
    let (values, objects): (Vec<&ObjectChange>, Vec<_>) =
        changes.iter().partition(|each| each.object == Changed::ChartValues);
    let undo = |changes: Vec<&ObjectChange>| changes.iter().map(|each| each.undo.clone()).collect::<Option<Vec<_>>>();
    if let (Some(values), Some(patches)) = (undo(values), undo(objects)) {
        let mut fields = Vec::from_iter(values.iter().map(|values| format!("values: {values}")));
        if !patches.is_empty() {
            fields.push(format!("patches: [{}]", join(&patches)));
        }
        let yaml = join(&fields);
        if (1..LONGEST).contains(&yaml.len()) {
            return add(format!("{{{yaml}}}"));
        }
    }
    "to keep what is deployed, set the old `values` in an overlay; see aicr's changelog".into()
}

fn describe(change: &ObjectChange) -> Vec<String> {
    const MOST_FIELDS: usize = 3;
    let object = &change.object;
    match change.action {
        ObjectAction::Added => return vec![format!("{object} is created")],
        ObjectAction::Removed | ObjectAction::Retained => return vec![format!("{object} is deleted")],
        ObjectAction::Changed if change.fields.is_empty() => {
            return vec![format!("{object} has new version labels")];
        }
        ObjectAction::Changed => {}
    }
    let mut lines = Vec::new();
    for FieldChange { path, before, after } in change.fields.iter().take(MOST_FIELDS) {
        let [before, after] = [before, after].map(|side| side.as_deref().unwrap_or("(unset)").replace('\n', " "));
        lines.push(format!("{object}: {path}: {before:.80} -> {after:.80}"));
    }
    if change.fields.len() > MOST_FIELDS {
        lines.push(format!("{object}: {}", count(change.fields.len() - MOST_FIELDS, "more field")));
    }
    lines
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::language::Target;
    use crate::store::LOCK_FILE;
    use crate::testing::objects::CONFIG_MAP;
    use crate::testing::released::{edited, released};
    use crate::testing::sandbox::Sandbox;

    fn upgrade_hazards(project: &Sandbox) -> Vec<Hazard> {
        let hazards = project.compile_on_last().1.hazards.into_iter().map(|finding| finding.change);
        hazards.filter(|hazard| hazard.kind == HazardKind::Upgrade).collect()
    }

    /// Replaces text in the committed output, as if another release had written it.
    fn stored_with(mut project: Sandbox, from: &str, to: &str) -> Sandbox {
        let files = project.world.commits.get_mut("last").unwrap();
        assert!(files.values().any(|text| text.contains(from)), "no `{from}` in the output");
        for text in files.values_mut() {
            *text = text.replace(from, to);
        }
        project
    }

    #[test]
    fn a_release_that_generates_another_object_stops_until_that_is_accepted() {
        for (format, case) in [(1, "argocd-own"), (2, "argocd-own"), (1, "flux-own"), (2, "flux-own")] {
            let project = stored_with(released(format, case), "  name: used\n", "  name: used\n  labels: {old: a}\n");
            let project = stored_with(project, "  digest: ", "  digest: old");
            let [hazard] = &upgrade_hazards(&project)[..] else { panic!("{format} {case}") };
            assert!(hazard.name.as_str().starts_with("upgrade/app@") && !hazard.accepted);
            assert!(hazard.details.concat().contains("metadata.labels.old: a -> (unset)"), "{hazard:?}");

            let edit = hazard.steps[1].split_once(":  {").unwrap().1.strip_suffix('}').unwrap();
            assert_eq!(upgrade_hazards(&project.clone().set("app", edit)), [], "{edit}");

            let accepting = project.cluster(&format!("accept: ['{}']", hazard.name));
            assert!(upgrade_hazards(&accepting)[0].accepted);
            assert_eq!(upgrade_hazards(&edited(accepting.committed(), "app", "name: used", "name: other")), []);
        }
    }

    #[test]
    fn a_release_that_stops_retaining_an_object_stops_too() {
        let retained = "  name: used\n  annotations: {kustomize.toolkit.fluxcd.io/prune: disabled}\n";
        let project = stored_with(released(2, "flux-own"), "  name: used\n", retained);
        assert_eq!(upgrade_hazards(&stored_with(project, "  digest: ", "  digest: old")).len(), 1);
    }

    #[test]
    fn an_edit_that_comes_with_the_upgrade_is_the_users_own() {
        let patch = "patches: [{target: ConfigMap, merge: {metadata: {labels: {new: a}}}}]";
        let project = released(2, "argocd-own").set("app", patch);
        assert!(project.compile_on_last().1.objects.iter().any(|each| !each.change.is_bookkeeping));
        assert_eq!(upgrade_hazards(&project), []);
    }

    #[test]
    fn a_new_catalog_stops_only_for_the_components_that_it_configures() {
        for target in Target::ALL {
            let starter = Sandbox::of(CONFIG_MAP).target(target).cluster("recipe: training, charts: linked");
            let mut lock = starter.compile_in(&Default::default()).0.lock;
            let deployed = starter.set("gpu-operator", "values: {driver: {version: '1.0'}}").committed();
            let mut project = deployed.set("gpu-operator", "values: null").set("w", "namespace: elsewhere");
            project.world.commits.get_mut("last").unwrap().insert(LOCK_FILE.into(), lock.text());
            assert_eq!(upgrade_hazards(&project), []);

            let entry = lock.catalog.keys().find(|entry| entry.ends_with("/gpu-operator")).unwrap().clone();
            lock.catalog.insert(entry, "old".into());
            project.world.commits.get_mut("last").unwrap().insert(LOCK_FILE.into(), lock.text());
            let [hazard] = &upgrade_hazards(&project.without("w"))[..] else { panic!("{target}") };
            assert!(
                hazard.summary.contains("gpu-operator")
                    && hazard.details.concat().contains("driver.version: \"1.0\" ->")
            );
        }
    }
}
