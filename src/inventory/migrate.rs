//! Reads an inventory of any released format.

use serde_json::Value;

use super::record::{INVENTORY_FORMAT, Inventory, Role, StageOutline};
use crate::base::diagnostic::Result;
use crate::base::yaml;
use crate::language::Delivery;

impl Inventory {
    pub fn parse(path: &str, text: &str) -> Result<Self> {
        let mut inventory: Self = yaml::read_versioned(path, text, INVENTORY_FORMAT, drop_unused_fields)?;
        if inventory.is_format_1() {
            inventory.retired = stages_of_pending_removals(&inventory);
        }
        Ok(inventory)
    }
}

/// Format 1 recorded `resources: false`, for a removal that took two commits.
fn drop_unused_fields(document: &mut Value) {
    for group in ["components", "removed"] {
        let records = document.get_mut(group).and_then(Value::as_object_mut).into_iter().flatten();
        for record in records.filter_map(|(_, record)| record.as_object_mut()) {
            record.shift_remove("drained");
        }
    }
}

/// Format 1 left it to Argo CD's root to prune a removed operator's Applications, and did not record them.
/// These are the names that it may have had; an Application too many stays empty.
fn stages_of_pending_removals(inventory: &Inventory) -> Vec<StageOutline> {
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
                stages.push(StageOutline {
                    deployed_by: name.clone(),
                    name,
                    component: component.clone(),
                    role,
                    resources: Vec::new(),
                    linked: is_linked && role == Role::Operator,
                    handed_over: false,
                });
            }
        }
    }
    stages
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
    fn argocds_old_applications_are_let_go_of_and_those_of_a_pending_removal_emptied() {
        let before = inventory(&released("argocd-own-removing"));
        let after = inventory(&released("argocd-own-removing").committed());
        assert_eq!([before.format, after.format], [1, 2]);
        assert_eq!(
            retired(&after, true),
            ["app-resources", "store-crds", "store-setup", "store-guard", "store-resources"]
        );
        assert!(
            ["leaving", "leaving-guard", "leaving-resources"].iter().all(|name| retired(&after, false).contains(name))
        );
        assert_eq!(after.removed["leaving"].guarded_kinds, before.removed["leaving"].guarded_kinds);
    }

    #[test]
    fn a_field_that_only_format_1_used_is_read_past() {
        let project = released("flux-own");
        let (path, text) =
            project.world.commits["last"].iter().find(|(path, _)| path.ends_with("inventory.yaml")).unwrap();
        let drained = text.replace("\n    inputs: ", "\n    drained: true\n    inputs: ");
        assert!(drained != *text && Inventory::parse(path, &drained).unwrap() == inventory(&project));
    }

    #[test]
    fn under_flux_a_stage_whose_objects_have_moved_is_emptied() {
        assert_eq!(retired(&inventory(&released("flux-shared").committed()), false), ["app-resources"]);
    }
}
