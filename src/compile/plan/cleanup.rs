//! Collects a chart's delete hooks. They are not deployed, and run when the component is removed.

use std::collections::{BTreeMap, BTreeSet};

use super::decision::{Decision, Outcome};
use super::hook_table::{self, Events};
use super::lookup::Lookup;
use super::{retries, usage, weights};
use crate::base::digest::Digest;
use crate::kubernetes::Object;
use crate::kubernetes::apis::{self, CRD};
use crate::kubernetes::stored::stored_form;
use crate::store::JOB_NAME;

/// One Job of a delete hook.
#[derive(Clone)]
pub struct Cleanup {
    pub is_post_delete: bool,
    /// The objects that the Job needs and that do not exist at that moment, and then the Job.
    pub objects: Vec<Object>,
}

/// Returns the Jobs in Helm's order. `decisions` tells which objects are deployed, and is updated for the others.
pub fn find(
    objects: &[Object],
    is_wanted: &dyn Fn(&Object) -> bool,
    decisions: &mut BTreeMap<usize, Decision>,
) -> Vec<Cleanup> {
    let (mut all, mut created) = (Vec::new(), BTreeSet::new());
    for (event, is_post_delete) in [("pre-delete", false), ("post-delete", true)] {
        let is_hook = |index: &usize| Events::of(&objects[*index]).is_some_and(|events| events.has(event));
        let mut hooks = Vec::from_iter((0..objects.len()).filter(is_hook).filter(|index| is_wanted(&objects[*index])));
        hooks.sort_by_key(|index| (weights::weight_of(&objects[*index]), &objects[*index].id.name));
        let (jobs, others): (Vec<usize>, Vec<usize>) =
            hooks.into_iter().partition(|index| objects[*index].is_job_or_pod());
        for job in jobs {
            let mut needed = usage::needed_by(objects, &Lookup::of(objects), job);
            let may_be_read = |index: &&usize| {
                !objects[**index].is_rbac()
                    && weights::weight_of(&objects[**index]) <= weights::weight_of(&objects[job])
            };
            needed.extend(others.iter().filter(may_be_read));
            needed.retain(|index| {
                let Object { id, .. } = &objects[*index];
                let is_deployed =
                    decisions.get(index).is_none_or(|each| matches!(each.outcome, Outcome::Kept | Outcome::Run));
                let is_gone = is_post_delete && usage::is_configuration(&objects[*index]);
                (!is_deployed || is_gone) && !id.is(CRD) && !apis::holds_data(&id.kind) && created.insert(*index)
            });
            for index in &needed {
                if let Some(decision) = decisions.get_mut(index).filter(|each| each.outcome == Outcome::Dropped) {
                    decision.outcome = Outcome::Cleanup;
                    decision.reason =
                        format!("created for {} when the component is removed", objects[job].id.selector());
                }
            }
            let mut step: Vec<_> = needed.iter().map(|index| plain(&objects[*index])).collect();
            step.push(job_for(event, &plain(&objects[job])));
            all.push(Cleanup { is_post_delete, objects: step });
        }
    }
    all
}

fn plain(hook: &Object) -> Object {
    let plain = hook_table::without_overruled_annotations(hook);
    stored_form(&plain).unwrap_or(plain)
}

/// The same Job may also be an install hook, and must not be mistaken for that finished Job.
fn job_for(event: &str, hook: &Object) -> Object {
    let mut document = retries::retrying(hook, |_| false).to_value();
    if let Some(spec) = document["spec"].as_object_mut() {
        spec.shift_remove("ttlSecondsAfterFinished");
    }
    document["metadata"]["name"] = Digest::of_data(&(event, &document["spec"])).name_after(&hook.id.name).into();
    let mut job = hook.with_document(document);
    job.metadata.shift_remove("generateName");
    job.annotate(JOB_NAME, &hook.id.name);
    job
}

#[cfg(test)]
mod tests {
    use crate::language::Target;
    use crate::testing::objects::{access, crd, deployment, job, resource, weighted};
    use crate::testing::sandbox::Sandbox;

    fn chart() -> String {
        crd("Widget", "")
            + &deployment("operator", "serviceAccountName: op")
            + &access("op", "")
            + &weighted(&job("second", "pre-delete", "serviceAccountName: op"), "5")
            + &job("first", "pre-delete", "")
            + &job("last", "post-delete", "serviceAccountName: op")
    }

    /// Each step of a removal under Flux in order, with the Job and the other kinds that it creates.
    fn steps(project: &Sandbox) -> Vec<String> {
        let files = &project.world.commits["last"];
        let (mut steps, mut previous) = (Vec::new(), None::<String>);
        loop {
            let follows = |text: &String| match &previous {
                Some(name) => text.contains(&format!("- name: c-{name}\n")),
                None => !text.contains("- name: c-w"),
            };
            let mut children = files.iter().filter_map(|(path, text)| {
                Some((path.strip_prefix("out/flux/c/apps/")?.strip_suffix(".stage.yaml")?, text))
            });
            let Some((name, _)) = children.find(|(name, text)| name.starts_with('w') && follows(text)) else {
                return steps;
            };
            let created = files.keys().filter_map(|path| path.strip_prefix(&format!("out/flux/c/removed/{name}/")));
            let created = created.filter(|file| name.contains("cleanup") && file.contains('_'));
            steps.push(
                created.fold(name.to_owned(), |all, file| format!("{all} {}", file.split(['-', '.']).next().unwrap())),
            );
            previous = Some(name.to_owned());
        }
    }

    #[test]
    fn hooks_run_in_helms_order_once_users_resources_are_gone() {
        let removed = |project: Sandbox| steps(&project.target(Target::Flux).committed().without("w").committed());
        let widget = resource("Widget", "main", "");
        let (first, second) = ("w-cleanup job_w_first", "w-cleanup-2 job_w_second");
        let last = "w-cleanup-3 job_w_last role_w_op rolebinding_w_op serviceaccount_w_op";
        let in_chart = removed(Sandbox::new().chart("w", &(chart() + &widget)));
        assert_eq!(in_chart, ["w-removal", first, second, "w-resources", "w-guard", "w", last]);
        let added_by_user = removed(Sandbox::new().chart("w", &chart()).manifests("w", &widget));
        assert_eq!(added_by_user, ["w-removal", "w-resources", "w-guard", first, second, "w", last]);
    }

    #[test]
    fn no_hook_runs_if_the_workloads_stay() {
        let has_hooks =
            |project: Sandbox| project.committed().world.commits["last"].keys().any(|path| path.contains("cleanup"));
        let project = Sandbox::of(&chart());
        assert!(has_hooks(project.clone().committed().without("w")));
        assert!(!has_hooks(project.clone().set("w", "retain: ['*']").committed().without("w")));
        assert!(!has_hooks(
            project.committed().without("w").manifests("renamed", &chart()).set("renamed", "namespace: w")
        ));
    }
}
