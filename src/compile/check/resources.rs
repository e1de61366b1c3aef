//! Validates the custom resources of one kind against their CRD's schema.

use serde_json::Value;

use super::blame::Owned;
use crate::base::diagnostic::Diagnostic;
use crate::base::diagnostic::Report;
use crate::base::digest::Digest;
use crate::base::json::{entries, items, text};
use crate::base::words::join;
use crate::compile::plan::operators::Operators;
use crate::compile::stack::Stack;
use crate::compile::transform::Expanded;
use crate::compile::world::EarlierResults;
use crate::kubernetes::schema::defaults::field_schema;
use crate::kubernetes::schema::violation::Violation;
use crate::kubernetes::{GroupKind, Object, schema};

pub fn check_against_crd(results: &dyn EarlierResults, definition: &Object, resources: &[Owned], report: &mut Report) {
    let mut inputs = Vec::from_iter(definition.body.crd.as_ref().map(|crd| crd.spec.clone()));
    for Owned { object, .. } in resources {
        inputs.push(format!("{}{}\n", object.head(), object.body.json()));
    }
    results.run_check(&Digest::of(inputs), &mut || {
        let found_before = report.diagnostics().len();
        for owned in resources {
            let mut is_valid = true;
            let Some(version) = definition.crd_version_for(owned.object) else { continue };
            for violation in schema::validate(version, owned.object.to_value()) {
                is_valid = false;
                report.push(owned.invalid(&violation));
            }
            if is_valid {
                for violation in fields_lost_in_storage(definition, owned.object) {
                    report.push(owned.invalid(&violation));
                }
            }
        }
        report.diagnostics().len() == found_before
    });
}

/// Returns the fields that the stored version lacks. Without a conversion webhook, the API server drops them.
fn fields_lost_in_storage(definition: &Object, resource: &Object) -> Vec<Violation> {
    let spec = definition.field("spec");
    let stored = items(&spec["versions"]).iter().find(|version| version["storage"] == true);
    let is_unconverted =
        |stored: &&Value| stored["name"] != resource.version() && spec["conversion"]["strategy"] != "Webhook";
    let Some(stored) = stored.filter(is_unconverted) else { return Vec::new() };
    let version = text(&stored["name"]);
    let mut lost = Vec::new();
    for (field, value) in entries(resource.body.value()) {
        add_unknown_fields(&stored["schema"]["openAPIV3Schema"], vec![field.clone()], value, &mut lost);
    }
    let violation = |path| Violation {
        path,
        problem: format!("would be dropped, because the CRD stores the version {version}, which has no such field"),
        hint: Some(format!("write the resource as {}, or remove the field", resource.id.kind.api_version(version))),
    };
    lost.into_iter().map(violation).collect()
}

/// Adds the paths that `parent` would prune, from the field at `path` downwards.
fn add_unknown_fields(parent: &Value, path: Vec<String>, value: &Value, found: &mut Vec<Vec<String>>) {
    let key = path.last().map_or("", String::as_str);
    let Some(schema) = parent.get("items").or(field_schema(parent, key)) else {
        let is_kept = parent["x-kubernetes-preserve-unknown-fields"] == true || parent["additionalProperties"] == true;
        if !is_kept {
            found.push(path);
        }
        return;
    };
    if schema["x-kubernetes-embedded-resource"] == true {
        return;
    }
    let in_list = items(value).iter().enumerate().map(|(index, item)| (index.to_string(), item));
    for (key, inner) in entries(value).map(|(key, field)| (key.clone(), field)).chain(in_list) {
        add_unknown_fields(schema, [&path[..], &[key]].concat(), inner, found);
    }
}

/// Checks only for unknown fields, because only some field names are known for a CRD inside a linked chart.
pub fn check_against_linked_charts(expanded: &[Expanded], kind: &GroupKind, resources: &[Owned], report: &mut Report) {
    let linked_charts = expanded.iter().flat_map(|each| &each.linked_charts);
    for known in linked_charts.filter_map(|linked_chart| linked_chart.field_names.get(kind)) {
        for owned in resources {
            for violation in schema::unknown_fields(known, owned.object.body.value()) {
                report.push(owned.invalid(&violation));
            }
        }
    }
}

/// Refuses two CRDs that claim one name, because the API server would never establish the second.
pub fn refuse_shared_names(stack: &Stack, operators: &Operators, report: &mut Report) {
    let definitions = Vec::from_iter(operators.definitions.values());
    for (index, first) in definitions.iter().enumerate() {
        for second in &definitions[index + 1..] {
            let shared = first.crd.names_shared_with(&second.crd);
            if !shared.is_empty() {
                let (one, other) = (first.crd.name(), second.crd.name());
                let error =
                    Diagnostic::error(format!("the CRDs {one} and {other} both have the name {}", join(shared)));
                let hint = "the API server would establish only one of them; change `spec.names` of one with `patches`";
                report.push(error.at(stack.components[&second.owner].place(&[])).hint(hint));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::objects::{crd, resource};
    use crate::testing::sandbox::Sandbox;

    #[test]
    fn a_field_that_the_stored_version_lacks_is_refused_unless_a_webhook_converts_it() {
        let list = |field: &str| {
            format!("ports: {{type: array, items: {{type: object, properties: {{{field}: {{type: string}}}}}}}}")
        };
        let old = crd("Widget", &list("old"));
        let stored = crd("Widget", &list("new")).split_once("  versions:\n").unwrap().1.replace("name: v1", "name: v2");
        let both = old.replace("storage: true", "storage: false") + &stored;
        Sandbox::of(&(both.clone() + &resource("Widget", "w", "ports: [{}]"))).plan();
        let lossy = both + &resource("Widget", "w", "ports: [{old: x}]");
        Sandbox::of(&lossy).assert_refused(&["`spec.ports.0.old` would be dropped", "example.com/v2"]);
        let conversion = "{strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: 'https://example.com'}}}";
        Sandbox::of(&lossy.replace("  scope:", &format!("  conversion: {conversion}\n  scope:"))).plan();
    }
}
