//! Reads an inventory of any released format.

use std::collections::BTreeSet;

use serde_json::Value;

use super::files::MARKER;
use super::inventory::{
    ComponentRecord, INVENTORY_FORMAT, Inventory, Legacy, ObsoleteObject, Role, StageRecord, StageSummary,
    resource_in_key,
};
use crate::base::diagnostic::Result;
use crate::base::yaml;
use crate::kubernetes::apis::{ADMISSION_POLICIES_SINCE, RBAC};
use crate::kubernetes::{GroupKind, ObjectId, Scope};
use crate::language::{ComponentName, Delivery, Target};

impl Inventory {
    pub fn parse(path: &str, text: &str) -> Result<Self> {
        let mut inventory: Self = yaml::read_versioned(path, text, INVENTORY_FORMAT, drop_unused_fields)?;
        inventory.legacy = Legacy {
            lacks_records: inventory.format == 1,
            has_old_stages: inventory.format == 1,
            prunes_before_gates: inventory.format == 2,
            own_fields: if inventory.format == 2 { &["spec.progressDeadlineSeconds"] } else { &[] },
        };
        if inventory.format == 1 {
            inventory.retired = stages_of_pending_removals(&inventory);
            // Format 1 merged layers by other rules, so a different hash does not prove that the user edited a source.
            for record in inventory.components.values_mut() {
                record.inputs.clear();
            }
        }
        if inventory.format <= 2 {
            mark_orphaned_stages(&mut inventory);
            forget_retained_resources(&mut inventory);
            inventory.obsolete = obsolete_objects(&inventory);
        }
        Ok(inventory)
    }
}

/// Drops `drained`, in which format 1 recorded `resources: false` for a removal that took two commits.
fn drop_unused_fields(document: &mut Value) {
    for group in ["components", "removed"] {
        let records = document.get_mut(group).and_then(Value::as_object_mut).into_iter().flatten();
        for record in records.filter_map(|(_, record)| record.as_object_mut()) {
            record.shift_remove("drained");
        }
    }
}

/// Returns every stage that a removed operator may have had. Format 1 let the root Application prune those
/// Applications, and did not record them. A wrong guess only adds an empty Application.
fn stages_of_pending_removals(inventory: &Inventory) -> Vec<StageSummary> {
    const STAGES: [(&str, Role); 6] = [
        ("-setup", Role::Setup),
        ("-setup-2", Role::Setup),
        ("", Role::Operator),
        ("-guard", Role::Guard),
        ("-resources", Role::Resources),
        ("-resources-2", Role::Resources),
    ];
    let mut stages = Vec::new();
    for (component, record) in inventory.removed.iter().filter(|(_, record)| !record.guarded_kinds.is_empty()) {
        let is_linked = record.chart.as_ref().is_some_and(|chart| chart.delivery == Delivery::Linked);
        for (suffix, role) in STAGES {
            let name = format!("{component}{suffix}");
            if inventory.stage(&name).is_none() {
                stages.push(StageSummary {
                    deployed_by: name.clone(),
                    name,
                    component: component.clone(),
                    role,
                    resources: Vec::new(),
                    linked: is_linked && role == Role::Operator,
                    orphaned: false,
                    handed_over: false,
                });
            }
        }
    }
    stages
}

/// Earlier formats did not record what an operator needs, so this marks every setup and workload stage as orphaned.
fn mark_orphaned_stages(inventory: &mut Inventory) {
    let may_be_needed = |role| matches!(role, Role::Setup | Role::Operator);
    for stage in &mut inventory.stages {
        stage.orphaned = may_be_needed(stage.role);
    }
    for stage in &mut inventory.retired {
        stage.orphaned = may_be_needed(stage.role);
    }
}

/// A stage's `resources` used to include retained resources. A guard would wait forever for their deletion.
fn forget_retained_resources(inventory: &mut Inventory) {
    let records = inventory.components.values().chain(inventory.removed.values());
    let pruned: BTreeSet<_> = records.flat_map(|record| &record.own_resources).collect();
    let live = inventory.stages.iter_mut().map(|stage| &mut stage.resources);
    for resources in live.chain(inventory.retired.iter_mut().map(|stage| &mut stage.resources)) {
        resources.retain(|resource| pruned.contains(resource));
    }
}

fn obsolete_objects(inventory: &Inventory) -> BTreeSet<ObsoleteObject> {
    let mut obsolete = BTreeSet::new();
    for (name, record) in inventory.components.iter().chain(&inventory.removed) {
        let objects = match inventory.target {
            _ if record.guarded_kinds.is_empty() => Vec::new(),
            Target::ArgoCd if inventory.format == 1 && inventory.removed.contains_key(name) => Vec::new(),
            Target::ArgoCd if inventory.format == 1 => rbac_of(&format!("aicr-guard-{name}"), record).to_vec(),
            Target::ArgoCd => unpruned_marker_and_hooks(inventory, name, record),
            Target::Flux => unpruned_bindings(inventory, name, record),
        };
        obsolete.extend(objects.into_iter().map(|object| ObsoleteObject { component: name.clone(), object }));
    }
    obsolete
}

/// Returns the ServiceAccount, ClusterRole and ClusterRoleBinding of a Job that an earlier format generated.
fn rbac_of(job: &str, record: &ComponentRecord) -> [ObjectId; 3] {
    let id = |kind, namespace| ObjectId { kind, namespace, name: job.to_owned() };
    [
        id(GroupKind::new("ServiceAccount"), Some(record.namespace_in_use().to_owned())),
        id(GroupKind::of(RBAC, "ClusterRole"), None),
        id(GroupKind::of(RBAC, "ClusterRoleBinding"), None),
    ]
}

/// Argo CD: returns the marker PodTemplate that has `Prune=false`, and the hooks of a pending removal.
fn unpruned_marker_and_hooks(inventory: &Inventory, name: &ComponentName, record: &ComponentRecord) -> Vec<ObjectId> {
    let namespace = Some(record.namespace_in_use().to_owned());
    let mut objects = Vec::new();
    let shares_application = |stage: &StageRecord| stage.role > Role::Guard && stage.deployed_by() == name.as_str();
    if inventory.stages.iter().any(shares_application) {
        let name = format!("{MARKER}{name}.last");
        objects.push(ObjectId { kind: GroupKind::new("PodTemplate"), namespace: namespace.clone(), name });
    }
    for stage in inventory.retired.iter().filter(|stage| stage.component == *name && !stage.handed_over) {
        if stage.role == Role::Crds || !inventory.removed.contains_key(name) {
            continue;
        }
        let job = format!("aicr-remove-{}", stage.deployed_by);
        objects.extend(rbac_of(&job, record));
        objects.push(ObjectId { kind: GroupKind::new("batch/Job"), namespace: namespace.clone(), name: job });
    }
    // Format 2 shortened longer Job names, so no Job has such a name.
    objects.retain(|id| !id.is("batch/Job") || id.name.len() <= 63);
    objects
}

/// Flux: returns the bindings that denied the deletion of an operator's Kustomization. They had pruning disabled.
fn unpruned_bindings(inventory: &Inventory, name: &ComponentName, record: &ComponentRecord) -> Vec<ObjectId> {
    if inventory.destination.is_remote() || inventory.kubernetes.minor() < ADMISSION_POLICIES_SINCE {
        return Vec::new();
    }
    let mut names = Vec::new();
    for guarded in &record.guarded_kinds {
        let policy = format!("aicr-keep-{name}-for-{}", guarded.crd);
        if guarded.scope == Scope::Cluster {
            names.push(policy);
            continue;
        }
        names.push(format!("{policy}.{}", record.namespace));
        for (crd, namespace, _) in record.own_resources.iter().map(|key| resource_in_key(key)) {
            if crd == guarded.crd {
                names.extend(namespace.map(|namespace| format!("{policy}.{namespace}")));
            }
        }
    }
    let kind = GroupKind::new("admissionregistration.k8s.io/ValidatingAdmissionPolicyBinding");
    names.into_iter().map(|name| ObjectId { kind: kind.clone(), namespace: None, name }).collect()
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::testing::released::released;
    use crate::testing::sandbox::Sandbox;

    fn inventory(project: &Sandbox) -> Inventory {
        let (path, text) =
            project.world.commits["last"].iter().find(|(path, _)| path.ends_with("inventory.yaml")).unwrap();
        Inventory::parse(path, text).unwrap()
    }

    fn retired(inventory: &Inventory, is_handed_over: bool) -> Vec<&str> {
        let stages = inventory.retired.iter().filter(|stage| stage.handed_over == is_handed_over);
        stages.map(|stage| stage.name.as_str()).collect()
    }

    #[test]
    fn argocds_old_applications_are_orphaned_and_those_of_a_pending_removal_emptied() {
        let before = inventory(&released(1, "argocd-own-removing"));
        let after = inventory(&released(1, "argocd-own-removing").committed());
        assert_eq!([before.format, after.format], [1, 3]);
        assert_eq!(retired(&after, true), ["app-resources", "store-crds", "store-guard"]);
        assert!(
            ["leaving", "leaving-guard", "leaving-resources"].iter().all(|name| retired(&after, false).contains(name))
        );
        assert_eq!(after.removed["leaving"].guarded_kinds, before.removed["leaving"].guarded_kinds);
    }

    #[test]
    fn a_field_that_only_format_1_used_is_ignored() {
        let project = released(1, "flux-own");
        let (path, text) =
            project.world.commits["last"].iter().find(|(path, _)| path.ends_with("inventory.yaml")).unwrap();
        let drained = text.replace("\n    inputs: ", "\n    drained: true\n    inputs: ");
        assert!(drained != *text && Inventory::parse(path, &drained).unwrap() == inventory(&project));
    }

    #[test]
    fn under_flux_a_stage_whose_objects_have_moved_is_emptied() {
        assert_eq!(
            retired(&inventory(&released(1, "flux-shared").committed()), false),
            ["app-resources", "leaving-guard", "store-guard"]
        );
    }

    #[test]
    fn objects_that_format_2_would_leave_behind_are_declared_until_the_next_tidy() {
        let obsolete = |case| {
            let project = released(2, case).committed().committed();
            let files = &project.world.commits["last"];
            let mut names = Vec::new();
            for ObsoleteObject { object, .. } in inventory(&project).obsolete {
                let line = format!("  name: {}\n", object.name);
                assert!(
                    files.iter().any(|(path, text)| !path.ends_with("inventory.yaml") && text.contains(&line)),
                    "{object}"
                );
                names.push(object.selector());
            }
            names
        };
        assert_eq!(
            obsolete("argocd-own"),
            ["leaving", "store"].map(|name| format!("PodTemplate/aicr-marker-{name}.last"))
        );
        assert!(obsolete("argocd-own-removing").contains(&"Job/aicr-remove-leaving".into()));
        let binding = "ValidatingAdmissionPolicyBinding/aicr-keep-store-for-stores.example.com.app";
        assert!(obsolete("flux-shared").contains(&binding.into()));
    }

    #[test]
    fn a_pending_removal_and_the_names_of_jobs_are_carried_over_from_format_2() {
        for case in ["argocd-own-removing", "flux-own-removing"] {
            let before = inventory(&released(2, case));
            let after = inventory(&released(2, case).committed());
            assert_eq!([before.format, after.format], [2, 3]);
            assert!(retired(&before, false).iter().all(|name| retired(&after, false).contains(name)));
            assert!(after.retired.iter().any(|stage| stage.name == "leaving" && stage.orphaned));
            assert_eq!(after.removed["leaving"].own_resources, before.removed["leaving"].own_resources);
            for name in ["app", "store"] {
                assert_eq!(after.components[name].jobs, before.components[name].jobs);
            }
        }
    }
}
