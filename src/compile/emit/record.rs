//! Builds the inventory's records from a plan.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

use crate::base::json::entries;
use crate::compile::helm::chart::ChartLocation;
use crate::compile::plan::cleanup::Cleanup;
use crate::compile::plan::operators::Definition;
use crate::compile::plan::stage::{Content, Planned, Policy, Stage};
use crate::compile::plan::{Plan, namespaces, roles};
use crate::compile::sources::link::{ChartLink, Link};
use crate::compile::sources::linked_summary::LinkedChartSummary;
use crate::compile::stack::{Component, Stack};
use crate::compile::transform::Expanded;
use crate::kubernetes::{Crd, GroupKind, apis};
use crate::kubernetes::{Object, Origin};
use crate::language::{ApplicationSettings, ComponentName, KustomizationSettings, Target};
use crate::store::{
    ChartRecord, ComponentRecord, DEFAULT_STORED_VERSION, ExclusiveRecord, Grants, GuardedKind, Inventory, StageRecord,
    resource_key,
};
use crate::store::{CleanupJob, CleanupMoment, Role};

/// Returns the linked chart that a stage deploys, if any.
pub fn chart_link(stage: &Stage) -> Option<&ChartLink> {
    match &stage.content {
        Content::LinkedChartSummary(LinkedChartSummary { link: Link::Chart(link), .. }) => Some(link),
        _ => None,
    }
}

pub fn stage_record(plan: &Plan, stage: &Stage) -> StageRecord {
    StageRecord {
        name: stage.id.to_string(),
        component: stage.id.component.clone(),
        role: stage.id.role,
        wave: stage.wave,
        digest: String::new(),
        folder: None,
        shared: None,
        objects: Vec::new(),
        values: chart_link(stage).map(|link| link.values.clone()),
        application: None,
        former_applications: BTreeSet::new(),
        resources: guarded_resources(plan, stage),
        orphaned: stage.is_orphaned,
    }
}

/// Returns the keys of a stage's resources that need a running operator when they are pruned.
fn guarded_resources(plan: &Plan, stage: &Stage) -> Vec<String> {
    let kinds: Vec<_> = plan.operators.guarded_kinds.values().flatten().collect();
    let pruned = stage.objects().iter().filter(|planned| planned.policy != Policy::Retained);
    let custom = pruned.filter(|planned| apis::is_custom(&planned.object.id.kind));
    guarded_keys(custom, &kinds).into_iter().collect()
}

/// Returns the [`resource_key`] of each object that is of one of these kinds.
pub fn guarded_keys<'a>(objects: impl Iterator<Item = &'a Planned>, kinds: &[&GuardedKind]) -> BTreeSet<String> {
    let mut keys = BTreeSet::new();
    for Planned { object, .. } in objects {
        if let Some(guarded) = kinds.iter().find(|guarded| guarded.kind == object.id.kind) {
            keys.insert(resource_key(&guarded.crd, object.id.namespace.as_deref(), &object.id.name));
        }
    }
    keys
}

pub fn component_record(target: Target, stack: &Stack, plan: &Plan, expanded: &Expanded) -> ComponentRecord {
    let Expanded { component, inputs, .. } = expanded;
    let (name, namespace) = (&component.name, component.namespace.as_str());
    let is_used = |stage: &Stage| namespaces::used_by(&stage.content).contains(&namespace);
    let has_namespace = stages_of(plan, name).any(is_used)
        || plan.objects().any(|(_, Planned { object, .. })| object.id.is("Namespace") && object.id.name == namespace)
        || namespaces::is_managed_elsewhere(stack, target, namespace);
    let guarded_kinds = plan.operators.guarded_kinds.get(name).cloned().unwrap_or_default();
    let pruned = plan.objects().map(|(_, planned)| planned).filter(|planned| planned.policy != Policy::Retained);
    let settings = match target {
        Target::ArgoCd => &component.spec.argocd,
        Target::Flux => &component.spec.flux,
    };
    ComponentRecord {
        namespace: component.namespace.clone(),
        chart: chart_record(component),
        inputs: inputs.short().to_owned(),
        needs: needed_components(plan, name),
        crds: crd_names(plan, name),
        stored_versions: stored_versions(plan, name, None),
        own_resources: guarded_keys(pruned, &Vec::from_iter(&guarded_kinds)),
        guarded_kinds,
        retained: component.is_retained_whole(),
        exclusive: exclusive_kinds(plan, name),
        jobs: BTreeMap::new(),
        cleanup: if component.is_retained_whole() { Vec::new() } else { cleanup_jobs(plan, name) },
        without_namespace: !has_namespace,
        settings: settings.clone().unwrap_or_default(),
        allow_secrets: component.spec.allow_secrets.clone(),
        grants: Grants::default(),
    }
}

fn cleanup_jobs(plan: &Plan, name: &ComponentName) -> Vec<CleanupJob> {
    let mut resources = stages_of(plan, name).filter(|stage| stage.id.role > Role::Guard).flat_map(Stage::objects);
    let chart_has_resources = resources
        .any(|Planned { object, .. }| apis::is_custom(&object.id.kind) && matches!(object.origin, Origin::Chart(_)));
    let mut jobs = Vec::new();
    for Cleanup { is_post_delete, objects } in plan.cleanup.get(name).into_iter().flatten() {
        let runs = match (is_post_delete, chart_has_resources) {
            (true, _) => CleanupMoment::AfterWorkloads,
            (false, true) => CleanupMoment::BeforeResources,
            (false, false) => CleanupMoment::BeforeWorkloads,
        };
        jobs.push(CleanupJob { runs, objects: objects.iter().map(Object::to_value).collect() });
    }
    jobs
}

/// Keeps guarding each kind whose CRD has left the cluster's sources while its operator still serves it.
pub fn keep_guards(plan: &Plan, name: &ComponentName, previous: &Inventory, record: &mut ComponentRecord) {
    if record.retained {
        return;
    }
    let Some(earlier) = previous.components.get(name) else { return };
    for guarded in &earlier.guarded_kinds {
        let kind = &guarded.kind;
        // The plan orders a resource of ours before its operator only if it knows the CRD.
        if plan.operators.definitions.contains_key(kind) || plan.objects().any(|(_, each)| each.object.id.kind == *kind)
        {
            continue;
        }
        let plural = guarded.crd.split('.').next().unwrap_or_default().to_owned();
        let crd = Crd {
            kind: kind.clone(),
            plural,
            scope: guarded.scope,
            versions: Vec::new(),
            spec: String::new(),
            short_names: Vec::new(),
        };
        let objects = Vec::from_iter(stages_of(plan, name).flat_map(Stage::objects).map(|planned| &planned.object));
        let has_role = objects.iter().any(|object| roles::may_watch(object, &crd) || roles::may_write(object, &crd));
        let runs = objects.iter().any(|object| object.is_service_workload() || object.id.is("apps/DaemonSet"));
        // The roles of a linked chart are unknown.
        let is_linked = stages_of(plan, name).filter_map(chart_link).any(|link| link.contract.workloads);
        if (has_role && runs) || is_linked {
            record.guarded_kinds.push(guarded.clone());
        }
    }
}

/// Returns the cluster's controller settings that differ from the defaults.
pub fn cluster_settings(target: Target, stack: &Stack) -> Map<String, Value> {
    let (settings, defaults) = match target {
        Target::ArgoCd => (json!(stack.settings.argocd.applications), json!(ApplicationSettings::default())),
        Target::Flux => (json!(stack.settings.flux.kustomizations), json!(KustomizationSettings::default())),
    };
    let changed = entries(&settings).filter(|(name, value)| defaults[*name] != **value);
    changed.map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn chart_record(component: &Component) -> Option<ChartRecord> {
    let chart = component.chart.as_ref()?;
    let source = match &chart.location {
        ChartLocation::Remote { url, .. } => url,
        ChartLocation::Local { path, .. } => path,
    };
    Some(ChartRecord {
        source: source.clone(),
        name: chart.name.clone(),
        version: chart.version.clone(),
        release: component.release.clone(),
        delivery: component.delivery,
    })
}

fn stages_of<'a>(plan: &'a Plan, name: &'a ComponentName) -> impl Iterator<Item = &'a Stage> {
    plan.stages.iter().filter(move |stage| stage.id.component.as_ref() == Some(name))
}

fn needed_components(plan: &Plan, name: &ComponentName) -> BTreeSet<ComponentName> {
    let earlier = stages_of(plan, name).flat_map(|stage| stage.after.keys());
    earlier.filter_map(|id| id.component.clone()).filter(|other| other != name).collect()
}

/// Returns the names of the CRDs that a component installs or serves.
fn crd_names(plan: &Plan, name: &ComponentName) -> BTreeSet<String> {
    let is_own = |each: &&Definition| each.owner == *name || each.operators.contains(name);
    plan.operators.definitions.values().filter(is_own).map(|definition| definition.crd.name()).collect()
}

pub fn stored_versions(
    plan: &Plan,
    name: &ComponentName,
    previous: Option<&Inventory>,
) -> BTreeMap<String, BTreeSet<String>> {
    let mut by_crd = BTreeMap::new();
    for Definition { crd, .. } in plan.operators.definitions.values().filter(|each| each.owner == *name) {
        let mut versions: BTreeSet<_> = crd.versions.first().cloned().into_iter().collect();
        if let Some(previous) = previous {
            let earlier = previous.stored_versions(&crd.name());
            versions.extend(earlier.unwrap_or_else(|| crd.versions.iter().cloned().collect()));
        }
        if !versions.iter().eq([DEFAULT_STORED_VERSION]) {
            by_crd.insert(crd.name(), versions);
        }
    }
    by_crd
}

fn exclusive_kinds(plan: &Plan, name: &ComponentName) -> BTreeMap<GroupKind, ExclusiveRecord> {
    let mut records = BTreeMap::new();
    for stage in stages_of(plan, name) {
        for kind in stage.content.kinds().into_iter().filter(|kind| plan.operators.is_exclusive(kind)) {
            let retained =
                plan.objects().any(|(_, each)| each.object.id.kind == *kind && each.policy == Policy::Retained);
            let excludes = plan.operators.excluded_by(kind).cloned().collect();
            records.insert(kind.clone(), ExclusiveRecord { role: stage.id.role, retained, excludes });
        }
    }
    records
}
