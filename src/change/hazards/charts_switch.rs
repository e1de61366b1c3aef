//! Objects that would be deleted when a chart goes from rendered to linked, or back.
//!
//! Argo CD keeps an object that stays in one Application. Under Flux, a HelmRelease and
//! a Kustomization each delete what the other takes over.

use std::collections::BTreeMap;

use super::hazard::{Hazard, HazardKind};
use super::moves::is_lost_when_pruned;
use crate::base::words::count;
use crate::change::objects::Placed;
use crate::change::transition::Transition;
use crate::inventory::Role;
use crate::kubernetes::ObjectId;
use crate::language::{ComponentName, Delivery, Target};

pub fn to_linked(transition: Transition, no_longer_written: &[Placed]) -> Vec<Hazard> {
    let is_lost = |Placed { stage, object }: &&Placed| {
        let changes_owner = transition.target() == Target::Flux || stage.role != Role::Operator;
        changes_owner && is_lost_when_pruned(transition.target(), object)
    };
    let mut hazards = Vec::new();
    for (component, ids) in by_component(no_longer_written.iter().filter(is_lost)) {
        let step =
            format!("first commit: add `retain: [\"*\"]` to {component}; second commit: link it and take `retain` out");
        hazards.push(charts_switch(component, Delivery::Linked, &ids).step(step));
    }
    hazards
}

pub fn to_rendered(transition: Transition, now_written: &[Placed]) -> Vec<Hazard> {
    let is_lost = |Placed { stage, .. }: &&Placed| {
        let stage_had_the_chart = transition.before.stage(&stage.name).is_some_and(|old| old.values.is_some());
        if stage_had_the_chart { transition.target() == Target::Flux } else { stage.role != Role::Crds }
    };
    let mut hazards = Vec::new();
    for (component, ids) in by_component(now_written.iter().filter(is_lost)) {
        let step = "keep it linked; or accept this at a time when these may be deleted and created again";
        hazards.push(charts_switch(component, Delivery::Rendered, &ids).step(step));
    }
    hazards
}

fn by_component<'a>(objects: impl Iterator<Item = &'a Placed<'a>>) -> BTreeMap<&'a ComponentName, Vec<&'a ObjectId>> {
    let mut grouped: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for Placed { stage, object } in objects {
        if let Some(component) = &stage.component {
            grouped.entry(component).or_default().push(&object.id);
        }
    }
    grouped
}

fn charts_switch(component: &ComponentName, delivery: Delivery, ids: &[&ObjectId]) -> Hazard {
    let names: Vec<_> = ids.iter().map(ToString::to_string).collect();
    let summary = format!("making {component} {delivery} could delete {} on the way", count(ids.len(), "object"));
    Hazard::new(HazardKind::ChartsSwitch, component.as_str(), &(delivery, &names), summary)
        .objects(ids.iter().copied())
        .details(&names)
}
