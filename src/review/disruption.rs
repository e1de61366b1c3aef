//! Finds safe changes that still evict or disturb running jobs, as listed under `disruptive` in `Chart` documents.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::findings::{Changed, DisruptingChange, Disruption};
use super::objects::{ObjectDiff, Placed};
use super::present::Presenter;
use super::transition::{Transition, Update};
use crate::base::fields::{self, Difference};
use crate::base::json::is_truthy;
use crate::compile::load::project::{Project, contract_key};
use crate::kubernetes::Object;
use crate::language::{ChartDocument, DisruptiveChange, DisruptiveSection};
use crate::store::Inventory;

/// One object, or one linked chart's values, before and after. A side is null if the object does not exist there.
struct Sides {
    object: Changed,
    before: Value,
    after: Value,
}

/// Returns the disruptive changes, with the secret strings in `payloads` hidden.
pub fn disruptions(
    project: &Project,
    transition: Transition,
    diff: &ObjectDiff,
    payloads: &BTreeSet<String>,
) -> Vec<Disruption> {
    let mut found = bulk_deletions(diff);
    for facts in project.charts.values().filter(|facts| !facts.disruptive.is_empty()) {
        let mut changed = changed_objects(facts, diff);
        changed.extend(transition.updates().filter_map(|update| linked_values(project, facts, transition, update)));
        let is_install = runs_chart(project, transition.after, facts) && !runs_chart(project, transition.before, facts);
        for rule in facts.disruptive.iter().filter(|rule| rule.at_install || !is_install) {
            let changes: Vec<_> = changed.iter().filter_map(|sides| matching_change(rule, sides, payloads)).collect();
            if !changes.is_empty() {
                found.push(Disruption { what: rule.what.clone(), effect: rule.effect.clone(), changes });
            }
        }
    }
    found
}

/// Returns a disruption for each kind of queue or quota of which several are deleted, as when a list is replaced.
fn bulk_deletions(diff: &ObjectDiff) -> Vec<Disruption> {
    let mut by_kind: BTreeMap<&str, Vec<DisruptingChange>> = BTreeMap::new();
    for Placed { object, policy, .. } in &diff.removed {
        let kind = object.id.kind.kind();
        if !policy.is_retained && ["Queue", "Quota", "LimitRange"].iter().any(|word| kind.contains(word)) {
            let change = DisruptingChange { object: format!("{} is removed", object.id), fields: Vec::new() };
            by_kind.entry(kind).or_default().push(change);
        }
    }
    let mut found = Vec::new();
    for (kind, changes) in by_kind.into_iter().filter(|(_, changes)| changes.len() > 1) {
        let effect = format!(
            "{} are deleted, so their users' jobs may not be admitted, or may run without a limit",
            changes.len()
        );
        found.push(Disruption { what: format!("the list of {kind} objects"), effect, changes });
    }
    found
}

fn has_facts(project: &Project, chart: &str, facts: &ChartDocument) -> bool {
    project.chart_document_of(chart).is_some_and(|found| found.name == facts.name)
}

fn runs_chart(project: &Project, inventory: &Inventory, facts: &ChartDocument) -> bool {
    let mut charts = inventory.components.values().filter_map(|record| record.chart.as_ref());
    charts.any(|chart| has_facts(project, &chart.name, facts))
}

/// Returns the changed objects, in any component, of the kinds that the `Chart` document lists as disruptive.
fn changed_objects(facts: &ChartDocument, diff: &ObjectDiff) -> Vec<Sides> {
    let kinds: Vec<_> = facts.disruptive.iter().flat_map(|rule| &rule.sections).flat_map(|each| &each.kind).collect();
    let mut changed = Vec::new();
    let mut add = |before: Option<&Object>, after: Option<&Object>| {
        if let Some(object) = after.or(before).filter(|object| kinds.contains(&&object.id.kind)) {
            let [before, after] = [before, after].map(|side| side.map(Object::to_value).unwrap_or_default());
            changed.push(Sides { object: Changed::Object(object.id.clone()), before, after });
        }
    };
    for edited in &diff.edited {
        add(Some(&edited.before), Some(&edited.after));
    }
    for Placed { object, .. } in &diff.added {
        add(None, Some(object));
    }
    for Placed { object, .. } in diff.removed.iter().filter(|each| !each.policy.is_retained) {
        add(Some(object), None);
    }
    changed
}

/// Returns a linked chart's values merged over its `Contract`'s defaults, since a new version changes defaults too.
fn linked_values(project: &Project, facts: &ChartDocument, transition: Transition, update: Update) -> Option<Sides> {
    let (old, new) = update.charts().filter(|(_, new)| has_facts(project, &new.name, facts))?;
    let new_contract = project.contracts.get(&contract_key(&new.name, &new.version))?;
    let old_contract = project.contracts.get(&contract_key(&old.name, &old.version)).unwrap_or(new_contract);
    let [before, after] =
        [(transition.before, old_contract), (transition.after, new_contract)].map(|(side, contract)| {
            let mut own_stages = side.stages.iter().filter(|stage| stage.component.as_ref() == Some(update.name));
            let mut values = Value::Object(contract.defaults.clone());
            json_patch::merge(&mut values, own_stages.find_map(|stage| stage.values.as_ref())?);
            Some(values)
        });
    Some(Sides { object: Changed::ChartValues, before: before?, after: after? })
}

fn matching_change(rule: &DisruptiveChange, sides: &Sides, payloads: &BTreeSet<String>) -> Option<DisruptingChange> {
    let kind = match &sides.object {
        Changed::Object(id) => Some(&id.kind),
        Changed::ChartValues => None,
    };
    let is_in_effect =
        |section: &&DisruptiveSection| has_effect(section, &sides.before) || has_effect(section, &sides.after);
    let sections: Vec<_> =
        rule.sections.iter().filter(|each| each.kind.as_ref() == kind).filter(is_in_effect).collect();
    if sections.is_empty() || (rule.adding_is_safe && sides.before.is_null()) {
        return None;
    }
    let object = sides.object.to_string();
    if sides.before.is_null() || sides.after.is_null() {
        let verb = if sides.before.is_null() { "added" } else { "removed" };
        return Some(DisruptingChange { object: format!("{object} is {verb}"), fields: Vec::new() });
    }
    let presenter = Presenter::new(payloads, [&sides.before, &sides.after], false);
    let mut fields = Vec::new();
    for difference in fields::compare(&sides.before, &sides.after) {
        if sections.iter().any(|section| touches(section, sides, &difference)) && !is_disabled(sides, &difference) {
            fields.extend(presenter.fields(&difference, false));
        }
    }
    if fields.is_empty() { None } else { Some(DisruptingChange { object, fields }) }
}

fn has_effect(section: &DisruptiveSection, side: &Value) -> bool {
    let Some(content) = section.path.find(side) else { return false };
    content["enabled"] != false
        && !section.unless.as_ref().and_then(|path| path.find(side)).is_some_and(is_truthy)
        && section.containing.as_ref().is_none_or(|string| content.to_string().contains(string))
}

/// Whether a difference is inside the section, or is that of a mapping that contains the section.
fn touches(section: &DisruptiveSection, sides: &Sides, difference: &Difference) -> bool {
    let number = |side: &Value| section.path.find(side).and_then(Value::as_i64);
    if section.lowering && number(&sides.after) >= number(&sides.before) {
        return false;
    }
    let (keys, names) = (section.path.keys(), Vec::from_iter(difference.path.names()));
    keys.iter().zip(&names).all(|(key, name)| key == name)
        && names.get(keys.len()).is_none_or(|field| !section.except.iter().any(|each| each == field))
}

fn is_disabled(sides: &Sides, difference: &Difference) -> bool {
    let (mut before, mut after) = (&sides.before, &sides.after);
    for name in difference.path.names() {
        (before, after) = (&before[name], &after[name]);
        let is_off = |side: &Value| side["enabled"] == false || side.is_null();
        if is_off(before) && is_off(after) && (before.is_object() || after.is_object()) {
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {

    use crate::review::report::terminal::to_text;
    use crate::testing::objects::{manifest, resource};
    use crate::testing::sandbox::Sandbox;

    fn gpu() -> Sandbox {
        Sandbox::new().cluster("charts: linked").set("gpu-operator", "")
    }

    fn disrupted(project: &Sandbox, edit: impl FnOnce(Sandbox) -> Sandbox) -> Vec<String> {
        project.review(edit).disruptions.into_iter().map(|each| each.change.what).collect()
    }

    fn values(project: &Sandbox, values: &str) -> Vec<String> {
        disrupted(project, |project| project.set("gpu-operator", &format!("values: {{{values}}}")))
    }

    #[test]
    fn the_driver_the_toolkit_and_the_mig_layout_and_nothing_else() {
        let own_policy = gpu().set("gpu-operator", "values: {driver: {nvidiaDriverCRD: {enabled: false}}}");
        for project in [gpu(), own_policy] {
            assert_eq!(values(&project, "driver: {version: 580.105.08}"), ["the GPU driver"]);
            assert_eq!(values(&project, "driver: {enabled: false}"), ["the GPU driver"]);
            assert_eq!(values(&project, "toolkit: {version: v1.17.0}"), ["the container toolkit"]);
            assert_eq!(values(&project, "mig: {strategy: mixed}"), ["the MIG layout"]);
            for harmless in [
                "driver: {upgradePolicy: {maxParallelUpgrades: 2}}",
                "gdrcopy: {version: v9}",
                "dcgmExporter: {version: '4'}",
                "mig: {strategy: single}",
            ] {
                assert_eq!(values(&project, harmless), [""; 0], "{harmless}");
            }
        }
    }

    #[test]
    fn a_new_chart_changes_what_its_defaults_do_unless_the_nodes_bring_that() {
        let upgrade = |project: Sandbox| project.set("gpu-operator", "chart: {version: v26.7.0}");
        let old = gpu().set("gpu-operator", "chart: {version: v25.10.1}");
        assert_eq!(disrupted(&old, upgrade), ["the GPU driver", "the container toolkit"]);
        assert_eq!(disrupted(&old.cluster("criteria: {service: aks}"), upgrade), [""; 0]);
    }

    #[test]
    fn a_first_install_counts_only_where_the_facts_say_so() {
        let other = Sandbox::of(&manifest("v1", "ConfigMap", "m", "", "")).cluster("charts: linked");
        assert_eq!(disrupted(&other, |project| project.set("gpu-operator", "")), [""; 0]);
        let facts = "disruptive: [{what: tuning, effect: e, atInstall: true, sections: [{kind: example.com/Widget, path: spec}]}]";
        let other = other.cluster("charts: null, provides: [example.com/v1]").facts("op", facts);
        assert_eq!(disrupted(&other, |project| project.chart("op", &resource("Widget", "one", "a: 1"))), ["tuning"]);
    }

    #[test]
    fn a_config_map_counts_by_what_it_holds() {
        let with = |project: Sandbox, text: &str| {
            project.manifests("layouts", &manifest("v1", "ConfigMap", "m", "", &format!("data: {{a: '{text}'}}")))
        };
        assert_eq!(disrupted(&with(gpu(), "mig-configs: a"), |each| with(each, "mig-configs: b")), ["the MIG layout"]);
        assert_eq!(disrupted(&with(gpu(), "a"), |each| with(each, "b")), [""; 0]);
    }

    #[test]
    fn a_disruption_is_reported_first_with_its_clusters() {
        let edit = |project: Sandbox| project.set("gpu-operator", "chart: {version: v25.10.1}");
        let report = anstream::adapter::strip_str(&to_text(&gpu().review(edit))).to_string();
        let place = |text: &str| report.find(text).unwrap_or_else(|| panic!("no `{text}` in:\n{report}"));
        assert!(place("Disruptive\n  the GPU driver changes on c: ") < place("spec.version: 595.91.07 -> 580.105.08"));
        assert!(place("spec.version: 595.91.07") < place("HAZARD"));
    }
}
