//! Who defines and serves each custom kind, and what that obliges an operator to outlive.

use std::collections::{BTreeMap, BTreeSet};

use super::admission;
use super::hooks::Kept;
use super::stage::{Content, Planned, Policy, StageId};
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::json::{items, text};
use crate::base::words::typos_between;
use crate::compile::expand::Expanded;
use crate::compile::resolve::Stack;
use crate::inventory::GuardedKind;
use crate::kubernetes::apis::ADMISSION_POLICIES_SINCE;
use crate::kubernetes::{Crd, GroupKind, Object};
use crate::language::ComponentName;

pub struct Definition {
    pub crd: Crd,
    pub owner: ComponentName,
    /// Whether it is inside a linked chart, and in that chart's `crds/` or its templates.
    pub linked: Option<LinkedCrd>,
    servers: BTreeSet<ComponentName>,
    /// The components whose workloads expect it to be there: its servers, and any other whose chart has a copy.
    pub users: BTreeSet<ComponentName>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LinkedCrd {
    InFolder,
    Templated,
}

#[derive(Default)]
pub struct Operators {
    pub definitions: BTreeMap<GroupKind, Definition>,
    pub guarded_kinds: BTreeMap<ComponentName, Vec<GuardedKind>>,
    /// Each kind with a rival, the rival, and the component that says so.
    rivals: BTreeSet<(GroupKind, GroupKind, ComponentName)>,
}

impl Operators {
    pub(super) fn of(expanded: &[Expanded], kept: &[Vec<Kept>]) -> Self {
        let mut operators = Self::default();
        let mut running = Vec::new();
        for (each, objects) in expanded.iter().zip(kept) {
            let written = objects.iter().filter_map(|kept| Some((kept.object.body.crd.as_ref()?, None)));
            let linked = each.link.iter().flat_map(|link| &link.crds);
            let linked = linked.map(|each| {
                (&each.crd, Some(if each.folder.is_some() { LinkedCrd::InFolder } else { LinkedCrd::Templated }))
            });
            for (crd, linked) in written.chain(linked) {
                let definition = Definition {
                    crd: crd.clone(),
                    owner: each.component.name.clone(),
                    linked,
                    servers: BTreeSet::new(),
                    users: BTreeSet::new(),
                };
                operators.definitions.entry(crd.kind.clone()).or_insert(definition);
            }
            if each.link.as_ref().is_some_and(|link| link.contract.workloads)
                || objects.iter().any(|kept| kept.object.pod_spec().is_some())
            {
                running.push((each, objects));
            }
        }
        for (kind, definition) in &mut operators.definitions {
            let declaring: Vec<_> =
                running.iter().filter(|(each, _)| each.component.kind_facts(kind).is_some()).collect();
            let shipping: Vec<_> =
                running.iter().filter(|(each, _)| each.crds().any(|crd| crd.kind == *kind)).collect();
            let reconciling: Vec<_> = running
                .iter()
                .filter(|(_, objects)| objects.iter().any(|kept| reconciles(&kept.object, &definition.crd)))
                .collect();
            definition.users = shipping.iter().map(|(each, _)| each.component.name.clone()).collect();
            for (each, _) in
                [declaring, shipping, reconciling].into_iter().find(|found| !found.is_empty()).unwrap_or_default()
            {
                let component = each.component;
                definition.servers.insert(component.name.clone());
                definition.users.insert(component.name.clone());
                let is_described = component.facts.as_ref().is_some_and(|facts| facts.kinds.is_some());
                let may_hold = !is_described || component.kind_facts(kind).is_some_and(|facts| facts.holds_operator());
                // An operator that is never deleted needs no guard.
                if may_hold && !component.is_retained_whole() {
                    let hold = GuardedKind {
                        kind: kind.clone(),
                        crd: definition.crd.name(),
                        scope: definition.crd.scope,
                        if_finalized: !is_described,
                    };
                    operators.guarded_kinds.entry(component.name.clone()).or_default().push(hold);
                }
            }
        }
        for component in expanded.iter().map(|each| each.component) {
            for kinds in component.facts.iter().flat_map(|facts| &facts.exclusive) {
                let pairs = kinds
                    .iter()
                    .flat_map(|kind| kinds.iter().filter(move |rival| *rival != kind).map(move |rival| (kind, rival)));
                operators
                    .rivals
                    .extend(pairs.map(|(kind, rival)| (kind.clone(), rival.clone(), component.name.clone())));
            }
        }
        operators
    }

    /// A slip in a chart's facts would silently leave the real kind unguarded.
    pub(super) fn refuse_misspelt_kinds(&self, stack: &Stack, report: &mut Report) {
        for facts in stack
            .components
            .values()
            .filter_map(|component| component.facts.as_ref())
            .filter(|facts| !facts.is_built_in())
        {
            let Some(kinds) = &facts.kinds else { continue };
            let undescribed =
                || self.definitions.keys().filter(|kind| !kinds.contains_key(*kind)).map(GroupKind::as_str);
            for kind in kinds.keys().filter(|kind| !self.definitions.contains_key(*kind)).map(GroupKind::as_str) {
                if undescribed().any(|real| typos_between(real, kind) <= 2) {
                    report
                        .push(Diagnostic::unknown("kind", kind, undescribed()).at(facts.node.place(&["kinds", kind])));
                }
            }
        }
    }

    /// The components whose operators act on a kind.
    pub fn servers(&self, kind: &GroupKind) -> impl Iterator<Item = &ComponentName> {
        self.definitions.get(kind).into_iter().flat_map(|definition| &definition.servers)
    }

    pub fn must_finalize(&self, kind: &GroupKind) -> bool {
        self.guarded_kinds.values().flatten().any(|hold| hold.kind == *kind && !hold.if_finalized)
    }

    pub fn is_exclusive(&self, kind: &GroupKind) -> bool {
        self.excluded_by(kind).next().is_some()
    }

    pub fn excluded_by<'a>(&'a self, kind: &'a GroupKind) -> impl Iterator<Item = &'a GroupKind> {
        self.rivals.iter().filter(move |(each, ..)| each == kind).map(|(_, rival, _)| rival)
    }

    /// The components that need a guard stage, each with the policies that keep its exclusive kinds apart.
    pub(super) fn guards(
        &self,
        stack: &Stack,
        stages: &BTreeMap<StageId, Content>,
        report: &mut Report,
    ) -> BTreeMap<ComponentName, Vec<Planned>> {
        let mut guards: BTreeMap<_, Vec<_>> =
            self.guarded_kinds.keys().map(|component| (component.clone(), Vec::new())).collect();
        let is_deployed = |kind: &GroupKind| stages.values().flat_map(Content::kinds).any(|each| each == kind);
        for (kind, rival, component) in &self.rivals {
            if kind < rival && is_deployed(kind) && is_deployed(rival) {
                let error =
                    Diagnostic::error(format!("a cluster cannot have both a {} and a {}", kind.kind(), rival.kind()));
                report.push(
                    error
                        .at(stack.components[component].place(&["values"]))
                        .hint("switch one off in the values, or list it under `omit`"),
                );
            }
            let (Some(kind), Some(rival)) = (self.definitions.get(kind), self.definitions.get(rival)) else { continue };
            if stack.cluster.kubernetes.minor() >= ADMISSION_POLICIES_SINCE {
                let policies = admission::exclusion(&kind.crd, &rival.crd).into_iter();
                guards
                    .entry(component.clone())
                    .or_default()
                    .extend(policies.map(|object| Planned { object, policy: Policy::Managed }));
            }
        }
        guards
    }
}

/// Whether a role lets its holder write a kind's status or finalizers, as only its operator does.
fn reconciles(role: &Object, crd: &Crd) -> bool {
    let marks = [format!("{}/status", crd.plural), format!("{}/finalizers", crd.plural)];
    let grants = |rule: &serde_json::Value| {
        items(&rule["apiGroups"]).iter().any(|group| group == crd.kind.group())
            && items(&rule["resources"])
                .iter()
                .any(|resource| resource == "*" || marks.iter().any(|mark| mark == text(resource)))
            && items(&rule["verbs"]).iter().any(|verb| ["*", "update", "patch"].contains(&text(verb)))
    };
    role.id.kind.kind().ends_with("Role") && items(role.field("rules")).iter().any(grants)
}
