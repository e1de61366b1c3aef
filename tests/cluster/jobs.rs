//! When a Job runs, and when it runs again.

use aicr::Target;

use crate::charts::*;
use crate::harness::api::{Event, has_condition};
use crate::harness::kubelet::FLAKY;
use crate::harness::world::{Setup, World};
use crate::harness::{throughout, until};
use crate::scenarios::tidy;
use crate::support::{access, deployment, job, manifest, resource, text, weighted};

crate::on_both_targets!(jobs_run_when_helm_would_run_them, delete_hooks_run_at_their_moment);

const ALWAYS: &str = "post-install,post-upgrade";
const READS: &str = "volumes: [{name: v, configMap: {name: steps}}]";

fn template() -> String {
    [
        job(&format!("{FLAKY}-prepare"), "pre-install,pre-upgrade", &reads_secret("login"))
            .replace("  template:", "  backoffLimit: 0\n  template:"),
        deployment("app", "initContainers: [{name: hold, image: kubectl, args: [wait, job/schema]}]"),
        settings("steps", "one"),
        job("schema", ALWAYS, READS),
        job("migrate", ALWAYS, READS),
        job(&format!("{FLAKY}-seed"), "post-install", "").replace("  template:", "  backoffLimit: 0\n  template:"),
        weighted(&job("announce", ALWAYS, ""), "5"),
        job("erase", "pre-delete", ""),
        job("members", "pre-upgrade", ""),
        manifest("v1", "Secret", "login", "", "stringData: {password: '{{ randAlphaNum 20 }}'}"),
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
    assert!(finished_runs(&world, "members").is_empty());
    let login = || api.get("/api/v1/namespaces/app/secrets/login").unwrap()["data"]["password"].take();
    let password = login();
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
    let upgrade = api.revision();
    assert_eq!(reruns_after(&template), [false; 5]);
    let is_upgraded = |event: &Event| event.object["spec"].to_string().contains("app:2");
    assert!(finished("members") < api.first(&deployment_path("app", "app"), upgrade, is_upgraded));
    template = template.replace("'one'", "'two'");
    assert_eq!(reruns_after(&template), [false, true, true, false, false]);
    template = template.replace(":1\"", ":2\"") + &job("late-seed", "post-install", "");
    assert_eq!(reruns_after(&template), [true, true, true, false, true]);
    assert_eq!(finished_runs(&world, "flaky-seed"), first[3]);
    assert!(finished_runs(&world, "late-seed").is_empty());
    assert_eq!(login(), password);
}

/// One operator is removed by a commit, and under a real controller another by `teardown`.
fn delete_hooks_run_at_their_moment(target: Target) {
    let world = World::start(Setup::of(target));
    let api = &world.api;
    let chart = |kind: &str| {
        let hook =
            |name: &str, event: &str| job(name, event, &format!("serviceAccountName: {name}")) + &access(name, event);
        operator(kind) + &resource(kind, "own", "") + &hook("unregister", "pre-delete") + &hook("sweep", "post-delete")
    };
    let mut components = charts(&world, &[("widget", chart("Widget")), ("store", chart("Store"))]);
    let start = world.deploy("dra", &components);
    world.settle();
    let theirs = users_resource(&world, "Widget");
    components.as_object_mut().unwrap().remove("widget");
    world.deploy("dra", &components);
    until("the guard", || world.guard_logs().contains("team/theirs"));
    throughout(5, "no hook runs", || !api.exists("/api/v1/namespaces/widget/serviceaccounts/unregister"));
    api.delete(&theirs).unwrap();
    until("the last hook", || finished_runs(&world, "sweep").len() == 1);
    world.settle();

    let assert_order = |name: &str| {
        let hooks = api.history_of_collection(&format!("/apis/batch/v1/namespaces/{name}/jobs"), start);
        let first = |job: &str, is_complete: bool| {
            let is_it = |event: &&Event| {
                text(&event.object["metadata"]["name"]).starts_with(job)
                    && has_condition(&event.object, "Complete") == is_complete
            };
            hooks.iter().find(is_it).unwrap().revision
        };
        let own = resource_path(name, &format!("{name}s"), "own");
        let is_going = |event: &Event| event.object["metadata"]["deletionTimestamp"].is_string();
        assert!(first("unregister", true) < api.first(&own, start, is_going), "{name}");
        assert!(api.deleted(&deployment_path(name, &format!("{name}-operator")), start) < first("sweep", false));
    };
    assert_order("widget");
    tidy(&world);
    until("the hooks to go", || api.list("/apis/batch/v1/namespaces/widget/jobs").is_empty());
    if world.is_real() {
        world.project.aicr("teardown lab --yes").ok().says("running the delete hook Job/unregister");
        assert_order("store");
        assert!(!api.exists("/api/v1/namespaces/store/serviceaccounts/sweep"));
    }
}
