//! The scenarios, for each target. Several share one cluster, since starting it is the slow part.

use std::time::Duration;

use aicr::{Delivery, Target};
use serde_json::json;

use crate::harness::kubelet::BROKEN;
use crate::harness::operators::{GPU_OPERATOR, NIM_OPERATOR};
use crate::harness::sabotage::Sabotage;
use crate::harness::world::{Setup, World};
use crate::harness::{program, throughout, until};
use crate::scenarios::*;

macro_rules! for_target {
    ($module:ident, $target:expr) => {
        mod $module {
            use super::*;

            fn world(change: impl FnOnce(&mut Setup)) -> World {
                let mut setup = Setup::with_real_charts($target);
                change(&mut setup);
                World::start(setup)
            }

            #[test]
            #[ignore = "needs a cluster and the real charts"]
            fn installs_resyncs_switches_mode_and_outlives_the_root() {
                let world = world(|_| ());
                install(&world, "dra", &both());
                resync(&world);
                // Only a real controller has retries to run out of.
                switch_modes(&world, &both(), if world.is_real() { BEYOND_DEFAULT_RETRIES } else { Duration::from_secs(6) });
                delete_root(&world);
            }

            #[test]
            #[ignore = "needs a cluster and the real charts"]
            fn upgrades_and_takes_a_fix() {
                let world = world(|_| ());
                install(&world, "device-plugin", &both_old());
                upgrade(&world);
                fix_gets_through(&world, "device-plugin", &both());
            }

            #[test]
            #[ignore = "needs a cluster and the real charts"]
            fn removes_a_component() {
                let world = world(|_| ());
                install(&world, "dra", &gpu_only());
                remove(&world, &gpu_only());
            }

            #[test]
            #[ignore = "needs a cluster and the real charts"]
            fn trouble_in_a_settled_stack_is_noticed() {
                let world = world(|_| ());
                world.deploy("dra", &json!({"k8s-nim-operator": {}}));
                world.settle();
                assert_eq!(world.trouble(), [""; 0]);
                until("a real controller to show that", || !world.is_real() || world.looks_healthy());
                world.deploy("dra", &json!({"k8s-nim-operator": {"values": {"operator": {"image": {"tag": BROKEN}}}}}));
                until("the broken operator to count as trouble", || !world.trouble().is_empty());
                until("a real controller to show that", || !world.is_real() || (world.synced().is_ok() && !world.looks_healthy()));
            }

            #[test]
            #[ignore = "needs a cluster and the real charts"]
            fn holds_a_removal_for_a_users_resource() {
                blocked_removal(&world(|_| ()));
            }

            #[test]
            #[ignore = "needs a cluster and the real charts"]
            fn reverting_the_commit_that_added_an_operator_leaves_it_running() {
                revert_of_an_operator(&world(|_| ()));
            }

            #[test]
            #[ignore = "needs a cluster and the real charts"]
            fn renames_an_operator_without_deleting_it() {
                rename(&world(|_| ()));
            }

            #[test]
            #[ignore = "needs a cluster and the real charts"]
            fn shared_layout_keeps_the_order() {
                let world = world(|setup| setup.layout = "shared");
                install(&world, "device-plugin", &both_old());
                upgrade(&world);
                world.deploy("dra", &both());
                world.settle();
                remove(&world, &both());
                delete_root(&world);
            }

            #[test]
            #[ignore = "needs a cluster and the real charts"]
            #[should_panic(expected = "out of order")]
            fn install_fails_without_the_order() {
                // Slow enough that retries cannot happen to land in the right order.
                let slow = Duration::from_secs(45);
                let world = world(|setup| (setup.sabotage, setup.start_up) = (Some(Sabotage::Order), slow));
                install(&world, "dra", &gpu_only());
            }

            #[test]
            #[ignore = "needs a cluster and the real charts"]
            #[should_panic(expected = "stranded")]
            fn removal_fails_without_what_orders_it() {
                let cause = if $target == Target::Flux { Sabotage::Guards } else { Sabotage::Order };
                let world = world(|setup| setup.sabotage = Some(cause));
                world.deploy("dra", &gpu_only());
                world.settle();
                remove(&world, &gpu_only());
            }

            #[test]
            #[ignore = "needs a cluster and the real charts"]
            #[should_panic(expected = "stranded")]
            fn blocked_removal_fails_without_the_guard() {
                blocked_removal(&world(|setup| setup.sabotage = Some(Sabotage::Guards)));
            }

            /// What the test driver cannot stand in for.
            mod real_controller {
                use super::*;

                fn real_world(change: impl FnOnce(&mut Setup)) -> World {
                    let world = world(change);
                    assert!(world.is_real(), "this test needs the controller's binaries");
                    world
                }

                #[test]
                #[ignore = "needs the real controller"]
                fn linked_charts_go_through_the_whole_life() {
                    let world = real_world(|setup| setup.charts = Delivery::Linked);
                    install(&world, "device-plugin", &both_old());
                    upgrade(&world);
                    resync(&world);
                    world.deploy("dra", &both());
                    world.settle();
                    switch_modes(&world, &both(), Duration::from_secs(6));
                    fix_gets_through(&world, "dra", &both());
                    remove(&world, &both());
                    delete_root(&world);
                }

                #[test]
                #[ignore = "needs the real controller"]
                fn a_remote_cluster_is_installed_and_removed() {
                    for charts in [Delivery::Rendered, Delivery::Linked] {
                        remote(&real_world(|setup| (setup.is_remote, setup.charts) = (true, charts)));
                    }
                }

                #[test]
                #[ignore = "needs the real controller"]
                fn teardown_removes_everything_and_can_be_repeated() {
                    tear_down(&real_world(|_| ()));
                }
            }

            #[test]
            #[ignore = "needs the GPU Operator's binary"]
            fn real_gpu_operator_finalizes_before_it_goes() {
                let binary = program("gpu-operator", "AICR_TEST_GPU_OPERATOR").expect("this test needs the GPU Operator's binary");
                let world = world(|setup| setup.gpu_operator = Some(binary));
                world.deploy("dra", &gpu_only());
                remove(&world, &gpu_only());
            }
        }
    };
}

for_target!(argocd, Target::ArgoCd);
for_target!(flux, Target::Flux);

fn revert_of_an_operator(world: &World) {
    world.project.write("recipes/objects.yaml", crate::support::CONFIG_MAP);
    let other = json!({"manifests": ["objects.yaml"]});
    world.deploy("dra", &json!({"other": other}));
    world.deploy("dra", &json!({"other": other, "k8s-nim-operator": {}}));
    world.settle();
    let service = create_nim_service(world, "team-a");
    world.pause_root(true);
    world.revert();
    world.refresh_children();
    world.pause_root(false);
    throughout(20, "the operator is kept", || world.api.exists(NIM_OPERATOR));
    world.api.delete(&service).unwrap();
    until("the resource to be finalized", || !world.api.exists(&service));
    if world.is_real() {
        world.project.aicr("teardown lab --component k8s-nim-operator --from HEAD~2 --yes").ok();
        assert!(!world.api.exists(NIM_OPERATOR));
    }
}

fn tear_down(world: &World) {
    let api = &world.api;
    let start = world.deploy("dra", &json!({"gpu-operator": {}, "k8s-nim-operator": {}}));
    world.settle();
    let service = create_nim_service(world, "team-a");
    world.project.aicr("teardown lab --yes").refused("delete nimservices.apps.nvidia.com llama -n team-a");
    world.project.aicr("teardown lab --component gpu-operator").refused("--yes");
    assert_eq!(world.trouble(), [""; 0], "a teardown that was refused has changed something");
    api.delete(&service).unwrap();

    let mut interrupted =
        world.project.aicr_command("teardown lab --yes").stdout(std::process::Stdio::null()).spawn().unwrap();
    until("the teardown to begin", || api.is_terminating(GPU_CLUSTER) || !api.exists(GPU_CLUSTER));
    interrupted.kill().unwrap();
    interrupted.wait().unwrap();
    world.project.aicr("teardown lab --yes").ok().says("retained: the CRD gpuclusters.nvidia.com, with 0 resources");
    assert!(api.deleted(GPU_CLUSTER, start) < api.deleted(GPU_OPERATOR, start));
    assert_eq!(world.stage_count(), 0);
    assert!(api.list("/apis/apps/v1/deployments").is_empty());
    let bindings = api.list("/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings");
    assert!(bindings.iter().all(|each| each["spec"]["matchResources"].to_string().contains("never")), "{bindings:?}");
    until("our namespace to go", || !api.exists("/api/v1/namespaces/lab-aicr-system"));

    let rule = json!({"apiVersion": "nfd.k8s-sigs.io/v1alpha1", "kind": "NodeFeatureRule", "metadata": {"name": "users"}, "spec": {"rules": []}});
    api.apply(&rule);
    world
        .project
        .aicr("teardown lab --yes --delete-crds")
        .ok()
        .says("nodefeaturerules.nfd.k8s-sigs.io, with 1 resource");
    until("the unused CRDs to go", || !api.exists(&format!("{CRDS}/gpuclusters.nvidia.com")));
    assert!(api.exists(&api.path_of(&rule).unwrap()));
}
