//! Names each Job according to what the cluster has already run.

use std::collections::BTreeMap;

use super::previous::Previous;
use crate::compile::plan::Plan;
use crate::compile::plan::stage::{Content, JobPolicy, Planned, Rerun, Stage};
use crate::kubernetes::ObjectId;
use crate::language::ComponentName;
use crate::store::{ComponentRecord, Inventory, JobRecord};

/// Maps a planned Job to the name that it has on this cluster, if that differs. `None` means that the Job is left out.
pub type JobNames = BTreeMap<ObjectId, Option<String>>;

/// What a cluster may have run, under this controller or else under the other.
#[derive(Clone, Copy)]
pub struct JobHistory<'a> {
    pub inventory: Option<&'a Inventory>,
    /// False only if Git shows that the inventory was never committed.
    pub may_be_installed: bool,
    pub is_tidying: bool,
}

/// Chooses each Job's name on one cluster, and records the name in the component's record.
pub fn name_jobs(
    plan: &Plan,
    previous: Option<Previous>,
    job_history: JobHistory,
    components: &mut BTreeMap<ComponentName, ComponentRecord>,
) -> JobNames {
    let mut names = JobNames::new();
    for (stage, Planned { object, job_policy, .. }) in plan.objects() {
        let (Some(job_policy), Some(component)) = (job_policy, &stage.id.component) else { continue };
        let planned = object.id.name.clone();
        let is_for_upgrades = job_policy.rerun == Rerun::OnUpgrade;
        let mut job =
            JobRecord { stage: stage.id.to_string(), deployed: Some(planned.clone()), planned, is_for_upgrades };
        let has_record = previous.is_some_and(|previous| previous.inventory.components.contains_key(component));
        let is_past_install = job_policy.rerun == Rerun::Never && has_record;
        if is_for_upgrades {
            job.deployed = upgrade_job_name(job_history, (component, &components[component]), job_policy, &job.planned);
            if job.deployed.is_none() {
                names.extend(job_policy.used_alone.iter().map(|id| (id.clone(), None)));
            }
        } else if !job_policy.is_hook && !job_policy.keeps_name && !is_past_install {
            job.deployed = Some(plain_job_name(plan, job_history, component, job_policy, &job.planned));
        } else if let Some(previous) = previous {
            job.deployed = deployed_name(previous, component, job_policy, &job);
        }
        if job.deployed.as_ref() != Some(&job.planned) {
            names.insert(object.id.clone(), job.deployed.clone());
        }
        if let Some(record) = components.get_mut(component) {
            record.jobs.insert(job_policy.original.to_string(), job);
        }
    }
    names
}

/// Names a Job that is not a hook. Its first run has the name that its owner gave it, because the cluster may already
/// have run it under that name. The Job then keeps its name until it changes, even if it moves to another component.
fn plain_job_name(
    plan: &Plan,
    history: JobHistory,
    component: &ComponentName,
    job: &JobPolicy,
    planned: &str,
) -> String {
    let has_same_name = |other: &Planned| other.job_policy.as_ref().is_some_and(|each| each.original == job.original);
    let is_unique = plan.objects().filter(|(_, other)| has_same_name(other)).count() == 1;
    let first_name = if job.can_be_adopted && is_unique { &job.original.name } else { planned };
    let Some(inventory) = history.inventory else { return first_name.to_owned() };
    if inventory.legacy.lacks_records {
        return job.spec_name.clone();
    }
    let mut records = Vec::from_iter(inventory.component(component));
    if is_unique {
        records.extend(inventory.components.values().chain(inventory.removed.values()));
    }
    match records.iter().find_map(|record| record.jobs.get(&job.original.to_string())) {
        Some(JobRecord { planned: before, deployed: Some(name), .. }) if before == planned => name.clone(),
        Some(last) if history.may_be_installed || last.deployed.as_deref() != Some(first_name) => planned.to_owned(),
        _ => first_name.to_owned(),
    }
}

/// Returns `None` unless the component is being upgraded. `--tidy` drops the Job of an earlier upgrade, because a
/// cluster that is rebuilt from this output would run it.
fn upgrade_job_name(
    history: JobHistory,
    (component, record): (&ComponentName, &ComponentRecord),
    job: &JobPolicy,
    planned: &str,
) -> Option<String> {
    let earlier = history.inventory?.components.get(component)?;
    let is_due = match earlier.jobs.get(&job.original.to_string()) {
        Some(before) if before.planned == planned && history.is_tidying => return None,
        Some(before) if before.planned == planned => return before.deployed.clone(),
        Some(before) => history.may_be_installed || before.deployed.is_some(),
        // The Job may be new only because aicr or its catalog is.
        None => history.may_be_installed && !earlier.inputs.is_empty() && earlier.inputs != record.inputs,
    };
    if is_due { Some(planned.to_owned()) } else { None }
}

fn deployed_name(
    previous: Previous,
    component: &ComponentName,
    job_policy: &JobPolicy,
    job: &JobRecord,
) -> Option<String> {
    let planned = Some(job.planned.clone());
    // If a removal is reverted, its Jobs either still exist under their old names or have been pruned.
    let Some(earlier) = previous.inventory.component(component) else { return planned };
    let is_installed = previous.inventory.components.contains_key(component);
    if previous.inventory.legacy.lacks_records {
        return if job_policy.keeps_name { planned } else { Some(job_policy.spec_name.clone()) };
    }
    let before = earlier.jobs.get(&job_policy.original.to_string());
    let name_before = before.filter(|before| before.stage == job.stage).and_then(|before| before.deployed.clone());
    match job_policy.rerun {
        Rerun::OnChange | Rerun::OnUpgrade => {
            before.filter(|each| each.planned == job.planned).and_then(|each| each.deployed.clone()).or(planned)
        }
        // An install-only Job would run again under a new name or in a new stage.
        Rerun::Never
            if is_installed && (previous.is_committed || before.is_some_and(|each| each.deployed.is_none())) =>
        {
            name_before
        }
        Rerun::Never => name_before.or(planned),
    }
}

/// Returns the stages with their Jobs renamed or left out, as `names` says.
pub fn renamed(stages: &[Stage], names: &JobNames) -> Vec<Stage> {
    let mut stages = stages.to_vec();
    for (planned, deployed) in names {
        let deployed = deployed.as_ref().map(|name| ObjectId { name: name.clone(), ..planned.clone() });
        for stage in &mut stages {
            rename(stage, planned, deployed.as_ref());
        }
    }
    stages
}

fn rename(stage: &mut Stage, from: &ObjectId, to: Option<&ObjectId>) {
    if let (Some(wait), Some(to)) = (stage.waits.remove(from), to) {
        stage.waits.insert(to.clone(), wait);
    }
    let Content::Objects(objects) = &mut stage.content else { return };
    let Some(position) = objects.iter().position(|planned| planned.object.id == *from) else { return };
    match to {
        Some(to) => {
            let object = &mut objects[position].object;
            object.id = to.clone();
            object.metadata.insert("name".into(), to.name.clone().into());
        }
        None => drop(objects.remove(position)),
    }
}

/// Whether a Job is replaced when its spec changes. Any other Job is created once per name, and never updated.
pub fn is_replaced(job_policy: &JobPolicy) -> bool {
    job_policy.keeps_name && job_policy.rerun == Rerun::OnChange
}

#[cfg(test)]
mod tests {

    use crate::testing::objects::{job, weighted};
    use crate::testing::released::{edited, released};
    use crate::testing::sandbox::Sandbox;

    /// The files of the charts' Jobs in the last commit.
    fn jobs(project: &Sandbox) -> Vec<String> {
        let names = project.world.commits["last"].keys().filter_map(|path| path.rsplit('/').next());
        let mut jobs: Vec<_> = names.filter(|name| name.starts_with("job_")).map(str::to_owned).collect();
        jobs.sort();
        jobs
    }

    #[test]
    fn jobs_keep_their_names_from_format_1_until_they_are_due_again() {
        for case in ["argocd-own", "flux-own"] {
            let before = jobs(&released(1, case));
            let migrated = released(1, case).committed();
            assert_eq!(jobs(&migrated), before);
            assert_eq!(
                migrated.clone().committed().world.commits,
                migrated.world.commits,
                "a second compile changes nothing"
            );
            let after =
                jobs(&edited(edited(migrated, "store", "run: one", "run: two"), "app", "seed:1", "seed:2").committed());
            assert_eq!([after[0] == before[0], after[1] == before[1]], [true, false], "{before:?} {after:?}");
        }
    }

    #[test]
    fn an_install_only_job_added_in_an_upgrade_is_left_out_unless_requested() {
        let installed = Sandbox::of(&job("plain", "", ""));
        let upgrade =
            |project: Sandbox| project.manifests("w", &(job("plain", "", "") + &job("seed", "post-install", "")));
        assert!(
            installed.review(upgrade).notes[0].change.to_string().starts_with("Job/seed in w is for installs only")
        );
        let upgraded = upgrade(installed.committed()).committed();
        assert_eq!(jobs(&upgraded).len(), 1);
        assert_eq!(jobs(&upgraded.clone().committed()).len(), 1);
        assert_eq!(jobs(&upgraded.set("w", "hooks: {Job/seed: run}").committed()).len(), 2);
    }

    #[test]
    fn an_install_only_job_is_not_recreated_in_another_stage_or_after_a_reverted_removal() {
        let seed = job("seed", "post-install", "");
        let installed = Sandbox::of(&seed).committed();
        let sooner = weighted(&job("sooner", "post-install,post-upgrade", ""), "-1");
        let after = jobs(&installed.clone().manifests("w", &(sooner + &seed)).committed());
        assert!(after.len() == 1 && after[0].contains("sooner"), "{after:?}");

        let changed = seed.replace("seed:1", "seed:2");
        let removed = installed.clone().manifests("w", &changed).committed().without("w").committed();
        assert_eq!(jobs(&removed.manifests("w", &changed).committed()), jobs(&installed));
    }

    #[test]
    fn a_job_for_upgrades_runs_once_for_each_upgrade_and_has_no_rights_before() {
        let chart = |image: &str| {
            let workload = crate::testing::objects::deployment("db", "").replace("db:1", image);
            let hook = job("members", "pre-upgrade", "serviceAccountName: members");
            workload + &hook + &crate::testing::objects::access("members", "pre-upgrade")
        };
        let has_role = |project: &Sandbox| project.world.commits["last"].keys().any(|path| path.contains("/role_"));
        let installed = Sandbox::of(&chart("db:1")).committed().committed();
        assert!(jobs(&installed).is_empty() && !has_role(&installed));
        let upgraded = installed.manifests("w", &chart("db:2")).committed();
        assert!(jobs(&upgraded).len() == 1 && has_role(&upgraded));
        assert_eq!(jobs(&upgraded.clone().committed()), jobs(&upgraded));
        assert_ne!(jobs(&upgraded.clone().manifests("w", &chart("db:3")).committed()), jobs(&upgraded));
        assert!(jobs(&upgraded.without("w").committed().manifests("w", &chart("db:2")).committed()).is_empty());
    }

    #[test]
    fn a_job_that_workloads_wait_for_never_fails_permanently() {
        let limited = job("j", "pre-install", "") + "  backoffLimit: 0\n  activeDeadlineSeconds: 90\n";
        let limited = limited + &crate::testing::objects::deployment("web", "");
        let (_, text) = Sandbox::of(&limited).output().into_iter().find(|(path, _)| path.contains("/job_")).unwrap();
        let spec = crate::base::yaml::read_value("job", &text).unwrap()["spec"].take();
        assert_eq!([&spec["backoffLimit"], &spec["template"]["spec"]["activeDeadlineSeconds"]], [1_000_000, 90]);
        assert_eq!(spec.get("activeDeadlineSeconds"), None);
    }
}
