//! Finds the CRD and the operators of each custom kind, and the kinds that must be gone before an operator is removed.

use std::collections::{BTreeMap, BTreeSet};

use super::member::Member;
use super::roles;
use super::servers::admitting;
use crate::base::diagnostic::{Diagnostic, Report};
use crate::base::words::typos_between;
use crate::compile::sources::linked_summary::crds_in;
use crate::compile::stack::{Component, Stack};
use crate::kubernetes::{Crd, GroupKind};
use crate::language::{ComponentName, KindSettings};
use crate::store::GuardedKind;

/// A custom kind whose CRD one of the cluster's components deploys.
pub struct Definition {
    pub crd: Crd,
    /// The component that deploys the CRD.
    pub owner: ComponentName,
    /// The components whose workloads reconcile the kind.
    pub operators: BTreeSet<ComponentName>,
    /// The components whose workloads expect the CRD to exist: the operators, and any whose chart has a copy of it.
    pub watchers: BTreeSet<ComponentName>,
    /// The components with a webhook for the kind that fails closed. A linked operator is assumed to have one.
    pub admitters: BTreeSet<ComponentName>,
}

impl Definition {
    /// Whether the CRD is only listed under `installsCrds`.
    pub fn is_installed(&self) -> bool {
        self.crd.spec.is_empty()
    }
}

/// No resource of `kind` may be created while one of `other` exists.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Exclusion {
    pub kind: GroupKind,
    pub other: GroupKind,
    /// The component whose `Chart` document declares the exclusion.
    pub component: ComponentName,
}

#[derive(Default)]
pub struct Operators {
    pub definitions: BTreeMap<GroupKind, Definition>,
    pub guarded_kinds: BTreeMap<ComponentName, Vec<GuardedKind>>,
    /// Each pair, in both directions.
    pub exclusions: BTreeSet<Exclusion>,
}

impl Operators {
    pub(super) fn find(members: &[Member]) -> Self {
        let running: Vec<_> = members.iter().filter(|member| member.has_workloads()).collect();
        let mut found = Self::default();
        for (kind, (crd, owner)) in deployed_crds(members) {
            let operators = operators_of(crd, &running);
            for Member { component, .. } in &operators {
                if let Some(guarded) = guarded_kind(component, crd) {
                    found.guarded_kinds.entry(component.name.clone()).or_default().push(guarded);
                }
            }
            let shipping = running.iter().filter(|member| ships(member, crd));
            let definition = Definition {
                crd: crd.clone(),
                owner: owner.clone(),
                operators: operators.iter().map(|member| member.component.name.clone()).collect(),
                admitters: admitters_of(crd, members, &operators),
                watchers: operators.iter().chain(shipping).map(|member| member.component.name.clone()).collect(),
            };
            found.definitions.insert(kind.clone(), definition);
        }
        for Member { component, .. } in members {
            for kinds in component.facts.iter().flat_map(|facts| &facts.exclusive) {
                found.exclude_one_another(kinds, &component.name);
            }
        }
        found
    }

    fn exclude_one_another(&mut self, kinds: &[GroupKind], component: &ComponentName) {
        for kind in kinds {
            for other in kinds.iter().filter(|other| *other != kind).cloned() {
                self.exclusions.insert(Exclusion { kind: kind.clone(), other, component: component.clone() });
            }
        }
    }

    /// Refuses a likely typo under `kinds` in a `Chart` document, which would silently leave the real kind unguarded.
    pub(super) fn refuse_misspelt_kinds(&self, stack: &Stack, report: &mut Report) {
        const MOST_TYPOS: usize = 2;
        let all_facts = stack.components.values().filter_map(|component| component.facts.as_ref());
        for facts in all_facts.filter(|facts| !facts.is_built_in()) {
            let Some(described) = &facts.kinds else { continue };
            let undescribed: Vec<_> = self.definitions.keys().filter(|kind| !described.contains_key(*kind)).collect();
            for kind in described.keys().filter(|kind| !self.definitions.contains_key(*kind)).map(GroupKind::as_str) {
                if undescribed.iter().any(|real| typos_between(real.as_str(), kind) <= MOST_TYPOS) {
                    report.push(Diagnostic::unknown("kind", kind, &undescribed).at(facts.node.place(&["kinds", kind])));
                }
            }
        }
    }

    pub fn serves(&self, component: &ComponentName, kind: &GroupKind) -> bool {
        self.definitions.get(kind).is_some_and(|definition| definition.operators.contains(component))
    }

    /// Whether a component's workloads serve any custom kind.
    pub fn is_operator(&self, component: &ComponentName) -> bool {
        self.definitions.values().any(|definition| definition.operators.contains(component))
    }

    /// Whether a resource of this kind may need its operator in order to be deleted.
    pub fn is_guarded(&self, kind: &GroupKind) -> bool {
        self.guarded_kinds.values().flatten().any(|guarded| guarded.kind == *kind)
    }

    /// Whether a kind has a webhook that fails closed. It may reject requests for a while even after its pod is ready.
    pub fn is_admitted(&self, kind: &GroupKind) -> bool {
        self.definitions.get(kind).is_some_and(|definition| !definition.admitters.is_empty())
    }

    /// Whether every resource of a kind is known to need its operator in order to be deleted.
    pub fn must_finalize(&self, kind: &GroupKind) -> bool {
        self.guarded_kinds.values().flatten().any(|guarded| guarded.kind == *kind && !guarded.if_finalized)
    }

    pub fn is_exclusive(&self, kind: &GroupKind) -> bool {
        self.excluded_by(kind).next().is_some()
    }

    /// Returns the position of a kind when it is sorted by name with the kinds that it excludes.
    pub fn exclusive_rank(&self, kind: &GroupKind) -> usize {
        self.excluded_by(kind).filter(|other| *other < kind).collect::<BTreeSet<_>>().len()
    }

    pub fn excluded_by<'a>(&'a self, kind: &'a GroupKind) -> impl Iterator<Item = &'a GroupKind> {
        self.exclusions.iter().filter(move |each| each.kind == *kind).map(|each| &each.other)
    }
}

/// Returns each deployed CRD, with the component that owns it.
fn deployed_crds<'a>(members: &'a [Member]) -> BTreeMap<&'a GroupKind, (&'a Crd, &'a ComponentName)> {
    let mut crds = BTreeMap::new();
    for member in members {
        for crd in crds_in(member.objects.iter().map(|kept| &kept.object), &member.expanded.linked_charts) {
            crds.entry(&crd.kind).or_insert((crd, &member.component.name));
        }
    }
    for member in members {
        for crd in &member.expanded.installed_crds {
            crds.entry(&crd.kind).or_insert((crd, &member.component.name));
        }
    }
    crds
}

/// Returns the operators of a kind, by the best evidence found: a `Chart` document, a copy of the CRD, or an RBAC role.
fn operators_of<'a, 'm>(crd: &Crd, running: &[&'a Member<'m>]) -> Vec<&'a Member<'m>> {
    let tests: [fn(&Member, &Crd) -> bool; 3] = [declares, ships, may_reconcile];
    for is_operator in tests {
        let operators: Vec<_> = running.iter().copied().filter(|member| is_operator(member, crd)).collect();
        if !operators.is_empty() {
            return operators;
        }
    }
    Vec::new()
}

fn admitters_of(crd: &Crd, members: &[Member], operators: &[&Member]) -> BTreeSet<ComponentName> {
    let has_webhook =
        |member: &&Member| member.objects.iter().any(|kept| admitting(&kept.object, crd).next().is_some());
    let with_linked_chart = operators.iter().copied().filter(|member| !member.expanded.linked_charts.is_empty());
    members.iter().filter(has_webhook).chain(with_linked_chart).map(|member| member.component.name.clone()).collect()
}

fn declares(member: &Member, crd: &Crd) -> bool {
    member.component.kind_facts(&crd.kind).is_some()
}

/// Whether a component's sources include the CRD, even if another component's copy is deployed.
fn ships(member: &Member, crd: &Crd) -> bool {
    member.expanded.crds().any(|shipped| shipped.kind == crd.kind)
}

fn may_reconcile(member: &Member, crd: &Crd) -> bool {
    member.objects.iter().any(|kept| roles::may_reconcile(&kept.object, crd))
}

/// Returns the guard's entry for a kind, if its resources must be gone before `operator` is removed.
fn guarded_kind(operator: &Component, crd: &Crd) -> Option<GuardedKind> {
    // An operator that is never deleted needs no guard.
    if operator.is_retained_whole() {
        return None;
    }
    let is_described = operator.describes_kinds();
    if is_described && !operator.kind_facts(&crd.kind).is_some_and(KindSettings::keeps_operator) {
        return None;
    }
    Some(GuardedKind { kind: crd.kind.clone(), crd: crd.name(), scope: crd.scope, if_finalized: !is_described })
}

#[cfg(test)]
mod tests {

    use crate::testing::objects::{CONFIG_MAP, crd, deployment, manifest, widget_operator};
    use crate::testing::sandbox::{Sandbox, widget_summary};

    fn role(group: &str, resource: &str, verb: &str) -> String {
        let rules = format!("rules: [{{apiGroups: [{group}], resources: ['{resource}'], verbs: ['{verb}']}}]");
        manifest("rbac.authorization.k8s.io/v1", "ClusterRole", "role", "", &rules)
    }

    fn operators_of_widgets(project: &Sandbox) -> Vec<String> {
        let plan = project.plan();
        plan.prepared.plan.operators.definitions["example.com/Widget"]
            .operators
            .iter()
            .map(ToString::to_string)
            .collect()
    }

    /// For each guarded kind, its name and whether only a resource with a finalizer counts.
    fn guarded(project: &Sandbox) -> Vec<(String, bool)> {
        let plan = project.plan();
        let all = plan.prepared.plan.operators.guarded_kinds.values().flatten();
        all.map(|guarded| (guarded.kind.kind().to_owned(), guarded.if_finalized)).collect()
    }

    #[test]
    fn facts_count_before_a_copy_of_the_crd_and_that_before_a_role() {
        let reconciler = deployment("app", "") + &role("example.com", "widgets/status", "update");
        let project = Sandbox::new().manifests("crds", &crd("Widget", "")).manifests("by-role", &reconciler);
        assert_eq!(operators_of_widgets(&project), ["by-role"]);
        let project = project.manifests("with-copy", &widget_operator());
        assert_eq!(operators_of_widgets(&project), ["with-copy"]);
        let project =
            project.chart("by-facts", &deployment("app", "")).facts("by-facts", "kinds: {example.com/Widget: {}}");
        assert_eq!(operators_of_widgets(&project), ["by-facts"]);
    }

    #[test]
    fn only_a_role_that_writes_status_or_finalizers_marks_an_operator() {
        let cases = [
            ("example.com", "widgets/finalizers", "patch", true),
            ("example.com", "*", "*", true),
            ("example.com", "widgets", "update", false),
            ("example.com", "widgets/status", "get", false),
            ("other.com", "widgets/status", "update", false),
        ];
        for (group, resource, verb, is_operator) in cases {
            let project = Sandbox::new().manifests("crds", &crd("Widget", ""));
            let project = project.manifests("app", &(deployment("app", "") + &role(group, resource, verb)));
            assert_eq!(operators_of_widgets(&project) == ["app"], is_operator, "{group} {resource} {verb}");
        }
    }

    #[test]
    fn a_linked_chart_is_an_operator_if_it_has_workloads() {
        for (workloads, operators) in [(true, vec!["w"]), (false, vec![])] {
            let contract = format!("workloads: {workloads}, crds: [{}]", widget_summary(""));
            assert_eq!(operators_of_widgets(&Sandbox::new().linked("w", &contract)), operators);
        }
    }

    #[test]
    fn facts_say_which_kinds_keep_an_operator() {
        let project = Sandbox::new().chart("w", &(widget_operator() + &crd("Gadget", "")));
        assert_eq!(guarded(&project), [("Gadget".into(), true), ("Widget".into(), true)]);
        let described = |widget: &str| {
            guarded(&project.clone().facts("w", &format!("kinds: {{example.com/Widget: {{{widget}}}}}")))
        };
        assert_eq!(described("finalizer: a/b"), [("Widget".into(), false)]);
        assert_eq!(described("needsOperator: true"), [("Widget".into(), false)]);
        assert_eq!(described(""), []);
    }

    #[test]
    fn an_operator_that_is_retained_whole_needs_no_guard_unless_its_chart_is_linked() {
        assert_eq!(guarded(&Sandbox::of(&widget_operator()).set("w", "retain: ['*']")), []);
        assert_eq!(guarded(&Sandbox::of(&widget_operator()).set("w", "retain: [Deployment]")).len(), 1);
        let linked = Sandbox::of(CONFIG_MAP).linked("w", &format!("workloads: true, crds: [{}]", widget_summary("")));
        assert_eq!(guarded(&linked.set("w", "retain: ['*']")).len(), 1);
    }

    #[test]
    fn a_misspelt_kind_in_facts_is_refused_and_one_of_another_version_is_not() {
        let project = |kind: &str| {
            Sandbox::new().chart("w", &widget_operator()).facts("w", &format!("kinds: {{example.com/{kind}: {{}}}}"))
        };
        project("Widgit").assert_refused(&["did you mean `example.com/Widget`?"]);
        assert_eq!(guarded(&project("Sprocket")), []);
    }
}
