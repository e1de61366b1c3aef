//! Finds updates that the API server rejects, so that their stage would fail on every sync.

use super::data;
use crate::base::fields::FieldPath;
use crate::base::json::text;
use crate::compile::stack::Stack;
use crate::kubernetes::updates::{Applying, is_refused};
use crate::kubernetes::{Object, schema};
use crate::review::hazard::{Hazard, HazardKind};
use crate::review::objects::{Edited, ObjectDiff};
use crate::review::transition::Transition;

pub fn immutable_field(transition: Transition, diff: &ObjectDiff, stack: &Stack, edited: &Edited) -> Option<Hazard> {
    let Edited { before, after, policy, differences, .. } = edited;
    // A Job is replaced or left alone, and a create-only object is never updated.
    if policy.job_name.is_some() || policy.is_create_only {
        return None;
    }
    let applying = Applying {
        is_server_side: policy.is_server_side,
        minor: transition.after.kubernetes.minor(),
        class_can_grow: !diff.storage_classes.iter().any(|class| forbids_expansion(class, after)),
    };
    let mut refused: Vec<_> = differences.iter().filter(|each| is_refused(before, after, each, applying)).collect();
    refused.retain(|difference| !is_ignored(stack, edited, &difference.path));
    if refused.is_empty() {
        return None;
    }
    let transition: Vec<_> = refused.iter().map(|each| (each.path.to_string(), &each.before, &each.after)).collect();
    let hazard = if policy.is_replaced {
        data::replaced_with_its_data(before, &transition)?
    } else {
        refused_update(before, &transition)
    };
    Some(hazard.details(refused.iter().map(|each| &each.path)))
}

fn forbids_expansion(class: &Object, pvc: &Object) -> bool {
    pvc.id.is("PersistentVolumeClaim")
        && pvc.field("spec")["storageClassName"] == class.id.name
        && class.field("allowVolumeExpansion") != true
}

/// Whether the component lists the field under `ignore`, so that the controller keeps its live value.
fn is_ignored(stack: &Stack, Edited { stage, after, .. }: &Edited, path: &FieldPath) -> bool {
    let Some(component) = stage.component.as_ref().and_then(|name| stack.components.get(name)) else { return false };
    let entries = component.spec.ignore.iter().filter(|entry| after.id.matches(&entry.target));
    entries.flat_map(|entry| &entry.paths).any(|pointer| path.is_under(&pointer[1..].replace('/', ".")))
}

/// Returns a hazard if the edit breaks a transition rule (`oldSelf`) in the resource's CRD.
pub fn broken_transition_rule(crd: &Object, edited: &Edited) -> Option<Hazard> {
    let Edited { before, after, differences, .. } = edited;
    // With a conversion webhook, the fields of two API versions cannot be matched up here.
    let is_converted =
        before.version() != after.version() && text(&crd.field("spec")["conversion"]["strategy"]) == "Webhook";
    if is_converted {
        return None;
    }
    let version = crd.crd_version_for(after)?;
    let violations = schema::validate_update(version, before.to_value(), after.to_value());
    // The hazard's name hashes these strings, so do not reword them.
    let details: Vec<_> = violations.iter().map(|each| format!("{} {}", each.path.join("."), each.problem)).collect();
    let involved = differences.iter().filter(|difference| {
        violations.iter().any(|each| difference.path.names().zip(&each.path).all(|(name, key)| name == key))
    });
    let values: Vec<_> = involved.map(|each| (&each.before, &each.after)).collect();
    if details.is_empty() { None } else { Some(refused_update(before, &(&details, values)).details(&details)) }
}

fn refused_update(object: &Object, transition: &impl serde::Serialize) -> Hazard {
    let id = &object.id;
    let is_headless = id.is("Service") && object.field("spec")["clusterIP"] == "None";
    let effect =
        if is_headless { "the Service would stay headless" } else { "the API server would reject it on every sync" };
    let summary = format!("{id} changes an immutable field: {effect}");
    Hazard::new(HazardKind::Immutable, &id.selector(), transition, summary)
        .objects([id])
        .step("keep the old value (use the component's `patches` if the chart changed it), or rename the object")
        .step("or accept this hazard, merge, and then edit the object by hand, or delete it so that it is recreated")
}

#[cfg(test)]
mod tests {

    use super::HazardKind;
    use crate::language::Target;
    use crate::testing::objects::{crd, deployment, manifest, resource};
    use crate::testing::sandbox::{Sandbox, hazards_of_replacing};

    #[test]
    fn the_name_covers_the_old_and_the_new_value() {
        let hazards = hazards_of_replacing(&deployment("app", ""), "app: app", "app: other");
        assert_eq!(hazards[0].name.as_str(), "immutable/Deployment/app@db1dda56");
        assert_ne!(hazards_of_replacing(&deployment("app", ""), "app: app", "app: third")[0].name, hazards[0].name);
    }

    #[test]
    fn a_switch_to_recreate_fails_only_on_the_server() {
        let recreated = deployment("app", "").replace("  selector:", "  strategy: {type: Recreate}\n  selector:");
        let project = Sandbox::of(&deployment("app", ""));
        project.assert_safe(|project| project.manifests("w", &recreated));
        assert_eq!(
            project.target(Target::Flux).hazard(|project| project.manifests("w", &recreated)).details,
            ["spec.strategy"]
        );
    }

    #[test]
    fn a_field_is_fixed_only_in_the_versions_that_fix_it() {
        let set = |limit: u8| {
            manifest("apps/v1", "StatefulSet", "db", "", &format!("spec: {{revisionHistoryLimit: {limit}}}"))
        };
        for (version, hazards) in [("1.30", 1), ("1.34", 0)] {
            let project = Sandbox::of(&set(1)).cluster(&format!("kubernetes: '{version}'"));
            assert_eq!(project.hazards(|project| project.manifests("w", &set(2))).len(), hazards);
        }
    }

    fn pvc(class: &str, size: &str, metadata: &str) -> String {
        let spec = format!(
            "accessModes: [ReadWriteOnce], storageClassName: '{class}', resources: {{requests: {{storage: {size}}} }}"
        );
        manifest("v1", "PersistentVolumeClaim", "data", metadata, &format!("spec: {{{spec} }}"))
    }

    #[test]
    fn a_pvc_grows_only_if_its_class_may() {
        let class = |name: &str, fields| {
            manifest("storage.k8s.io/v1", "StorageClass", name, "", &format!("provisioner: a\n{fields}"))
        };
        let classes = class("fixed", "") + &class("elastic", "allowVolumeExpansion: true");
        for (name, hazards) in [("fixed", 1), ("", 1), ("elastic", 0), ("the-providers", 0)] {
            assert_eq!(hazards_of_replacing(&(pvc(name, "1Gi", "") + &classes), "1Gi", "2Gi").len(), hazards, "{name}");
        }
    }

    #[test]
    fn how_an_object_is_applied_decides_what_a_fixed_field_means() {
        let changed = |annotation: &str, object: &dyn Fn(&str, &str) -> String, fields: &str| {
            let metadata = format!("annotations: {{kustomize.toolkit.fluxcd.io/{annotation}}}");
            let project = Sandbox::of(&object("a", &metadata)).target(Target::Flux).set("w", fields);
            let hazards = project.hazards(|project| project.manifests("w", &object("b", &metadata)));
            Vec::from_iter(hazards.iter().map(|hazard| hazard.kind))
        };
        let volume = |class: &str, metadata: &str| pvc(class, "1Gi", metadata);
        let map = |value: &str, metadata: &str| {
            manifest("v1", "ConfigMap", "m", metadata, &format!("immutable: true\ndata: {{a: {value}}}"))
        };
        assert_eq!(changed("force: disabled", &volume, ""), [HazardKind::Immutable]);
        assert_eq!(changed("force: enabled", &volume, ""), [HazardKind::Data]);
        assert_eq!(changed("force: enabled", &map, ""), []);
        assert_eq!(changed("ssa: IfNotPresent", &volume, ""), []);
        assert_eq!(changed("force: disabled", &map, "ignore: [{target: ConfigMap, paths: [/data]}]"), []);
    }

    #[test]
    fn a_crds_rule_holds_wherever_the_crd_is() {
        let rule = "pool: {type: string, x-kubernetes-validations: [{rule: self == oldSelf, message: fixed}]}, size: {type: integer}";
        let project =
            |spec: &str| Sandbox::of(&resource("Widget", "one", spec)).manifests("owner", &crd("Widget", rule));
        assert_eq!(project("pool: a").hazard(|_| project("pool: b")).details, ["spec.pool breaks a rule: fixed"]);
        project("pool: a").assert_safe(|_| project("pool: a, size: 2"));
    }
}
