//! Finds downgrades of charts whose newer version may have stored something.

use crate::compile::emit::Emitted;
use crate::compile::load::project::Project;
use crate::kubernetes::parse_version;
use crate::kubernetes::state::keeps_state;
use crate::language::Delivery;
use crate::review::hazard::{Hazard, HazardKind};
use crate::review::transition::Update;
use crate::store::ChartRecord;

pub fn downgrade(project: &Project, emitted: &Emitted, update: Update) -> Option<Hazard> {
    let (before, after) = update.charts()?;
    if before.name != after.name || parse_version(&after.version) >= parse_version(&before.version) {
        return None;
    }
    if !may_store_data(project, emitted, update) {
        return None;
    }
    let (name, old, new) = (update.name.as_str(), &before.version, &after.version);
    let summary =
        format!("{name} is downgraded from {old} to {new}: it may be unable to read what the newer version stored");
    let hazard = Hazard::new(HazardKind::Downgrade, name, &[old, new], summary)
        .step(format!("keep the chart at {old}, or upgrade to a version that has the fix"))
        .step("or check that the chart's release notes support this downgrade, and then accept this hazard");
    Some(hazard)
}

/// Whether the component has CRDs, volumes or a migration Job.
fn may_store_data(project: &Project, emitted: &Emitted, update: Update) -> bool {
    let is_stateful_link = |chart: &ChartRecord| {
        chart.delivery == Delivery::Linked && project.contract_of(chart).is_none_or(|contract| !contract.stateless)
    };
    let stages = emitted.inventory.stages.iter().filter(|stage| stage.component.as_ref() == Some(update.name));
    let mut manifests = stages.flat_map(|stage| emitted.manifests_in(&stage.name));
    [update.before, update.after]
        .iter()
        .any(|record| !record.crds.is_empty() || record.chart.iter().any(is_stateful_link))
        || manifests.any(|manifest| keeps_state(&manifest.object))
}

#[cfg(test)]
mod tests {

    use crate::testing::objects::{claim, crd, deployment, job};
    use crate::testing::sandbox::Sandbox;

    fn released_as(project: Sandbox, name: &str, version: &str) -> Sandbox {
        project.file("recipes/w/Chart.yaml", &format!("apiVersion: v2\nname: {name}\nversion: {version}\n"))
    }

    #[test]
    fn only_a_chart_that_may_have_stored_something() {
        let mounting = deployment("web", "volumes: [{name: a, persistentVolumeClaim: {claimName: models}}]");
        for (template, hazards) in [
            (deployment("web", "") + &job("certificates", "pre-install", ""), 0),
            (mounting, 1),
            (claim("models", "fast"), 1),
            (job("migrate", "pre-install,pre-upgrade", ""), 1),
        ] {
            let project = released_as(Sandbox::new().chart("w", &template), "w", "1.1.0");
            assert_eq!(project.hazards(|project| released_as(project, "w", "1.0.0")).len(), hazards, "{template}");
        }
    }

    #[test]
    fn only_an_earlier_version_of_the_same_chart() {
        let project = released_as(Sandbox::new().chart("w", &crd("Widget", "")), "w", "1.10.0");
        assert_eq!(project.hazard(|project| released_as(project, "w", "1.9.0")).name.as_str(), "downgrade/w@4d3b3ef4");
        project.assert_safe(|project| released_as(project, "w", "1.11.0"));
        project.assert_safe(|project| released_as(project, "other", "1.9.0"));
        project.assert_safe(|project| project.set("w", "values: {a: 1}"));
    }
}
