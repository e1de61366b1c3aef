//! Finds charts that are downgraded.

use crate::kubernetes::parse_version;
use crate::review::hazard::{Hazard, HazardKind};
use crate::review::transition::Update;

pub fn downgrade(update: Update) -> Option<Hazard> {
    let (before, after) = update.charts()?;
    if before.name != after.name || parse_version(&after.version) >= parse_version(&before.version) {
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

#[cfg(test)]
mod tests {

    use crate::testing::objects::CONFIG_MAP;
    use crate::testing::sandbox::Sandbox;

    fn released_as(project: Sandbox, name: &str, version: &str) -> Sandbox {
        project.file("recipes/w/Chart.yaml", &format!("apiVersion: v2\nname: {name}\nversion: {version}\n"))
    }

    #[test]
    fn only_an_earlier_version_of_the_same_chart() {
        let project = released_as(Sandbox::new().chart("w", CONFIG_MAP), "w", "1.10.0");
        assert_eq!(project.hazard(|project| released_as(project, "w", "1.9.0")).name.as_str(), "downgrade/w@4d3b3ef4");
        project.assert_safe(|project| released_as(project, "w", "1.11.0"));
        project.assert_safe(|project| released_as(project, "other", "1.9.0"));
        project.assert_safe(|project| project.set("w", "values: {a: 1}"));
    }
}
