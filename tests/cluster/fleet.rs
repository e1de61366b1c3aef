//! The example fleet, and the controllers' settings. The test driver knows none of those.

use std::collections::BTreeSet;

use aicr::Target;
use serde_json::json;

use crate::charts::*;
use crate::harness::api::{Event, has_condition, is_observed, is_rolled_out};
use crate::harness::operators::SEALED_SECRETS;
use crate::harness::world::{LAB, Setup, World};
use crate::harness::{throughout, until};
use crate::scenarios::tidy;
use crate::support::{deployment, parse, resource, text, to_yaml};

fn real_world(target: Target) -> World {
    let world = World::start(Setup::with_real_charts(target));
    assert!(world.is_real(), "this test needs the controller's binaries");
    world
}

fn is_ready(event: &Event) -> bool {
    is_rolled_out(&event.object)
}

fn a_cluster_of_the_example_installs(target: Target) {
    let world = real_world(target);
    let (project, api) = (&world.project, &world.api);
    let mut for_this_server = project.yaml("aicr.yaml");
    for_this_server["layout"] = "shared".into();
    project.copy_fleet_example();
    let mut settings = project.yaml("aicr.yaml");
    json_patch::merge(&mut settings, &for_this_server);
    project.write("aicr.yaml", &to_yaml(&settings));
    project.replace("recipes/clusters/eks-train-1.yaml", "eks-train-1", LAB);
    project.compile();
    let start = world.push();
    world.settle();

    let (sealed, portal) = (
        "/apis/bitnami.com/v1alpha1/namespaces/portal/sealedsecrets/portal-login",
        deployment_path("portal", "portal"),
    );
    assert!(api.first(SEALED_SECRETS, start, is_ready) < api.created(sealed, start));
    assert!(api.created(sealed, start) < api.created(&portal, start));
    assert_eq!(api.get(&portal).unwrap()["status"]["readyReplicas"], 3);
    assert!(api.get("/api/v1/namespaces/monitoring/configmaps/gpu-use").unwrap().to_string().contains("{{namespace}}"));
    assert!(api.exists("/api/v1/namespaces/research/resourcequotas/gpus"));
    assert!(api.exists("/apis/trainer.kubeflow.org/v1alpha1/clustertrainingruntimes/torch-distributed"));
}

/// An operator from a vendor's file, and a component with one of its resources.
fn operator_and_user(world: &World) -> serde_json::Value {
    world.project.write("recipes/install.yaml", &operator("Widget"));
    world.project.write("recipes/used.yaml", &resource("Widget", "used", "size: 1"));
    json!({"base": {"files": ["install.yaml"]}, "user": {"files": ["used.yaml"]}})
}

mod argocd {
    pub mod real_controller {
        use super::super::*;

        #[test]
        #[ignore = "needs the real controller"]
        fn a_cluster_of_the_example_installs() {
            super::super::a_cluster_of_the_example_installs(Target::ArgoCd);
        }

        #[test]
        #[ignore = "needs the real controller"]
        fn only_a_commit_for_this_cluster_is_rendered_and_it_keeps_its_order_during_a_sync() {
            let world = World::start(Setup {
                layout: "shared",
                start_up: std::time::Duration::from_secs(10),
                ..Setup::of(Target::ArgoCd)
            });
            assert!(world.is_real(), "this test needs the controller's binaries");
            let (project, api) = (&world.project, &world.api);
            let components = operator_and_user(&world);
            world.deploy("dra", &components);
            world.settle();
            let renders = || {
                std::fs::read_to_string(world.cluster.folder().join("repo-server.log"))
                    .unwrap()
                    .matches("manifest cache miss")
                    .count()
            };
            let before = renders();
            assert!(before > 0);
            let other = json!({"kind": "Cluster", "name": "other", "kubernetes": "1.34", "components": {"user": {"files": ["other.yaml"]}}});
            project.write("recipes/other.yaml", &settings("other", "a"));
            project.write("recipes/other-cluster.yaml", &to_yaml(&other));
            world.deploy("dra", &components);
            let commit = project.git("rev-parse HEAD");
            until("every Application to see the commit", || {
                world.refresh_children();
                world.stages().iter().all(|each| each["status"]["sync"]["revision"] == commit)
            });
            assert_eq!(renders() - before, 0);

            let (operator, used) =
                (deployment_path("base", "widget-operator"), resource_path("user", "widgets", "used"));
            let release = |version: u32| {
                project.replace(
                    "recipes/install.yaml",
                    &format!("operator:{}", version - 1),
                    &format!("operator:{version}"),
                );
                project.replace("recipes/used.yaml", &format!("size: {}", version - 1), &format!("size: {version}"));
                world.deploy("dra", &components)
            };
            let start = release(2);
            until("the sync to start", || api.get(&operator).unwrap().to_string().contains("operator:2"));
            project.replace("recipes/other.yaml", "'a'", "'b'");
            world.deploy("dra", &components);
            release(3);
            until("the last commit", || api.get(&used).unwrap()["spec"]["size"] == 3);
            let has_operator =
                |event: &Event| is_ready(event) && event.object["spec"].to_string().contains("operator:3");
            assert!(
                api.first(&operator, start, has_operator)
                    < api.first(&used, start, |event| event.object["spec"]["size"] == 3)
            );
            world.settle();
        }

        #[test]
        #[ignore = "needs the real controller"]
        fn manual_syncs_in_any_order_keep_the_order_and_the_guard() {
            let world = real_world(Target::ArgoCd);
            let api = &world.api;
            world.project.append("aicr.yaml", "argocd: {sync: manual}\n");
            let start = world.deploy("dra", &operator_and_user(&world));
            let (operator, used) =
                (deployment_path("base", "widget-operator"), resource_path("user", "widgets", "used"));
            until("the Applications", || world.stage_count() == 5);
            throughout(12, "nothing syncs by itself", || !api.exists("/api/v1/namespaces/base"));
            world.sync_by_hand("namespaces");
            world.sync_by_hand("aicr-system");
            world.sync_by_hand("user");
            throughout(12, "the user waits", || !api.exists(&used));
            world.sync_by_hand("base");
            world.settle();
            assert!(api.first(&operator, start, is_ready) < api.created(&used, start));

            api.apply(&parse(
                &resource("Widget", "theirs", "").replace("name: theirs", "name: theirs, namespace: default"),
            ));
            let theirs = resource_path("default", "widgets", "theirs");
            until("its finalizer", || api.get(&theirs).unwrap()["metadata"]["finalizers"].is_array());
            let start = world.deploy("dra", &json!({}));
            throughout(25, "nothing goes by itself", || api.exists(&operator) && !api.is_terminating(&used));
            for application in ["base", "base-removal", "user", "aicr-system"] {
                world.sync_by_hand(application);
            }
            until("our resource to go", || !api.exists(&used));
            throughout(15, "the operator stays", || api.exists(&operator));
            api.delete(&theirs).unwrap();
            until("the guard", || api.list("/apis/batch/v1/jobs").iter().any(|job| has_condition(job, "Complete")));
            // The first sync may have given up by now, and the guard's result may have expired.
            world.sync_by_hand("base-removal");
            world.sync_by_hand("base");
            until("the operator to go", || !api.exists(&operator));
            assert!(api.deleted(&theirs, start) < api.deleted(&operator, start));
        }

        #[test]
        #[ignore = "needs the real controller"]
        fn a_running_cluster_moves_to_an_existing_project_and_tidying_deletes_nothing_manual() {
            let world = real_world(Target::ArgoCd);
            let mut components = operator_and_user(&world);
            components["user"]["argocd"] = json!({"sync": "manual"});
            world.deploy("dra", &components);
            until("the Applications", || world.stage_count() == 5);
            world.sync_by_hand("user");
            world.settle();
            let any = json!({"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}], "clusterResourceWhitelist": [{"group": "*", "kind": "*"}]});
            let metadata = json!({"name": "core", "namespace": "argocd"});
            world.control.apply(
                &json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "AppProject", "metadata": metadata, "spec": any}),
            );
            world.project.append("aicr.yaml", "argocd: {project: core}\n");
            world.deploy("dra", &components);
            world.bootstrap();
            world.settle();
            assert!(world.stages().iter().all(|each| each["spec"]["project"] == "core"));

            world.deploy("dra", &json!({"base": components["base"]}));
            until("the removal", || {
                world
                    .stages()
                    .iter()
                    .any(|each| each["metadata"]["name"] == "lab-user" && each["metadata"]["finalizers"].is_null())
            });
            tidy(&world);
            assert_eq!(world.live_components(), ["base"]);
            assert!(!world.control.exists("/apis/argoproj.io/v1alpha1/namespaces/argocd/appprojects/lab-base"));
            assert!(!world.api.is_terminating(&resource_path("user", "widgets", "used")));
            assert!(world.api.exists(&resource_path("user", "widgets", "used")));
        }
    }
}

mod flux {
    pub mod real_controller {
        use super::super::*;

        #[test]
        #[ignore = "needs the real controller"]
        fn a_cluster_of_the_example_installs() {
            super::super::a_cluster_of_the_example_installs(Target::Flux);
        }

        #[test]
        #[ignore = "needs the real controller"]
        fn a_cluster_fetches_no_other_clusters_files_in_either_layout() {
            let world = real_world(Target::Flux);
            let components = operator_and_user(&world);
            let other = json!({"kind": "Cluster", "name": "lab-2", "kubernetes": "1.34", "components": components});
            world.project.write("recipes/other.yaml", &to_yaml(&other));
            for (layout, folders) in [("own", vec![LAB]), ("shared", vec!["_shared", LAB])] {
                world.project.replace("aicr.yaml", "own", layout);
                world.deploy("dra", &components);
                world.settle();
                world.bootstrap();
                let source = format!("/apis/source.toolkit.fluxcd.io/v1/namespaces/flux-system/gitrepositories/{LAB}");
                until("the source", || is_observed(&world.control.get(&source).unwrap()));
                let artifact = world.control.get(&source).unwrap()["status"]["artifact"]["path"].take();
                let archive = world.cluster.folder().join("artifacts").join(text(&artifact));
                let listing = world.project.run("tar", &format!("tzf {}", archive.display()));
                let files = listing.lines().filter(|path| path.ends_with(".yaml"));
                let found = BTreeSet::from_iter(files.map(|path| path.split('/').nth(2).unwrap_or(path)));
                assert_eq!(Vec::from_iter(found), folders);
            }
        }

        #[test]
        #[ignore = "needs the real controller, sops and age"]
        fn an_encrypted_file_is_applied_in_either_layout() {
            let world = real_world(Target::Flux);
            let (project, api) = (&world.project, &world.api);
            let metadata = json!({"name": "sops-age", "namespace": "flux-system"});
            api.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"age.agekey": project.age_key()}}));
            project.append("aicr.yaml", "flux: {decryption: {provider: sops, secretRef: {name: sops-age}}}\n");
            project.write("recipes/client.yaml", &deployment("client", &reads_secret("login")));
            for (layout, password, encoded) in [("own", "one", "b25l"), ("shared", "two", "dHdv")] {
                let secret = |name| {
                    format!(
                        "kind: Secret\napiVersion: v1\nmetadata: {{name: {name}}}\nstringData: {{z: z, password: {password}}}\n"
                    )
                };
                project.write_encrypted("recipes/login.yaml", &format!("{}---\n{}", secret("login"), secret("other")));
                project.replace("aicr.yaml", "own", layout);
                world.deploy(
                    "dra",
                    &json!({"app": {"files": ["client.yaml", "login.yaml"], "retain": ["Secret/other"]}}),
                );
                world.settle();
                let [login, other] =
                    ["login", "other"].map(|name| api.get(&format!("/api/v1/namespaces/app/secrets/{name}")).unwrap());
                assert_eq!([&login["data"]["password"], &other["data"]["password"]], [encoded; 2]);
                assert_eq!(other["metadata"]["annotations"]["kustomize.toolkit.fluxcd.io/prune"], "disabled");
            }
        }

        #[test]
        #[ignore = "needs the real controller"]
        fn a_suspension_holds_its_own_commit_and_what_follows_until_a_commit_ends_it() {
            let world = real_world(Target::Flux);
            let api = &world.api;
            let mut components = operator_and_user(&world);
            world.deploy("dra", &components);
            world.settle();
            world.project.replace("recipes/install.yaml", "operator:1", "operator:2");
            world.project.replace("recipes/used.yaml", "size: 1", "size: 2");
            components["base"]["flux"] = json!({"suspend": true});
            let start = world.deploy("dra", &components);
            let (operator, used) =
                (deployment_path("base", "widget-operator"), resource_path("user", "widgets", "used"));
            throughout(20, "nothing changes", || {
                api.history(&operator, start).is_empty() && api.history(&used, start).is_empty()
            });
            components["base"]["flux"] = json!({});
            world.deploy("dra", &components);
            world.settle();
            assert_eq!(api.get(&used).unwrap()["spec"]["size"], 2);
        }
    }
}
