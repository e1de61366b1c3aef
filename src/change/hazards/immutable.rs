//! An update that the API server refuses, so that its stage fails on every sync.

use super::hazard::{Hazard, HazardKind};
use crate::base::json::text;
use crate::change::objects::Edited;
use crate::change::transition::Transition;
use crate::compile::emit::is_applied_on_the_server;
use crate::inventory::TASK_NAME;
use crate::kubernetes::updates::{Applying, is_refused};
use crate::kubernetes::{Object, schema};

pub fn immutable_field(transition: Transition, Edited { before, after, differences, .. }: &Edited) -> Option<Hazard> {
    let is_server_side = is_applied_on_the_server(transition.target(), after);
    let applying = Applying { is_server_side, minor: transition.after.kubernetes.minor() };
    let refused: Vec<_> = differences.iter().filter(|each| is_refused(before, after, each, applying)).collect();
    // A Job is replaced, or left as it is.
    if refused.is_empty() || before.annotation(TASK_NAME).is_some() {
        return None;
    }
    let transition: Vec<_> = refused.iter().map(|each| (each.path.to_string(), &each.before, &each.after)).collect();
    Some(refused_update(before, &transition).details(refused.iter().map(|each| &each.path)))
}

/// `definition` is the resource's CRD.
pub fn broken_transition_rule(
    definition: &Object,
    Edited { before, after, differences, .. }: &Edited,
) -> Option<Hazard> {
    // Between two versions it is for a conversion to say which field is which.
    let is_converted =
        before.version() != after.version() && text(&definition.field("spec")["conversion"]["strategy"]) == "Webhook";
    let version = definition.crd_version_for(after).filter(|_| !is_converted)?;
    let violations = schema::validate_update(version, before.to_value(), after.to_value());
    let details: Vec<_> = violations.iter().map(|each| format!("{} {}", each.path.join("."), each.problem)).collect();
    let involved = differences.iter().filter(|difference| {
        violations.iter().any(|each| difference.path.names().zip(&each.path).all(|(name, key)| name == key))
    });
    let values: Vec<_> = involved.map(|each| (&each.before, &each.after)).collect();
    (!details.is_empty()).then(|| refused_update(before, &(&details, values)).details(&details))
}

fn refused_update(object: &Object, transition: &impl serde::Serialize) -> Hazard {
    let summary =
        format!("{} changes a field that cannot be updated, so its stage would fail on every sync", object.id);
    Hazard::new(HazardKind::Immutable, &object.id.selector(), transition, summary)
        .objects([&object.id])
        .step("keep the old value, with `patches` if it is the chart's; or give the object a new name")
        .step("or accept this, and change or delete the object by hand once the commit has synced")
}

#[cfg(test)]
mod tests {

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

    #[test]
    fn a_crds_rule_holds_wherever_the_crd_is() {
        let rule = "pool: {type: string, x-kubernetes-validations: [{rule: self == oldSelf, message: fixed}]}, size: {type: integer}";
        let project =
            |spec: &str| Sandbox::of(&resource("Widget", "one", spec)).manifests("owner", &crd("Widget", rule));
        assert_eq!(project("pool: a").hazard(|_| project("pool: b")).details, ["spec.pool breaks a rule: fixed"]);
        project("pool: a").assert_safe(|_| project("pool: a, size: 2"));
    }
}
