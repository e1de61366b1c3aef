//! Validates the custom resources of one kind against their CRD's schema.

use super::blame::Owned;
use crate::base::diagnostic::Diagnostic;
use crate::base::diagnostic::Report;
use crate::base::digest::Digest;
use crate::base::words::join;
use crate::compile::plan::operators::Operators;
use crate::compile::stack::Stack;
use crate::compile::transform::Expanded;
use crate::compile::world::EarlierResults;
use crate::kubernetes::{GroupKind, Object, schema};

pub fn check_against_crd(results: &dyn EarlierResults, definition: &Object, resources: &[Owned], report: &mut Report) {
    let mut inputs = Vec::from_iter(definition.body.crd.as_ref().map(|crd| crd.spec.clone()));
    for Owned { object, .. } in resources {
        inputs.push(format!("{}{}\n", object.head(), object.body.json()));
    }
    results.run_check(&Digest::of(inputs), &mut || {
        let mut is_valid = true;
        for owned in resources {
            let Some(version) = definition.crd_version_for(owned.object) else { continue };
            for violation in schema::validate(version, owned.object.to_value()) {
                is_valid = false;
                report.push(owned.invalid(&violation));
            }
        }
        is_valid
    });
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
