//! Chooses one owner for each object that several components define, and drops the other copies.

use std::collections::{BTreeMap, BTreeSet};

use super::decision::Decision;
use super::member::{Kept, Member};
use crate::base::diagnostic::{Diagnostic, Report};
use crate::compile::sources::linked_summary::LinkedChartSummary;
use crate::compile::stack::Component;
use crate::kubernetes::apis::CRD;
use crate::kubernetes::{Crd, GroupKind, Object, ObjectId};

/// One component's version of an object.
struct ObjectCopy<'a> {
    /// The component's index in the list of members.
    member: usize,
    component: &'a Component,
    /// The object, and its index in that member. `None` for a CRD inside a linked chart.
    written: Option<(usize, &'a Object)>,
    crd: Option<&'a Crd>,
}

impl ObjectCopy<'_> {
    fn is_linked(&self) -> bool {
        self.written.is_none()
    }

    /// Whether this copy's component lists the object under `owns`.
    fn is_in_owns(&self, id: &ObjectId) -> bool {
        self.component.spec.owns.iter().any(|pattern| id.matches(pattern))
    }

    /// CRDs are compared by spec only, because each chart adds its own labels.
    fn is_same_as(&self, other: &Self) -> bool {
        match (self.written, other.written) {
            (Some((_, ours)), Some((_, theirs))) if self.crd.is_none() => ours.to_value() == theirs.to_value(),
            _ => self.crd == other.crd,
        }
    }

    fn origin(&self) -> String {
        match self.written {
            Some((_, object)) => format!("`{}` ({})", self.component.name, object.origin),
            None => format!("`{}` (its {})", self.component.name, LinkedChartSummary::NOUN),
        }
    }
}

/// Removes every copy of an object except the owner's.
pub fn drop_copies(members: &mut [Member], decisions: &mut Vec<Decision>, report: &mut Report) {
    let mut losers = BTreeSet::new();
    for (id, mut copies) in copies_by_id(members) {
        let winner = copies.remove(winner_among(&id, &copies));
        for loser in copies {
            let is_same = winner.is_same_as(&loser);
            let is_outranked = winner.is_in_owns(&id) && !loser.is_in_owns(&id);
            match loser.written {
                Some((index, _)) if is_same || is_outranked => {
                    let copy = if is_same { "an identical copy" } else { "its own copy, which it lists under `owns`" };
                    let reason = format!("{} deploys {copy}", winner.component.name);
                    decisions.push(Decision::dropped(&loser.component.name, &id, &reason));
                    losers.insert((loser.member, index));
                }
                None if is_same => report.push(two_linked_charts(&id, &winner, &loser)),
                _ => report.push(differing_copies(&id, &winner, &loser)),
            }
        }
    }
    for (member, index) in losers.into_iter().rev() {
        members[member].objects.remove(index);
    }
}

fn copies_by_id<'a>(members: &'a [Member]) -> BTreeMap<ObjectId, Vec<ObjectCopy<'a>>> {
    let mut copies: BTreeMap<ObjectId, Vec<ObjectCopy>> = BTreeMap::new();
    for (member, each) in members.iter().enumerate() {
        let component = each.component;
        for crd in each.expanded.linked_charts.iter().flat_map(|linked_chart| &linked_chart.crds) {
            let id = ObjectId { kind: GroupKind::new(CRD), namespace: None, name: crd.name() };
            copies.entry(id).or_default().push(ObjectCopy { member, component, written: None, crd: Some(crd) });
        }
        for (index, Kept { object, .. }) in each.objects.iter().enumerate() {
            let copy = ObjectCopy { member, component, written: Some((index, object)), crd: object.body.crd.as_ref() };
            copies.entry(object.id.clone()).or_default().push(copy);
        }
    }
    copies
}

/// Returns the index of the copy to deploy.
/// A linked chart's copy cannot be removed, so it wins. Next is a copy listed under `owns`, and then the first.
fn winner_among(id: &ObjectId, copies: &[ObjectCopy]) -> usize {
    let rank = |index: &usize| (!copies[*index].is_linked(), !copies[*index].is_in_owns(id));
    (0..copies.len()).min_by_key(rank).unwrap_or(0)
}

fn two_linked_charts(id: &ObjectId, first: &ObjectCopy, second: &ObjectCopy) -> Diagnostic {
    let (first, second) = (first.component, second.component);
    Diagnostic::error(format!(
        "the {}s of `{}` and `{}` would both own {id}",
        LinkedChartSummary::NOUN,
        first.name,
        second.name
    ))
    .at(first.place(&["chart"]))
    .at(second.place(&["chart"]))
    .hint(format!("{} on one of the two components", LinkedChartSummary::RENDER_HINT))
}

fn differing_copies(id: &ObjectId, first: &ObjectCopy, second: &ObjectCopy) -> Diagnostic {
    let owns = format!("add to the component that should deploy the object:  owns: [{}]", id.selector());
    let hint = if first.member == second.member {
        "turn off one copy in the chart's values; to change a chart's object, use `patches`".into()
    } else if first.is_linked() {
        format!("{} on both components, and {owns}", LinkedChartSummary::RENDER_HINT)
    } else {
        owns
    };
    let message = format!("{id} is defined twice, differently, by {} and {}", first.origin(), second.origin());
    Diagnostic::error(message).at(first.component.place(&["chart"])).at(second.component.place(&["chart"])).hint(hint)
}

#[cfg(test)]
mod tests {

    use crate::testing::objects::{crd, manifest};
    use crate::testing::sandbox::{Sandbox, widget_summary};

    const WIDGETS: &str = "CustomResourceDefinition/widgets.example.com";

    fn differing() -> Sandbox {
        Sandbox::new().manifests("a", &crd("Widget", "")).manifests("b", &crd("Widget", "size: {type: integer}"))
    }

    fn with_linked_widgets(project: Sandbox, component: &str) -> Sandbox {
        project.linked(component, &format!("workloads: false, crds: [{}]", widget_summary("")))
    }

    #[test]
    fn the_first_of_equal_copies_is_deployed_and_a_crds_labels_do_not_count() {
        let labelled = crd("Widget", "").replace("widgets.example.com}", "widgets.example.com, labels: {of: b}}");
        let plan = Sandbox::new().manifests("a", &crd("Widget", "")).manifests("b", &labelled).plan();
        assert_eq!(plan.stages(), ["a-crds"]);
        assert_eq!(plan.decisions(), [format!("Dropped {WIDGETS}: a deploys an identical copy")]);
    }

    #[test]
    fn any_other_object_must_be_equal_throughout() {
        let map = |labels: &str| manifest("v1", "ConfigMap", "m", &format!("labels: {{{labels}}}"), "");
        assert_eq!(
            Sandbox::of(&(map("") + &map(""))).plan().decisions(),
            ["Dropped ConfigMap/m: w deploys an identical copy"]
        );
        Sandbox::of(&(map("") + &map("a: b"))).assert_refused(&["defined twice, differently", "use `patches`"]);
    }

    #[test]
    fn differing_copies_need_exactly_one_owner() {
        let owns = "owns: [CustomResourceDefinition]";
        differing().assert_refused(&["recipes/a.yaml", "recipes/b.yaml", &format!("owns: [{WIDGETS}]")]);
        assert_eq!(differing().set("b", owns).plan().stages(), ["b-crds"]);
        differing().set("a", owns).set("b", owns).assert_refused(&["defined twice, differently"]);
    }

    #[test]
    fn a_linked_charts_copy_wins_over_owns() {
        let claimed = |properties| Sandbox::new().manifests("a", &crd("Widget", properties)).set("a", "owns: ['*']");
        assert_eq!(with_linked_widgets(claimed(""), "b").plan().stages(), ["b-crds"]);
        with_linked_widgets(claimed("size: {type: integer}"), "b")
            .assert_refused(&["`b` (its linked chart)", "rendered` on both"]);
    }

    #[test]
    fn two_linked_charts_cannot_share_a_crd() {
        let project = with_linked_widgets(with_linked_widgets(Sandbox::new(), "a"), "b");
        project.assert_refused(&["the linked charts of `a` and `b` would both own"]);
    }
}
