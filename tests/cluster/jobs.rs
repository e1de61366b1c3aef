//! When a Job runs, and when it runs again.

use aicr::Target;

use crate::charts::*;
use crate::harness::api::has_condition;
use crate::harness::kubelet::FLAKY;
use crate::harness::world::{Setup, World};
use crate::support::{deployment, job, text, weighted};

crate::on_both_targets!(jobs_run_when_helm_would_run_them);

const ALWAYS: &str = "post-install,post-upgrade";
const READS: &str = "volumes: [{name: v, configMap: {name: steps}}]";

fn template() -> String {
    [
        job(&format!("{FLAKY}-prepare"), "pre-install,pre-upgrade", "")
            .replace("  template:", "  backoffLimit: 0\n  template:"),
        deployment("app", "initContainers: [{name: hold, image: kubectl, args: [wait, job/schema]}]"),
        settings("steps", "one"),
        job("schema", ALWAYS, READS),
        job("migrate", ALWAYS, READS),
        job(&format!("{FLAKY}-seed"), "post-install", "").replace("  template:", "  backoffLimit: 0\n  template:"),
        weighted(&job("announce", ALWAYS, ""), "5"),
        job("erase", "pre-delete", ""),
    ]
    .concat()
}

fn jobs_run_when_helm_would_run_them(target: Target) {
    const JOBS: [&str; 5] = ["flaky-prepare", "schema", "migrate", "flaky-seed", "announce"];
    let world = World::start(Setup::of(target));
    let api = &world.api;
    let components = charts(&world, &[("app", template())]);
    let start = world.deploy("dra", &components);
    world.settle();
    let runs = || JOBS.map(|name| finished_runs(&world, name));
    let first = runs();
    assert!(first.iter().all(|each| each.len() == 1) && finished_runs(&world, "erase").is_empty(), "{first:?}");
    let path_of = |name: &str| {
        let all = api.list("/apis/batch/v1/jobs");
        let job = all.iter().find(|job| text(&job["metadata"]["name"]).starts_with(name));
        api.path_of(&serde_json::json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": job.unwrap()["metadata"]}))
            .unwrap()
    };
    let finished = |name: &str| api.first(&path_of(name), start, |event| has_condition(&event.object, "Complete"));
    assert!(finished("flaky-prepare") < api.created(&deployment_path("app", "app"), start));
    assert!(finished("flaky-seed") < api.created(&path_of("announce"), start));

    // What has run again after a change, as a flag for each Job.
    let reruns_after = |template: &str| {
        let before = runs();
        world.project.chart("app", template);
        world.deploy("dra", &components);
        world.settle();
        let after = runs();
        std::array::from_fn::<_, 5, _>(|each| after[each].iter().any(|run| !before[each].contains(run)))
    };
    let mut template = template().replace("app:1", "app:2");
    assert_eq!(reruns_after(&template), [false; 5]);
    template = template.replace("'one'", "'two'");
    assert_eq!(reruns_after(&template), [false, true, true, false, false]);
    template = template.replace(":1\"", ":2\"") + &job("late-seed", "post-install", "");
    assert_eq!(reruns_after(&template), [true, true, true, false, true]);
    assert_eq!(finished_runs(&world, "flaky-seed"), first[3]);
    assert!(finished_runs(&world, "late-seed").is_empty());
}
