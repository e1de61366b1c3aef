//! Gives each object its stage and its policy.

use crate::kubernetes::network;
use std::collections::BTreeSet;

use super::decision::Decision;
use super::lookup::Lookup;
use super::member::{Kept, Member};
use super::operators::Operators;
use super::stage::{Content, Contents, Planned, Policy, StageId, add_objects};
use super::weights::Phase;
use super::{mentions, roles, usage};
use crate::compile::load::project::Project;
use crate::compile::stack::Component;
use crate::kubernetes::apis::{self, CRD};
use crate::kubernetes::{GroupKind, Object, ObjectId};
use crate::language::KindStage;
use crate::store::Role;

pub fn assign_stages(
    project: &Project,
    operators: &Operators,
    member: Member,
    contents: &mut Contents,
    decisions: &mut Vec<Decision>,
) {
    let component = member.component;
    for linked_chart in &member.expanded.linked_charts {
        contents
            .insert(StageId::of(&component.name, linked_chart.role), Content::LinkedChartSummary(linked_chart.clone()));
    }
    let has_linked_chart = !member.expanded.linked_charts.is_empty();
    let rules = Rules {
        project,
        operators,
        component,
        has_linked_chart,
        has_workloads: has_linked_chart || member.has_workloads(),
        has_cni: member.objects.iter().any(|kept| network::may_be_cni(&kept.object)),
        named_by_pods: named_by_pods(&member.expanded.objects),
        may_create_crds: member.objects.iter().any(|kept| roles::may_create_crds(&kept.object)),
    };
    let stages: Vec<_> = member.objects.iter().map(|kept| rules.stage_with_its_file(kept, &member.objects)).collect();
    for (kept, mut stage) in member.objects.into_iter().zip(stages) {
        if component.spec.resources == Some(false) && rules.is_resource(&kept, &stage) {
            decisions.push(Decision::dropped(&component.name, &kept.object.id, "the component has `resources: false`"));
            continue;
        }
        // A linked chart never shares its stage with other objects.
        if let Some(Content::LinkedChartSummary(_)) = contents.get(&stage) {
            stage.step += 1;
        }
        let policy = rules.policy_of(&kept);
        add_objects(contents, stage, [Planned { object: kept.object, policy, job_policy: kept.job_policy }]);
    }
}

/// Returns the objects that the pods of long-running workloads name.
fn named_by_pods(objects: &[Object]) -> BTreeSet<&ObjectId> {
    if !objects.iter().any(|object| apis::is_custom(&object.id.kind)) {
        return BTreeSet::new();
    }
    let workloads = (0..objects.len()).filter(|index| !objects[*index].is_job_or_pod());
    let lookup = &Lookup::of(objects);
    workloads.flat_map(|index| mentions::named_by(objects, lookup, index)).map(|named| &objects[named].id).collect()
}

/// The inputs that decide the stages and policies of one component's objects.
struct Rules<'a> {
    project: &'a Project,
    operators: &'a Operators,
    component: &'a Component,
    has_linked_chart: bool,
    has_workloads: bool,
    has_cni: bool,
    may_create_crds: bool,
    named_by_pods: BTreeSet<&'a ObjectId>,
}

impl Rules<'_> {
    /// Returns an object's stage. An encrypted file cannot be split, so its objects share their earliest stage.
    fn stage_with_its_file(&self, kept: &Kept, all: &[Kept]) -> StageId {
        let Some(file) = kept.object.encrypted_file() else { return self.stage_of(kept) };
        let of_file = all.iter().filter(|other| other.object.encrypted_file().is_some_and(|its| its.name == file.name));
        of_file.map(|other| self.stage_of(other)).fold(self.stage_of(kept), StageId::min)
    }

    fn stage_of(&self, kept: &Kept) -> StageId {
        let stage = |role, step| StageId { step, ..StageId::of(&self.component.name, role) };
        let object = &kept.object;
        let is_custom = apis::is_custom(&object.id.kind);
        if object.id.is(CRD) {
            return stage(Role::Crds, 0);
        }
        let is_own_resource = is_custom && self.serves(&object.id.kind);
        match kept.phase {
            Phase::Setup(step) => return stage(Role::Setup, step),
            Phase::SetupByWeight(step) if !is_own_resource => return stage(Role::Setup, step),
            Phase::Post(step) if !is_own_resource => return stage(Role::Post, step),
            _ => {}
        }
        let is_named = self.named_by_pods.contains(&object.id) && !is_own_resource && !self.has_cni;
        if is_custom
            && !self.workloads_may_need(&object.id.kind)
            && (!is_named || self.operators.is_exclusive(&object.id.kind))
        {
            return if self.operators.is_exclusive(&object.id.kind) {
                stage(Role::Exclusive, self.operators.exclusive_rank(&object.id.kind))
            } else {
                stage(Role::Resources, 0)
            };
        }
        // If a webhook rejected this resource in the stage of a workload that needs it, Argo CD would wait for the
        // workload and never retry.
        if is_custom && !is_own_resource && self.operators.is_admitted(&object.id.kind) {
            return stage(Role::Setup, 0);
        }
        if !is_own_resource && apis::generates_secret(&object.id.kind) {
            return stage(Role::Setup, 0);
        }
        if !self.has_linked_chart {
            return stage(Role::Operator, 0);
        }
        // Configuration that a linked chart may need goes before it. Objects that may need the chart go after it.
        if is_custom || usage::is_configuration(object) {
            return stage(Role::Setup, 0);
        }
        stage(Role::Resources, if object.is_job_or_pod() { 1 } else { 0 })
    }

    /// Whether a kind needs this component's own workloads or webhooks, or may get its CRD from them.
    fn serves(&self, kind: &GroupKind) -> bool {
        let Some(definition) = self.operators.definitions.get(kind) else { return self.may_create_crds };
        definition.operators.contains(&self.component.name) || definition.admitters.contains(&self.component.name)
    }

    fn declared_stage(&self, kind: &GroupKind) -> Option<KindStage> {
        self.project.kind_facts(kind)?.stage
    }

    /// Whether the component's workloads may need resources of this kind in order to start.
    fn workloads_may_need(&self, kind: &GroupKind) -> bool {
        // Another operator needs the pod network, so a CNI plugin cannot wait for that operator's resources.
        if !self.has_workloads || (self.has_cni && !self.serves(kind)) {
            return false;
        }
        match self.declared_stage(kind) {
            None => !self.serves(kind) && !self.operators.is_exclusive(kind),
            Some(KindStage::Resources) => false,
            Some(KindStage::WithWorkload) => !self.operators.serves(&self.component.name, kind),
            Some(KindStage::WithOperator) => true,
        }
    }

    /// Whether `resources: false` drops an object. It drops every custom resource that no workload is known to need.
    fn is_resource(&self, kept: &Kept, stage: &StageId) -> bool {
        let kind = &kept.object.id.kind;
        let is_only_guessed = self.declared_stage(kind).is_none() && !matches!(kept.phase, Phase::Setup(_));
        apis::is_custom(kind) && (stage.role > Role::Guard || is_only_guessed)
    }

    fn policy_of(&self, kept: &Kept) -> Policy {
        let object = &kept.object;
        let kind = &object.id.kind;
        let is_listed_under_retain = self.component.spec.retain.iter().any(|pattern| object.id.matches(pattern));
        if kept.job_policy.is_some() {
            Policy::Job
        } else if is_listed_under_retain || object.id.is(CRD) || apis::holds_data(kind) {
            Policy::Retained
        } else if self.operators.is_exclusive(kind) {
            Policy::Exclusive
        } else if kept.is_marked_keep && !self.operators.must_finalize(kind) {
            Policy::Retained
        } else {
            Policy::Managed
        }
    }
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::testing::objects::{CONFIG_MAP, access, crd, deployment, job, manifest, resource, widget_operator};
    use crate::testing::sandbox::{Sandbox, widget_summary};

    const PVC: &str = "---\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {name: data}\n";
    const KEEP: &str = "annotations: {helm.sh/resource-policy: keep}";

    #[test]
    fn crds_workloads_and_resources_each_get_a_stage() {
        let plan = Sandbox::of(&(CONFIG_MAP.to_owned() + &widget_operator() + &resource("Widget", "one", ""))).plan();
        assert_eq!(plan.stage_of("CustomResourceDefinition/widgets.example.com"), "w-crds");
        assert_eq!(plan.stage_of("Deployment/operator"), "w");
        assert_eq!(plan.stage_of("ConfigMap/settings"), "w");
        assert_eq!(plan.stage_of("Widget/one"), "w-resources");
    }

    #[test]
    fn facts_put_a_resource_beside_the_workloads_that_need_it() {
        let stages = |stage: &str| {
            let plan = Sandbox::new()
                .chart("op", &(widget_operator() + &resource("Widget", "own", "")))
                .facts("op", &format!("kinds: {{example.com/Widget: {{stage: {stage}}}}}"))
                .manifests("app", &(deployment("app", "") + &resource("Widget", "used", "")))
                .manifests("idle", &resource("Widget", "alone", ""))
                .plan();
            ["Widget/own", "Widget/used", "Widget/alone"].map(|widget| plan.stage_of(widget))
        };
        assert_eq!(stages("resources"), ["op-resources", "app-resources", "idle-resources"]);
        assert_eq!(stages("withWorkload"), ["op-resources", "app", "idle-resources"]);
        assert_eq!(stages("withOperator"), ["op", "app", "idle-resources"]);
    }

    #[test]
    fn configuration_goes_before_a_linked_chart_and_workloads_and_then_jobs_after_it() {
        let class = manifest("scheduling.k8s.io/v1", "PriorityClass", "high", "", "value: 1");
        let manifests = [CONFIG_MAP, &class, &access("app", ""), &deployment("app", ""), &job("work", "", "")].concat();
        let plan = Sandbox::of(&(manifests + &resource("Widget", "needed", "")))
            .linked("w", "workloads: true")
            .facts("other", "kinds: {example.com/Widget: {stage: withWorkload}}")
            .cluster("provides: [example.com/v1]")
            .plan();
        assert_eq!(plan.stages(), ["namespaces", "w-setup", "w", "w-resources", "w-resources-2"]);
        for before in ["ConfigMap/settings", "PriorityClass/high", "ServiceAccount/app", "Role/app", "Widget/needed"] {
            assert_eq!(plan.stage_of(before), "w-setup", "{before}");
        }
        assert_eq!([plan.stage_of("Deployment/app"), plan.stage_of("Job/work")], ["w-resources", "w-resources-2"]);
    }

    #[test]
    fn a_sealed_or_external_secret_goes_before_the_workloads_that_read_it() {
        let reader = |name| deployment(name, "volumes: [{name: v, secret: {secretName: login}}]");
        let open = "x: {type: object, x-kubernetes-preserve-unknown-fields: true}";
        for (kind, spec) in [
            ("SealedSecret", "x: {encryptedData: {password: AgBy3i4OJSWKPiTySYZZA9rO43cGDEq}}"),
            ("ExternalSecret", "x: {data: [{secretKey: password, remoteRef: {key: prod/db, property: password}}]}"),
        ] {
            let plan = Sandbox::of(&(reader("near") + &resource(kind, "login", spec)))
                .manifests("store", &(crd(kind, open).replace("Cluster", "Namespaced") + &deployment("operator", "")))
                .manifests("far", &reader("far"))
                .set("far", "namespace: w")
                .plan();
            assert_eq!([plan.stage_of(&format!("{kind}/login")), plan.stage_of("Deployment/near")], ["w-setup", "w"]);
            assert!(plan.edges_of("w-setup").contains(&format!("store: {kind} resources need their operator")));
            assert!(plan.edges_of("far").contains(&format!("w-setup: Deployment/far reads {kind}/login")));
        }
    }

    #[test]
    fn own_crds_do_not_share_a_stage_with_linked_crds() {
        let contract = format!("workloads: false, crds: [{}]", widget_summary(""));
        let plan = Sandbox::of(&crd("Gadget", "")).linked("w", &contract).plan();
        assert_eq!(plan.stages(), ["w-crds", "w-crds-2"]);
        assert_eq!(plan.stage_of("CustomResourceDefinition/gadgets.example.com"), "w-crds-2");
    }

    #[test]
    fn resources_false_drops_only_custom_resources() {
        let manifests = crd("Widget", "") + &resource("Widget", "one", "") + &deployment("helper", "");
        let plan = Sandbox::of(&manifests).linked("w", "workloads: true").set("w", "resources: false").plan();
        assert_eq!(plan.decisions(), ["Dropped Widget/one: the component has `resources: false`"]);
        assert!(!plan.has("Widget/one"));
        assert_eq!(plan.stage_of("Deployment/helper"), "w-resources");
    }

    #[test]
    fn what_holds_data_or_is_listed_is_retained() {
        let manifests = [CONFIG_MAP, PVC, &widget_operator(), &job("work", "", "")].concat();
        let plan = Sandbox::of(&manifests).set("w", "retain: [ConfigMap, Job]").plan();
        for retained in
            ["ConfigMap/settings", "PersistentVolumeClaim/data", "CustomResourceDefinition/widgets.example.com"]
        {
            assert_eq!(plan.policy_of(retained), Policy::Retained, "{retained}");
        }
        assert_eq!(plan.policy_of("Deployment/operator"), Policy::Managed);
        assert_eq!(plan.policy_of("Job/work"), Policy::Job);
    }

    #[test]
    fn keep_yields_to_a_known_finalizer_and_to_an_exclusive_kind() {
        let policy = |facts: &str| {
            let widget = manifest("example.com/v1", "Widget", "one", KEEP, "");
            Sandbox::new().chart("w", &(widget_operator() + &widget)).facts("w", facts).plan().policy_of("Widget/one")
        };
        assert_eq!(policy(""), Policy::Retained);
        assert_eq!(policy("kinds: {example.com/Widget: {}}"), Policy::Retained);
        assert_eq!(policy("kinds: {example.com/Widget: {finalizer: a/b}}"), Policy::Managed);
        assert_eq!(policy("exclusive: [[example.com/Widget, example.com/Gadget]]"), Policy::Exclusive);
    }
}
