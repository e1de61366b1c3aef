//! Finds components that would be deleted and installed again.

use crate::language::{Delivery, Target};
use crate::review::hazard::{Hazard, HazardKind};
use crate::review::transition::Update;
use crate::store::ComponentRecord;

pub fn reinstall(update: Update) -> Option<Hazard> {
    if update.before.namespace == update.after.namespace && !replaces_helm_release(update) {
        return None;
    }
    let name = update.name.as_str();
    let summary = format!("{name} would be deleted and installed again, without its resources' state or its volumes");
    let details = [format!("from {}", installation(update.before)), format!("to {}", installation(update.after))];
    let hazard = Hazard::new(HazardKind::Reinstall, name, &details, summary).details(&details);
    let field = if update.before.namespace == update.after.namespace { "`release` and chart" } else { "`namespace`" };
    Some(hazard.step(format!("keep the old {field} of {name}; or remove it in one commit and add it back in another")))
}

/// Flux uninstalls a HelmRelease whose release name or chart name changes.
fn replaces_helm_release(update: Update) -> bool {
    let Some((before, after)) = update.charts() else { return false };
    let is_helm_release =
        update.target == Target::Flux && before.delivery == Delivery::Linked && after.delivery == Delivery::Linked;
    is_helm_release && (before.release != after.release || before.name != after.name)
}

/// The hazard's name hashes this string, so do not reword it.
fn installation(record: &ComponentRecord) -> String {
    match &record.chart {
        Some(chart) => format!("the release {} of {} in {}", chart.release, chart.name, record.namespace),
        None => record.namespace.to_string(),
    }
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::testing::objects::CONFIG_MAP;
    use crate::testing::sandbox::Sandbox;

    #[test]
    fn a_new_namespace() {
        let hazard = Sandbox::of(CONFIG_MAP).hazard(|project| project.set("w", "namespace: other"));
        assert_eq!(hazard.name.as_str(), "reinstall/w@7a2ff6a7");
        assert_eq!(hazard.details, ["from w", "to other"]);
    }

    #[test]
    fn a_new_release_or_chart_name_only_for_a_helm_release() {
        let new_release = |project: Sandbox| project.set("w", "release: other");
        let new_chart = |project: Sandbox| {
            project
                .document("kind: Contract, chart: other, version: 1.0.0, workloads: true")
                .set("w", "chart: {name: other}")
        };
        let linked = Sandbox::new().linked("w", "workloads: true");
        assert_eq!(linked.clone().target(Target::Flux).hazard(new_release).kind, HazardKind::Reinstall);
        assert_eq!(linked.clone().target(Target::Flux).hazard(new_chart).kind, HazardKind::Reinstall);
        linked.clone().target(Target::Flux).assert_safe(|project| project.set("w", "values: {a: 1}"));
        linked.assert_safe(new_release);
        Sandbox::new().chart("w", CONFIG_MAP).target(Target::Flux).assert_safe(new_release);
    }
}
