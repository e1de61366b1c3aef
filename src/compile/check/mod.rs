//! Refuses a plan that the API server would reject, that would leak a Secret, or that changes on every compile.
//! What is unsafe only as a change from earlier output is found in `change`.

mod blame;
mod objects;
mod resources;

use std::collections::BTreeMap;

use super::plan::Plan;
use super::plan::stage::Planned;
use super::stack::Stack;
use super::transform::Expanded;
use super::world::World;
use crate::base::diagnostic::{Report, Result};
use crate::kubernetes::{GroupKind, Object, apis, schema};
use blame::Owned;

pub fn check(world: &dyn World, stack: &Stack, expanded: &[Expanded], plan: &Plan, report: &mut Report) -> Result<()> {
    let mut by_kind: BTreeMap<&GroupKind, Vec<Owned>> = BTreeMap::new();
    for (stage, Planned { object, .. }) in plan.objects() {
        let Some(owner) = expanded.iter().find(|each| Some(&each.component.name) == stage.id.component.as_ref()) else {
            continue;
        };
        let owned = Owned { component: owner.component, object };
        objects::refuse_unstable(owned, &owner.unstable, report);
        objects::refuse_secret_payload(owned, report);
        objects::refuse_unserved_version(owned, stack, &plan.operators, report);
        for violation in schema::fields_that_must_be_text(object) {
            report.push(owned.invalid(&violation));
        }
        if apis::is_custom(&object.id.kind) {
            by_kind.entry(&object.id.kind).or_default().push(owned);
        }
    }
    for (kind, of_kind) in by_kind {
        let is_its_crd = |object: &&Object| object.body.crd.as_ref().is_some_and(|crd| crd.kind == *kind);
        match plan.objects().map(|(_, planned)| &planned.object).find(is_its_crd) {
            Some(definition) => resources::check_against_crd(world, definition, &of_kind, report),
            None => resources::check_against_blocks(expanded, kind, &of_kind, report),
        }
    }
    report.checkpoint()
}
