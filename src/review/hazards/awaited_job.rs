//! Finds pods that would wait forever for a Job that the cluster does not have under that name.

use crate::review::hazard::{Hazard, HazardKind};
use crate::review::transition::Update;

pub fn job_under_another_name(update: Update) -> Vec<Hazard> {
    let name = update.name;
    let mut hazards = Vec::new();
    for (job, now) in update.skipped_jobs() {
        // Only a Job that a pod refers to by name is planned without a hash in its name.
        let selector = format!("Job/{}", now.planned);
        let is_awaited = job.starts_with(&format!("{selector} "));
        if is_awaited {
            let summary =
                format!("a pod would wait forever for {job}, an install-only Job that has not run under that name");
            let hazard = Hazard::new(HazardKind::AwaitedJob, &selector, job, summary)
                .step(format!("if it is safe to run now, add to the component {name}:  hooks: {{{selector}: run}}"))
                .step("or remove the wait from the pod with the component's `patches`");
            hazards.push(hazard);
        }
    }
    hazards
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::testing::objects::{deployment, job};
    use crate::testing::sandbox::Sandbox;

    #[test]
    fn a_wait_that_an_upgrade_adds_for_a_job_that_has_run_under_its_hash() {
        let with = |pod: &str| job("seed", "post-install", "") + &deployment("app", pod);
        let waiting = with("initContainers: [{name: hold, image: a, args: [wait, job/seed]}]");
        let project = Sandbox::of(&with(""));
        assert_eq!(project.hazard(|project| project.manifests("w", &waiting)).kind, HazardKind::AwaitedJob);
        project.assert_safe(|project| project.manifests("w", &waiting).set("w", "hooks: {Job/seed: run}"));
        Sandbox::of(&waiting).assert_safe(|project| project.manifests("w", &waiting.replace(":1", ":2")));
    }
}
