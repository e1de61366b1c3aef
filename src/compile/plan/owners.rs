//! Gives every object one owner.

use std::collections::{BTreeMap, BTreeSet};

use super::Fate;
use super::hooks::Kept;
use crate::base::diagnostic::{Diagnostic, Report};
use crate::compile::expand::Expanded;
use crate::kubernetes::apis::CRD;
use crate::kubernetes::{Crd, GroupKind, Object, ObjectId};

/// One component's version of an object.
#[derive(Clone, Copy)]
struct Claim<'a> {
    owner: usize,
    /// Its index among the owner's objects; a linked chart's CRD has none.
    written: Option<(usize, &'a Object)>,
    crd: Option<&'a Crd>,
}

impl Claim<'_> {
    /// CRDs are the same if their specs are: each chart adds its own labels.
    fn is_same_as(&self, other: &Self) -> bool {
        match (self.written, other.written) {
            (Some((_, ours)), Some((_, theirs))) if self.crd.is_none() => ours.to_value() == theirs.to_value(),
            _ => self.crd == other.crd,
        }
    }
}

/// Removes all copies of each object but its owner's.
pub fn settle(expanded: &[Expanded], kept: &mut [Vec<Kept>], fates: &mut Vec<Fate>, report: &mut Report) {
    let mut claims: BTreeMap<ObjectId, Vec<Claim>> = BTreeMap::new();
    for (owner, (each, objects)) in expanded.iter().zip(kept.iter()).enumerate() {
        for crd in each.link.iter().flat_map(|link| &link.crds).map(|each| &each.crd) {
            let id = ObjectId { kind: GroupKind::new(CRD), namespace: None, name: crd.name() };
            claims.entry(id).or_default().push(Claim { owner, written: None, crd: Some(crd) });
        }
        for (index, Kept { object, .. }) in objects.iter().enumerate() {
            claims.entry(object.id.clone()).or_default().push(Claim {
                owner,
                written: Some((index, object)),
                crd: object.body.crd.as_ref(),
            });
        }
    }
    let mut losers = BTreeSet::new();
    for (id, claims) in claims.iter().filter(|(_, claims)| claims.len() > 1) {
        let component = |claim: &Claim| expanded[claim.owner].component;
        let is_named = |claim: &Claim| component(claim).spec.owns.iter().any(|pattern| id.matches(pattern));
        // A linked chart's copy cannot be taken out, so it wins whoever is named.
        let Some((position, winner)) =
            claims.iter().enumerate().min_by_key(|(_, claim)| (claim.written.is_some(), !is_named(claim)))
        else {
            continue;
        };
        for other in claims.iter().enumerate().filter(|(index, _)| *index != position).map(|(_, claim)| claim) {
            let is_same = winner.is_same_as(other);
            if is_same && other.written.is_none() {
                let [first, second] = [winner, other].map(component);
                let error = Diagnostic::error(format!(
                    "the linked charts of `{}` and `{}` would both own {id}",
                    first.name, second.name
                ));
                report.push(
                    error
                        .at(first.place(&["chart"]))
                        .at(second.place(&["chart"]))
                        .hint("set `charts: rendered` on one of them"),
                );
                continue;
            }
            if !is_same && (!is_named(winner) || is_named(other) || other.written.is_none()) {
                let from = |claim: &Claim| match claim.written {
                    Some((_, object)) => format!("`{}` ({})", component(claim).name, object.origin),
                    None => format!("`{}` (its linked chart)", component(claim).name),
                };
                let hint = match (winner.owner == other.owner, winner.written) {
                    (true, _) => "switch one off in the values; to change a chart's object, use `patches`".into(),
                    (false, Some(_)) => {
                        format!("name the owner by adding to one of the two:  owns: [{}]", id.selector())
                    }
                    (false, None) => {
                        format!("set `charts: rendered` on both, and add to one of the two:  owns: [{}]", id.selector())
                    }
                };
                let error = Diagnostic::error(format!(
                    "{id} comes in two differing copies, from {} and {}",
                    from(winner),
                    from(other)
                ));
                report.push(
                    error.at(component(winner).place(&["chart"])).at(component(other).place(&["chart"])).hint(hint),
                );
            } else if let Some((index, _)) = other.written {
                let which = if is_same { "the same" } else { "another" };
                fates.push(Fate::dropped(
                    &component(other).name,
                    id,
                    format!("{} owns {which} copy", component(winner).name),
                ));
                losers.insert((other.owner, index));
            }
        }
    }
    for (owner, index) in losers.into_iter().rev() {
        kept[owner].remove(index);
    }
}
