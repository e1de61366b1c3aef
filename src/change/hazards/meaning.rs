//! Sources that a cluster has been running, and that now compile to something else although nobody changed them.

use std::collections::BTreeSet;

use super::hazard::{Hazard, HazardKind};
use crate::change::transition::Transition;
use crate::compile::rereading::Rereading;
use crate::inventory::Inventory;

/// For earlier output of format 1. Where none of a component's stages is among the `changed`, its result is the same after all.
pub fn changed_meanings(
    Transition { before: followed, after }: Transition,
    changed: &BTreeSet<&str>,
    rereadings: &[Rereading],
) -> Vec<Hazard> {
    let hazard = |Rereading { component, change, edit }: &Rereading| {
        let summary = format!("this aicr reads {component} otherwise than the one that wrote the output: {change}");
        Hazard::new(HazardKind::Meaning, component.as_str(), change, summary)
            .step(format!("to keep the old result, {edit}"))
    };
    let has_effect = |Rereading { component, .. }: &&Rereading| {
        let mut stages =
            followed.stages.iter().chain(&after.stages).filter(|stage| stage.component.as_ref() == Some(component));
        let needs = |inventory: &Inventory| inventory.components.get(component).map(|record| record.needs.clone());
        stages.any(|stage| changed.contains(stage.name.as_str())) || needs(followed) != needs(after)
    };
    rereadings.iter().filter(has_effect).map(hazard).collect()
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::testing::objects::CONFIG_MAP;
    use crate::testing::released::released;
    use crate::testing::sandbox::Sandbox;

    /// The changed meanings in a project whose output is of this format, and had other objects and values.
    fn stops(project: &Sandbox, format: u32) -> Vec<String> {
        let mut project = project.clone().committed();
        for text in project.world.commits.values_mut().flat_map(|files| files.values_mut()) {
            *text =
                text.replace("\nformat: 3\n", &format!("\nformat: {format}\n")).replace("  digest: ", "  digest: old");
            *text = text
                .replace("kind: ConfigMap\n", "kind: ConfigMap\nold: true\n")
                .replace("  values:\n", "  values:\n    old: true\n");
        }
        let hazards = project.compile_on_last().review.hazards.into_iter().map(|finding| finding.change);
        hazards.filter(|hazard| hazard.kind == HazardKind::Meaning).map(|hazard| hazard.steps.concat()).collect()
    }

    fn with_overlay(fields: &str) -> Sandbox {
        let lower = "kind: Component, name: w, manifests: [w.yaml], retain: ['*'], values: {a: {b: 1}}";
        let overlay = format!("kind: Overlay\ncomponents:\n  w:\n    {fields}\n");
        Sandbox::new().file("recipes/w.yaml", CONFIG_MAP).document(lower).file("overlays/site.yaml", &overlay)
    }

    #[test]
    fn each_change_stops_once_and_its_edit_ends_that() {
        let patch = "patches: [{target: ConfigMap, merge: {data: VALUE}}]";
        for (written, edit, edited) in [
            (
                "retain: []",
                "`retain: {replace: [...]}` around the list at overlays/site.yaml:4",
                "retain: {replace: []}",
            ),
            ("values:\n      a:\n        # b: 2", "write `null` at overlays/site.yaml:5", "values: {a: null}"),
            (&patch.replace("VALUE", ""), "write `null` at overlays/site.yaml:4", &patch.replace("VALUE", "null")),
        ] {
            let found = stops(&with_overlay(written), 1);
            assert!(found.len() == 1 && found[0].ends_with(edit), "{found:?}");
            assert_eq!(stops(&with_overlay(written), 2), [""; 0]);
            assert_eq!(stops(&with_overlay(edited), 1), [""; 0]);
        }
        assert_eq!(stops(&with_overlay("retain: ['*']"), 1), [""; 0]);
    }

    #[test]
    fn so_does_an_overlay_that_the_catalogs_used_to_beat() {
        let project = Sandbox::new().cluster("charts: linked, criteria: {service: gke, os: cos, gpuStack: operator}");
        let project =
            project.document("kind: Overlay, components: {gpu-operator: {values: {driver: {enabled: true}}}}");
        assert_eq!(project.plan().values_of("gpu-operator")["driver"]["enabled"], true);
        assert!(stops(&project, 1)[0].contains("set `values.driver.enabled` in the cluster"));
        assert_eq!(stops(&project.set("gpu-operator", "values: {driver: {enabled: false}}"), 1), [""; 0]);
    }

    #[test]
    fn and_a_node_pool_that_is_now_taken_to_bring_its_driver() {
        let project = Sandbox::new().cluster("charts: linked, criteria: {service: aks}").set("gpu-operator", "");
        assert!(stops(&project, 1)[0].starts_with("to keep the old result, give it `gpuStack: operator`"));
        for answer in ["operator", "provider"] {
            assert_eq!(stops(&project.clone().cluster(&format!("criteria: {{gpuStack: {answer}}}")), 1), [""; 0]);
        }
    }

    #[test]
    fn and_an_optional_zero() {
        let project = Sandbox::of(&CONFIG_MAP.replace("{a: b}", "\n  a: \"{{optional values.count}}\""))
            .set("w", "values: {count: 0}");
        assert_eq!(project.plan().object("ConfigMap/settings")["data"]["a"], "0");
        assert!(stops(&project, 1)[0].contains("{{#if"));
    }

    #[test]
    fn a_change_without_effect_does_not_stop() {
        let project = released(1, "flux-own")
            .file("overlays/site.yaml", "kind: Overlay\ncomponents:\n  store:\n    values:\n      unread:\n");
        let review = project.compile_on_last().review;
        assert!(review.hazards.is_empty());
    }
}
