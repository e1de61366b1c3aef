//! Finds the resources for which an operator creates a CRD, such as a policy template or an operator's subscription.
//! Such a resource must be applied before any resource of the new kind, and by another Application or Kustomization.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::operators::Operators;
use super::stage::{Contents, StageId, move_objects};
use crate::base::words::pattern;
use crate::compile::load::project::Project;
use crate::compile::stack::Stack;
use crate::kubernetes::{GroupKind, Object, ObjectId, apis, glob};
use crate::language::{ComponentName, ValuePath};
use crate::store::Role;

/// The resources that bring the CRD of one kind.
pub struct Bringers {
    pub resources: BTreeSet<ObjectId>,
    /// False if the resources are only the ones that could bring the CRD.
    pub is_certain: bool,
}

/// By the component that uses a kind, and that kind.
#[derive(Default)]
pub struct BroughtKinds(BTreeMap<(ComponentName, GroupKind), Bringers>);

struct Resource<'a> {
    component: &'a ComponentName,
    object: &'a Object,
    /// The `bringsKinds` of its kind, with its own fields filled in.
    patterns: Vec<String>,
}

impl BroughtKinds {
    pub fn find(project: &Project, stack: &Stack, operators: &Operators, contents: &Contents) -> Self {
        let mut all = Vec::new();
        for (id, content) in contents {
            let Some(component) = &id.component else { continue };
            for object in content.custom_resources().into_iter().filter_map(|resource| resource.object) {
                let patterns = project.all_kind_facts(&object.id.kind).flat_map(|facts| &facts.brings_kinds);
                all.push(Resource { component, object, patterns: patterns.map(|each| filled(each, object)).collect() });
            }
        }
        let (mut found, mut seen) = (Self::default(), BTreeSet::new());
        for user in all.iter().filter(|user| seen.insert((user.component, &user.object.id.kind))) {
            let bringers = bringers_of(user, &all, stack, operators);
            if !bringers.resources.is_empty() {
                found.0.insert((user.component.clone(), user.object.id.kind.clone()), bringers);
            }
        }
        found
    }

    pub fn get(&self, user: &StageId, kind: &GroupKind) -> Option<&Bringers> {
        self.0.get(&(user.component.clone()?, kind.clone()))
    }

    /// Moves one kind to a stage after those of its component that bring its CRD. Returns whether anything moved.
    pub fn move_after_bringers(&self, contents: &mut Contents) -> bool {
        for ((component, kind), bringers) in &self.0 {
            let of_component = || contents.iter().filter(|(id, _)| id.component.as_ref() == Some(component));
            let bringing = of_component().rfind(|(_, content)| {
                content.objects().iter().any(|each| bringers.resources.contains(&each.object.id))
            });
            let Some(last) = bringing.map(|(id, _)| id.clone()) else { continue };
            // A setup Job needs the resources in its stage. The limit on steps ends a cycle.
            let is_too_early =
                |id: &StageId| id.component == last.component && id.role >= Role::Operator && *id <= last;
            let must_move = of_component().any(|(id, content)| is_too_early(id) && content.kinds().contains(&kind));
            if must_move && last.step <= self.0.len() {
                let next = match last.role {
                    Role::Resources | Role::Post => StageId { step: last.step + 1, ..last.clone() },
                    _ => StageId::of(component, Role::Resources),
                };
                move_objects(contents, next, |id, object| is_too_early(id) && object.id.kind == *kind);
                return true;
            }
        }
        false
    }
}

fn filled(kinds: &str, resource: &Object) -> String {
    static FIELD: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{([^}]*)\}"));
    let value_of = |field: &Captures| {
        let value = ValuePath::new(&field[1]).find(resource.body.value());
        value.and_then(|value| value.as_str()).unwrap_or_default().to_owned()
    };
    FIELD.replace_all(kinds, value_of).into_owned()
}

/// Goes by the best evidence: a resource that names the kind, a resource that may bring any such kind, or `installsCrds`.
fn bringers_of(user: &Resource, all: &[Resource], stack: &Stack, operators: &Operators) -> Bringers {
    let kind = &user.object.id.kind;
    let those = |is_certain, brings: &dyn Fn(&Resource) -> bool| {
        let others = all.iter().filter(|other| other.object.id.kind != *kind && brings(other));
        Bringers { resources: others.map(|other| other.object.id.clone()).collect(), is_certain }
    };
    let definition = operators.definitions.get(kind);
    if definition.is_some_and(|definition| !definition.is_installed()) {
        return those(true, &|_| false);
    }
    let naming = those(true, &|other| other.patterns.iter().any(|each| each == kind.as_str()));
    if !naming.resources.is_empty() || stack.provides(&user.object.api_version, kind.kind()) {
        return naming;
    }
    let installer = definition.map(|definition| &definition.owner);
    let is_near = |other: &Resource| match installer {
        Some(installer) => other.component == installer,
        None => {
            other.component == user.component
                || stack.components[user.component].spec.depends_on.contains(other.component)
                || other.object.id.namespace == user.object.id.namespace
        }
    };
    let matching = those(true, &|other| {
        let is_match =
            |each: &String| glob(each, kind.as_str()) && (is_near(other) || (each != "*" && installer.is_none()));
        other.object.id.kind.group() != kind.group() && other.patterns.iter().any(is_match)
    });
    let Some(installer) = installer else { return matching };
    if !matching.resources.is_empty() {
        return matching;
    }
    let has_workloads = definition.is_some_and(|definition| definition.watchers.contains(installer));
    those(false, &|other| {
        let its_kind = &other.object.id.kind;
        let is_installed = operators.definitions.get(its_kind).is_some_and(|each| each.is_installed());
        let is_for_installer =
            if has_workloads { operators.serves(installer, its_kind) } else { other.component == installer };
        is_for_installer && !is_installed && !apis::generates_secret(its_kind)
    })
}

#[cfg(test)]
mod tests {
    use crate::testing::objects::{deployment, manifest, resource, widget_operator};
    use crate::testing::sandbox::Sandbox;

    const INSTALLS: &str = "installsCrds: [{kind: example.com/Gadget, plural: gadgets, version: v1, scope: Cluster}]";

    fn subscription() -> String {
        manifest("operators.coreos.com/v1alpha1", "Subscription", "gadgets", "", "spec: {name: gadgets}")
    }

    #[test]
    fn a_template_goes_before_its_constraints_even_beside_a_workload() {
        let body = "spec: {crd: {spec: {names: {kind: NeedsOwner}}}}";
        let template = manifest("templates.gatekeeper.sh/v1", "ConstraintTemplate", "needsowner", "", body);
        let constraint = |kind: &str| manifest("constraints.gatekeeper.sh/v1beta1", kind, "all", "", "");
        let project = |objects: &str| Sandbox::of(objects).cluster("provides: [templates.gatekeeper.sh/v1]");
        let both = template.clone() + &constraint("NeedsOwner");
        assert_eq!(project(&both).plan().stage_of("NeedsOwner/all"), "w-resources-2");
        assert_eq!(project(&(both + &deployment("app", ""))).plan().stage_of("NeedsOwner/all"), "w-resources");
        let apart = project(&template).manifests("user", &constraint("NeedsOwner")).plan();
        let edge = "w-resources: ConstraintTemplate/needsowner brings the CRD of NeedsOwner";
        assert!(apart.edges_of("user-resources").contains(&edge.into()));
        project(&(template + &constraint("Other"))).assert_refused(&["nothing provides"]);
    }

    #[test]
    fn a_chain_of_definitions_gets_a_stage_for_each_link() {
        let body = "spec: {group: example.com, names: {kind: XDatabase}, claimNames: {kind: Database}}";
        let objects = manifest("apiextensions.crossplane.io/v1", "CompositeResourceDefinition", "x", "", body)
            + &resource("Database", "main", "")
            + &manifest("pkg.crossplane.io/v1", "Provider", "aws", "", "")
            + &manifest("aws.upbound.io/v1beta1", "ProviderConfig", "default", "", "");
        let plan =
            Sandbox::of(&objects).cluster("provides: [apiextensions.crossplane.io/v1, pkg.crossplane.io/v1]").plan();
        assert_eq!([plan.stage_of("Database/main"), plan.stage_of("ProviderConfig/default")], ["w-resources-2"; 2]);
    }

    #[test]
    fn a_subscription_brings_the_unknown_kinds_near_it() {
        let project = Sandbox::of(&subscription()).cluster("provides: [operators.coreos.com/v1alpha1]");
        let gadget = resource("Gadget", "main", "");
        for fields in ["", INSTALLS] {
            let plan = project.clone().manifests("w", &(subscription() + &gadget)).set("w", fields).plan();
            assert_eq!(
                [plan.stage_of("Subscription/gadgets"), plan.stage_of("Gadget/main")],
                ["w-resources", "w-resources-2"]
            );
        }
        let apart = project.manifests("user", &gadget);
        apart.assert_refused(&["nothing provides", "dependsOn: [w]"]);
        apart.set("user", "dependsOn: [w]").plan();
    }

    #[test]
    fn an_operator_does_not_wait_for_a_crd_that_one_of_its_resources_may_bring() {
        let both = resource("Widget", "template", "") + &resource("Gadget", "main", "");
        for declaring in ["w", "user"] {
            let plan = Sandbox::of(&widget_operator()).manifests("user", &both).set(declaring, INSTALLS).plan();
            assert_eq!(
                [plan.stage_of("Widget/template"), plan.stage_of("Gadget/main")],
                ["user-resources", "user-resources-2"]
            );
            assert!(!plan.waits_of("w").concat().contains("gadgets"));
        }
    }
}
