//! Validates the custom resources of one kind against their CRD's schema.

use super::blame::Owned;
use crate::base::diagnostic::Report;
use crate::base::digest::Digest;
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
