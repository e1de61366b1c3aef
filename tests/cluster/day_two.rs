//! `rollback` and `promote` against the real controllers.

use std::time::{Duration, Instant};

use aicr::Target;
use serde_json::json;

use crate::charts::*;
use crate::harness::api::is_rolled_out;
use crate::harness::world::{LAB, Setup, World};
use crate::harness::{eventually, until};
use crate::support::{deployment, resource, to_yaml};

fn real_world(setup: Setup) -> World {
    let world = World::start(setup);
    assert!(world.is_real(), "this test needs the controller's binaries");
    world
}

fn a_bad_upgrade_is_rolled_back_within_a_minute(target: Target) {
    let world = real_world(Setup::of(target));
    let (project, api) = (&world.project, &world.api);
    project.git("remote add origin ../git/ops.git");
    let release = |tag: &str| {
        // The old pod goes before the new one starts, so the bad version takes the operator down.
        let base = operator("Widget")
            .replace("operator:1", tag)
            .replace("  selector:", "  strategy: {type: Recreate}\n  selector:");
        assert!(base.contains("Recreate"));
        let user =
            resource("Widget", "used", "size: 1") + &deployment("web", "").replace("web:1", &format!("web-{tag}"));
        world.deploy("dra", &charts(&world, &[("base", base), ("user", user)]));
    };
    release("operator:1");
    world.settle();
    let path = deployment_path("base", "widget-operator");
    let runs = |tag: &str| api.get(&path).is_some_and(|live| live["spec"].to_string().contains(tag));
    release("operator:broken");
    until("the outage", || runs(":broken") && api.get(&path).unwrap()["status"]["readyReplicas"].is_null());
    std::thread::sleep(Duration::from_secs(15));

    let started = Instant::now();
    project.aicr("rollback --push").ok().says("broken -> 1");
    until("the old version", || runs("operator:1") && is_rolled_out(&api.get(&path).unwrap()));
    println!("{target}: the old version ran after {:?}", started.elapsed());
    assert!(started.elapsed() < Duration::from_secs(60));
    world.settle();
}

fn the_example_is_promoted_only_from_a_healthy_canary(target: Target) {
    let world = real_world(Setup::with_real_charts(target));
    let project = &world.project;
    project.git("remote add origin ../git/ops.git");
    let mut for_this_server = project.yaml("aicr.yaml");
    for_this_server["layout"] = json!("shared");
    project.copy_fleet_example();
    let mut settings = project.yaml("aicr.yaml");
    json_patch::merge(&mut settings, &for_this_server);
    project.write("aicr.yaml", &to_yaml(&settings));
    project.replace("recipes/clusters/eks-canary.yaml", "eks-canary", LAB);
    project.append(
        "recipes/clusters/gke-staging.yaml",
        "components:\n  gpu-operator: {values: {driver: {version: 580.95.05}}}\n",
    );
    project.compile();
    world.push();
    world.settle();
    let promote = "promote ring=canary ring=staging gpu-operator --context test --push";
    project.aicr(promote).refused("aks-canary has not reached its output: bootstrap missing");
    for name in ["aks-canary", "gke-canary"] {
        project.replace(&format!("recipes/clusters/{name}.yaml"), "ring: canary", "ring: production");
    }

    project.replace("overlays/rings.yaml", "580.126.20", "595.91.07");
    project.commit_all();
    project.aicr(promote).refused("the sources of lab differ from what is deployed");
    let mut compile = project.aicr("compile --push");
    if compile.status != 0 {
        compile = project.aicr(&format!("compile --push --accept {}", compile.hazards().join(" --accept ")));
    }
    compile.ok();
    world.settle();
    world.crash("gpu-operator", true);
    let says = |command: &str, status: i32, wanted: &str| {
        eventually(wanted, || {
            let run = project.aicr(command);
            if run.status == status && run.text().contains(wanted) { Ok(()) } else { Err(run.text()) }
        })
    };
    says(&format!("{promote} --soak 1h"), 1, "lab has not reached its output: unready: gpu-operator");
    world.crash("gpu-operator", false);
    says(&format!("{promote} --soak 30s"), 1, "lab has been healthy for only");
    assert_eq!(project.read("overlays/rings.yaml").matches("595.91.07").count(), 1);
    says(&format!("{promote} --soak 30s"), 0, "gke-staging stays at 580.95.05: its own override");
    assert_eq!(project.git("show origin/main:overlays/rings.yaml").matches("595.91.07").count(), 2);
}

macro_rules! on_the_real_controller {
    ($module:ident, $target:expr) => {
        mod $module {
            mod real_controller {
                use super::super as scenarios;

                #[test]
                #[ignore = "needs the real controller"]
                fn a_bad_upgrade_is_rolled_back_within_a_minute() {
                    scenarios::a_bad_upgrade_is_rolled_back_within_a_minute($target);
                }

                #[test]
                #[ignore = "needs the real controller"]
                fn the_example_is_promoted_only_from_a_healthy_canary() {
                    scenarios::the_example_is_promoted_only_from_a_healthy_canary($target);
                }
            }
        }
    };
}

on_the_real_controller!(argocd, aicr::Target::ArgoCd);
on_the_real_controller!(flux, aicr::Target::Flux);
