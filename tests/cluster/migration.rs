//! Clusters that run output of an earlier format take today's undisturbed.

use std::collections::BTreeMap;

use aicr::{Delivery, Target};
use serde_json::{Value, json};

use crate::charts::{deployment_path, resource_path, settings_path};
use crate::harness::api::namespace;
use crate::harness::world::{Setup, World};
use crate::harness::{eventually, throughout, until};
use crate::scenarios::{both, tidy};
use crate::support::{identity, parse, resource, text};

crate::on_both_targets!(
    format_1_with_a_pending_removal,
    format_1_in_the_shared_layout,
    format_2_with_a_pending_removal,
    format_2_in_the_shared_layout,
    format_1_deadlocks_while_a_node_is_down_and_todays_does_not
);

fn format_1_with_a_pending_removal(target: Target) {
    own_layout_and_a_pending_removal(target, 1);
}

fn format_2_with_a_pending_removal(target: Target) {
    own_layout_and_a_pending_removal(target, 2);
}

fn format_1_in_the_shared_layout(target: Target) {
    shared_layout(target, 1);
}

fn format_2_in_the_shared_layout(target: Target) {
    shared_layout(target, 2);
}

fn released_world(target: Target, format: u32, layout: &'static str, is_node_down: bool) -> World {
    let world = World::start(Setup { layout, is_node_down, starts_released: format == 1, ..Setup::of(target) });
    world.project.write_released_sources(format);
    world.project.write_released_output(format, &format!("{target}-{layout}"));
    world.push();
    world
}

/// The UID and the replicas of all that the components consist of, their pods and finished Jobs among it.
fn running(world: &World) -> BTreeMap<String, Value> {
    const COLLECTIONS: [&str; 20] = [
        "/api/v1/persistentvolumeclaims",
        "/api/v1/pods",
        "/api/v1/configmaps",
        "/api/v1/secrets",
        "/api/v1/serviceaccounts",
        "/api/v1/services",
        "/api/v1/namespaces",
        "/apis/apps/v1/deployments",
        "/apis/apps/v1/daemonsets",
        "/apis/batch/v1/jobs",
        "/apis/autoscaling/v2/horizontalpodautoscalers",
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
        "/apis/rbac.authorization.k8s.io/v1/clusterroles",
        "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
        "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
        "/apis/example.com/v1/stores",
        "/apis/example.com/v1/widgets",
        "/apis/nvidia.com/v1alpha1/gpuclusters",
        "/apis/nvidia.com/v1alpha1/nvidiadrivers",
        "/apis/trainer.kubeflow.org/v1alpha1/clustertrainingruntimes",
    ];
    let mut found = BTreeMap::new();
    for collection in COLLECTIONS {
        for object in world.api.list(collection).iter().filter(|each| !identity(each).contains("aicr-")) {
            found.insert(
                format!("{collection} {}", identity(object)),
                json!([object["metadata"]["uid"], object["spec"]["replicas"]]),
            );
        }
    }
    found
}

fn migrate(world: &World) {
    world.project.aicr("compile --update-lock").ok();
    world.push();
    if world.is_real() {
        world.bootstrap();
    }
}

fn settle_and_scale(world: &World) {
    world.settle();
    until("the autoscaler", || world.api.get(&deployment_path("app", "web")).unwrap()["status"]["readyReplicas"] == 2);
}

/// The names of all our old objects start with `aicr-`. Of today's, only those of a guard do.
fn assert_old_objects_are_gone(world: &World, exceptions: &[&str]) {
    const COLLECTIONS: [&str; 11] = [
        "/api/v1/pods",
        "/api/v1/configmaps",
        "/api/v1/podtemplates",
        "/api/v1/serviceaccounts",
        "/api/v1/resourcequotas",
        "/apis/batch/v1/jobs",
        "/apis/scheduling.k8s.io/v1/priorityclasses",
        "/apis/rbac.authorization.k8s.io/v1/clusterroles",
        "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
        "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies",
        "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings",
    ];
    eventually("our old objects to be cleaned up", || {
        let mut left = Vec::new();
        for collection in COLLECTIONS {
            for object in world.api.list(collection) {
                let name = text(&object["metadata"]["name"]);
                if name.starts_with("aicr-") && !exceptions.contains(&name) {
                    left.push(format!("{collection}/{name}"));
                }
            }
        }
        if left.is_empty() { Ok(()) } else { Err(format!("{left:?}")) }
    });
}

/// Each object must by now have an owner that updates it.
fn assert_later_changes_arrive(world: &World) {
    for chart in ["store", "app"] {
        world.project.replace(&format!("recipes/{chart}/templates/all.yaml"), "size: 1", "size: 2");
    }
    world.project.replace("recipes/store/templates/all.yaml", "run: one", "run: two");
    world.project.compile();
    world.push();
    world.settle();
    for path in [resource_path("store", "stores", "main"), resource_path("app", "stores", "used")] {
        assert_eq!(world.api.get(&path).unwrap()["spec"]["size"], 2, "{path}");
    }
    assert_eq!(world.api.get(&settings_path("store", "steps")).unwrap()["data"]["run"], "two");
}

fn shared_layout(target: Target, format: u32) {
    let world = released_world(target, format, "shared", false);
    settle_and_scale(&world);
    let before = running(&world);
    migrate(&world);
    world.settle();
    tidy(&world);
    assert_eq!(running(&world), before);
    assert_old_objects_are_gone(&world, &[]);
    assert_later_changes_arrive(&world);
}

fn own_layout_and_a_pending_removal(target: Target, format: u32) {
    let world = released_world(target, format, "own", false);
    let api = &world.api;
    settle_and_scale(&world);
    // Under Flux, format 1 protects a resource only in its operator's namespace.
    let place = if world.is_flux() && format == 1 { "leaving" } else { "team" };
    api.apply(&namespace(place));
    let theirs = resource("Widget", "theirs", "").replace("theirs}", &format!("theirs, namespace: {place}}}"));
    let theirs = api.path_of(&api.apply(&parse(&theirs))).unwrap();
    until("the finalizer", || api.get(&theirs).unwrap()["metadata"]["finalizers"].is_array());
    world.project.replace("recipes/lab.yaml", "  leaving: {chart: {path: leaving}}\n", "");
    world.project.write_released_output(format, &format!("{target}-own-removing"));
    let start = world.push();
    let own = resource_path("leaving", "widgets", "own");
    until("the removal to be held", || {
        if world.is_flux() && format == 1 { !api.exists(&own) } else { world.guard_logs().contains("team/theirs") }
    });

    let mut before = running(&world);
    migrate(&world);
    throughout(25, "nothing is disturbed", || running(&world) == before);
    api.delete(&theirs).unwrap();
    let operator = deployment_path("leaving", "widget-operator");
    until("the removal to finish by itself", || !api.exists(&operator));
    assert!(!api.exists(&theirs) && !api.exists(&own), "stranded");
    assert!(api.deleted(&theirs, start).max(api.deleted(&own, start)) < api.deleted(&operator, start));
    world.settle();
    tidy(&world);
    let mut after = running(&world);
    for each in [&mut before, &mut after] {
        each.retain(|name, _| !name.contains(" leaving/") && !name.contains("/theirs"));
    }
    assert_eq!(after, before);
    let exceptions: &[&str] = match (target, format) {
        // The order of a removal that had begun rests on that marker.
        (Target::ArgoCd, 2) => &["aicr-marker-leaving.last"],
        // The inventory has no record of the removed component.
        (Target::Flux, 1) => {
            &["aicr-keep-leaving-for-widgets.example.com", "aicr-keep-leaving-for-widgets.example.com.leaving"]
        }
        _ => &[],
    };
    assert_old_objects_are_gone(&world, exceptions);
    assert_later_changes_arrive(&world);
}

fn format_1_deadlocks_while_a_node_is_down_and_todays_does_not(target: Target) {
    let world = released_world(target, 1, "own", true);
    let main = resource_path("store", "stores", "main");
    until("the operator", || {
        world
            .api
            .get(&deployment_path("store", "store-operator"))
            .is_some_and(|live| live["status"]["readyReplicas"] == 1)
    });
    throughout(30, "the resource waits for the agent on every node", || !world.api.exists(&main));
    migrate(&world);
    world.settle();
    assert!(world.api.exists(&main));
}

/// On the real charts, with the binary of an earlier release, which `AICR_TEST_RELEASED` names.
mod real_release {
    use super::*;

    fn real_charts(target: Target, charts: Delivery) {
        let released = std::env::var_os("AICR_TEST_RELEASED").expect("this test needs AICR_TEST_RELEASED");
        let world = World::start(Setup {
            charts,
            is_node_down: false,
            starts_released: true,
            ..Setup::with_real_charts(target)
        });
        assert!(world.is_real(), "this test needs the controller's binaries");
        world.describe("dra", &both(), &[]).ok();
        world.project.remove("out");
        world.project.remove("aicr.lock");
        crate::support::Run::of(world.project.command(released).arg("compile")).ok();
        world.push();
        world.settle();
        let before = running(&world);
        world.project.aicr("compile --update-lock").ok();
        migrate(&world);
        world.settle();
        tidy(&world);
        // Flux upgrades a linked chart whose version or values are written anew, and Helm keeps a record of that.
        let [before, after] = [before, running(&world)].map(|mut objects| {
            objects.retain(|name, _| !name.contains("/sh.helm.release.v1."));
            objects
        });
        assert_eq!(after, before);
    }

    fn rendered(target: Target) {
        real_charts(target, Delivery::Rendered);
    }

    fn linked(target: Target) {
        real_charts(target, Delivery::Linked);
    }

    crate::on_both_targets!(rendered, linked);
}
