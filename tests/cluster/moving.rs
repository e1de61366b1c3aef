//! Three real charts that another tool has installed are imported, and handed over by the steps that `import` prints.

use std::collections::BTreeSet;

use aicr::Target;
use serde_json::{Value, json};

use crate::harness::api::{Api, is_rolled_out};
use crate::harness::kubernetes::Kubernetes;
use crate::harness::world::{LAB, Setup, World};
use crate::harness::{eventually, throughout, until};
use crate::support::{Project, Run, deployment, identity, manifest, text, to_yaml};

/// Each chart with its version and values. Its release and its namespace have its name.
fn charts() -> [(&'static str, &'static str, Value); 3] {
    [
        ("sealed-secrets", "2.19.1", json!({"podLabels": {"tier": "system"}})),
        ("node-feature-discovery", "0.19.0", json!({"postDeleteCleanup": false, "gc": {"enable": false}})),
        ("k8s-ephemeral-storage-metrics", "1.19.2", json!({"serviceMonitor": {"enable": false}, "interval": 20})),
    ]
}

/// Returns a cluster, and the URL of the chart repository.
fn start(target: Target) -> (World, String) {
    let world = World::start(Setup { starts_any_pod: true, is_node_down: false, ..Setup::with_real_charts(target) });
    world.project.git("remote add origin ../git/ops.git");
    world.project.git("fetch --quiet");
    let repository = text(&world.project.yaml("aicr.yaml")["repository"]).replace("git/ops.git", "charts");
    (world, repository)
}

fn uids(api: &Api, paths: &[&str]) -> BTreeSet<String> {
    let is_of_a_chart = |object: &Value| charts().iter().any(|(name, ..)| identity(object).contains(name));
    let objects = paths.iter().flat_map(|path| api.list(path)).filter(is_of_a_chart);
    objects.map(|object| format!("{} {}", identity(&object), object["metadata"]["uid"])).collect()
}

fn import_and_hand_over(world: &World, arguments: &str) {
    const PODS: [&str; 1] = ["/api/v1/pods"];
    const OBJECTS: [&str; 9] = [
        "/api/v1/namespaces",
        "/api/v1/services",
        "/api/v1/serviceaccounts",
        "/api/v1/configmaps",
        "/apis/apps/v1/deployments",
        "/apis/apps/v1/daemonsets",
        "/apis/rbac.authorization.k8s.io/v1/clusterroles",
        "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
        "/apis/rbac.authorization.k8s.io/v1/roles",
    ];
    let (api, project) = (&world.api, &world.project);
    until("the old tool's workloads", || {
        let is_running = |name: &str| uids(api, &PODS).iter().any(|pod| pod.contains(name));
        charts().iter().all(|(name, ..)| is_running(name)) && api.list(OBJECTS[4]).iter().all(is_rolled_out)
    });
    let crds = || api.list("/apis/apiextensions.k8s.io/v1/customresourcedefinitions").into_iter();
    let crd_uids = || BTreeSet::from_iter(crds().map(|crd| crd["metadata"]["uid"].to_string()));
    let (pods, objects, crds_before) = (uids(api, &PODS), uids(api, &OBJECTS), crd_uids());
    assert!(pods.len() >= 4 && objects.len() >= 20, "{pods:?} {objects:?}");

    let import =
        project.aicr(&format!("import {arguments} --name {LAB}")).ok().says("lab: no difference").omits("not compared");
    for command in
        import.stdout.lines().filter_map(|line| line.strip_prefix("   ")).filter(|line| !line.starts_with("```"))
    {
        match command.strip_prefix("aicr ") {
            Some(diff) if diff.starts_with("diff") => {
                drop(project.aicr(diff).says("nothing would restart").omits("Refused"))
            }
            Some(status) if status.starts_with("status") => {
                eventually("the new root to sync", || world.synced());
                if world.is_real() {
                    eventually("status to pass", || {
                        Some(project.aicr(status)).filter(|run| run.status != 0).map_or(Ok(()), |run| Err(run.text()))
                    });
                }
            }
            Some(other) => drop(project.aicr(other).ok()),
            // The test driver follows Git without a root.
            None if command.contains("bootstrap") && !world.is_real() => {}
            None => drop(Run::of(project.command("sh").args(["-c", command])).ok()),
        }
    }
    throughout(5, "every object and pod is the one from before", || {
        uids(api, &PODS) == pods && uids(api, &OBJECTS).is_superset(&objects) && crd_uids().is_superset(&crds_before)
    });
    assert!(api.list("/api/v1/secrets").iter().all(|secret| secret["type"] != "helm.sh/release.v1"));
    for each in api.list(OBJECTS[4]) {
        let owner = if world.is_flux() { r#"name":"lab-"# } else { r#"tracking-id":"lab-"# };
        assert!(
            !world.is_real() || each["metadata"].to_string().contains(owner),
            "{} was not adopted",
            identity(&each)
        );
    }
}

#[test]
#[ignore = "needs a cluster and the real charts"]
fn real_releases_move_from_helm() {
    let (world, repository) = start(Target::ArgoCd);
    world.project.run("helm", &format!("repo add own {repository}"));
    for (name, version, values) in charts() {
        world.project.write("../values.json", &values.to_string());
        let flags = format!("--version {version} --namespace {name} --create-namespace --values ../values.json");
        world.project.run("helm", &format!("install {name} own/{name} {flags}"));
    }
    import_and_hand_over(&world, "--from helm");
    assert!(world.project.read("recipes/platform/recipe.yaml").contains(&repository));
}

#[test]
#[ignore = "needs a cluster, helmfile and the real charts"]
fn real_releases_move_from_helmfile() {
    let (world, repository) = start(Target::Flux);
    let releases = charts().map(|(name, version, values)| {
        world.project.write(&format!("old/{name}.yaml"), &to_yaml(&values));
        let (chart, range) = (format!("own/{name}"), format!("~{version}"));
        json!({"name": name, "namespace": name, "chart": chart, "version": range, "values": [format!("{name}.yaml")]})
    });
    let helmfile = json!({"repositories": [{"name": "own", "url": repository}], "releases": releases});
    world.project.write("old/helmfile.yaml", &to_yaml(&helmfile));
    world.project.run("helmfile", "--file old/helmfile.yaml sync");
    import_and_hand_over(&world, "--from helmfile old/helmfile.yaml --context test");
}

mod argocd {
    use super::*;

    #[test]
    #[ignore = "needs the real Argo CD"]
    fn real_controller_hands_its_applications_over() {
        let (world, repository) = start(Target::ArgoCd);
        let git = world.project.yaml("aicr.yaml")["repository"].take();
        let application = |name: &str, namespace: &str, sources: Value| {
            let metadata =
                json!({"name": name, "namespace": "argocd", "finalizers": ["resources-finalizer.argocd.argoproj.io"]});
            let policy =
                json!({"automated": {"prune": true, "selfHeal": true}, "syncOptions": ["CreateNamespace=true"]});
            let destination = json!({"server": "https://kubernetes.default.svc", "namespace": namespace});
            let spec =
                json!({"project": "default", "sources": sources, "destination": destination, "syncPolicy": policy});
            json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": metadata, "spec": spec})
        };
        for (name, version, values) in charts() {
            world.project.write(&format!("old/values/{name}.yaml"), &to_yaml(&values));
            let helm = json!({"valueFiles": [format!("$own/old/values/{name}.yaml")]});
            let chart =
                json!({"repoURL": repository, "chart": name, "targetRevision": format!("~{version}"), "helm": helm});
            let sources = json!([chart, {"repoURL": git, "targetRevision": "main", "ref": "own"}]);
            world.project.write(&format!("old/apps/{name}.yaml"), &to_yaml(&application(name, name, sources)));
        }
        world.project.commit_all();
        world.project.git("push --quiet origin main");
        let anything = json!({"sourceRepos": ["*"], "destinations": [{"server": "*", "namespace": "*"}], "clusterResourceWhitelist": [{"group": "*", "kind": "*"}]});
        let metadata = json!({"name": "default", "namespace": "argocd"});
        world.api.apply(&json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "AppProject", "metadata": metadata, "spec": anything}));
        world.api.apply(&application(
            "old",
            "argocd",
            json!([{"repoURL": git, "targetRevision": "main", "path": "old/apps"}]),
        ));
        until("the old Applications", || {
            world.stages().iter().filter(|each| each["status"]["sync"]["status"] == "Synced").count() == 4
        });
        import_and_hand_over(&world, "--from argocd");
    }
}

mod flux {
    use super::*;

    #[test]
    #[ignore = "needs the real Flux"]
    fn real_controller_hands_its_releases_over() {
        let (world, repository) = start(Target::Flux);
        let object = |api_version: &str, kind: &str, name: &str, mut spec: Value| {
            spec["interval"] = "1m".into();
            json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "flux-system"}, "spec": spec})
        };
        let kustomization = |name: &str, path: &str| {
            let source = json!({"kind": "GitRepository", "name": "flux-system"});
            let spec =
                json!({"path": path, "prune": true, "sourceRef": source, "serviceAccountName": "kustomize-controller"});
            object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, spec)
        };
        let source = |kind: &str, name: &str, spec: Value| object("source.toolkit.fluxcd.io/v1", kind, name, spec);
        let git = json!({"url": world.project.yaml("aicr.yaml")["repository"], "ref": {"branch": "main"}});
        let root = [source("GitRepository", "flux-system", git), kustomization("flux-system", "./clusters/old")];
        let write = |path: &str, object: &Value| world.project.write(&format!("{path}.yaml"), &to_yaml(object));
        write("clusters/old/source", &root[0]);
        write("clusters/old/root", &root[1]);
        write("clusters/old/system", &kustomization("system", "./system"));
        write("system/repository", &source("HelmRepository", "own", json!({"url": repository})));
        for (name, version, values) in charts() {
            let chart = json!({"spec": {"chart": name, "version": format!("~{version}"), "sourceRef": {"kind": "HelmRepository", "name": "own"}}});
            let spec = json!({"chart": chart, "releaseName": name, "targetNamespace": name, "values": values, "serviceAccountName": "kustomize-controller"});
            write(&format!("system/{name}"), &object("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, spec));
            write(
                &format!("system/{name}-namespace"),
                &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}),
            );
        }
        world.project.commit_all();
        world.project.git("push --quiet origin main");
        world.api.apply_all(&root);
        let records = || world.api.list("/api/v1/namespaces/flux-system/secrets");
        until("the old releases", || {
            records().iter().filter(|each| each["metadata"]["labels"]["status"] == "deployed").count() == 3
        });
        import_and_hand_over(&world, "--from flux clusters/old --context test");
    }
}

#[test]
#[ignore = "needs a cluster"]
fn a_live_diff_lists_what_only_the_release_has_and_what_a_policy_denies() {
    let cluster = Kubernetes::bare();
    let extra = format!("{{{{ if .Values.extra }}}}\n{}{{{{ end }}}}\n", manifest("v1", "ConfigMap", "extra", "", ""));
    let mut project = Project::of_chart(&(deployment("web", "") + &extra), "");
    project.environment.insert("KUBECONFIG", cluster.kubeconfig.display().to_string());
    project.run("helm", "install w recipes/w --namespace w --create-namespace --set extra=true");
    project
        .aicr("diff --live")
        .exits(1)
        .says("1 only in a Helm release")
        .says("ConfigMap/extra in w is not in the output");

    let rules =
        json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["podtemplates"]}]);
    let validations = json!([{"expression": "has(object.metadata.labels.team)", "message": "needs a team"}]);
    for (kind, spec) in [
        (
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": {"resourceRules": rules}, "validations": validations}),
        ),
        ("ValidatingAdmissionPolicyBinding", json!({"policyName": "team", "validationActions": ["Deny"]})),
    ] {
        cluster.api.apply(&json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "team"}, "spec": spec}));
    }
    until("the policy to deny a marker", || project.aicr("diff --live").stdout.contains("needs a team"));
    project.append("aicr.yaml", "labels: {team: platform}\n");
    project.aicr("diff --live").omits("Refused");
}
