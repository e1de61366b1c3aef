//! Finds changes that are unsafe in the commit that migrates the output from format 1.

use crate::base::words::count;
use crate::compile::emit::manifest::FLUX_PRUNE;
use crate::kubernetes::ObjectId;
use crate::language::Target;
use crate::review::hazard::{Hazard, HazardKind};
use crate::review::objects::{Moved, ObjectDiff, Placed};
use crate::review::transition::Transition;

/// Returns a hazard for objects that are removed from a component that stays. Their old Application no longer prunes,
/// and a changed install-only Job would be mistaken for a new Job.
pub fn removed_while_migrating(transition: Transition, diff: &ObjectDiff) -> Option<Hazard> {
    let is_mishandled = |Placed { stage, policy, .. }: &&Placed| {
        let stays = stage.component.as_ref().is_some_and(|name| transition.after.components.contains_key(name));
        let is_handed_over = transition.after.retired.iter().any(|each| each.handed_over && each.name == stage.name);
        stays && (is_handed_over || policy.job_name.is_some())
    };
    let ids: Vec<_> = diff.removed.iter().filter(is_mishandled).map(|placed| &placed.object.id).collect();
    let summary = format!(
        "{} would be left behind or run again, because the output changes its format in the same commit",
        count(ids.len(), "object")
    );
    let hazard = migration(transition, "removed", &ids, summary)?
        .step("first commit: run `aicr compile` on the recipes as they are deployed; second commit: make this change");
    if !ids.iter().any(|id| id.is("batch/Job")) {
        return Some(hazard.step("if you changed no recipe, resolve the `upgrade` hazards first"));
    }
    Some(hazard.step("if you changed no recipe, the Job gets the name that a pod waits for: accept this hazard"))
}

/// Returns a hazard for finished Jobs that Flux would prune from their old stage and create again in the new stage.
pub fn jobs_that_move(transition: Transition, moved: &[Moved]) -> Option<Hazard> {
    let jobs = moved.iter().filter(|each| transition.target() == Target::Flux && each.from.policy.job_name.is_some());
    let ids: Vec<_> = jobs.map(|job| &job.from.object.id).collect();
    let summary = format!("{} would run again, because hooks now get a stage for each weight", count(ids.len(), "Job"));
    let hazard = migration(transition, "jobs", &ids, summary)?
        .step(format!(
            "on each cluster, run for each Job:  kubectl -n NAMESPACE annotate job NAME {FLUX_PRUNE}=disabled"
        ))
        .step("then accept this hazard");
    Some(hazard)
}

fn migration(transition: Transition, subject: &str, ids: &[&ObjectId], summary: String) -> Option<Hazard> {
    if !transition.before.legacy.has_old_stages || ids.is_empty() {
        return None;
    }
    Some(Hazard::new(HazardKind::Migration, subject, &ids, summary).objects(ids.iter().copied()).details(ids))
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::testing::objects::{job, weighted};
    use crate::testing::released::{edited, released};

    #[test]
    fn the_same_recipes_migrate_without_a_hazard() {
        let cases =
            ["argocd-own", "argocd-shared", "argocd-own-removing", "flux-own", "flux-shared", "flux-own-removing"];
        for (format, case) in cases.into_iter().flat_map(|case| [(1, case), (2, case)]) {
            let review = released(format, case).compile_on_last().1;
            assert_eq!(
                Vec::from_iter(review.hazards.iter().map(|each| &each.change.summary)),
                [""; 0],
                "{format} {case}"
            );
            assert!(review.notes.iter().any(|note| note.change.to_string().contains("new format")), "{case}");
        }
    }

    #[test]
    fn an_object_that_its_old_application_would_leave_behind_and_a_job_that_would_run_again() {
        let hazards = |case, from, to| {
            let review = edited(released(1, case), "app", from, to).compile_on_last().1;
            Vec::from_iter(
                review.hazards.iter().map(|each| each.change.kind).filter(|kind| *kind != HazardKind::Upgrade),
            )
        };
        assert_eq!(hazards("argocd-own", "name: used", "name: other"), [HazardKind::Migration]);
        assert_eq!(hazards("flux-own", "name: used", "name: other"), []);
        assert_eq!(hazards("flux-shared", "seed:1", "seed:2"), [HazardKind::Migration]);
    }

    #[test]
    fn a_job_that_flux_would_create_again_in_a_later_stage() {
        let sooner = weighted(&job("sooner", "post-install", ""), "-1") + "---\napiVersion: autoscaling/v2";
        let project = edited(released(1, "flux-own"), "app", "---\napiVersion: autoscaling/v2", &sooner);
        let review = project.compile_on_last().1;
        assert!(review.hazards[0].change.summary.starts_with("1 Job would run again"));
    }
}
