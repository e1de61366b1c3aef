//! Finds changes that delete volumes together with their owner. A PVC itself is never pruned.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use crate::base::json::{entries, items};
use crate::kubernetes::state::asks_for_volumes;
use crate::kubernetes::{GroupKind, Object, apis};
use crate::review::hazard::{Hazard, HazardKind};
use crate::review::objects::{Edited, Placed};

/// The `holdsData` settings of all `Chart` documents: whether deleting a resource of the kind deletes data.
pub type DataKinds = BTreeMap<GroupKind, bool>;

const POLICY: &str = "persistentVolumeClaimRetentionPolicy";

pub fn deleted_with_its_data(kinds: &DataKinds, removed: &Placed) -> Option<Hazard> {
    let Placed { object, policy, .. } = removed;
    if policy.is_retained {
        return None;
    }
    let (id, spec) = (&object.id, object.field("spec"));
    let (reason, fix) = match id.kind.as_str() {
        "PersistentVolume" if spec["persistentVolumeReclaimPolicy"] == "Delete" => {
            ("its storage would be deleted too", "first commit `persistentVolumeReclaimPolicy: Retain` in its spec")
        }
        _ if spec[POLICY]["whenDeleted"] == "Delete" && has_pvcs(object) => {
            ("its PVCs would be deleted too", "first commit `whenDeleted: Retain` in its PVC retention policy")
        }
        _ if apis::is_custom(&id.kind) && kinds.get(&id.kind).copied().unwrap_or_else(|| has_pvcs(object)) => {
            ("its operator may delete its volumes too", "back up its volumes, and then accept this hazard")
        }
        _ => return None,
    };
    let (name, selector) = (removed.component_name(), id.selector());
    let hazard = Hazard::new(HazardKind::Data, &selector, id, format!("{id} would be deleted, and {reason}"))
        .objects([id])
        .step(format!("to leave it running, first commit this in the component {name}:  retain: [{selector}]"))
        .step(format!("or, to delete the object and keep its data, {fix}"));
    Some(hazard)
}

/// Returns a hazard if an object holds data, and the controller would delete and recreate it to make `transition`.
pub fn replaced_with_its_data(object: &Object, transition: &impl Serialize) -> Option<Hazard> {
    let (id, spec) = (&object.id, object.field("spec"));
    let holds_data = id.is("PersistentVolumeClaim")
        || spec["persistentVolumeReclaimPolicy"] == "Delete"
        || (spec[POLICY]["whenDeleted"] == "Delete" && has_pvcs(object));
    if !holds_data {
        return None;
    }
    let summary = format!("{id} changes an immutable field: it would be force-replaced, and lose its data");
    let hazard = Hazard::new(HazardKind::Data, &id.selector(), transition, summary).objects([id]);
    Some(hazard.step("keep the old values of these fields; or back up the data, and then accept this hazard"))
}

pub fn volumes_removed(kinds: &DataKinds, Edited { before, after, .. }: &Edited) -> Option<Hazard> {
    let id = &before.id;
    if !apis::is_custom(&id.kind) || kinds.get(&id.kind) == Some(&false) {
        return None;
    }
    let [from, to] = [before, after].map(|object| count_volumes(object.field("spec")));
    if to >= from {
        return None;
    }
    let summary = format!("{id} lists fewer volumes ({to} instead of {from}): its operator may delete the others");
    let hazard = Hazard::new(HazardKind::Data, &id.selector(), &(id, from, to), summary).objects([id]);
    Some(hazard.step("keep the volumes in its spec; or back up their data, and then accept this hazard"))
}

pub fn pvcs_deleted_by_scaling(Edited { before, after, .. }: &Edited) -> Option<Hazard> {
    if before.body.crd.is_some() || !has_pvcs(before) {
        return None;
    }
    let fix = if after.field("spec")[POLICY]["whenScaled"] == "Delete" {
        "`whenScaled: Retain` in its persistentVolumeClaimRetentionPolicy"
    } else if after.body.json().contains(r#""deleteClaim":true"#) {
        "`deleteClaim: false` on its volumes"
    } else {
        return None;
    };
    let [from, to] = [before, after].map(|object| {
        let spec = object.field("spec");
        let first = spec["ordinals"]["start"].as_u64().unwrap_or(0);
        first..first + spec["replicas"].as_u64().unwrap_or(1)
    });
    if from.is_empty() || (to.start <= from.start && from.end <= to.end) {
        return None;
    }
    let summary = format!("{} would lose replicas, and their PVCs would be deleted", before.id);
    let hazard = Hazard::new(HazardKind::Data, &before.id.selector(), &(&before.id, from, to), summary);
    Some(hazard.objects([&before.id]).step(format!("to keep the PVCs, first commit {fix}")))
}

fn has_pvcs(object: &Object) -> bool {
    asks_for_volumes(object.field("spec"))
}

/// Counts the volumes that a spec lists one by one. Sizes do not count, since a removed size may have a default.
fn count_volumes(value: &Value) -> usize {
    if value["type"] == "persistent-claim" {
        return 1;
    }
    let inside = entries(value).map(|(_, field)| field).chain(items(value));
    items(&value["volumeClaimTemplates"]).len() + inside.map(count_volumes).sum::<usize>()
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::testing::objects::{CONFIG_MAP, manifest, resource};
    use crate::testing::sandbox::{Sandbox, hazards_of_replacing};

    fn stateful_set(policy: &str) -> String {
        let spec = format!(
            "spec: {{replicas: 3, volumeClaimTemplates: [{{metadata: {{name: d}} }}], {POLICY}: {{{policy}}} }}"
        );
        manifest("apps/v1", "StatefulSet", "db", "", &spec)
    }

    fn loses_data(project: &Sandbox) -> bool {
        let [by_object, by_component] = [
            project.hazards(|each| each.manifests("w", CONFIG_MAP).set("w", "retain: null")),
            project.hazards(|each| each.without("w")),
        ]
        .map(|hazards| hazards.iter().any(|hazard| hazard.kind == HazardKind::Data));
        assert_eq!(by_object, by_component);
        by_object
    }

    #[test]
    fn pvcs_that_are_deleted_with_their_workload() {
        assert!(loses_data(&Sandbox::of(&stateful_set("whenDeleted: Delete"))));
        assert!(!loses_data(&Sandbox::of(&stateful_set("whenDeleted: Delete")).set("w", "retain: [StatefulSet]")));
        assert!(!loses_data(&Sandbox::of(&stateful_set("whenScaled: Delete"))));
        for (policy, replicas, hazards) in
            [("whenScaled: Delete", "2", 1), ("whenScaled: Delete", "4", 0), ("", "2", 0)]
        {
            assert_eq!(hazards_of_replacing(&stateful_set(policy), "3", replicas).len(), hazards);
        }
        for (policy, is_lost) in [("Delete", true), ("Retain", false)] {
            let volume = manifest(
                "v1",
                "PersistentVolume",
                "v",
                "",
                &format!("spec: {{persistentVolumeReclaimPolicy: {policy}}}"),
            );
            assert_eq!(loses_data(&Sandbox::of(&volume)), is_lost);
        }
    }

    #[test]
    fn resources_for_which_an_operator_keeps_volumes() {
        let project = |spec: &str| Sandbox::of(&resource("Store", "one", spec)).cluster("provides: [example.com/v1]");
        for spec in [
            "storage: {size: 1Gi}",
            "persistence: {storage: 1Gi}",
            "storage: {type: jbod, volumes: [{type: persistent-claim, size: 1Gi}] }",
            "storage: {pvc: {create: true, size: 1Gi} }",
            "nodeSets: [{volumeClaimTemplates: [{metadata: {name: d} }] }]",
        ] {
            assert!(loses_data(&project(spec)), "{spec}");
            assert!(!loses_data(&project(spec).facts("x", "kinds: {example.com/Store: {holdsData: false}}")));
        }
        for spec in [
            "size: 3",
            "hard: {requests.storage: 1Gi}",
            "storage: {type: ephemeral, size: 1Gi}",
            "storage: {pvc: {create: false, name: theirs} }",
            "limits: {ephemeral-storage: 1Gi}",
            "volumes: [{ephemeral: {volumeClaimTemplate: {spec: {} } } }]",
        ] {
            assert!(!loses_data(&project(spec)), "{spec}");
        }
        assert!(loses_data(&project("").facts("x", "kinds: {example.com/Store: {holdsData: true}}")));
    }

    #[test]
    fn the_catalog_knows_kinds_whose_specs_mislead() {
        let project = |api: &str, kind: &str, spec: &str| {
            Sandbox::of(&manifest(api, kind, "one", "", &format!("spec: {{{spec}}}")))
                .cluster(&format!("provides: [{api}]"))
        };
        assert!(loses_data(&project("rabbitmq.com/v1beta1", "RabbitmqCluster", "replicas: 3")));
        assert!(!loses_data(&project("argoproj.io/v1alpha1", "WorkflowTemplate", "volumeClaimTemplates: [{a: b}]")));
    }

    #[test]
    fn an_edit_that_removes_volumes() {
        let disk = |id: u8| format!("{{id: {id}, type: persistent-claim, size: 1Gi, deleteClaim: true}}");
        let spec = format!("replicas: 3, storage: {{type: jbod, volumes: [{}, {}] }}", disk(0), disk(1));
        let project = |spec: &str| Sandbox::of(&resource("Store", "one", spec)).cluster("provides: [example.com/v1]");
        for (from, to, hazards) in [
            (format!(", {}", disk(1)), String::new(), 1),
            ("replicas: 3".into(), "replicas: 2".into(), 1),
            ("replicas: 3".into(), "replicas: 4".into(), 0),
            ("1Gi".into(), "2Gi".into(), 0),
            (disk(1), format!("{}, {}", disk(1), disk(2)), 0),
        ] {
            assert_eq!(project(&spec).hazards(|_| project(&spec.replace(&from, &to))).len(), hazards, "{to}");
        }
        project("persistence: {enabled: true, size: 1Gi}").assert_safe(|_| project("persistence: {enabled: true}"));
    }
}
